import { describe, expect, test } from 'vitest';
import { readConsumerStates } from '../../src/check/measure/consumers.js';
import { brokenLinks } from '../../src/check/rules/broken-flow.js';
import { connect } from '../../src/clickhouse/connect.js';
import { times, useLab } from '../support/lab.js';

describe('the state of a consumer', () => {
  const table = { database: 'inbox', name: 'events' };
  const intake = { strandedViews: [], consumers: [{ table, otherViews: [] }] };
  const flow = { target: { database: 'lake', name: 'events' }, mapping: table, siblings: [], dependents: [], intake };
  const error = (age, origin = 'client') => ({ age, origin, description: 'oops' });

  test.each([
    ['in its group', {}, null],
    ['in its group, after a dropped connection', { errors: [error(5)] }, null],
    ['in its group, long after a failed insert', { errors: [error(3600, 'insert')] }, null],
    ['in its group, just after a failed insert', { errors: [error(2), error(5, 'insert')] }, 'is stalled'],
    ['in its group, with one broker down', { errors: times(10, (age) => error(age)) }, null],
    ['in its group, after one failed read', { errors: [error(5, 'read')] }, null],
    [
      'in its group, failing every read',
      { errors: times(10, (age) => error(age, 'read')) },
      'cannot read its partitions',
    ],
    ['starting', { isInGroup: false, unchangedFor: 40 }, null],
    ['starting before its topic exists', { isInGroup: false, unchangedFor: 40, errors: [error(39)] }, null],
    ['still outside its group', { isInGroup: false }, 'has no partition assigned'],
    ['of another table', { isInGroup: false, name: 'other' }, null],
  ])('%s', (_, more, expected) => {
    const state = { ...table, isInGroup: true, unchangedFor: 9000, errors: [], ...more };
    expect(brokenLinks(flow, [state]).map(({ message }) => message)).toEqual(
      expected ? [`the consumer inbox.events ${expected}`] : [],
    );
  });
});

describe('on the engine', () => {
  const lab = useLab();
  const errorsAtLeast = (count) =>
    lab.eventually(`SELECT max(length(exceptions.text)) >= ${count} FROM system.kafka_consumers`, 1);

  test('a stalled consumer is reported without the value, until it has committed again', async () => {
    await lab.produce([{ n: 'secret-51' }]);
    const n = "JSONExtractString(message, 'n')";
    await lab.flow({ n: ['UInt32', `toUInt32(${n})`] }, { consumer: true });
    await errorsAtLeast(1);
    const { find, stdout, stderr } = await lab.check();
    expect(find('broken-flow')).toMatchObject({
      message: 'the consumer inbox.events is stalled',
      detail: expect.stringMatching(/in raw.events_mv: CANNOT_PARSE/),
    });
    expect(stdout + stderr).not.toContain('secret-51');

    await lab.sql(
      `ALTER TABLE raw.events_mv MODIFY QUERY SELECT length(${n}) AS n, sent_at, loaded_at FROM raw.events`,
    );
    await lab.eventually('SELECT max(last_commit_time) > 0 FROM system.kafka_consumers', 1);
    expect((await lab.check()).summary).toEqual([]);
  });

  test('brokers that cannot be reached are named, also for a flow that is unchecked', async () => {
    await lab.flow({ id: 'Int64' }, { consumer: "kafka_broker_list = '127.0.0.1:1'" });
    await errorsAtLeast(5);
    const { find, code } = await lab.check(['--topic', 'events']);
    expect([code, find('broken-flow').detail]).toEqual([2, expect.stringMatching(/127\.0\.0\.1:1/)]);
  });

  test('a Kafka table that was left detached breaks its flow, unless the config ignores that', async () => {
    await lab.flow({ id: 'Int64' }, { consumer: true });
    await lab.load([{ id: 1 }]);
    expect((await lab.check()).summary).toEqual([]);
    await lab.sql('DETACH TABLE inbox.events SYNC');
    const { find, code } = await lab.check();
    expect([code, find('broken-flow').message]).toEqual([
      1,
      'inbox.events_mv reads inbox.events, which is missing or detached',
    ]);
    lab.write('drift.yaml', 'flows: { lake.events: { ignore: [{ rule: broken-flow }] } }');
    expect((await lab.check()).code).toBe(0);
    await lab.sql('ATTACH TABLE inbox.events');
  });

  test('a consumer that was attached a moment ago is not broken, however old its table is', async () => {
    await lab.flow({ id: 'Int64' }, { consumer: true });
    await lab.load([{ id: 1 }]);
    await lab.sql('DETACH TABLE inbox.events SYNC', 'ATTACH TABLE inbox.events');
    const connection = await connect({ url: lab.engine.url });
    // A server that has been up for a day, with a table as old.
    const rows = (sql) => connection.rows(sql.replace(/uptime\(\)|now\(\) - changedAt/g, '86400'));
    const [state] = await readConsumerStates({ rows }, null).finally(() => connection.close());
    expect(state.unchangedFor).toBeLessThan(60);
  });

  test('a consumer that system.kafka_consumers does not show is not taken for a healthy one', async () => {
    await lab.flow({ id: 'Int64' }, { consumer: true });
    await lab.load([{ id: 1 }]);
    lab.engine.intercept = (sql) => sql.includes('kafka_consumers') && lab.sql('DETACH TABLE inbox.events SYNC');
    expect((await lab.check()).flows[0].notes).toEqual([expect.stringMatching(/not checked.*SHOW TABLES/)]);
    await lab.sql('ATTACH TABLE inbox.events');
  });

  test('what this user may not read is a note, and the consumers are asked for once', async () => {
    for (const name of ['a', 'b']) {
      await lab.flow({ id: 'Int64' }, { name, consumer: true });
      await lab.load([{ id: 1 }], { name });
    }
    lab.engine.intercept = (sql) => {
      if (/kafka_consumers|FROM lake\./.test(sql))
        throw new Error('Code: 497. DB::Exception: Not enough privileges. (ACCESS_DENIED)');
    };
    const { code, flows } = await lab.check();
    expect([code, flows[1].notes]).toEqual([
      0,
      [
        expect.stringMatching(/^row-gap.*ACCESS_DENIED/),
        expect.stringMatching(/GRANT SELECT ON system\.kafka_consumers/),
      ],
    ]);
    expect(lab.engine.statements.filter((sql) => sql.includes('kafka_consumers'))).toHaveLength(1);
  });
});
