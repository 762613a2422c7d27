// What a backfill makes of the tables that views fill from its target.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { backfill } from '../../src/backfill/backfill.js';
import { useLab } from '../support/lab.js';
import { MAY, mutateIn, previewAndRun } from './history.js';
import {
  addDaily,
  addRollup,
  BY_DAY,
  createOrders,
  editView,
  loadOrders,
  order,
  orders,
  RIGHT,
  SUMS,
  totals,
  WRONG,
} from './orders.js';

const lab = useLab();

const execute = (options = {}) =>
  backfill({ url: lab.engine.url, all: true, execute: true, writersStopped: true, ...options });
const command = (...more) => lab.drift(['backfill', '--all', '--execute', '--writers-stopped', ...more]);

/** What became of each dependent, as `name status`. */
const verdicts = ({ partitions }) => [
  ...new Set(partitions.flatMap(({ dependents }) => dependents.map(({ name, status }) => `${name} ${status}`))),
];

async function wrappedHistory(addRollups = () => addDaily(lab), options = {}) {
  await createOrders(lab, options);
  await addRollups();
  await loadOrders(lab);
  await editView(lab);
}

const DAILY = 'SELECT day, shop, sum(points), sum(n) FROM $ GROUP BY ALL';
const STATES = `SELECT toDate(sent_at) AS day, avgState(points) AS mean, uniqState(id) AS ids, max(points) AS top,
  quantilesState(0.5, 0.9)(points) AS spread, groupUniqArrayState(points) AS seen FROM lake.events GROUP BY day`;

/** Each as its definition, its view, and how its readers read it. */
const KINDS = {
  summing: [`${SUMS} ENGINE = SummingMergeTree PARTITION BY toYYYYMM(day) ORDER BY (day, shop)`, BY_DAY, DAILY],
  unpartitioned: [`${SUMS} ENGINE = SummingMergeTree((points, n)) ORDER BY (shop, day)`, BY_DAY, DAILY],
  by_shop: [`${SUMS} ENGINE = SummingMergeTree PARTITION BY shop ORDER BY day`, BY_DAY, DAILY],
  by_day: [`${SUMS} ENGINE = MergeTree PARTITION BY day ORDER BY shop`, BY_DAY, DAILY],
  summed_by_engine: [
    `${SUMS} ENGINE = SummingMergeTree ORDER BY (day, shop)`,
    'SELECT toDate(sent_at) AS day, shop, points, 1 AS n FROM lake.events',
    DAILY,
  ],
  timeless: [
    '(shop LowCardinality(String), share Float64, made DateTime DEFAULT now()) ENGINE = SummingMergeTree ORDER BY shop',
    'SELECT shop, sum(points / 7) AS share FROM lake.events GROUP BY shop',
    'SELECT shop, round(sum(share), 6) FROM $ GROUP BY ALL',
  ],
  states: [
    `(day Date, mean AggregateFunction(avg, Int64), ids AggregateFunction(uniq, Int64), top SimpleAggregateFunction(max, Int64),
      spread AggregateFunction(quantiles(0.5, 0.9), Int64), seen AggregateFunction(groupUniqArray, Int64))
      ENGINE = AggregatingMergeTree PARTITION BY toYear(day) ORDER BY day`,
    STATES,
    'SELECT day, avgMerge(mean), uniqMerge(ids), max(top), quantilesMerge(0.5, 0.9)(spread), arraySort(groupUniqArrayMerge(seen)) FROM $ GROUP BY day',
  ],
  keyed_by_points: [
    '(points Int64, n UInt64) ENGINE = SummingMergeTree PARTITION BY intDiv(points, 100) ORDER BY points',
    'SELECT points, count() AS n FROM lake.events GROUP BY points',
    'SELECT points, sum(n) FROM $ GROUP BY ALL',
  ],
  copy: [
    '(id Int64, shop String, points Int64, sent_at DateTime64(3), loaded_at DateTime) ENGINE = MergeTree ORDER BY id',
    'SELECT * FROM lake.events',
    'SELECT * FROM $',
  ],
  filtered: [
    '(id Int64, sent_at DateTime) ENGINE = MergeTree PARTITION BY toYYYYMM(sent_at) ORDER BY id',
    'SELECT id, toDateTime(sent_at) AS sent_at FROM lake.events WHERE points > 100',
    'SELECT * FROM $',
  ],
  latest: [
    '(shop String, points Int64, id Int64) ENGINE = ReplacingMergeTree(id) ORDER BY shop',
    'SELECT shop, points, id FROM lake.events',
    'SELECT shop, argMax(points, id) FROM $ GROUP BY shop',
  ],
};

const read = (query, from) => lab.sql(`SELECT * FROM (${query.replace('$', from)}) ORDER BY toString(tuple(*))`);

test('rollups of every kind end as their views would have filled them, and a second run changes none', async () => {
  const kinds = Object.entries(KINDS);
  await wrappedHistory(async () => {
    for (const [name, [definition, select]] of kinds) await addRollup(lab, name, definition, select);
  });
  const [preview] = (await execute({ execute: false })).flows;
  expect(verdicts(preview).sort()).toEqual(kinds.map(([name]) => `lake.${name} ready`).sort());
  expect(verdicts((await execute()).flows[0])).toEqual(
    expect.arrayContaining(kinds.map(([name]) => `lake.${name} rebuilt`)),
  );
  expect(await lab.sql('SELECT sum(points) FROM lake.events')).toBe('5580');
  for (const [name, [, select, query]] of kinds)
    expect(await read(query, `lake.${name}`), name).toBe(await read(query, `(${select})`));
  expect(verdicts((await execute()).flows[0])).toEqual([]);
});

test('a rollup of a rollup is rebuilt, behind a Null table and with no TO as well', async () => {
  await wrappedHistory(async () => {
    await addDaily(lab);
    await addRollup(lab, 'relay', `${SUMS} ENGINE = Null`, 'SELECT * FROM lake.daily');
    await lab.sql(`CREATE MATERIALIZED VIEW lake.yearly ENGINE = SummingMergeTree ORDER BY year
      AS SELECT toYear(day) AS year, sum(points) AS points, sum(n) AS n FROM lake.relay GROUP BY year`);
    await addRollup(lab, 'counts', '(n UInt64) ENGINE = Memory', 'SELECT count() AS n FROM lake.events');
  });
  const preview = await lab.succeed(['backfill', '--all'], { user: 'reader' });
  expect(preview.stdout).toMatch(/lake.daily will be brought[\s\S]*lake.yearly will be[\s\S]*Not touched.*lake.counts/);
  expect(verdicts(await previewAndRun(lab))).toEqual(['lake.daily rebuilt', 'lake.yearly rebuilt']);
  expect([await totals(lab), await totals(lab, 'lake.yearly')]).toEqual([RIGHT, RIGHT]);
});

test('one partition changes only its own share of a group that spans several', async () => {
  await wrappedHistory(() => addRollup(lab, 'daily', `${SUMS} ENGINE = SummingMergeTree ORDER BY shop`, BY_DAY));
  await execute({ all: false, partition: ['202406'] });
  expect(await totals(lab)).toBe('2508 36');
});

test('history that the target no longer has stays, also under --overwrite', async () => {
  await wrappedHistory();
  await lab.sql("INSERT INTO lake.daily VALUES ('2024-05-01', 's1', 7, 7), ('2020-01-01', 's1', 1000, 1000)");
  expect((await command()).code).toBe(0);
  expect(await totals(lab)).toBe('6587 1043');
  expect((await command('--overwrite', 'lake.daily')).code).toBe(0);
  expect(await totals(lab)).toBe('6587 1043');
});

test('days from before a rollup was created stay out of it', async () => {
  await createOrders(lab);
  await lab.load(orders(2), { loadedAt: `${MAY} - 86400` });
  await addDaily(lab);
  await loadOrders(lab);
  await editView(lab);
  expect((await command()).code).toBe(0);
  expect(await totals(lab)).toBe(RIGHT);
});

test.each([
  [
    'has rows of another writer',
    "INSERT INTO lake.daily VALUES ('2024-05-20', 's1', 1, 1), ('2024-06-20', 's1', 1, 1)",
    /other totals/,
  ],
  ['has been edited', 'ALTER TABLE lake.daily UPDATE points = 1 WHERE 1 SETTINGS mutations_sync = 2', /other totals/],
  [
    'is fed from elsewhere too',
    'CREATE MATERIALIZED VIEW lake.more TO lake.daily AS SELECT today() AS day, _topic AS shop FROM raw.events',
    /also written by lake.more/,
  ],
])('a rollup that %s is left whole and named', async (_, statement, reason) => {
  await wrappedHistory(async () => {
    await addDaily(lab);
    await addRollup(lab, 'monthly', `${SUMS} ENGINE = SummingMergeTree ORDER BY shop`, 'SELECT * FROM lake.daily');
  });
  await lab.sql(statement);
  const before = [await totals(lab), await totals(lab, 'lake.monthly')];
  const { code, stderr } = await command();
  expect([code, await totals(lab), await totals(lab, 'lake.monthly')]).toEqual([2, ...before]);
  expect(stderr).toMatch(/lake.daily is left[\s\S]*lake.monthly is left/);
  expect(stderr).toMatch(reason);
  expect(await lab.sql('SELECT sum(points) FROM lake.events')).toBe('5580');
});

test('a rollup that still counts deleted rows is left, until it is named', async () => {
  await wrappedHistory();
  await mutateIn(lab, 'lake.events', 'DELETE WHERE id = 3');
  await mutateIn(lab, 'raw.events', "DELETE WHERE JSONExtractInt(message, 'id') = 3");
  expect((await command('--partition', '202405', '--no-all')).code).toBe(2);
  expect(await totals(lab)).toBe(WRONG);
  expect((await command('--overwrite', 'lake.daily')).code).toBe(0);
  expect(await totals(lab)).toBe('5280 35');
});

test.each([
  [
    'an average for each block',
    '(shop String, mean Float64) ENGINE = MergeTree ORDER BY shop',
    'SELECT shop, avg(points) AS mean FROM lake.events GROUP BY shop',
    /do not add up/,
  ],
  [
    'the time of each insert',
    '(at DateTime, points Int64) ENGINE = SummingMergeTree ORDER BY at',
    'SELECT now() AS at, points FROM lake.events',
    /its key has at/,
  ],
  ['its rows in memory', '(points Int64) ENGINE = Memory', 'SELECT points FROM lake.events', /Memory table/],
])('a rollup that keeps %s cannot be rebuilt, and the others are', async (_, definition, select, reason) => {
  await wrappedHistory(async () => {
    await addRollup(lab, 'odd', definition, select);
    await addDaily(lab);
  });
  const { code, stderr } = await command();
  expect([code, await totals(lab)]).toEqual([2, RIGHT]);
  expect(stderr).toMatch(reason);
});

test('--skip-dependents leaves a rollup stale, and --overwrite finishes it', async () => {
  await wrappedHistory(async () => {
    await addDaily(lab);
    const keyed = '(points Int64, n UInt64) ENGINE = SummingMergeTree ORDER BY points';
    await addRollup(lab, 'keyed', keyed, 'SELECT points, 1 AS n FROM lake.events');
  });
  expect((await command('--skip-dependents')).stdout).toMatch(/lake.daily keeps its old values/);
  expect(await totals(lab)).toBe(WRONG);
  expect(await command()).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/as many rows.*--overwrite lake.daily.*\n.*--overwrite lake.keyed/),
  });
  expect((await command('--overwrite', 'lake.daily', '--overwrite', 'lake.keyed')).code).toBe(0);
  expect([await totals(lab), await lab.sql('SELECT sum(points * n) FROM lake.keyed')]).toEqual([RIGHT, '5580']);
});

test('a rollup whose column is too narrow for the mended values is left, until that is widened', async () => {
  const narrow = {
    top: [
      '(shop String, points SimpleAggregateFunction(max, UInt8)) ENGINE = AggregatingMergeTree ORDER BY shop',
      'shop, max(points) AS points FROM lake.events GROUP BY shop',
    ],
    keyed: ['(points UInt8, n UInt64) ENGINE = SummingMergeTree ORDER BY points', 'points, 1 AS n FROM lake.events'],
    summed: ['(points Int16) ENGINE = SummingMergeTree ORDER BY tuple()', 'points * 10 AS points FROM lake.events'],
  };
  await wrappedHistory(async () => {
    for (const [name, [definition, select]] of Object.entries(narrow))
      await addRollup(lab, name, definition, `SELECT ${select}`);
    await addRollup(
      lab,
      'daily',
      '(day Date, shop String, points UInt16, n UInt8) ENGINE = MergeTree ORDER BY day',
      BY_DAY,
    );
    await addRollup(
      lab,
      'tenths',
      '(id Int64, points UInt8) ENGINE = MergeTree ORDER BY id',
      'SELECT id, points / 7 AS points FROM lake.events',
    );
  });
  for (const { code, stderr } of [await command(), await command()]) {
    const left = [...stderr.matchAll(/lake\.(\w+) is left.*the type of points cannot hold/g)].map(([, name]) => name);
    expect([code, left.sort()]).toEqual([2, Object.keys(narrow).sort()]);
    expect(stderr).toMatch(/lake.keyed is left.*No ALTER widens points, which is in the sorting key/);
  }
  expect([await totals(lab), await lab.sql('SELECT max(points) FROM lake.tenths')]).toEqual([RIGHT, '42']);
  expect((await command('--overwrite', 'lake.summed')).code).toBe(2);
  await mutateIn(lab, 'lake.summed', 'MODIFY COLUMN points Int64');
  await command('--overwrite', 'lake.summed');
  expect(await lab.sql('SELECT sum(points) FROM lake.summed')).toBe('55800');
});

test('a date, a Decimal or a list that a rollup would wrap or cut is not written', async () => {
  const read = (key, type) => `JSONExtract(message, '${key}', '${type}')`;
  const columns = {
    born: ['Date32', 'Date', "toDate32(JSONExtractString(message, 'born'))"],
    price: ['Decimal(18, 4)', 'Decimal(18, 2)', read('price', 'Decimal(18, 4)')],
    sizes: ['Array(Int64)', 'Array(UInt8)', read('sizes', 'Array(Int64)')],
  };
  const each = Object.entries(columns);
  await lab.flow({ id: 'Int64', ...Object.fromEntries(each.map(([name, [wide]]) => [name, [wide, null]])) });
  for (const [name, [, narrow]] of each)
    await addRollup(lab, name, `(${name} ${narrow}) ENGINE = MergeTree ORDER BY ()`, `SELECT ${name} FROM lake.events`);
  const all = `(${each.map(([name, [wide]]) => `${name} ${wide}`)}) ENGINE = MergeTree ORDER BY ()`;
  await addRollup(lab, 'wide', all, 'SELECT born, price, sizes FROM lake.events');
  await lab.load([{ id: 1, born: '1966-03-04', price: 0.125, sizes: [1, 300] }], { loadedAt: MAY });
  await editView(lab, 'SELECT', `SELECT ${each.map(([name, [, , sql]]) => `${sql} AS ${name}`)},`);
  const { code, stderr } = await command();
  const left = [...stderr.matchAll(/the type of (\w+) cannot hold/g)].map(([, name]) => name);
  expect([code, left.sort()]).toEqual([2, Object.keys(columns)]);
  expect(await lab.sql('SELECT * FROM lake.wide')).toBe('1966-03-04\t0.125\t[1,300]');
});

test("--overwrite spares the day of which the target's TTL has deleted a part", async () => {
  await createOrders(lab);
  await addDaily(lab);
  await lab.sql('ALTER TABLE lake.events MODIFY TTL toDateTime(sent_at) + INTERVAL 9 DAY WHERE id < 6');
  await lab.load(orders(12), { loadedAt: 'today() - 10' });
  await lab.load(orders(12, 12), { loadedAt: 'today() - 2' });
  await lab.sql('OPTIMIZE TABLE lake.events FINAL');
  await editView(lab);
  expect((await command()).code).toBe(2);
  const { code, stdout } = await command('--overwrite', 'lake.daily');
  expect([code, await totals(lab)]).toEqual([2, `${324 + 1860} 24`]);
  expect(stdout).toMatch(/3 groups .* hold less than the rows that remain/);
  await lab.sql('INSERT INTO lake.daily SELECT today() - 10, shop, 512, 0 FROM lake.daily GROUP BY shop');
  expect(await command('--overwrite', 'lake.daily')).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/keeps 3 groups/),
  });
});

test.each([
  ['deleted', `${SUMS} ENGINE = SummingMergeTree ORDER BY (day, shop) TTL day + INTERVAL 7 DAY`],
  [
    'reset',
    `${SUMS.replace('Int64', 'Int64 TTL day + INTERVAL 7 DAY')} ENGINE = SummingMergeTree ORDER BY (day, shop)`,
  ],
])('a rollup of a rollup is mended on the days that a TTL has %s in between', async (_, definition) => {
  await createOrders(lab);
  await addRollup(lab, 'recent', definition, BY_DAY);
  await addRollup(lab, 'daily', `${SUMS} ENGINE = SummingMergeTree ORDER BY shop`, 'SELECT * FROM lake.recent');
  await loadOrders(lab);
  await lab.load(orders(12, 36), { loadedAt: 'today() - 2' });
  await lab.sql('OPTIMIZE TABLE lake.recent FINAL');
  await editView(lab);
  await lab.succeed(['backfill', '--all', '--execute', '--writers-stopped']);
  expect([await totals(lab), await lab.sql('SELECT sum(points) FROM lake.recent')]).toEqual(['7440 48', '1860']);
  expect((await command('--overwrite', 'lake.daily')).code).toBe(0);
  expect(await totals(lab)).toBe('7440 48');
});

test('rows that come back are not counted again beside their lost time', async () => {
  const [lost, right] = [
    "JSONExtractInt(message, 'at')",
    "JSONExtractInt(message, 'at') + JSONExtractInt(message, 'on')",
  ];
  const engine = 'MergeTree PARTITION BY toYYYYMM(at) ORDER BY id';
  await lab.flow({ id: 'Int64', at: ['DateTime', `toDateTime(${lost})`] }, { engine });
  const select = 'SELECT toDate(at) AS day, 1 AS n FROM lake.events';
  await addRollup(lab, 'daily', `${SUMS} ENGINE = SummingMergeTree ORDER BY day`, select);
  await lab.load([
    { id: 1, at: 1_750_000_000 },
    { id: 2, on: 1_750_000_000 },
  ]);
  await lab.sql('ALTER TABLE lake.events DROP PARTITION 197001');
  await editView(lab, lost, right);
  expect(verdicts((await execute({ execute: false, allowNewRows: true })).flows[0])).toEqual(['lake.daily undecided']);
  expect(await command('--allow-new-rows')).toMatchObject({ code: 2, stderr: expect.stringMatching(/--overwrite/) });
  expect(await totals(lab)).toBe('0 2');
  expect((await command('--overwrite', 'lake.daily')).code).toBe(0);
  expect(await lab.sql('SELECT day, sum(n) FROM lake.daily GROUP BY day')).toBe('2025-06-15\t2');
});

test('a list or a map that a view gathers is not written with its numbers wrapped', async () => {
  const gathered = {
    seen: ['groupUniqArrayArray, Array($)', 'groupUniqArray(points)'],
    counts: ['sumMap, Map($, UInt64)', 'sumMap(map(points, toUInt64(1)))'],
  };
  await wrappedHistory(async () => {
    for (const [name, [type, sql]] of Object.entries(gathered))
      for (const number of ['UInt8', 'Int32'])
        await addRollup(
          lab,
          `${name}_${number}`,
          `(shop String, v SimpleAggregateFunction(${type.replace('$', number)})) ENGINE = AggregatingMergeTree ORDER BY shop`,
          `SELECT shop, ${sql} AS v FROM lake.events GROUP BY shop`,
        );
  });
  expect(verdicts((await execute()).flows[0]).sort()).toEqual([
    'lake.counts_Int32 rebuilt',
    'lake.counts_UInt8 left',
    'lake.seen_Int32 rebuilt',
    'lake.seen_UInt8 left',
  ]);
});

test('rows that the TTL of a rollup has deleted do not come back', async () => {
  await wrappedHistory(() => addDaily(lab, "TTL day + INTERVAL 1 DAY WHERE shop = 's0'"));
  await lab.sql('OPTIMIZE TABLE lake.daily FINAL');
  expect((await command()).code).toBe(0);
  expect(await totals(lab)).toBe('3720 24');
});

test('new rows reach a rollup that only counts', async () => {
  await createOrders(lab);
  await addRollup(lab, 'daily', `${SUMS} ENGINE = SummingMergeTree ORDER BY day`, BY_DAY.replace('sum(points)', '0'));
  await editView(lab, /$/, ' WHERE id % 6 != 0');
  await loadOrders(lab);
  await editView(lab, / WHERE .*/, '');
  expect(await totals(lab)).toBe('0 30');
  await execute({ allowNewRows: true });
  expect(await totals(lab)).toBe('0 36');
});

test('under a live producer every row counts once', async () => {
  await wrappedHistory(undefined, { consumer: true });
  await editView(lab, "JSONExtractInt(message, 'points')", "toUInt8(JSONExtractInt(message, 'points'))");
  const stop = lab.startProducer((index) => order(1000 + index));
  await lab.eventually('SELECT count() > 50 FROM lake.events', 1);
  await editView(lab);
  lab.engine.intercept = (sql) => sleep(/REPLACE PARTITION/.test(sql) ? 300 : 10);
  expect(verdicts((await execute()).flows[0])).toEqual(['lake.daily rebuilt']);
  await lab.eventually('SELECT uniqExact(id) FROM lake.events', 36 + (await stop()));
  await lab.eventually(
    'SELECT (SELECT (sum(points), sum(n)) FROM lake.daily) = (SELECT (sum(points), count()) FROM lake.events)',
    1,
  );
  expect(await lab.count('lake.events WHERE points = 44')).toBe(0);
});
