// Row by row, a backfill only improves. Each case also holds the read-only preview to the same answer.
import { expect, test } from 'vitest';
import { backfill } from '../../src/backfill/backfill.js';
import { times, useLab } from '../support/lab.js';
import {
  addPlan,
  behindTheView,
  event,
  events,
  ID,
  JUNE,
  MAY,
  mutateIn,
  PLAN,
  previewAndRun,
  state,
} from './history.js';

const lab = useLab();

const rebuild = (options) => previewAndRun(lab, options);
const mutate = (command) => mutateIn(lab, 'lake.events', command);
const view = (...items) =>
  addPlan(lab, `SELECT ${[ID, ...items, PLAN].join(', ')}, sent_at, loaded_at FROM raw.events`);
const read = (key, type, name = key) => `JSONExtract(message, '${key}', '${type}') AS ${name}`;
const load = (count, more) =>
  lab.load(
    times(count, (id) => ({ ...event(id), ...more(id) })),
    { loadedAt: MAY },
  );
const column = (name, from = 'lake.events') =>
  lab.sql(
    `SELECT arrayStringConcat(groupArray(ifNull(toString(${name}), 'null')), ' ') FROM (SELECT * FROM ${from} ORDER BY id)`,
  );

test('blanks are filled and no value is blanked, in the same column', async () => {
  await lab.flow({ id: 'Int64', buyer: 'String', agreed: 'Nullable(Bool)', at: 'DateTime' });
  await load(4, (id) =>
    id < 2 ? { buyer: `old${id}`, agreed: false, at: 1716192000 } : { who: `new${id}`, ok: true },
  );
  await view(
    read('who', 'String', 'buyer'),
    read('ok', 'Nullable(Bool)', 'agreed'),
    "toDateTime(intDiv(JSONExtractInt(message, 'at'), 1000)) AS at",
  );
  expect((await rebuild()).may).toMatchObject({
    changed: ['buyer', 'agreed', 'plan'],
    withheld: [
      { column: 'buyer', why: 'blanked', rows: 2 },
      { column: 'agreed', why: 'blanked', rows: 2 },
      { column: 'at', why: 'unexplained', rows: 2 },
    ],
  });
  expect([await column('buyer'), await column('agreed'), await column('toYear(at)')]).toEqual([
    'old0 old1 new2 new3',
    'false false true true',
    '2024 2024 1970 1970',
  ]);
});

test('a column that the view now computes otherwise stays whole until it is named', async () => {
  await lab.flow({ id: 'Int64', size: 'Int64', open: 'Bool' });
  // 44 looks like a wrapped 300, and false like a blank.
  await load(4, (id) => ({ size: [44, 1000, 2000, 0][id], open: id % 2 === 0 }));
  await view("JSONExtractInt(message, 'size') + 256 AS size", "NOT JSONExtractBool(message, 'open') AS open");
  const { stdout } = await lab.succeed(['backfill', '--all', '--execute', '--writers-stopped']);
  expect(stdout).toMatch(/new values in plan\n +size keeps its stored values in 4 rows.*--overwrite size/);
  expect([await column('size'), await column('open')]).toEqual(['44 1000 2000 0', 'true false true false']);
  expect((await rebuild({ overwrite: ['size'] })).may.changed).toEqual(['size']);
  expect([await column('size'), await column('open')]).toEqual(['300 1256 2256 256', 'true false true false']);
  await expect(rebuild({ overwrite: ['sise'] })).rejects.toThrow(/no column or rollup "sise"/);
});

test('losses are mended in rows that nothing else tells apart, and computed columns follow', async () => {
  await lab.flow({ size: ['UInt8', "JSONExtractInt(message, 'size')"], price: 'Int64' });
  await lab.sql('ALTER TABLE lake.events ADD COLUMN twice Int64 MATERIALIZED size * 2');
  await lab.load(
    times(40, (at) => ({ size: 240 + at, price: 50 - at / 2 })),
    { loadedAt: MAY },
  );
  await behindTheView(lab, 'INSERT INTO raw.events SELECT * FROM raw.events ORDER BY _offset LIMIT 30');
  await mutate('MODIFY COLUMN size Int64, MODIFY COLUMN price Float64');
  await lab.sql(
    `ALTER TABLE raw.events_mv MODIFY QUERY SELECT ${read('size', 'Int64')}, ${read('price', 'Float64')}, sent_at, loaded_at FROM raw.events`,
  );
  expect((await rebuild()).may).toMatchObject({ changed: ['size', 'price', 'twice'], withheld: [] });
  expect(
    await lab.sql(
      'SELECT count(), uniqExact(size), min(price = 50 - (size - 240) / 2 AND twice = size * 2) FROM lake.events',
    ),
  ).toBe('40\t40\t1');
});

test("an enum's stand-in for unknown members, a constant default and a list that gained a field are mended", async () => {
  const kind = "Enum8('other' = 0, 'web' = 1)";
  await lab.flow({ id: 'Int64', kind, items: 'Array(Tuple(sku String))' });
  await load(3, (id) => ({
    kind: ['web', 'app', 'tv'][id],
    tier: ['gold', undefined, 'lead'][id],
    items: [{ sku: 'a', n: id }],
  }));
  const items = 'Array(Tuple(sku String, n Nullable(Int64)))';
  await mutate(
    `MODIFY COLUMN kind LowCardinality(String), MODIFY COLUMN items ${items}, ADD COLUMN tier String DEFAULT 'none'`,
  );
  await view(read('kind', 'String'), read('items', items), read('tier', 'String'));
  expect((await rebuild()).may.withheld).toEqual([]);
  expect([await column('kind'), await column('tier'), await column('items[1].n')]).toEqual([
    'web app tv',
    'gold none lead',
    '0 1 2',
  ]);
});

test('an update stays, even where it looks like a blank or a loss, and the other rows are filled', async () => {
  await lab.flow({ id: 'Int64', mail: 'String', phone: 'String' });
  await load(4, (id) => ({ mail: `m${id}@x`, phone: `555${id}` }));
  await view(read('mail', 'String'), read('phone', 'String'));
  await mutate("UPDATE mail = if(id = 0, '', 'm1'), plan = NULL WHERE id IN (0, 1)");
  await mutate("UPDATE phone = '' WHERE phone = '5552'");
  await mutate('RENAME COLUMN phone TO mobile');
  await view(read('mail', 'String'), read('phone', 'String', 'mobile'));
  for (const _ of ['first run', 'second run']) {
    expect((await rebuild()).may.withheld.map(({ column: name, why }) => `${name} ${why}`)).toEqual([
      'mail updated',
      'mobile updated',
      'plan updated',
    ]);
    expect([await column('mail'), await column('mobile'), await column('plan')]).toEqual([
      ' m1 m2@x m3@x',
      '5550 5551  5553',
      'null null p2 p3',
    ]);
  }
  await rebuild({ overwrite: ['mail'] });
  expect(await column('mail')).toBe('m0@x m1@x m2@x m3@x');
});

test.each([
  ['a lightweight update', "UPDATE lake.events SET mail = '' WHERE 1"],
  ['CLEAR COLUMN', 'ALTER TABLE lake.events CLEAR COLUMN mail SETTINGS mutations_sync = 2'],
])('a column that %s has emptied is not taken for a new one', async (_, statement) => {
  const engine = 'MergeTree ORDER BY id SETTINGS enable_block_number_column = 1, enable_block_offset_column = 1';
  await lab.flow({ id: 'Int64', mail: 'String' }, { engine });
  await load(2, () => ({ mail: 'm@x' }));
  await view(read('mail', 'String'));
  await lab.sql(`${statement}${statement.startsWith('UPDATE') ? ' SETTINGS enable_lightweight_update = 1' : ''}`);
  await rebuild();
  expect([await column('mail'), await column('plan')]).toEqual([' ', 'p0 p1']);
});

test('a ReplacingMergeTree keeps the versions and the deletions that were inserted by hand', async () => {
  await lab.flow(
    { id: 'Int64', v: 'UInt8', gone: 'UInt8', mail: 'String' },
    { engine: 'ReplacingMergeTree(v, gone) ORDER BY id' },
  );
  await load(4, () => ({ v: 1, mail: 'm' }));
  const copy = (id, changes) =>
    `INSERT INTO lake.events SELECT * REPLACE (${changes}) FROM lake.events WHERE id = ${id}`;
  await lab.sql(copy(0, "2 AS v, '' AS mail"), copy(1, '1 AS gone'), 'OPTIMIZE TABLE lake.events FINAL');
  await lab.sql('SYSTEM STOP MERGES lake.events', copy(2, "'' AS mail"));
  await view(read('v', 'UInt8'), read('gone', 'UInt8'), read('mail', 'String'));
  expect((await rebuild()).statuses).toBe('rebuilt');
  expect(await lab.sql('SELECT id, v, gone, mail, plan FROM lake.events ORDER BY id')).toBe(
    ['0\t2\t0\t\t\\N', '1\t1\t1\tm\t\\N', '2\t1\t0\t\t\\N', '3\t1\t0\tm\tp3'].join('\n'),
  );
});

test('rows and values whose TTL falls after 2106 are alive, in the partition of 2106 too', async () => {
  const until = ['Date', "toDate(JSONExtractString(message, 'until'))"];
  const at = ['DateTime', "toDateTime(JSONExtractInt(message, 'at'))"];
  await lab.flow(
    { id: 'Int64', until, at, note: ['String TTL until', "'n'"] },
    { engine: 'MergeTree PARTITION BY toYYYYMM(at) ORDER BY id TTL until' },
  );
  await load(3, (id) => ({ until: ['9999-12-31', '2110-01-01', '2099-01-01'][id], at: 2 ** 32 - 1 }));
  await view(`${until[1]} AS until`, `${at[1]} AS at`, "'n' AS note");
  await rebuild();
  expect([await state(lab), await column('note')]).toEqual(['210602 3 3', 'n n n']);
});

test('a retry that was loaded into the next partition, and never stored, is no new row', async () => {
  await lab.flow({ id: 'Int64' }, { engine: 'MergeTree PARTITION BY toYYYYMM(loaded_at) ORDER BY id' });
  await lab.load(events(2), { loadedAt: "toDateTime('2024-05-28 00:00:00')" });
  await behindTheView(
    lab,
    "INSERT INTO raw.events SELECT * REPLACE (toDateTime('2024-06-02 00:00:00') AS loaded_at) FROM raw.events",
  );
  await lab.load(events(1, 9), { loadedAt: JUNE });
  await addPlan(lab);
  await rebuild({ allowNewRows: true });
  expect(await state(lab)).toBe('202405 2 2, 202406 1 1');
});

test('a backfill that only fills a column parses each message once', async () => {
  await lab.flow({ id: 'Int64' }, { consumer: true });
  await load(3, () => ({}));
  await addPlan(lab);
  await backfill({ url: lab.engine.url, all: true, execute: true });
  const parsing = lab.engine.statements.filter((sql) => /_CAST\(plan,/.test(sql));
  expect([parsing, await state(lab)]).toEqual([[expect.stringMatching(/^INSERT/)], '202405 3 3']);
});

test('what the view stores for a missing value is a blank, and never replaces a value', async () => {
  const or = (key, type, standIn) => `ifNull(JSONExtract(message, '${key}', 'Nullable(${type})'), ${standIn})`;
  const time = (key) => `coalesce(parseDateTimeBestEffortOrNull(JSONExtractString(message, '${key}')), loaded_at)`;
  await lab.flow({
    id: 'Int64',
    buyer: ['String', or('buyer', 'String', "'nobody'")],
    rank: ['Int64', or('rank', 'Int64', -1)],
    at: ['DateTime', time('at')],
  });
  await load(3, (id) => (id < 2 ? { who: `w${id}`, place: id, when: '2021-03-04' } : { buyer: 'no', rank: 255 }));
  await view(
    `${or('who', 'String', "'nobody'")} AS buyer`,
    `${or('place', 'Int64', -1)} AS rank`,
    `${time('when')} AS at`,
  );
  await lab.load(
    times(2, (at) => ({ id: 3 + at, who: 'w', place: 9 })),
    { loadedAt: MAY },
  );
  await rebuild();
  expect([await column('buyer'), await column('rank'), await column('toYear(at)')]).toEqual([
    'w0 w1 no w w',
    '0 1 255 9 9',
    '2021 2021 2024 2024 2024',
  ]);
});

test('texts and lists that grow from several lengths were not cut', async () => {
  const short = ['String', "substringUTF8(JSONExtractString(message, 'full'), 1, 2)"];
  await lab.flow({ id: 'Int64', name: 'String', tags: 'Array(Int64)', short });
  await load(2, (id) => {
    const [name, tags] = [['Bo', 'Åsa'][id], times(id + 1, () => 7)];
    return { name, tags, full: `${name} Berg`, more: [...tags, 8] };
  });
  await view(read('full', 'String', 'name'), read('more', 'Array(Int64)', 'tags'), read('full', 'String', 'short'));
  expect((await rebuild()).may.changed).toEqual(['short', 'plan']);
  expect([await column('name'), await column('tags')]).toEqual(['Bo Åsa', '[7] [7,7]']);
});

test.each(['DELETE FROM lake.events WHERE', 'ALTER TABLE lake.events DELETE WHERE'])(
  'a row that was written again without its values after %s stays so',
  async (deletion) => {
    await lab.flow({ id: 'Int64', mail: 'String', city: 'String' });
    await load(2, (id) => ({ mail: `m${id}@x`, town: 'Lund' }));
    await lab.sql(
      "INSERT INTO lake.events SELECT * REPLACE ('' AS mail) FROM lake.events WHERE id = 0",
      `${deletion} mail = 'm0@x' SETTINGS mutations_sync = 2`,
    );
    await view(read('mail', 'String'), read('town', 'String', 'city'));
    for (const _ of ['first run', 'second run']) {
      expect((await rebuild()).may.withheld).toEqual([{ column: 'mail', why: 'reinserted', rows: 1 }]);
      expect([await column('mail'), await column('city')]).toEqual([' m1@x', 'Lund Lund']);
    }
  },
);

test('a number that lost its fraction before it was multiplied is mended', async () => {
  await lab.flow({ id: 'Int64', cents: ['Int64', "JSONExtractInt(message, 'price') * 100"] });
  await load(3, (id) => ({ price: [2.5, -7.75, 3][id] }));
  await view("toInt64(round(JSONExtractFloat(message, 'price') * 100)) AS cents");
  await rebuild();
  expect(await column('cents')).toBe('250 -775 300');
});

test('an update that tests its own column holds back only the rows with the constant that it set', async () => {
  await lab.flow({ id: 'Int64', buyer: 'String' });
  await load(3, (id) => ({ [id < 2 ? 'buyer' : 'who']: `b${id}` }));
  await mutate("UPDATE buyer = 'b' WHERE buyer = 'b0'");
  await view("concat(JSONExtractString(message, 'buyer'), JSONExtractString(message, 'who')) AS buyer");
  expect((await rebuild()).may.withheld).toEqual([{ column: 'buyer', why: 'updated', rows: 1 }]);
  expect(await column('buyer')).toBe('b b1 b2');
});

test("a row is not filled from another element of its message's list", async () => {
  const select = (flag, more = '') =>
    `SELECT ${ID}, JSONExtractString(leg, 'port') AS port, ${more} sent_at, loaded_at FROM raw.events
    ARRAY JOIN JSONExtractArrayRaw(message, 'legs') AS leg WHERE JSONExtractBool(leg, '${flag}')`;
  await lab.flow({ id: 'Int64', port: 'String' });
  await lab.sql(`ALTER TABLE raw.events_mv MODIFY QUERY ${select('first')}`);
  await load(3, (id) => ({
    legs: [
      { port: 'Kiel', plan: 'day', first: true, long: id > 0 },
      { port: 'Oslo', plan: 'night', long: id === 0 },
    ],
  }));
  await addPlan(lab, select('long', "JSONExtractString(leg, 'plan') AS plan,"));
  expect((await rebuild()).may).toMatchObject({ status: 'refused', reason: expect.stringMatching(/--overwrite port/) });
  expect(await column('plan')).toBe('null null null');
});
