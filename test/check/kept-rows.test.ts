import { describe, expect, test } from 'vitest';
import { check } from '../../src/index.js';
import { times, useLab } from '../support/lab.js';

const lab = useLab();

const NOW = Math.floor(Date.now() / 1000);

/** The findings about rows, as `rule column count`. */
async function aboutRows(more) {
  const { flows } = await check(lab.asReader(more));
  const doubts = flows.flatMap(({ reason, notes }) => [reason ?? [], notes.filter((note) => /\([A-Z_]+\)/.test(note))]);
  expect(doubts.flat(2)).toEqual([]);
  return flows
    .flatMap(({ findings }) => findings)
    .filter(({ rule }) => /^rows?-/.test(rule))
    .map(({ rule, column, count }) => [rule, column, count].filter(Boolean).join(' '));
}

describe('rows that the target removes', () => {
  const columns = { site: 'String', meter: 'String', kwh: 'Int64', at: 'DateTime' };
  const reading = (n, more) => ({ site: `s${n % 3}`, meter: `m${n}`, kwh: n + 1, at: NOW, ...more });
  const without = (key) => (n) => reading(n, n % 4 === 3 ? { [key]: undefined } : {});
  const updates = (more) => (n) => reading(n, { meter: `m${n % 10}`, ...more(n) });
  test.each([
    [
      'a part of the key is missing',
      'ReplacingMergeTree ORDER BY (site, meter)',
      without('meter'),
      ['rows-dropped meter 30'],
    ],
    [
      'a key is "undefined"',
      'ReplacingMergeTree ORDER BY meter',
      (n) => reading(n, n % 4 === 3 ? { meter: 'undefined' } : {}),
      ['rows-dropped meter 30'],
    ],
    [
      'a hashed key is missing',
      'ReplacingMergeTree ORDER BY cityHash64(meter)',
      without('meter'),
      ['rows-dropped meter 30'],
    ],
    [
      'the last update has no version',
      'ReplacingMergeTree(kwh) ORDER BY meter',
      updates((n) => (n >= 110 ? { kwh: null } : {})),
      ['rows-dropped kwh 10'],
    ],
    [
      'the version falls from milliseconds to seconds',
      'ReplacingMergeTree(kwh) ORDER BY meter',
      updates((n) => ({ kwh: (NOW + n) * (n < 110 ? 1000 : 1) })),
      ['rows-dropped kwh 10'],
    ],
    [
      'quiet: the version rises from 1 to seconds, and for some keys to milliseconds',
      'ReplacingMergeTree(kwh) ORDER BY meter',
      updates((n) => ({ kwh: n < 10 ? 1 : (NOW + n) * (n < 115 ? 1 : 1000) })),
      [],
    ],
    [
      'a sum loses what it does not add up',
      'SummingMergeTree ORDER BY meter',
      without('meter'),
      ['rows-dropped meter 30'],
    ],
    [
      'a TTL counts from 1970',
      'MergeTree ORDER BY sent_at TTL at + INTERVAL 1 MONTH',
      without('at'),
      ['rows-dropped at 30'],
    ],
    [
      'quiet: an optional part of the key',
      'ReplacingMergeTree ORDER BY (meter, site)',
      updates((n) => ({ site: n % 20 < 10 ? 'a' : null })),
      [],
    ],
    [
      'quiet: things that never have the optional part are updated more often',
      'ReplacingMergeTree ORDER BY (meter, site)',
      (n) => reading(n, n % 2 ? { meter: `plain${n % 4}`, site: '' } : {}),
      [],
    ],
    [
      'one site never sends the id in the key',
      'ReplacingMergeTree ORDER BY (site, meter)',
      (n) => reading(n, n % 3 ? {} : { meter: null }),
      ['rows-dropped meter 40'],
    ],
    [
      'quiet: the first message of a key has no version',
      'ReplacingMergeTree(kwh) ORDER BY meter',
      updates((n) => (n < 10 ? { kwh: null } : {})),
      [],
    ],
    ['quiet: a blank bucket of a sum', 'SummingMergeTree ORDER BY (site, meter, at)', without('meter'), []],
    ['quiet: a blank in the key of a table that keeps every row', 'MergeTree ORDER BY meter', without('meter'), []],
    [
      'quiet: the TTL spares them',
      "MergeTree ORDER BY sent_at TTL at + INTERVAL 1 MONTH WHERE site = 'x'",
      without('at'),
      [],
    ],
    [
      'quiet: an old update expires with its key',
      'ReplacingMergeTree ORDER BY meter TTL at + INTERVAL 1 DAY',
      updates((n) => (n >= 115 ? { at: NOW - 1e6 } : {})),
      [],
    ],
  ])('%s', async (_, engine, make, expected) => {
    await lab.flow(columns, { engine });
    await lab.load(times(120, make), { loadedAt: 'now() - 30000 + n * 10' });
    await lab.sql('OPTIMIZE TABLE lake.events FINAL');
    expect(await aboutRows()).toEqual(expected);
  });

  const rounded = 'whether 90 rows that merge where different values give the same at are updates';
  test.each([
    ['events begin to come within a second', 1000, 250, [rounded]],
    ['they did so only once before', 995, 250, [rounded]],
    ['quiet: they always did', 250, 250, []],
    ['quiet: they are a second apart', 1000, 1001, []],
  ])('a key that the view rounds: %s', async (_, olderStep, step, expected) => {
    const at = ['DateTime', "toDateTime(intDiv(JSONExtractInt(message, 'ms'), 1000))"];
    await lab.flow({ meter: 'String', at }, { engine: 'ReplacingMergeTree ORDER BY (meter, at)' });
    const events = (from, by) => times(120, (n) => ({ meter: 'm', ms: 1000 * from + n * by }));
    await lab.load(events(NOW - 100_000, olderStep), { loadedAt: 'now() - 100000' });
    await lab.load(events(NOW - 1000, step), { loadedAt: 'now() - 80000 + n % 120 * 600' });
    const [flow] = (await check(lab.asReader())).flows;
    expect([flow.status, (flow.doubts ?? []).map(({ question }) => question)]).toEqual(['ok', expected]);
  });

  test('quiet: a daily key whose rows always merged, but hours apart', async () => {
    const day = ['Date', "toDate(toDateTime(JSONExtractInt(message, 'at'), 'UTC'))"];
    await lab.flow({ meter: 'Int64', day }, { engine: 'ReplacingMergeTree ORDER BY (meter, day)' });
    await lab.sql(`INSERT INTO raw.events SELECT concat('{"meter":', toString(number % 1000), ',"at":', toString(at), '}'),
      'events', 0, number, at, at FROM (SELECT number, toUInt32(${NOW} - 181000 + number * 20) AS at FROM numbers(9000))`);
    const [flow] = (await check(lab.asReader())).flows;
    expect([flow.status, flow.doubts ?? []]).toEqual(['ok', []]);
  });

  test('elements of a list whose key is missing, in a sample', async () => {
    await lab.flow(
      { meter: ['String', "JSONExtractString(one, 'meter')"] },
      { engine: 'ReplacingMergeTree ORDER BY meter', tail: "ARRAY JOIN JSONExtractArrayRaw(message, 'all') AS one" },
    );
    const sample = lab.write('s.ndjson', [{ all: [{ meter: 'a' }] }, { all: [{ kwh: 1 }, { kwh: 2 }] }]);
    expect(await aboutRows({ sample })).toEqual(['rows-dropped meter 1']);
  });
});

describe('a second view into the target', () => {
  const ID = "JSONExtractInt(message, 'id') AS id";
  test.each([
    ['an older copy with fewer columns', `${ID}, sent_at, loaded_at FROM raw.events`, ['rows-doubled 6']],
    [
      'a filter that overlaps',
      `${ID}, 'in' AS side, sent_at, loaded_at FROM raw.events WHERE id < 2`,
      ['rows-doubled 2'],
    ],
    [
      'quiet: another value that is the same by accident',
      `-JSONExtractInt(message, 'id') AS id, 'in' AS side, sent_at, loaded_at FROM raw.events`,
      [],
    ],
    ['quiet: another row of the same message', `${ID}, 'out' AS side, sent_at, loaded_at FROM raw.events`, []],
  ])('%s', async (_, select, expected) => {
    await lab.flow({ id: 'Int64', side: ['String', "'in'"] });
    await lab.sql(`CREATE MATERIALIZED VIEW raw.older_mv TO lake.events AS SELECT ${select}`);
    await lab.load(times(6, (id) => ({ id })));
    expect(await aboutRows()).toEqual(expected);
  });
});

describe('a gap where rows cannot be counted by time', () => {
  const untimed = {
    select: "SELECT JSONExtractInt(message, 'id') AS id, JSONExtractInt(message, 'v') AS v FROM raw.events",
  };
  test.each([
    ['a version', { engine: 'ReplacingMergeTree(v) ORDER BY id' }],
    ['the load time', { engine: 'ReplacingMergeTree ORDER BY (id % 7, id)' }],
    ['no time column', { ...untimed, engine: 'MergeTree ORDER BY id' }],
    ['no time column and no key', { ...untimed, engine: 'MergeTree ORDER BY tuple()' }],
  ])('with %s, retries and updates are none, and lost messages are', async (_, options) => {
    const whileAway = async (work) => {
      await lab.sql('DETACH TABLE raw.events_mv SYNC');
      await work();
      await lab.sql('ATTACH TABLE raw.events_mv', 'OPTIMIZE TABLE lake.events FINAL');
    };
    await lab.flow({ id: 'Int64', v: 'UInt64' }, options);
    await lab.load(
      times(40, (v) => ({ id: v % 10, v })),
      { loadedAt: 'now() - 30000 + n' },
    );
    await whileAway(() => lab.sql('INSERT INTO raw.events SELECT * FROM raw.events LIMIT 5'));
    expect(await aboutRows()).toEqual([]);
    await whileAway(() =>
      lab.load(
        times(6, (nth) => ({ id: 7 + nth, v: 100 })),
        { loadedAt: 'now() - 3600' },
      ),
    );
    await whileAway(() => lab.load([{ id: 99, v: 1 }], { loadedAt: 'now() - 10' }));
    expect(await aboutRows()).toEqual(['row-gap 6']);
  });
});

test('a clean flow with a filter, a key and a TTL takes at most ten queries', async () => {
  await lab.flow(
    { id: 'Int64', at: 'DateTime' },
    { tail: 'WHERE id % 3 > 0', engine: 'ReplacingMergeTree ORDER BY id TTL at + INTERVAL 1 YEAR' },
  );
  await lab.load(times(9000, (id) => ({ id, at: NOW })));
  lab.engine.statements.length = 0;
  expect(await aboutRows()).toEqual([]);
  expect(lab.engine.statements.filter((sql) => sql.includes('raw.events')).length).toBeLessThanOrEqual(10);
});

test("a flow's line says that its row count is not verified, and unrouted messages are a share of all", async () => {
  await lab.flow({ id: 'Int64' }, { tail: 'WHERE id = 1', engine: 'SummingMergeTree ORDER BY id' });
  await lab.sql(`CREATE MATERIALIZED VIEW raw.two_mv ENGINE = MergeTree ORDER BY id
    AS SELECT JSONExtractInt(message, 'id') AS id, loaded_at FROM raw.events WHERE id = 2`);
  await lab.load(times(12, (nth) => ({ id: 1 + (nth % 3) })));
  const { stdout } = await lab.drift(['check']);
  expect(stdout).toMatch(
    /lake\.events +4 of 12 messages admitted, row count not verified, nor why the view leaves out 4 messages\n/,
  );
  expect(stdout).toContain('admits 4 messages in 33.3%');
});
