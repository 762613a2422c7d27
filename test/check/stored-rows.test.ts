import { describe, expect, test } from 'vitest';
import { measureStoredRows } from '../../src/check/measure/rows/stored-rows.js';
import { inspectFlow } from '../../src/check/run/inspect.js';
import { withRun } from '../../src/check/run/run.js';
import { times, useLab } from '../support/lab.js';

const lab = useLab();

const NOW = Math.floor(Date.now() / 60_000) * 60;
const ago = (hours) => `toDateTime(${NOW - Math.round(hours * 3600)})`;
const ids = (count) => times(count, (id) => ({ id }));
const ID = "JSONExtractInt(message, 'id') AS id";
const CLEAN = { gap: null, stale: null, notes: [] };

function measure(cluster) {
  return withRun(lab.asReader({ cluster }), async (run) => {
    const flow = run.flows.find(({ mapping }) => mapping.name === 'events_mv');
    const { evidence, scan } = await inspectFlow(run, flow, new AbortController().signal);
    lab.engine.statements.length = 0;
    return measureStoredRows(evidence, scan, run.hidesRows);
  });
}

async function whileViewIsAway(work) {
  await lab.sql('DETACH TABLE raw.events_mv SYNC');
  await work();
  await lab.sql('ATTACH TABLE raw.events_mv');
}

const lose = (messages, options) => whileViewIsAway(() => lab.load(messages, options));

/** Loads the messages again, as a consumer does after a failure. */
const retry = (loadedAt, condition = '1') =>
  lab.sql(
    `INSERT INTO raw.events SELECT message, _topic, _partition, _offset, sent_at, ${loadedAt} FROM raw.events WHERE ${condition}`,
  );

const CARRYING = {
  'both times': {},
  'the Kafka timestamp': { select: `SELECT ${ID}, sent_at, now() AS loaded_at FROM raw.events` },
  'the load time': { select: `SELECT ${ID}, now64() AS sent_at, loaded_at FROM raw.events` },
};

describe.each(Object.entries(CARRYING))('a view that carries %s', (_, options) => {
  test('retries are no gap, whichever copy was stored and wherever it lies, and they hide none', async () => {
    await lab.flow({ id: 'Int64' }, options);
    await lab.load(ids(10), { loadedAt: ago(30) });
    await whileViewIsAway(() => retry(ago(20)));
    await lose(ids(10), { loadedAt: ago(10), partition: 1 });
    await retry('now()', '_partition = 1');
    await lab.load(ids(10), { loadedAt: ago(8), partition: 2 });
    await whileViewIsAway(() => retry(ago(8), '_partition = 2'));
    await lab.load(ids(10), { loadedAt: ago(7), partition: 3 });
    await retry(ago(6), '_partition = 3');
    expect(await measure()).toEqual(CLEAN);

    await lose(ids(4), { loadedAt: ago(3), partition: 4 });
    await whileViewIsAway(() => retry(ago(2), '_partition = 4'));
    const { gap, stale } = await measure();
    expect(gap).toMatchObject({ count: 4, isExact: true, firstSeen: NOW - 3 * 3600 });
    expect([gap.position[0], stale]).toEqual(['4', null]);
  });

  test('among thousands of messages with scattered copies, only those with no stored copy are counted', async () => {
    await lab.flow({ id: 'Int64' }, options);
    // Up to three copies each, in and before the window. Loads come in blocks, and a block is stored or not.
    const copies = `SELECT number AS n, arrayJoin(range(1 + intHash32(n) % 3)) AS copy, intHash32(n * 3 + copy + 1) % 300 AS block,
      intHash32(block + 7) % 4 = 0 AS isLost FROM numbers(4000)`;
    const insert = (condition) =>
      lab.sql(`INSERT INTO raw.events SELECT concat('{"id":', toString(n), '}'), 'events', n % 3, n, ${ago(40)} + intDiv(n, 5),
        ${ago(0.5)} - block * 360 - if(block >= 230, 7200, 0) FROM (${copies}) WHERE ${condition}`);
    await insert('NOT isLost');
    await whileViewIsAway(() => insert('isLost'));
    const missing = await lab.count(`(SELECT n FROM (${copies}) GROUP BY n HAVING min(isLost) AND min(block) < 230)`);
    const { gap, stale } = await measure();
    expect(stale).toBeNull();
    // With no load time to tell them apart, the stored copies of one message can stand in for another of the same second.
    if (options === CARRYING['the Kafka timestamp']) expect(gap?.count ?? 0).toBeLessThanOrEqual(missing);
    else expect(gap).toMatchObject({ count: missing, isExact: true });
  });
});

test('copies that were stored twice at one time hide no gap at another', async () => {
  await lab.flow({ id: 'Int64' }, CARRYING['the Kafka timestamp']);
  await lab.load(ids(10), { loadedAt: ago(5) });
  await retry(ago(4));
  await whileViewIsAway(() => retry(ago(3)));
  await lose(ids(3), { loadedAt: ago(1) });
  expect((await measure()).gap.count).toBe(3);
});

test('a clean flow takes two queries, and the count reads no message', async () => {
  await lab.flow({ id: 'Int64' });
  await lab.load(ids(20), { loadedAt: ago(1) });
  await lose(ids(5), { loadedAt: 'now() - 30' });
  expect(await measure()).toEqual(CLEAN);
  expect(lab.engine.statements.map((sql) => /\bmessage\b/.test(sql))).toEqual([false, true]);
});

test('a gap among stored rows of the same second is counted, and is not taken for stale rows', async () => {
  await lab.flow({ id: 'Int64' });
  await lab.load(ids(20), { loadedAt: ago(1) });
  await lose([{ id: 100 }, { id: 101 }], { loadedAt: ago(1) });
  expect(await measure()).toMatchObject({ gap: { count: 2, isExact: true, position: null }, stale: null });
});

test.each([
  ['a filter', `SELECT ${ID}, sent_at, loaded_at FROM raw.events WHERE id > 1`, 2],
  [
    'ARRAY JOIN',
    "SELECT id, sent_at, loaded_at FROM raw.events ARRAY JOIN JSONExtract(message, 'ids', 'Array(Int64)') AS id",
    3,
  ],
  [
    'a filter on the elements',
    "SELECT arrayJoin(JSONExtract(message, 'ids', 'Array(Int64)')) AS id, sent_at, loaded_at FROM raw.events WHERE id > 1",
    1,
  ],
  [
    'LEFT ARRAY JOIN',
    "SELECT id, sent_at, loaded_at FROM raw.events LEFT ARRAY JOIN JSONExtract(message, 'ids', 'Array(Int64)') AS id",
    4,
  ],
  [
    'a union',
    `SELECT * FROM (SELECT ${ID}, sent_at, loaded_at FROM raw.events WHERE id > 0 UNION ALL SELECT ${ID}, sent_at, loaded_at FROM raw.events WHERE id > 2) SETTINGS cast_keep_nullable = 1`,
    3,
  ],
])('under %s, the gap is the messages that give a row', async (_, select, count) => {
  const messages = times(4, (id) => ({ id, ids: times(id, (n) => n) }));
  await lab.flow({ id: 'Int64' }, { select });
  await lab.load(messages, { loadedAt: ago(2) });
  expect(await measure()).toEqual(CLEAN);
  await lose(messages, { loadedAt: ago(1) });
  expect(await measure()).toMatchObject({ gap: { count, isExact: true }, stale: null, notes: [] });
});

test.each([
  [/one row of several/, { select: `SELECT ${ID}, max(sent_at) AS sent_at FROM raw.events GROUP BY id` }],
  [/joins another table/, { tail: 'JOIN (SELECT 0 AS n) AS other ON other.n = _partition' }],
  [/same answer twice/, { tail: 'WHERE loaded_at < now()' }],
  [/SummingMergeTree/, { engine: 'SummingMergeTree ORDER BY id' }],
])('rows that cannot be paired give a note: %s', async (note, options) => {
  await lab.flow({ id: 'Int64' }, options);
  await lose(ids(3), { loadedAt: ago(1) });
  expect(await measure()).toEqual({ ...CLEAN, mayHideGap: true, notes: [expect.stringMatching(note)] });
});

test('rows past the TTL are no gap, and younger ones are', async () => {
  const at = ['DateTime', "toDateTime(JSONExtractInt(message, 'at'))"];
  await lab.flow({ at }, { engine: 'MergeTree ORDER BY sent_at TTL at + INTERVAL 5 HOUR' });
  await lose([{ at: NOW - 6 * 3600 }, { at: NOW - 7 * 3600 }], { loadedAt: ago(2) });
  await lose([{ at: NOW }], { loadedAt: ago(1) });
  expect(await measure()).toMatchObject({ gap: { count: 1 }, notes: [expect.stringMatching(/past the TTL/)] });
});

test("a row that the TTL's WHERE spares is a gap however old it is", async () => {
  const at = ['DateTime', "toDateTime(JSONExtractInt(message, 'at'))"];
  const engine = "MergeTree ORDER BY sent_at TTL at + INTERVAL 5 HOUR WHERE level = 'debug'";
  await lab.flow({ at, level: 'String' }, { engine });
  const old = (level) => ({ at: NOW - 6 * 3600, level });
  await lose([old('debug')], { loadedAt: ago(2) });
  await lose([old('audit'), old('audit')], { loadedAt: ago(1) });
  expect((await measure()).gap).toMatchObject({ count: 2 });
});

test('a row whose TTL falls after 2106 is a gap', async () => {
  const until = ['Date', "toDate(JSONExtractString(message, 'until'))"];
  await lab.flow({ until }, { engine: 'MergeTree ORDER BY sent_at TTL until' });
  await lose([{ until: '2149-01-01' }, { until: '2110-01-01' }], { loadedAt: ago(2) });
  await lose([{ until: '2001-01-01' }], { loadedAt: ago(1) });
  expect((await measure()).gap).toMatchObject({ count: 2 });
});

test('no run is suggested that would undo a DELETE or an UPDATE', async () => {
  await lab.flow({ id: 'Int64', phone: 'String' });
  await lab.load(
    times(9, (id) => ({ id, phone: `0${id}` })),
    { loadedAt: `${ago(2)} + n % 1000` },
  );
  await lose(ids(1), { loadedAt: ago(1) });
  expect((await lab.check()).find('row-gap').fix).toMatch(/^drift backfill .*--allow-new-rows/);
  await lab.sql(
    "ALTER TABLE lake.events UPDATE phone = '' WHERE id = 1 SETTINGS mutations_sync = 2",
    'DELETE FROM lake.events WHERE id = 2',
  );
  const { find } = await lab.check();
  expect([find('row-gap').fix, find('needs-backfill').fix]).toEqual([
    expect.stringMatching(/^a DELETE on record/),
    expect.stringMatching(/^nothing, if the UPDATE/),
  ]);
});

test('a gap shows beside the rows that another topic writes to the same target', async () => {
  await lab.flow({ id: 'Int64', topic: ['String', '_topic'] });
  await lab.sql(
    'CREATE TABLE raw.other AS raw.events',
    `CREATE MATERIALIZED VIEW raw.other_mv TO lake.events AS SELECT ${ID}, _topic AS topic, sent_at, loaded_at FROM raw.other`,
  );
  await lab.load(ids(9), { name: 'other', loadedAt: ago(1) });
  await lose(ids(3), { loadedAt: ago(1) });
  expect(await measure()).toMatchObject({ gap: { count: 3 }, notes: [expect.stringMatching(/raw\.other_mv/)] });
});

test('every shard is read', async () => {
  await lab.flow({ id: 'Int64' });
  await lab.load(ids(5), { loadedAt: ago(2) });
  expect(await measure('pair')).toEqual(CLEAN);
  await lose(ids(3), { loadedAt: ago(1) });
  expect((await measure('pair')).gap.count).toBe(3);
});

/** A message every `seconds`, up to ten minutes ago. */
const fill = (count, seconds, message) =>
  lab.sql(
    `INSERT INTO raw.events SELECT ${message}, 'events', 0, number, ${ago(1 / 6)} - toUInt32((${count} - number) * ${seconds}) AS at, at FROM numbers(${count})`,
  );

test.each([
  ['a carried time', 'sent_at'],
  ['a time from the message', 'happened'],
])('a target keyed by %s is pruned, and a late event is no gap', async (_, key) => {
  const happened = ['DateTime', "toDateTime(JSONExtractInt(message, 'at'))"];
  await lab.flow({ happened }, { engine: `MergeTree ORDER BY ${key}` });
  await fill(5000, 10, `concat('{"at":', toString(toUInt32(at)), '}')`);
  await lab.sql(`INSERT INTO lake.events SELECT ${ago(400)} - number AS at, at, at FROM numbers(1000000)`);
  expect(await measure()).toEqual(CLEAN);
  for (const sql of [...lab.engine.statements]) {
    const select = sql.replace(/\s*FORMAT \w+$/, '');
    await lab.sql(`SELECT * FROM (${select}) SETTINGS max_rows_to_read = 100000`);
  }
  await lab.load([{ at: 1 }], { loadedAt: ago(1) });
  expect(await measure()).toEqual(CLEAN);
});

describe('stale rows', () => {
  const addTier = (type = 'String') =>
    lab.sql(
      `ALTER TABLE lake.events ADD COLUMN tier ${type}`,
      `ALTER TABLE raw.events_mv MODIFY QUERY SELECT ${ID}, JSONExtract(message, 'tier', '${type}') AS tier, sent_at, loaded_at FROM raw.events`,
    );

  test('a few messages are all compared, and the column is named', async () => {
    await lab.flow({ id: 'Int64' });
    await lab.load([{ id: 1, tier: 'a' }, { id: 2, tier: '' }, { id: 3 }], { loadedAt: ago(1) });
    await addTier('Nullable(String)');
    await lab.load([{ id: 4, tier: 'b' }]);
    expect(await measure()).toEqual({
      ...CLEAN,
      stale: { share: 0.5, isExact: true, columns: ['tier'] },
      edits: { updated: [], hasDeletes: false },
    });
  });

  test('a field that came late in the window is found on a small sample', async () => {
    await lab.flow({ id: 'Int64' });
    await fill(100_000, 0.8, `concat('{"id":', toString(number), if(number >= 75000, ',"tier":"a"', ''), '}')`);
    await addTier();
    const { stale } = await measure();
    expect(stale).toMatchObject({ isExact: false, columns: ['tier'] });
    expect(stale.share).toBeCloseTo(0.25, 1);
  });

  test('a view too wide for one query is compared in parts', async () => {
    const names = times(1200, (index) => `a_column_with_a_rather_long_name_of_its_own_${index}`);
    await lab.flow(Object.fromEntries(names.map((name) => [name, 'Int64'])));
    await lab.load([{ [names[0]]: 1, [names[1199]]: 1 }], { loadedAt: ago(1) });
    await lab.sql(`ALTER TABLE lake.events UPDATE ${names[1199]} = 0 WHERE 1 SETTINGS mutations_sync = 1`);
    expect(await measure()).toMatchObject({ stale: { share: 1, columns: [names[1199]] }, notes: [] });
  });

  test('a column that is carried only since today makes no gap', async () => {
    await lab.flow({ id: 'Int64' });
    await lab.load(ids(5), { loadedAt: ago(1), partition: 7 });
    await whileViewIsAway(() => retry(ago(0.5)));
    await lab.sql(
      'ALTER TABLE lake.events ADD COLUMN part UInt64',
      `ALTER TABLE raw.events_mv MODIFY QUERY SELECT ${ID}, _partition AS part, sent_at, loaded_at FROM raw.events`,
    );
    expect(await measure()).toMatchObject({ gap: null, stale: { columns: ['part'] } });
  });

  test('values that change by themselves, or in the cast to their column, are not stale', async () => {
    await lab.flow({
      salt: ['UInt32', 'rand()'],
      seen: ['DateTime64(6)', 'now64(6)'],
      price: ['Decimal(9, 2)', "JSONExtractFloat(message, 'price')"],
      kind: ["Enum8('a' = 1)", "JSONExtractString(message, 'kind')"],
      ip: ['String TTL toDateTime(sent_at) + 1', "JSONExtractString(message, 'kind')"],
      tags: 'Map(String, Array(Nullable(Float32)))',
      who: 'Tuple(name LowCardinality(String), born Date32)',
    });
    await lab.load([{ price: 19.99, kind: 'a', tags: { x: [0.1, null] }, who: { name: 'n' } }], { loadedAt: ago(1) });
    await lab.sql('OPTIMIZE TABLE lake.events FINAL');
    expect(await measure()).toEqual(CLEAN);
  });
});
