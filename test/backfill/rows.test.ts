// Which partitions are rebuilt and which are refused. Each case also holds the read-only preview to the same answer.
import { expect, test } from 'vitest';
import { times, useLab } from '../support/lab.js';
import {
  addPlan,
  behindTheView,
  events,
  FILLED,
  history,
  ID,
  JUNE,
  loadHistory,
  MAY,
  mutateIn,
  PLAN,
  previewAndRun,
  SELECT,
  state,
} from './history.js';

const lab = useLab();

const rebuild = (options) => previewAndRun(lab, options);
const mutate = (table, command) => mutateIn(lab, table, command);
const recreateTarget = (columns, engine, select) =>
  lab.sql(
    'DROP TABLE raw.events_mv SYNC',
    'DROP TABLE lake.events SYNC',
    `CREATE TABLE lake.events (${columns}) ENGINE = ${engine}`,
    `CREATE MATERIALIZED VIEW raw.events_mv TO lake.events AS ${select}`,
  );
const BY_MONTH = 'MergeTree PARTITION BY toYYYYMM(sent_at) ORDER BY sent_at';

test.each([
  ['none', '', 1],
  ['a tuple', 'PARTITION BY (toYYYYMM(sent_at), id % 2)', 4],
  ['a string', "PARTITION BY concat('it''s; ', toString(id % 2))", 2],
  ['a time', 'PARTITION BY toStartOfDay(sent_at)', 2],
  ['a date', 'PARTITION BY toDate(loaded_at)', 2],
  ['a condition', 'PARTITION BY id > 9 OR id < 2', 2],
  ['with a NULL', 'PARTITION BY nullIf(id % 2, 0)', 2],
])('partition key: %s', async (_, key, count) => {
  await history(lab, { engine: `MergeTree ${key} ORDER BY (sent_at) SETTINGS allow_nullable_key = 1` });
  expect((await rebuild()).statuses).toBe(times(count, () => 'rebuilt').join(' '));
  expect(await lab.sql("SELECT count(), countIf(plan = concat('p', toString(id))) FROM lake.events")).toBe('45\t45');
});

test('indexes, projections, computed columns and every kind of type come along', async () => {
  await lab.flow({ id: 'Int64' });
  const types = [
    'Map(String, Nullable(Int8))',
    'Array(Tuple(a Int8))',
    'Decimal(9, 2)',
    'UUID',
    "Enum8('a' = 1)",
    'Array(String)',
    'LowCardinality(Nullable(String))',
    'FixedString(2)',
    'Bool',
  ];
  const items = types.map((type, at) => `defaultValueOfTypeName('${type.replaceAll("'", "''")}') AS \`c ${at}\``);
  const select = (more) => `SELECT ${ID}, ${items.join(', ')}, ${more} id AS hidden, sent_at FROM raw.events`;
  await recreateTarget(
    `id Int64, ${types.map((type, at) => `\`c ${at}\` ${type}`).join(', ')}, sent_at DateTime64(3), day Date DEFAULT toDate(sent_at),
     twice Int64 MATERIALIZED id * 2, next ALIAS id + 1, hidden Int64 EPHEMERAL, shown Int64 DEFAULT hidden + 1,
     INDEX by_id id TYPE minmax GRANULARITY 1, PROJECTION by_day (SELECT day, count() GROUP BY day)`,
    'MergeTree PARTITION BY toYYYYMM(day) ORDER BY twice',
    select(''),
  );
  await loadHistory(lab);
  await addPlan(lab, select(`${PLAN},`));
  expect((await rebuild()).may).toMatchObject({ changed: ['plan'], kept: [] });
  expect(await state(lab)).toBe(FILLED);
  expect(await lab.count('lake.events WHERE twice = id * 2 AND shown = id + 1')).toBe(45);
  expect(await lab.count("system.parts WHERE database = 'lake' AND active AND empty(projections)")).toBe(0);
});

test('expired messages, a foreign row and a deleted row each leave their partition alone', async () => {
  await history(lab);
  await mutate('lake.events', 'DELETE WHERE id = 3');
  expect((await rebuild()).may.reason).toMatch(/has 1 row that it lacks.*--allow-new-rows/);
  await lab.sql(`INSERT INTO lake.events (id, sent_at, loaded_at) VALUES (7000, ${MAY} - 9, now())`);
  expect((await rebuild({ allowNewRows: true })).may.reason).toMatch(/sent_at, loaded_at.*another writer/);
  await lab.sql("ALTER TABLE raw.events DROP PARTITION ID '202405'");
  expect((await rebuild({ allowNewRows: true })).may.reason).toMatch(/at least 20 of its 25 rows.*expired/);
  expect(await state(lab)).toBe('202405 25 0, 202406 20 20');
});

test('among rows of one second, retries do not make up for expired messages, nor a foreign row for a deleted one', async () => {
  await history(lab);
  await behindTheView(lab, "INSERT INTO raw.events SELECT * FROM raw.events WHERE message LIKE '%p101%'");
  await mutate('raw.events', "DELETE WHERE message LIKE '%p102%'");
  expect((await rebuild()).partitions[1].reason).toMatch(/values of id would change/);
  await lab.sql(`INSERT INTO lake.events (id, sent_at, loaded_at) VALUES (7000, ${JUNE}, ${JUNE})`);
  await mutate('lake.events', 'DELETE WHERE id = 102');
  expect((await rebuild()).partitions[1].reason).toMatch(/values of id would change/);
});

test('missing rows and a dropped partition come in when that is allowed', async () => {
  await history(lab);
  await lab.sql('DELETE FROM lake.events WHERE id = 3', "ALTER TABLE lake.events DROP PARTITION ID '202406'");
  expect((await rebuild()).statuses).toBe('refused skipped');
  expect((await rebuild({ allowNewRows: true })).partitions.map(({ newRows }) => newRows)).toEqual([1, 20]);
  expect(await state(lab)).toBe(FILLED);
});

test('a retried message comes as often as the target holds it', async () => {
  await history(lab);
  const copy = (shift, ids) =>
    `INSERT INTO raw.events SELECT * REPLACE (loaded_at + ${shift} AS loaded_at) FROM (SELECT * FROM raw.events WHERE JSONExtractInt(message, 'id') IN (${ids}))`;
  await lab.sql(copy(40, '1, 2'));
  await behindTheView(lab, copy(-30, '3, 4'), copy(30, '5'), copy(0, '6, 1'));
  const stored = () => lab.sql('SELECT id, loaded_at FROM lake.events ORDER BY id, loaded_at');
  const before = await stored();
  expect((await rebuild()).statuses).toBe('rebuilt rebuilt');
  expect([await stored(), await state(lab)]).toEqual([before, '202405 27 27, 202406 20 20']);

  await mutate('lake.events', 'DELETE WHERE id = 3');
  expect((await rebuild({ allowNewRows: true })).may.newRows).toBe(1);
  expect(await stored()).toBe(before);
});

test('a first try that was loaded into the partition before is no new row', async () => {
  await history(lab, { engine: 'MergeTree PARTITION BY toYYYYMMDD(loaded_at) ORDER BY id' });
  await lab.load(events(1, 500), { loadedAt: "toDateTime('2024-05-21 00:00:01')" });
  await behindTheView(
    lab,
    `INSERT INTO raw.events SELECT * REPLACE (loaded_at - 5 AS loaded_at) FROM raw.events WHERE message LIKE '%p500%'`,
  );
  expect((await rebuild()).statuses).toBe('rebuilt rebuilt rebuilt');
  expect(await lab.count('lake.events')).toBe(46);
});

test('a filtered ARRAY JOIN view in a subquery, with retries', async () => {
  const select = (
    more,
  ) => `WITH items AS (SELECT JSONExtractArrayRaw(message, 'items') AS list, sent_at, loaded_at FROM raw.events
    WHERE JSONExtractBool(message, 'paid')) SELECT * FROM (SELECT JSONExtractInt(item, 'id') AS id, ${more} sent_at, loaded_at
    FROM items ARRAY JOIN list AS item) SETTINGS cast_keep_nullable = 1`;
  await lab.flow({ id: 'Int64' }, { select: select('') });
  await lab.load(
    times(6, (at) => ({ paid: at > 0, items: events((at % 3) + 1, at * 10) })),
    { loadedAt: MAY },
  );
  await behindTheView(lab, 'INSERT INTO raw.events SELECT * FROM raw.events');
  await lab.sql(
    'DROP TABLE raw.events_mv SYNC',
    'ALTER TABLE lake.events ADD COLUMN plan Nullable(String)',
    `CREATE MATERIALIZED VIEW raw.events_mv TO lake.events AS ${select("JSONExtractString(item, 'plan') AS plan,")}`,
  );
  await rebuild();
  expect(await state(lab)).toBe('202405 11 11');
});

test('a column in the sorting key gets other values when it is named', async () => {
  await lab.flow({ id: ['Int64', "JSONExtractInt(message, 'id') % 7"] }, { engine: 'MergeTree ORDER BY id' });
  await loadHistory(lab);
  await addPlan(lab);
  expect((await rebuild()).may.reason).toMatch(/--overwrite id/);
  expect((await rebuild({ overwrite: ['id'] })).may.changed).toEqual(['id', 'plan']);
  expect(await state(lab)).toBe('all 45 45');
});

test('a target that carries nothing over is judged by the columns that stay', async () => {
  await lab.flow({ id: 'Int64' });
  const select = (half, more = '') => `SELECT ${ID}, ${half} AS half, 'web' AS kind ${more} FROM raw.events`;
  await recreateTarget('id Int64, half Float64, kind String', 'MergeTree ORDER BY id', select('intDiv(id, 2)'));
  await loadHistory(lab);
  await addPlan(lab, select('id / 2', `, ${PLAN}`));
  expect((await rebuild()).may.changed).toEqual(['half', 'plan']);
  await mutate('lake.events', 'DELETE WHERE id = 3');
  await lab.sql("INSERT INTO lake.events VALUES (7000, 1, 'web', 'p7000')");
  expect((await rebuild({ allowNewRows: true })).may.reason).toMatch(/values of id, half, plan would change/);
  expect(await lab.count('lake.events WHERE id = 7000')).toBe(1);
});

test('values that no replay gives are kept', async () => {
  await lab.flow({ id: 'Int64' });
  const select = (more) => `SELECT ${ID}, ${more} sent_at, generateUUIDv4() AS row_id FROM raw.events`;
  await recreateTarget(
    `id Int64, sent_at DateTime64(3), row_id UUID, seen DateTime64(6) DEFAULT now64(6), made DateTime64(6) MATERIALIZED now64(6),
     note LowCardinality(String), score Int8 DEFAULT 5, idle Nullable(Int8)`,
    BY_MONTH,
    select(''),
  );
  await loadHistory(lab);
  await mutate('lake.events', "UPDATE note = 'hot', score = 0 WHERE id IN (2, 21)");
  await addPlan(lab, select(`${PLAN},`));
  const stored = () => lab.sql('SELECT * EXCEPT plan, made FROM lake.events ORDER BY id');
  const before = await stored();
  expect((await rebuild()).may.kept).toEqual(['row_id', 'seen', 'made', 'note', 'score']);
  expect([await stored(), await state(lab)]).toEqual([before, FILLED]);
});

test('a value that could belong to either of two rows is refused by name', async () => {
  await lab.flow({ id: 'Int64' });
  await recreateTarget(
    'kind String, sent_at DateTime64(3), tag UInt32 DEFAULT rand()',
    BY_MONTH,
    "SELECT JSONExtractString(message, 'kind') AS kind, sent_at FROM raw.events",
  );
  await lab.load(events(4), { loadedAt: MAY });
  await addPlan(lab, `SELECT JSONExtractString(message, 'kind') AS kind, ${PLAN}, sent_at FROM raw.events`);
  expect((await rebuild()).may.reason).toMatch(/values of tag again/);
});

test('a view that no longer reads old messages does not blank their rows', async () => {
  await history(lab);
  await addPlan(lab, SELECT.replace("'id'", "'userId'"));
  expect((await rebuild()).may.reason).toMatch(/no value for id/);
});

test.each([
  ['ReplacingMergeTree', 9],
  ['ReplacingMergeTree(rank)', 5],
])('%s keeps the version that wins', async (engine, rank) => {
  await lab.flow({ id: 'Int64', rank: 'UInt8' }, { engine: `${engine} PARTITION BY toYYYYMM(sent_at) ORDER BY id` });
  const versions = engine.includes('(') ? [2, 5, 3] : [2, 5, 9];
  for (const version of versions)
    await lab.load(
      events(8).map((one) => ({ ...one, rank: version })),
      { loadedAt: MAY },
    );
  await lab.load([{ id: 1, rank: 99, plan: 'p1' }], { loadedAt: JUNE });
  await addPlan(lab, SELECT.replace(ID, `${ID}, JSONExtractUInt(message, 'rank') AS rank`));
  expect((await rebuild()).may).toMatchObject({ status: 'rebuilt', changed: ['plan'] });
  expect([await state(lab), await lab.count(`lake.events WHERE rank = ${rank}`)]).toEqual([
    '202405 8 8, 202406 1 1',
    8,
  ]);
});

test('rows that the TTL has deleted do not come back, and the rest will still expire', async () => {
  await history(lab, {
    engine: `${BY_MONTH} TTL toDateTime(sent_at) + INTERVAL 1 DAY WHERE id < 10, toDateTime(sent_at) + INTERVAL 50 YEAR`,
  });
  await lab.sql('OPTIMIZE TABLE lake.events FINAL');
  await rebuild({ allowNewRows: true });
  expect(await state(lab)).toBe('202405 15 15, 202406 20 20');
  expect(
    await lab.count("system.parts WHERE database = 'lake' AND active AND rows > 0 AND delete_ttl_info_max = 0"),
  ).toBe(0);
});

test.each([
  ['collapses its rows', { engine: 'CollapsingMergeTree(sign) ORDER BY sent_at' }, /CollapsingMergeTree/],
  [
    'keeps an average for each block',
    { select: `SELECT avg(JSONExtractInt(message, 'id')) AS id, sent_at FROM raw.events GROUP BY sent_at` },
    /do not add up/,
  ],
  ['is partitioned by now()', { select: `SELECT ${ID}, now() AS sent_at FROM raw.events` }, /partitioned by sent_at/],
])('a flow that %s is refused whole', async (_, options, reason) => {
  await lab.flow({ id: 'Int64', sign: 'Int8' }, options);
  expect((await rebuild()).refusal).toMatch(reason);
});

test('a view that throws on one partition leaves the others to be rebuilt', async () => {
  await history(lab);
  await addPlan(lab, SELECT.replace(ID, "JSONExtractInt(message, 'id') + throwIf(message LIKE '%\"p3\"%') AS id"));
  expect((await rebuild()).may.reason).toMatch(/fails on some of its messages/);
  expect(await state(lab)).toBe('202405 25 0, 202406 20 20');
});

test('a Distributed target is rebuilt in its local table, unless rows cross shards', async () => {
  await history(lab);
  const through = (cluster) =>
    lab.sql(
      'DROP TABLE raw.events_mv SYNC',
      `CREATE OR REPLACE TABLE lake.spread AS lake.events ENGINE = Distributed(${cluster}, lake, events, id)`,
      `CREATE MATERIALIZED VIEW raw.events_mv TO lake.spread AS ${SELECT}`,
    );
  await through('pair');
  expect((await rebuild()).refusal).toMatch(/sharding key id/);
  await through('solo');
  await rebuild();
  expect(await state(lab)).toBe(FILLED);
});

test('a view of 90 KB fits in every query', async () => {
  await lab.flow({ id: 'Int64' });
  const names = times(250, (at) => `${'payload_section_'.repeat(9)}field_${at}`);
  const select = (more) =>
    `SELECT ${ID}, ${names.map((name) => `JSONExtract(message, '${name}', 'Nullable(Int64)') AS ${name}`).join(', ')}, ${more} sent_at FROM raw.events`;
  await recreateTarget(
    `id Int64, ${names.map((name) => `${name} Nullable(Int64)`).join(', ')}, sent_at DateTime64(3)`,
    BY_MONTH,
    select(''),
  );
  await lab.load(events(3), { loadedAt: MAY });
  await addPlan(lab, select(`${PLAN},`));
  await rebuild();
  expect(await state(lab)).toBe('202405 3 3');
});

test('odd names, a union, a computed source column and a view that owns its table', async () => {
  await lab.sql(
    'CREATE DATABASE `my-db`',
    `CREATE TABLE \`my-db\`.\`in box\` (body String, at DateTime DEFAULT now(), \`the kind\` String MATERIALIZED JSONExtractString(body, 'kind'))
     ENGINE = MergeTree ORDER BY at`,
  );
  const branch = (kind, factor) => `SELECT JSONExtractInt(r.body, 'id') * ${factor} AS \`or'der\`, r.at AS \`when\`
    FROM \`my-db\`.\`in box\` AS r WHERE \`the kind\` = '${kind}'`;
  await lab.sql(
    `CREATE MATERIALIZED VIEW \`my-db\`.\`a;b\` ENGINE = MergeTree PARTITION BY toYear(\`when\`) ORDER BY \`when\`
     AS ${branch('a', 1)} UNION ALL ${branch('b', 10)}`,
    `INSERT INTO \`my-db\`.\`in box\` VALUES ('{"id":1,"kind":"a"}', ${MAY}), ('{"id":2,"kind":"b"}', ${MAY} + 1)`,
    'TRUNCATE TABLE `my-db`.`a;b`',
  );
  expect((await rebuild({ allowNewRows: true })).statuses).toBe('rebuilt');
  expect(await lab.sql("SELECT sum(`or'der`) FROM `my-db`.`a;b`")).toBe('21');
});

test('a ReplacingMergeTree keeps its deletions, and versions that were made from the clock', async () => {
  await lab.flow({ id: 'Int64' });
  const select = (more) => `SELECT ${ID}, ${more} JSONExtractBool(message, 'gone') AS gone, sent_at FROM raw.events`;
  const columns = 'id Int64, gone UInt8, sent_at DateTime64(3), made DateTime64(6) DEFAULT now64(6)';
  await recreateTarget(columns, 'ReplacingMergeTree(made, gone) ORDER BY id', select(''));
  await lab.load(events(5), { loadedAt: MAY });
  await lab.load([{ id: 2, gone: true }, ...events(1, 3)], { loadedAt: JUNE });
  await addPlan(lab, select(`${PLAN},`));
  const stored = () => lab.sql('SELECT id, sent_at, made FROM lake.events FINAL ORDER BY id');
  const before = await stored();
  expect((await rebuild()).statuses).toBe('rebuilt');
  expect([await stored(), await state(lab, 'lake.events FINAL')]).toEqual([before, 'all 4 4']);
});

test.each([
  ['has erased', 'OPTIMIZE TABLE lake.events FINAL'],
  ['has yet to erase', 'SELECT 1'],
])('values that the TTL of their column %s are not in the rebuilt rows', async (_, statement) => {
  await lab.flow({ id: 'Int64' });
  const select = (more) => `SELECT ${ID}, toString(id) AS email, ${more} sent_at FROM raw.events`;
  const columns = `id Int64, email String TTL toDateTime(sent_at) + INTERVAL 1 YEAR, sent_at DateTime64(3),
    seen DateTime64(6) DEFAULT now64(6)`;
  await recreateTarget(columns, 'MergeTree ORDER BY id', select(''));
  await lab.sql('SYSTEM STOP TTL MERGES lake.events');
  await loadHistory(lab);
  await lab.load(events(2, 500));
  await lab.sql(statement);
  await addPlan(lab, select(`${PLAN},`));
  expect((await rebuild()).may).toMatchObject({ status: 'rebuilt', changed: ['plan'] });
  expect([await state(lab), await lab.count("lake.events WHERE email != ''")]).toEqual(['all 47 47', 2]);
});

test('a view whose key the server hides is not replayed with the placeholder', async () => {
  const secret = "hex(aes_encrypt_mysql('aes-128-ecb', message, 'sixteen-byte-key'))";
  await lab.flow({ id: 'Int64', token: ['String', secret] });
  await loadHistory(lab);
  expect((await rebuild()).refusal).toMatch(/raw.events_mv holds a secret/);
});

test.each([
  ['wrapped around', 'Int32', 'Int64', 3e9],
  ['lost its fraction', 'Int64', 'Float64', 70.5],
])('among rows of one second, an id that %s is mended', async (_, from, type, id) => {
  const read = `JSONExtract(message, 'id', '${type}')`;
  await lab.flow({ id: [from, read] });
  await lab.load([...events(20), { id }], { loadedAt: MAY });
  await lab.sql(`ALTER TABLE lake.events MODIFY COLUMN id ${type}`);
  expect((await rebuild()).may).toMatchObject({ status: 'rebuilt', changed: ['id'] });
  expect(await lab.count(`lake.events WHERE id = ${id}`)).toBe(1);
});
