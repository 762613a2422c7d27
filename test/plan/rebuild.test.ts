import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { apply, verify } from '../../src/apply/apply.js';
import { check, plan } from '../../src/index.js';
import { piecesOf } from '../support/changes.js';
import { times, useLab } from '../support/lab.js';

const lab = useLab({ consumes: false });
const BIG = 6_000_000_000;
const run = (file, more) => apply({ url: lab.engine.url, file, ...more });

let folders = 0;
async function planned(options = {}) {
  const out = join(lab.folder, `m${folders++}`);
  const [flow] = (await plan({ ...lab.asReader(), out, rebuild: true, ...options })).flows;
  const [up, down] = ['.up.sql', '.down.sql'].map((end) => flow.migration?.files.find((file) => file.endsWith(end)));
  return { ...flow, out, up, down };
}

/** Twenty rows, and one whose id has no room in its key. */
async function keyed(engine = 'MergeTree ORDER BY id', options = {}) {
  await lab.flow({ id: 'UInt32', n: 'Int64' }, { engine, ...options });
  await lab.load([...times(20, (n) => ({ id: n + 1, n })), { id: BIG, n: 20 }]);
}

const definition = () =>
  lab.sql("SELECT create_table_query FROM system.tables WHERE database = 'lake' AND name = 'events'");
const leftOver = () =>
  lab.sql(`SELECT arrayStringConcat(arraySort(groupArray(concat(extract(table, '^_drift_(old|new)'), extract(table, '_earlier$'), ' ', type))), ', ')
    FROM system.columns WHERE database = 'lake' AND startsWith(table, '_drift') AND name = 'id'`);
const fixes = async () => (await lab.check()).findings.map(({ rule, fix }) => `${rule}: ${fix}`).join('\n');

test('a key is widened, and all else about the table survives', async () => {
  await lab.flow({ id: 'UInt32', n: 'Int64' });
  await lab.sql(
    `CREATE OR REPLACE TABLE lake.events (id UInt32 COMMENT 'who; or what?' CODEC(Delta, ZSTD(3)), n Int64,
      sent_at DateTime64(3), loaded_at DateTime, stamp UInt64 MATERIALIZED rand64(), twice UInt64 ALIAS id * 2,
      hint String EPHEMERAL, note String DEFAULT 'x' TTL loaded_at + INTERVAL 9 YEAR, extra JSON, tags Map(String, Nullable(Int8)),
      INDEX by_n n TYPE minmax GRANULARITY 2, PROJECTION by_id (SELECT id, count() GROUP BY id), CONSTRAINT sane CHECK n >= 0)
      ENGINE = MergeTree PARTITION BY sipHash64(id) % 3 PRIMARY KEY intHash32(id) ORDER BY (intHash32(id), n) SAMPLE BY intHash32(id)
      TTL loaded_at + INTERVAL 10 YEAR SETTINGS index_granularity = 1024, max_parts_in_total = 5000 COMMENT 'all events'`,
    'CREATE TABLE lake.total (n Int64) ENGINE = SummingMergeTree ORDER BY ()',
    'CREATE MATERIALIZED VIEW lake.total_mv TO lake.total AS SELECT count() AS n FROM lake.events',
    'CREATE VIEW lake.plain AS SELECT id FROM lake.events',
    'CREATE VIEW lake.unrelated AS SELECT toUInt32(n) AS id FROM lake.total',
    "CREATE DICTIONARY lake.lookup (n UInt64, id UInt32) PRIMARY KEY n SOURCE(CLICKHOUSE(TABLE 'events')) LAYOUT(HASHED()) LIFETIME(0)",
  );
  for (const part of [0, 1, 2, 3]) await lab.load(times(80, (n) => ({ id: part * 80 + n, n })));
  await lab.load([{ id: BIG, n: 1, tier: 'gold' }]);
  await lab.sql('ALTER TABLE lake.events DELETE WHERE id = 7 SETTINGS mutations_sync = 1');
  const rows = () => lab.sql('SELECT count(), sum(id), sum(n), sum(stamp) FROM lake.events');
  const [before, stored] = [await definition(), await rows()];
  expect(await fixes()).toMatch(/value-loss: drift plan .* --rebuild/);
  expect((await planned({ rebuild: false })).left[0].reason).toContain('--rebuild');

  const { up, down, migration } = await planned();
  expect(migration.unrehearsed).toBe(null);
  expect(migration.hazards.up).toContainEqual({
    kind: 'copies-table',
    table: 'lake.events',
    rows: 320,
    bytes: expect.any(Number),
  });
  expect(migration.hazards.up.flatMap(({ reader }) => reader ?? []).sort()).toEqual(['lake.lookup', 'lake.plain']);
  expect(await verify({ ...lab.asReader(), file: up })).toBe(null);
  await run(up);
  const widened = before.replace('`id` UInt32', '`id` UInt64');
  expect((await definition()).replace(' `tier` Nullable(String),', '')).toBe(widened);
  expect(await rows()).toBe(stored);
  const { keptAs } = migration.hazards.up.find(({ kind }) => kind === 'keeps-old-table');
  expect(await lab.sql(`SELECT count(), any(toTypeName(id)) FROM ${keptAs}`)).toBe('320\tUInt32');
  expect((await planned()).migration).toBe(null);

  await lab.load([{ id: BIG + 1, n: 1, tier: 'gold' }]);
  await run(down);
  expect(await definition()).toBe(widened);
  expect(await lab.sql('SELECT max(id), (SELECT sum(n) FROM lake.total) FROM lake.events')).toBe(`${BIG + 1}\t322`);
  await run(up);
  expect(await leftOver()).toBe('old UInt32');
});

test.each([
  ['ReplacingMergeTree ORDER BY id'],
  ['SummingMergeTree ORDER BY id'],
  ['CollapsingMergeTree(sign) ORDER BY id'],
  ['MergeTree ORDER BY id TTL loaded_at + INTERVAL 1 DAY'],
])('%s keeps its rows as they are, merged or not', async (engine) => {
  await lab.flow({ id: 'UInt32', n: 'Float64', sign: ['Int8', '1'] }, { engine });
  await lab.sql('SYSTEM STOP MERGES lake.events');
  for (const n of [5, 1, 4, 2]) await lab.load(times(9, (id) => ({ id: id || BIG, n: n / 10 })));
  await lab.sql('INSERT INTO lake.events VALUES (77, 1, -1, now(), now() - 200000)');
  const { up } = await planned();
  const final = (table) => lab.sql(`SELECT id, round(n, 6) FROM ${table} FINAL WHERE id != 77 ORDER BY id`);
  const before = engine.startsWith('Merge') ? null : await final('lake.events');
  let copied = '';
  lab.engine.intercept = async (sql) => {
    if (sql.startsWith('EXCHANGE')) copied = await lab.sql("SELECT count() FROM merge('lake', '^_drift_old')");
  };
  await run(up);
  expect(copied).toBe('37');
  if (before) expect(await final('lake.events')).toBe(before);
});

test('a runner can start over after any statement, or go down, and can repeat each but the exchange', async () => {
  await keyed();
  await lab.load([{ id: 99, n: 21, tier: 'gold' }]);
  const { up, down } = await planned({ strategy: 'online' });
  const [ups, downs] = [up, down].map((file) => piecesOf(file).filter((sql) => !sql.includes('SELECT sleep')));
  const original = await definition();
  const view = await lab.sql("SELECT as_select FROM system.tables WHERE name = 'events_mv'");
  await lab.sql('CREATE TABLE raw.saved ENGINE = Memory AS SELECT * FROM lake.events');
  const first = ups.findIndex((sql) => sql.includes('DROP TABLE'));
  for (let end = first + 1; end <= ups.length; end++) {
    await lab.sql(...ups.slice(first, end));
    if (!ups[end - 1].includes('EXCHANGE TABLES') && !ups[end - 1].includes('RENAME')) await lab.sql(ups[end - 1]);
    if (end % 2) await lab.sql(...downs);
    await lab.sql(...ups);
    await lab.load([{ id: BIG + 1, n: 0, tier: 'tin' }]);
    expect(await lab.sql('SELECT count(), max(id) FROM lake.events'), `after ${end}`).toBe(`23\t${BIG + 1}`);
    expect(await leftOver()).toMatch(/old(_earlier)? UInt32/);
    await lab.sql('DROP DATABASE lake SYNC', 'CREATE DATABASE lake', original);
    await lab.sql('INSERT INTO lake.events SELECT * FROM raw.saved', `ALTER TABLE raw.events_mv MODIFY QUERY ${view}`);
  }
});

test('what another client writes meanwhile is kept, or gets an error', async () => {
  await keyed();
  const { up } = await planned();
  let [kept, refused] = [0, 0];
  lab.engine.intercept = () =>
    lab.sql('INSERT INTO lake.events (id, n) VALUES (1, -1)').then(
      () => kept++,
      () => refused++,
    );
  await run(up);
  expect(await lab.count('lake.events WHERE n = -1')).toBe(kept);
  expect(Math.min(kept, refused)).toBeGreaterThan(0);
});

test('an insert that began before the table was closed, and a late DELETE, stop the rebuild', async () => {
  await keyed();
  const { up, down } = await planned();
  let slow = null;
  lab.engine.intercept = async (sql) => {
    if (!sql.includes('max_parts_in_total = 0') || !sql.startsWith('ALTER') || slow) return;
    slow = lab.sql(
      'INSERT INTO lake.events (id, n) SELECT number, sleepEachRow(0.5) - 1 FROM numbers(4) SETTINGS max_block_size = 1, min_insert_block_size_rows = 1',
    );
    await lab.eventually('SELECT count() > 21 FROM lake.events', 1);
  };
  await expect(run(up)).rejects.toThrow('is still running');
  await slow;
  expect(await lab.count('lake.events')).toBe(25);

  lab.engine.intercept = async (sql) => {
    if (sql.startsWith('EXCHANGE'))
      await lab.sql('ALTER TABLE lake.events DELETE WHERE n = -1 SETTINGS mutations_sync = 0');
  };
  await expect(run(up)).rejects.toThrow('a write in the last instant');
  lab.engine.intercept = () => {};
  await expect(run(up)).rejects.toThrow('a write in the last instant');
  await lab.sql(piecesOf(up).find((sql) => sql.includes('EXCHANGE TABLES')));
  await run(down);
  await lab.eventually('SELECT count() FROM lake.events', 21);
  await run(up);
  expect([await lab.count('lake.events'), await leftOver()]).toEqual([21, 'old UInt32']);
});

test('check and plan see a rebuild that a runner left halfway', async () => {
  await keyed();
  const { up } = await planned();
  const steps = piecesOf(up);
  await lab.sql(
    ...steps.slice(
      0,
      steps.findIndex((sql) => sql.includes('INSERT INTO')),
    ),
  );
  const [flow] = (await check(lab.asReader())).flows;
  expect(flow.findings[0]).toMatchObject({ rule: 'broken-flow', message: expect.stringContaining('rebuild') });
  await expect(planned()).rejects.toThrow('cut off');
});

test('the guard stops a rebuild of a table that differs, or that has no room', async () => {
  await keyed();
  const { up } = await planned();
  lab.engine.rewrite = (sql) => sql.replace('toFloat64(free_space)', '100');
  await expect(planned()).rejects.toThrow(/takes up to .* of disk space, and 100 B is free/);
  expect(await verify({ ...lab.asReader(), file: up })).toContain('no room');
  lab.engine.rewrite = (sql) => sql;
  await lab.sql('ALTER TABLE lake.events ADD COLUMN mine String');
  expect(await verify({ ...lab.asReader(), file: up })).toContain('lake.events is not what');
});

test('a layout on which a rebuild could lose or double rows is refused', async () => {
  await keyed();
  await expect(planned({ cluster: 'solo' })).rejects.toThrow('one host only');
  await lab.sql("CREATE TABLE raw.everything AS lake.events ENGINE = Merge('lake', 'events')");
  await expect(planned()).rejects.toThrow('every row twice');
  await lab.sql(
    'DROP DATABASE lake SYNC',
    'DROP VIEW raw.events_mv',
    "CREATE MATERIALIZED VIEW raw.own ENGINE = MergeTree ORDER BY id AS SELECT JSONExtract(message, 'id', 'UInt32') AS id FROM raw.events",
  );
  await expect(planned()).rejects.toThrow('has no TO');
  expect(await fixes()).not.toContain('--rebuild');
});

test('a table that parses its own messages is rebuilt, and its old table is no flow', async () => {
  await lab.sql(
    `CREATE TABLE lake.events (message String, id UInt32 MATERIALIZED JSONExtract(message, 'id', 'UInt32'),
      loaded_at DateTime DEFAULT now() - 60) ENGINE = MergeTree ORDER BY id`,
    `INSERT INTO lake.events (message) VALUES ('{"id":1}'), ('{"id":${BIG},"tier":"a"}')`,
  );
  const { up, down } = await planned();
  await lab.sql(...piecesOf(down), ...piecesOf(up), ...piecesOf(down), ...piecesOf(up));
  await lab.sql(`INSERT INTO lake.events (message) VALUES ('{"id":${BIG}}')`);
  expect(await lab.sql('SELECT count(), max(id) FROM lake.events')).toBe(`3\t${BIG}`);
  expect((await check(lab.asReader())).flows.map(({ target }) => target)).toEqual(['lake.events']);
});

test('a version column is widened behind a Distributed table, in files for dbmate', async () => {
  await lab.flow(
    { id: 'UInt32', at: ['DateTime', "toDateTime(JSONExtractInt(message, 'at'))"] },
    { engine: 'ReplacingMergeTree(at) ORDER BY id' },
  );
  await lab.sql(
    'RENAME TABLE lake.events TO lake.local',
    "CREATE TABLE lake.events AS lake.local ENGINE = Distributed('solo', 'lake', 'local', cityHash64(id))",
  );
  await lab.load([
    { id: BIG, at: 1700000000123 },
    { id: 2, at: 1700000001456 },
  ]);
  const { out } = await planned({ runner: 'dbmate' });
  for (const file of readdirSync(out).sort())
    await lab.sql(/migrate:up.*\n([\s\S]*?);/.exec(readFileSync(join(out, file), 'utf8'))[1]);
  for (const table of ['events', 'local'])
    expect(await lab.columns(table)).toMatchObject({ id: 'UInt64', at: 'DateTime64(3)' });
  expect(await lab.count('lake.events')).toBe(2);
});

test('a folder is planned for with no server, and replays with its rebuild', async () => {
  const schema = [
    'CREATE TABLE raw.events (message String) ENGINE = MergeTree ORDER BY ()',
    'CREATE TABLE lake.events (id UInt32) ENGINE = MergeTree ORDER BY id',
    "CREATE MATERIALIZED VIEW raw.events_mv TO lake.events AS SELECT JSONExtract(message, 'id', 'UInt32') AS id FROM raw.events",
  ];
  lab.write('m/1_events.up.sql', `${schema.join(';\n')};`);
  const folder = join(lab.folder, 'm');
  const offline = { migrations: folder, sample: lab.write('sample.ndjson', [{ id: BIG }]) };
  const [{ migration }] = (await plan({ ...offline, out: folder, rebuild: true })).flows;
  expect((await check(offline)).flows).toMatchObject([{ status: 'ok' }]);
  await lab.sql(...schema, ...piecesOf(migration.files[0]));
  expect((await lab.columns()).id).toBe('UInt64');
});

test('a day that is taken from a wrong time follows it, and the time keeps its hours', async () => {
  await lab.flow({ at: ['DateTime', "toDateTime(JSONExtractInt(message, 'at'))"] });
  await lab.sql(
    `CREATE OR REPLACE TABLE lake.events (at DateTime, day Date MATERIALIZED toDate(at), sent_at DateTime64(3),
      loaded_at DateTime) ENGINE = MergeTree PARTITION BY toYYYYMM(day) ORDER BY at`,
  );
  await lab.load([{ at: 1746515289 }, { at: 1746515290007 }]);
  const { up, left } = await planned();
  await run(up);
  await lab.succeed(['backfill', '--all', '--execute', '--writers-stopped']);
  expect(left).toEqual([]);
  expect(await lab.sql('SELECT toUnixTimestamp64Milli(at), _partition_id FROM lake.events ORDER BY at')).toBe(
    '1746515289000\t202505\n1746515290007\t202505',
  );
});

test('a table of more than 100 partitions is copied, with progress', async () => {
  await keyed('MergeTree PARTITION BY n ORDER BY id');
  await lab.sql(
    'INSERT INTO lake.events (id, n) SELECT 1, number FROM numbers(130) SETTINGS max_partitions_per_insert_block = 0',
  );
  const { up } = await planned();
  const lines = [];
  lab.engine.intercept = (sql) =>
    sql.startsWith('INSERT INTO lake._drift_new') &&
    expect.poll(() => lines.join(), { timeout: 20_000 }).toContain('Copying lake.events: 0 of 151 rows');
  await run(up, { onProgress: (line) => lines.push(line) });
  expect(await lab.sql('SELECT count(), uniqExact(_partition_id) FROM lake.events')).toBe('151\t130');
});

test('a key whose Enum holds a value with no name stays, since that cannot become a text', async () => {
  await lab.flow({ kind: "Enum8('a' = 1)" }, { engine: 'MergeTree ORDER BY kind' });
  await lab.load([{ kind: 'a' }, { kind: 'b' }]);
  const { migration, left } = await planned();
  expect([migration, left[0].reason]).toEqual([null, expect.stringContaining('the value stored in 1 row')]);
});
