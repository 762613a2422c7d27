// Rows that a mended key puts in another partition.
import { expect, test } from 'vitest';
import { times, useLab } from '../support/lab.js';
import { MAY, mutateIn, previewAndRun } from './history.js';
import { addRollup, editView } from './orders.js';

const lab = useLab();

const AT = "JSONExtractInt(message, 'at')";
const [IN_SECONDS, IN_EITHER] = [
  `toDateTime(${AT})`,
  `toDateTime(if(${AT} > 100000000000, intDiv(${AT}, 1000), ${AT}))`,
];
const BY_MONTH = 'PARTITION BY toYYYYMM(at) ORDER BY (at, id)';

/** Ten messages each of May and June. Every other one has milliseconds, which went to 2106. */
const messages = times(20, (id) => ({ id, at: ((id < 10 ? 1716192000 : 1718870400) + id) * (id % 2 ? 1000 : 1) }));

async function misplaced(engine = `MergeTree ${BY_MONTH}`, beforeLoading = () => {}) {
  await lab.flow({ id: 'Int64', at: ['DateTime', IN_SECONDS] }, { engine });
  await beforeLoading();
  await lab.load(messages, { loadedAt: `${MAY} + n` });
  await editView(lab, IN_SECONDS, IN_EITHER);
}

const placed = async (from = 'lake.events', rows = 'count()') =>
  (await lab.sql(`SELECT _partition_id, ${rows} FROM ${from} GROUP BY 1 ORDER BY 1`)).replace(/\s/g, ' ');

const [BEFORE, AFTER] = ['202405 5 202406 5 210602 10', '202405 10 202406 10'];

test.each(['MergeTree', 'ReplacingMergeTree'])('the rows of a %s move, in one statement', async (engine) => {
  await misplaced(`${engine} ${BY_MONTH}`);
  expect(await placed()).toBe(BEFORE);
  const { may } = await previewAndRun(lab);
  expect([may.together, await placed('lake.events', 'uniqExact(id)'), await placed()]).toEqual([
    ['202406', '210602'],
    AFTER,
    AFTER,
  ]);
  expect(lab.engine.statements.filter((sql) => /(REPLACE|DROP) PARTITION/.test(sql))).toHaveLength(1);
});

test.each(['210602', '202405'])('asking for %s takes in the partitions that it exchanges rows with', async (id) => {
  await misplaced();
  await previewAndRun(lab, { all: false, partition: [id] });
  expect(await placed()).toBe(AFTER);
});

test('rows move to a partition that the target does not have yet', async () => {
  await misplaced();
  await lab.sql('TRUNCATE TABLE raw.events', 'TRUNCATE TABLE lake.events');
  await editView(lab, /toDateTime\(if.*\) AS at/, `${IN_SECONDS} AS at`);
  await lab.load(
    messages.filter(({ id }) => id % 2),
    { loadedAt: `${MAY} + n` },
  );
  await editView(lab, IN_SECONDS, IN_EITHER);
  await previewAndRun(lab);
  expect(await placed()).toBe('202405 5 202406 5');
});

test('a rollup follows the rows that move', async () => {
  await misplaced(undefined, () =>
    addRollup(
      lab,
      'daily',
      '(day Date, n UInt64) ENGINE = SummingMergeTree PARTITION BY toYYYYMM(day) ORDER BY day',
      'SELECT toDate(at) AS day, count() AS n FROM lake.events GROUP BY day',
    ),
  );
  await previewAndRun(lab);
  expect(await placed('lake.daily', 'sum(n)')).toBe(AFTER);
});

test('where a misplaced row has lost its message, no row is lost or doubled', async () => {
  await misplaced();
  await mutateIn(lab, 'raw.events', "DELETE WHERE JSONExtractInt(message, 'id') = 3");
  const { statuses } = await previewAndRun(lab, { allowNewRows: true });
  expect([statuses, await placed()]).toEqual(['refused refused refused', BEFORE]);
});

test('a deleted row does not come back with the rows that move', async () => {
  await misplaced();
  await mutateIn(lab, 'lake.events', 'DELETE WHERE id = 3');
  await previewAndRun(lab);
  expect(await lab.sql('SELECT count(), countIf(id = 3) FROM lake.events')).toBe('19\t0');
});

test('rows move in a target that keeps its own messages', async () => {
  await lab.sql(
    'CREATE TABLE raw.events (message String) ENGINE = Null',
    `CREATE TABLE lake.events (id Int64, at DateTime, message String) ENGINE = MergeTree ${BY_MONTH}`,
    `CREATE MATERIALIZED VIEW raw.events_mv TO lake.events
      AS SELECT JSONExtractInt(message, 'id') AS id, ${IN_SECONDS} AS at, message FROM raw.events`,
    `INSERT INTO raw.events VALUES ${messages.map((one) => `('${JSON.stringify(one)}')`).join(', ')}`,
  );
  await editView(lab, IN_SECONDS, IN_EITHER);
  await previewAndRun(lab);
  expect(await placed()).toBe(AFTER);
});
