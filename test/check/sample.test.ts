import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { times, useLab } from '../support/lab.js';

const lab = useLab();
const checkSample = (name, content, ...args) => lab.check(['--sample', lab.write(name, content), ...args]);

test('stdin serves every flow, and the server is only asked for its catalog', async () => {
  await lab.flow({ id: 'Int8' });
  await lab.flow({ plan: 'String' }, { name: 'plans' });
  const stdin = gzipSync('{"id":1,"plan":"a"}\n\n{"id":\n{"id":300,"plan":"b"}');
  const { findings } = await lab.check(['--sample', '-'], { stdin });
  expect(findings.map(({ id, location }) => `${id} ${location}`)).toEqual([
    'lake.events:value-loss:id line 4',
    'lake.events:new-field:plan line 1',
    'lake.events:malformed-message:cut-off line 3',
    'lake.plans:new-field:id line 1',
    'lake.plans:malformed-message:cut-off line 3',
  ]);
  expect(lab.engine.statements.filter((sql) => /\braw\./.test(sql))).toEqual([]);
});

test('pretty-printing does not upset simpleJSON functions', async () => {
  await lab.flow({ id: ['Int64', "simpleJSONExtractInt(message, 'id')"] });
  expect((await checkSample('pretty.json', JSON.stringify([{ id: 7 }], null, 2))).summary).toEqual([]);
  expect((await checkSample('as-sent.json', '{"id": 7}\n')).summary).toEqual(['value-loss id']);
});

test('a list is one message where the view expects lists', async () => {
  const select = `SELECT JSONExtractInt(item, 'id') AS id, sent_at, loaded_at FROM raw.events
    ARRAY JOIN JSONExtractArrayRaw(message) AS item`;
  await lab.flow({ id: 'Int64' }, { select });
  const { summary, flows } = await checkSample('one.json', JSON.stringify([{ id: 1 }, { id: 2, tag: 'x' }], null, 2));
  expect([summary, flows[0].inspected]).toEqual([['new-field [].tag'], 1]);
});

test("a filter counts where the source's column is made from the message, and not where a sample lacks it", async () => {
  await lab.flow({ id: 'Int64', kind: 'String' });
  await lab.sql(
    "ALTER TABLE raw.events ADD COLUMN sort String MATERIALIZED JSONExtractString(message, 'kind')",
    `ALTER TABLE raw.events_mv MODIFY QUERY SELECT JSONExtractInt(message, 'id') AS id, sort AS kind, sent_at, loaded_at
      FROM raw.events WHERE sort = 'click' AND _partition = 3`,
  );
  const { flows } = await checkSample('s.json', [
    { id: 1, kind: 'click' },
    { id: 2, kind: 'view', page: 'a' },
  ]);
  expect(flows[0].inspected).toBe(1);
  expect(flows[0].findings.map(({ rule }) => rule)).not.toContain('new-field');
});

test('a view may look values up in a dictionary', async () => {
  await lab.sql(
    'CREATE DICTIONARY lake.names (id UInt64, name String) PRIMARY KEY id SOURCE(NULL()) LAYOUT(FLAT()) LIFETIME(0)',
  );
  await lab.flow({ name: ['String', "dictGet('lake.names', 'name', JSONExtractUInt(message, 'id'))"] });
  expect((await checkSample('s.csv', 'id,tag\n1,x\n')).summary).toEqual(['new-field tag']);
  await lab.sql('DROP VIEW raw.events_mv SYNC');
});

test('--max-messages thins a list that stands on one line', async () => {
  await lab.flow({ id: 'Int64' });
  const { flows } = await checkSample(
    's.json',
    JSON.stringify(times(2000, () => ({ id: 1 }))),
    '--max-messages',
    '200',
  );
  expect(flows[0].messages).toBe(2000);
  expect(Math.abs(flows[0].inspected - 200)).toBeLessThan(60);
});

test('a Null source is unchecked until it is given messages', async () => {
  await lab.sql(
    'CREATE TABLE raw.events (body String) ENGINE = Null',
    "CREATE MATERIALIZED VIEW lake.events ENGINE = Memory AS SELECT JSONExtractInt(body, 'id') AS id FROM raw.events",
  );
  expect((await lab.check()).summary).toEqual([
    expect.stringMatching(/^unchecked: raw.events stores no messages.*--sample/),
  ]);
  expect((await checkSample('s.json', [{ id: 1, tag: 'x' }])).summary).toEqual(['new-field tag']);
});

test.each([
  [['--sample', 'absent.json'], 'cannot read "absent.json": there is no such file'],
  [['--sample', '.'], 'it is a folder'],
  [['--sample', '-'], 'stdin holds no message'],
  [['--sample', '-', '--brokers', 'localhost'], 'Give one of --sample and --brokers'],
])('%j ends the run', async (args, problem) => {
  await lab.flow({ id: 'Int64' });
  expect(await lab.drift(['check', ...args])).toEqual({
    code: 2,
    stdout: '',
    stderr: expect.stringContaining(problem),
  });
});

test("the views' keys tell a dump from messages that look like one", async () => {
  const record = { topic: 't', partition: 0, offset: 0, tstype: 'create', ts: 1, payload: '{"id":300}' };
  await lab.flow({ id: 'Int8' });
  await lab.flow({ topic: 'String', payload: 'String' }, { name: 'records' });
  const { findings } = await checkSample('s.json', [record]);
  expect(findings.map(({ id }) => id).sort()).toEqual([
    'lake.events:value-loss:id',
    ...['offset', 'partition', 'ts', 'tstype'].map((key) => `lake.records:new-field:${key}`),
  ]);
});

test('drift.yml is read, in UTF-16 too, and text in another encoding is named', async () => {
  await lab.flow({ id: 'Int64' });
  const config = '# Zoë\nflows: { lake.events: { ignore: [{ rule: new-field }] } }';
  const args = ['check', '--sample', lab.write('s.json', [{ id: 1, tag: 'x' }])];
  lab.write('drift.yml', Buffer.from(`\uFEFF${config}`, 'utf16le'));
  expect((await lab.drift(args)).code).toBe(0);
  lab.write('drift.yml', Buffer.from(config, 'latin1'));
  expect((await lab.drift(args)).stderr).toContain('drift.yml: it is not UTF-8 text');
  lab.write('drift.yaml', '');
  expect((await lab.drift(args)).stderr).toContain('both drift.yaml and drift.yml');
});
