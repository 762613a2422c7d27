// A producer sends one thing for some hours and then another. What is lost must be found, and nothing else.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { accept } from '../../src/check/baseline/accept.js';
import { check, plan } from '../../src/index.js';
import { piecesOf } from '../support/changes.js';
import { summarize, times, useLab } from '../support/lab.js';

const lab = useLab({ consumes: false });

async function findings(options) {
  const { flows } = await check(lab.inFolder(options));
  expect(flows.map(({ reason }) => reason).filter(Boolean)).toEqual([]);
  return flows.flatMap((flow) => flow.findings).filter(({ rule }) => rule !== 'broken-flow');
}
const found = async (options) => summarize(await findings(options)).join(', ');

async function planned(options) {
  const [{ migration, left }] = (await plan(lab.inFolder({ out: join(lab.folder, 'migrations'), ...options }))).flows;
  return { left, migration, file: migration?.files.find((file) => file.endsWith('.up.sql')) };
}

async function mend(options) {
  const result = await planned(options);
  expect(result.file, JSON.stringify(result.left)).toBeDefined();
  await lab.sql(...piecesOf(result.file));
  return result;
}

/** Loads 1,200 messages, spread evenly over twenty hours. */
const spread = (make) => lab.load(times(1200, make), { loadedAt: 'now() - 75000 + (n - min(n) OVER ()) * 60' });
/** The values of `v`: the first list takes turns for ten hours, and then the second. `undefined` leaves it out. */
const turning = (before, after) =>
  spread((n) => {
    const values = n < 600 ? before : after;
    return { id: n, v: values[n % values.length] };
  });

const [TEXT, INT, FLOAT] = ['String', 'Int', 'Float'].map((type) => `JSONExtract${type}(message, 'v')`);
const [SECONDS, MILLIS] = [1_750_000_123, 1_750_000_123_000];
const GRADE = `CASE ${TEXT} WHEN 'gold' THEN 2 WHEN 'silver' THEN 1 ELSE 0 END`;
const mostly = (usual, rare) => [...times(49, () => usual), rare];

const PAIRS = "JSONExtractArrayRaw(message, 'v')";
const valueUnder = (key) => `JSONExtractString(arrayFirst(x -> JSONExtractString(x, 'k') = '${key}', ${PAIRS}), 'is')`;
const pairs = (...keys) => [keys.map((k) => ({ k, is: '200' }))];
const CENTS = `toDecimal64(${INT}, 2) / 1000`;

/** The column's type and expression, the values before and after, and the finding with its count. */
const LOST = {
  'the pair that is found has no value': [
    'String',
    valueUnder('code'),
    pairs('os', 'code'),
    [[{ k: 'os', is: 'x' }, { k: 'code' }]],
    'presence-drop v[].is',
    600,
  ],
  'the element that is picked is gone': [
    'Float64',
    "JSONExtractFloat(message, 'v', 2)",
    [[1.5, 2.5]],
    [[1.5]],
    'presence-drop v[]',
    600,
  ],
  'a key in a list of pairs is renamed': [
    'UInt16',
    `toUInt16OrZero(${valueUnder('code')})`,
    pairs('os', 'code'),
    pairs('os', 'status'),
    'presence-drop v',
    600,
  ],
  'the same in a filtered list of tuples': [
    'String',
    "arrayFilter(x -> x.1 = 'code', JSONExtract(message, 'v', 'Array(Tuple(k String, is String))'))[1].2",
    pairs('os', 'code'),
    pairs('os', 'status'),
    'presence-drop v',
    600,
  ],
  'empty strings take the place of numbers': ['Nullable(Int32)', undefined, [4], [4, ''], 'presence-drop v', 300],
  'a word among empty strings': ['Nullable(Int32)', undefined, [4, '', 4], [4, '', 'n/a'], 'type-mismatch v', 200],
  'a value is left out with the zeros': [
    'Int32',
    undefined,
    [0, 1, 2],
    [undefined, undefined, 2],
    'presence-drop v',
    400,
  ],
  'zeros are left out of a Nullable': ['Nullable(Int32)', undefined, [0, 1], [undefined, 1], 'presence-drop v', 300],
  'a Decimal is divided': ['Decimal(18, 2)', CENTS, [120], [120, 125], 'value-loss v', 300],
  'a time before 1970 is cut to its day': [
    'DateTime64(0)',
    `toStartOfDay(parseDateTime64BestEffort(${TEXT}))`,
    ['1975-06-15T10:11:12Z'],
    ['1955-06-15T10:11:12Z'],
    'value-loss v',
    600,
  ],
  'a guard fails on a new form': [
    'String',
    `if(match(${TEXT}, '^[A-Z]+$'), ${TEXT}, '')`,
    ['AT'],
    ['AT', 'at'],
    'presence-drop v',
    300,
  ],
  'a guard before a computed value': [
    'String',
    `if(length(${TEXT}) = 2, lower(${TEXT}), '')`,
    ['AT'],
    ['AUT'],
    'presence-drop v',
    600,
  ],
  'a condition lacks what it tests': [
    'Int64',
    `if(${TEXT} = 'paid', JSONExtractInt(message, 'id'), 0)`,
    ['paid'],
    [undefined],
    'presence-drop v',
    600,
  ],
  'a pattern behind a default': [
    'String',
    `ifNull(nullIf(extract(${TEXT}, '^R-(.+)'), ''), 'unknown')`,
    ['R-1'],
    ['r1'],
    'presence-drop v',
    600,
  ],
  'a pattern stops matching': ['String', `extract(${TEXT}, '^R-(.+)')`, ['R-1'], ['r1'], 'presence-drop v', 600],
  'a pattern under a wrapper': [
    'String',
    `upper(concat('x', extract(${TEXT}, '^R-(.+)')))`,
    mostly('R-1', 'x'),
    ['r1'],
    'presence-drop v',
    600,
  ],
  'a pattern that never matches': ['String', `extract(${TEXT}, '^R-(.+)')`, ['r1'], ['r2'], 'vanished-field v', 1200],
  'a part of a text moves': ['String', `splitByChar('/', ${TEXT})[2]`, ['a/b'], ['a/b', 'a:b'], 'presence-drop v', 300],
  'a list comes where a text is split': [
    'Array(String)',
    `splitByChar(',', ${TEXT})`,
    ['a,b'],
    [['a', 'b']],
    'presence-drop v',
    600,
  ],
  'an object comes where a text is cut': [
    'String',
    `substring(${TEXT}, 1, 2)`,
    ['en-US'],
    ['en-US', { tag: 'en' }],
    'presence-drop v',
    300,
  ],
  'an address loses its host': ['String', `domain(${TEXT})`, ['https://a.example/x'], ['/x'], 'presence-drop v', 600],
  'a CASE meets a new spelling': ['UInt8', GRADE, ['gold', 'silver'], ['gold', 'SILVER'], 'presence-drop v', 300],
  'a table of cases with a default meets a new spelling': [
    'String',
    `transform(${TEXT}, ['gold', 'silver'], ['Au', 'Ag'], 'other')`,
    ['gold', 'tin'],
    ['Gold', 'tin'],
    'presence-drop v',
    300,
  ],
  'a flag meets a new spelling': [
    'Bool',
    `${TEXT} = 'sold_out'`,
    ['sold_out', 'open'],
    ['SOLD-OUT', 'OPEN'],
    'presence-drop v',
    300,
  ],
  'prepared text is no number': [
    'Int64',
    `toInt64OrZero(replaceAll(${TEXT}, 'kg', ''))`,
    ['5kg', '0kg'],
    ['5 lb'],
    'type-mismatch v',
    600,
  ],
  'text wraps in its column': ['UInt8', `trimBoth(${TEXT})`, ['7'], ['7', '700'], 'value-loss v', 300],
  'a number wraps in the middle': ['String', `toString(toUInt8(${INT} * 2))`, [7], [200], 'value-loss v', 600],
  'a cent falls off': ['Int64', `toInt64(${FLOAT} * 100)`, [2.5], [2.5, 4.35], 'value-loss v', 300],
  'a cent falls off a floor': ['Int64', `floor(${FLOAT} * 100)`, [2.5], [4.35], 'value-loss v', 600],
  'a cent falls off a Decimal': ['Decimal(18, 2)', `toDecimal64(${INT} / 100, 2)`, [250], [435], 'value-loss v', 600],
  'milliseconds are multiplied': [
    'DateTime',
    `toStartOfHour(fromUnixTimestamp64Milli(${INT} * 1000))`,
    [SECONDS],
    [MILLIS],
    'value-loss v',
    600,
  ],
  'seconds are divided': ['DateTime', `intDiv(${INT}, 1000)`, [MILLIS], [SECONDS], 'value-loss v', 600],
  'milliseconds go into a bucket': [
    'DateTime',
    `toDateTime(intDiv(${INT}, 300) * 300)`,
    [SECONDS],
    [MILLIS],
    'value-loss v',
    600,
  ],
  'an offset is cut off': [
    'DateTime',
    `parseDateTimeBestEffortOrZero(substring(${TEXT}, 1, 19))`,
    ['2025-06-15T10:11:12.5Z'],
    ['2025-06-15T10:11:12-05:00'],
    'value-loss v',
    600,
  ],
  'cut text is no time': [
    'Date',
    `toDateOrZero(substring(${TEXT}, 1, 10))`,
    ['2025-06-15T10:11:12Z'],
    ['Sun, 15 Jun 2025'],
    'type-mismatch v',
    600,
  ],
  'day numbers': ['Date32', undefined, ['2025-06-15'], [20254, -400], 'value-loss v', 600],
  'day numbers in place of seconds': ['DateTime', undefined, [SECONDS], [20254], 'value-loss v', 600],
  'a lifetime in place of a deadline': ['DateTime', `toDateTime(${INT})`, [SECONDS], [3600], 'presence-drop v', 600],
  'the digits of a date in place of seconds': ['Date', `toDate(${INT})`, [SECONDS], [20250615], 'presence-drop v', 600],
  'day numbers in a list of times': [
    'Array(DateTime64(3))',
    undefined,
    [[MILLIS]],
    [[MILLIS, 20254]],
    'value-loss v[]',
    600,
  ],
  'a hashed id changes its kind': ['UInt64', `cityHash64(${INT})`, [7], ['u7'], 'type-mismatch v', 600],
  'fallbacks of two types': [
    'Int64',
    `if(JSONType(message, 'v') = 'String', toInt32OrZero(${TEXT}), ${INT})`,
    [7, '7'],
    [7.5],
    'value-loss v',
    600,
  ],
  'a field that nearly all had': ['Int64', undefined, mostly(1, undefined), [1, undefined], 'presence-drop v', 300],
  'a common field': ['Int64', undefined, [1, undefined], [undefined], 'presence-drop v', 600],
  'a key of later elements': [
    'Array(Tuple(n Int64))',
    undefined,
    [[{ n: 1 }, { n: 2 }]],
    [[{ n: 1 }, {}, {}], [{ n: 1 }]],
    'presence-drop v[].n',
    300,
  ],
  'a later element of another kind': [
    'Array(Array(Int64))',
    undefined,
    [[[1]]],
    [[[1], 2, 3]],
    'type-mismatch v[]',
    600,
  ],
  'a list in each element of a list': [
    'Array(Int64)',
    `arrayMap(x -> toInt64OrZero(substring(x, 2)), JSONExtract(message, 'v', 'Array(String)'))`,
    [['#1', '#0']],
    [['#1', 'no.2']],
    'type-mismatch v[]',
    600,
  ],
};

test.each(Object.entries(LOST))('lost: %s', async (_, [type, expression, before, after, finding, count]) => {
  await lab.flow({ id: 'Int64', v: [type, expression] });
  await turning(before, after);
  const all = (await findings()).filter(({ severity }) => severity !== 'info');
  expect([summarize(all), all[0]?.count]).toEqual([[finding], count]);
});

/** The column's type and expression, and the values before and after. */
const KEPT = {
  'seconds since midnight': ['DateTime', undefined, [18000, 19800, 21600], [19800, 20254, 25200]],
  'microseconds since midnight': [
    'DateTime64(6)',
    `fromUnixTimestamp64Micro(${INT})`,
    [5e8, 2e9, 4e10],
    [2e9, 5e10, 8e10],
  ],
  'birthdays, some of them in 1970': ['DateTime', undefined, mostly(6e8, 2e7), mostly(7e8, 1e7)],
  'an object that a cut leaves whole': ['String', `substring(${TEXT}, 1, 99)`, ['text'], [{ a: 1 }]],
  'a list whose marks are taken out before a split': [
    'Array(String)',
    `splitByChar(',', replaceRegexpAll(${TEXT}, '[^a-z,]', ''))`,
    ['a,b'],
    [['a', 'b']],
  ],
  'a list that is empty, or longer than the element picked': [
    'String',
    "JSONExtractString(message, 'v', 1, 'k')",
    [[{ k: 'a' }]],
    [[], [{ k: 'a' }, {}]],
  ],
  'a renamed key in a list of pairs, with a fallback': [
    'String',
    `coalesce(nullIf(${valueUnder('code')}, ''), ${valueUnder('status')})`,
    pairs('os', 'code'),
    pairs('status', 'os'),
  ],
  'an empty string in place of null': [
    'Nullable(DateTime)',
    `parseDateTimeBestEffortOrNull(${TEXT})`,
    ['2025-06-15', null],
    ['2025-06-15', ''],
  ],
  "Go's zero time in place of null": [
    'Nullable(DateTime)',
    `if(${TEXT} LIKE '0001-%', NULL, parseDateTimeBestEffortOrNull(${TEXT}))`,
    ['2025-06-15', null],
    ['2025-06-15', '0001-01-01T00:00:00Z'],
  ],
  'zeros that are left out': ['Int32', undefined, [0, 1, 2], [undefined, 1, 2]],
  'null in place of an empty list': ['Array(String)', undefined, [[], ['a']], [null, ['a']]],
  'a divided Decimal that is rounded': ['Decimal(18, 2)', `round(${CENTS}, 1)`, [120], [125]],
  'a condition for one kind': ['Int64', `if(${TEXT} = 'paid', JSONExtractInt(message, 'id'), 0)`, ['paid'], ['open']],
  'a number that is held above zero': ['Int64', `if(${INT} > 0, ${INT}, 0)`, [5], [-5]],
  'the hour of a fine time': [
    'DateTime',
    `toStartOfHour(parseDateTimeBestEffort(${TEXT}))`,
    ['2025-06-15T10:11:12Z'],
    ['2025-06-15T10:11:12.9999Z', '2025-06-15T10:11:12.25+05:30'],
  ],
  'the day of a prepared fine time': [
    'UInt32',
    `toYYYYMMDD(parseDateTimeBestEffort(trimBoth(${TEXT})))`,
    ['2025-06-15T10:11:12Z'],
    ['2025-06-15T10:11:12.75Z'],
  ],
  'a fallback on a second column': [
    'DateTime',
    `coalesce(parseDateTimeBestEffortOrNull(${TEXT}), loaded_at)`,
    ['2025-06-15T10:11:12Z'],
    ['2025-06-15T10:11:13Z'],
  ],
  'a real zero in prepared text': ['Int64', `toInt64OrZero(replaceAll(${TEXT}, 'kg', ''))`, ['5kg'], ['0kg', '']],
  'a quotient that becomes zero': ['Int64', `intDiv(${INT}, 1000)`, [5000], [12]],
  'a number that is cut down': ['Int64', `toInt64(${INT} / 1000)`, [MILLIS], [MILLIS + 999]],
  'a price that is rounded': ['Int64', `toInt64(round(${FLOAT} * 100))`, [2.5], [4.35, 0, 0.001]],
  'a third in a Decimal': ['Decimal(18, 2)', `toDecimal64(${INT} / 3, 2)`, [3], [2, -7]],
  'the hour at midnight': ['UInt8', `toHour(toDateTime(${INT}))`, [SECONDS], [1_750_032_000]],
  'a bucket of five minutes': ['DateTime', `toDateTime(intDiv(${INT}, 300) * 300)`, [SECONDS], [SECONDS + 7]],
  'a time some years on': ['DateTime', `toDateTime(${INT} + 86400 * 3650)`, [SECONDS], [SECONDS + 7]],
  'a time cut to the second': [
    'DateTime',
    `toDateTime(replaceOne(substring(${TEXT}, 1, 19), 'T', ' '))`,
    ['2025-06-15T10:11:12.999Z'],
    ['2025-06-15T00:00:00.5Z', '2025-06-15T10:11:12'],
  ],
  'a time cut to the hour': [
    'DateTime',
    `parseDateTimeBestEffort(concat(substring(${TEXT}, 1, 13), ':00:00'))`,
    ['2025-06-15T10:59:59Z'],
    ['2025-06-15T00:15:00Z'],
  ],
  'a time cut to the month': [
    'Date',
    `toDate(concat(substring(${TEXT}, 1, 7), '-01'))`,
    ['2025-06-15T10:11:12Z'],
    ['2025-06-30T23:11:12-05:00'],
  ],
  'a hash in a byte': ['UInt8', `toUInt8(sipHash64(${INT}))`, [7], [7.5, 900]],
  'a band that fills up': ['String', `multiIf(${INT} > 100, 'high', ${INT} > 10, 'middle', '')`, [500, 50], [5]],
  'a CASE that is often blank': ['UInt8', GRADE, ['gold', 'none'], ['none']],
  'a CASE whose rare ELSE grows': ['UInt8', GRADE, mostly('gold', 'none'), ['gold', 'none']],
  'a flag that turns': ['Bool', `${TEXT} = 'up'`, ['up'], ['down']],
  'a pattern for some values': [
    'String',
    `extract(${TEXT}, 'ref=([a-z]+)')`,
    ['?ref=a', '?ref=b', '/'],
    ['?ref=a', '/', '/', '/'],
  ],
  'parsers that stand in for each other': [
    'Int64',
    `coalesce(toInt64OrNull(trimBoth(${TEXT})), toInt64OrZero(substring(${TEXT}, 2)))`,
    ['5'],
    ['#5'],
  ],
  'a parser behind a condition': [
    'Int64',
    `if(startsWith(${TEXT}, '#'), toInt64(substring(${TEXT}, 2)), -1)`,
    ['#5'],
    ['none', '#5'],
  ],
  'an optional field that gets scarcer': ['Int64', undefined, [1, 1, undefined], [1, ...times(9, () => undefined)]],
  'an optional key of elements': ['Array(Tuple(n Int64))', undefined, [[{ n: 1 }, {}]], [[{}, { n: 1 }, {}]]],
  'one long list without the key': [
    'Array(Tuple(n Int64))',
    undefined,
    [[{ n: 1 }]],
    [...times(599, () => [{ n: 1 }]), times(900, () => ({}))],
  ],
};

test.each(Object.entries(KEPT))('kept: %s', async (_, [type, expression, before, after]) => {
  await lab.flow({ id: 'Int64', v: [type, expression] });
  await turning(before, after);
  expect(await found()).toBe('');
});

describe('presence', () => {
  test.each([
    ['keys in another form', ['1', '2'], ['no-1'], 'presence-drop name'],
    ['a steady share of unknown keys', ['1', '9'], ['2', '8'], ''],
    ['no known key at all', ['8'], ['9'], ''],
    ['messages with no key', ['1'], ['1', ''], ''],
  ])('a LEFT JOIN meets %s', async (_, before, after, expected) => {
    await lab.flow(
      { id: 'Int64', name: ['Nullable(String)', 'known.name'] },
      {
        tail: `LEFT JOIN (SELECT toString(number) AS code, toNullable('x') AS name FROM numbers(5)) AS known ON known.code = ${TEXT}`,
      },
    );
    await turning(before, after);
    expect(await found()).toBe(expected);
  });

  test('a field that stays away every few hours is optional', async () => {
    await lab.flow({ id: 'Int64', v: 'Int64' });
    await spread((id) => (Math.floor(id / 200) % 2 ? { id } : { id, v: 1 }));
    expect(await found()).toBe('');
  });

  test('a shift towards a known kind that never had the field is no drop, and hides none', async () => {
    await lab.flow({ type: 'String', fare: 'Int64', tip: 'Int64', km: 'Int64' });
    const ride = (n) => ({ type: 'ride', fare: 1, tip: n % 4 ? undefined : 1, km: n < 600 ? 1 : undefined });
    await spread((n) => ((n < 600 ? n % 50 === 0 : n % 2 || n >= 800) ? { type: 'ping' } : ride(n)));
    expect(await found()).toBe('presence-drop km');
  });

  test.each([
    ['a new kind beside the old one is no drop', (n) => (n % 3 ? 'ride' : 'cancel'), ''],
    ['a new kind in place of the old one is a drop', () => 'trip', 'presence-drop fare'],
    ['the old kind in another case is a drop', (n) => (n % 3 ? 'ride' : 'RIDE'), 'presence-drop fare'],
    ['a blank kind is a drop', (n) => (n % 3 ? 'ride' : ''), 'presence-drop fare'],
  ])('without the field, %s', async (_, later, expected) => {
    await lab.flow({ type: 'String', fare: 'Int64' });
    await spread((n) => {
      const type = n < 600 ? 'ride' : later(n);
      return { type, fare: type === 'ride' ? 1 : undefined };
    });
    expect(await found()).toBe(expected);
  });

  test('a key of later elements is counted behind the prefilter, and a clean list takes no further query', async () => {
    await lab.flow({ v: 'Array(Tuple(n Int64, tag String))' });
    const lists = (count, last) => times(count, () => ({ v: [{ n: 1, tag: 'a' }, { n: 2 }, last] }));
    await lab.load(lists(6000, { tag: 'b', n: 3 }), { loadedAt: 'now() - 9000' });
    expect([await found(), lab.engine.statements.filter((sql) => sql.includes('_drift_answers'))]).toEqual(['', []]);
    await lab.load(lists(70, { tag: 'b' }));
    expect(await findings()).toContainEqual(expect.objectContaining({ rule: 'presence-drop', count: 70 }));
  });

  test('the baseline knows the keys that every element had', async () => {
    await lab.flow({ v: 'Array(Tuple(n Int64))' });
    await lab.load([{ v: [{ n: 1 }, { n: 2 }] }]);
    await accept(lab.inFolder());
    await lab.load([{ v: [{ n: 1 }, {}] }]);
    expect(await found()).toBe('presence-drop v[].n');
  });

  test('a key is renamed inside an object that is also stored whole', async () => {
    await lab.flow({ id: 'Int64', v: 'String', size: ['Int64', "JSONExtractInt(message, 'v', 'byte_size')"] });
    await turning([{ byte_size: 1, other: 1 }], [{ byteSize: 1, more: 1 }]);
    expect(await found()).toBe('possible-rename v.byte_size');
  });
});

describe('on the way to the column', () => {
  test('a carried column that wraps is widened', async () => {
    await lab.flow({ id: 'Int64', place: ['UInt8', '_partition'], wide: ['Int128', '_offset'] });
    await lab.load([{ id: 1 }], { partition: 255 });
    expect(await found()).toBe('');
    await lab.load([{ id: 2 }], { partition: 256 });
    expect(await found()).toBe('value-loss place');
    await mend();
    expect([await found(), (await lab.columns()).place]).toEqual(['', 'UInt64']);
  });

  test("what the source's own column loses is found, and left to a person", async () => {
    await lab.flow({ id: 'Int64', size: ['Int64', '0'] });
    await lab.sql(
      "ALTER TABLE raw.events ADD COLUMN size UInt8 MATERIALIZED JSONExtractInt(message, 'size')",
      `ALTER TABLE raw.events_mv MODIFY QUERY
        SELECT JSONExtractInt(message, 'id') AS id, size, sent_at, loaded_at FROM raw.events`,
    );
    const topic = ['lake.events'];
    await lab.load([{ id: 1, size: 200 }]);
    expect(await found({ topic })).toBe('');
    await lab.load([{ id: 2, size: 300 }]);
    expect(await found({ topic })).toBe('value-loss size');
    const left = [{ subject: 'size', reason: expect.stringContaining('column size of raw.events') }];
    expect(await planned({ topic })).toMatchObject({ migration: null, left });
  });

  test('digits that a Decimal has room for', async () => {
    await lab.flow({ v: 'Decimal(38, 18)', cents: 'Decimal(18, 2)' });
    await lab.load(['{"v":0.250000000000000000,"cents":0.10000000000000001}', '{"v":"1.123456789012345678"}']);
    expect(await found()).toBe('');
    await lab.load(['{"v":1.123456789012345678}']);
    expect(await lab.count("lake.events WHERE toString(v) = '1.123456789012345678'")).toBe(1);
    expect(await found()).toBe('value-loss v');
  });

  test('digits of a number that is kept as text', async () => {
    await lab.flow({ v: 'String' });
    await lab.load(['{"v":0.10000000000000001}', '{"v":12345678901234567890}', '{"v":{"n":1.5}}']);
    expect(await found()).toBe('');
    await lab.load(['{"v":12345678901.123456789}']);
    expect([await lab.count("lake.events WHERE v = '12345678901.123456789'"), await found()]).toEqual([
      0,
      'value-loss v',
    ]);
  });

  test('a pair that does not fit gives no row', async () => {
    const tail = "ARRAY JOIN JSONExtractKeysAndValues(message, 'v', 'Float64') AS pair WHERE pair.1 != 'host'";
    await lab.flow({ name: ['String', 'pair.1'], size: ['Float64', 'pair.2'] }, { tail });
    await lab.load([{ v: { cpu: 0.5, disk: '7', host: 'a' } }]);
    expect(await found()).toBe('');
    await lab.load([{ v: { cpu: '50%', disk: 3 } }]);
    expect([await lab.count('lake.events'), await found()]).toEqual([3, 'type-mismatch v.*']);
  });

  test('Nested lists of unequal length throw', async () => {
    const list = (key) => ['Array(Int64)', `JSONExtract(message, '${key}', 'Array(Int64)')`];
    await lab.flow({ 'stop.km': list('km'), 'stop.wait': list('wait') });
    await lab.load([{ km: [1], wait: [2] }]);
    expect(await found()).toBe('');
    const uneven = [{ km: [1], wait: [] }];
    await expect(lab.load(uneven)).rejects.toThrow(/SIZES_OF_ARRAYS/);
    const sample = lab.write('sample.ndjson', uneven);
    expect([await found({ sample }), (await planned({ sample })).migration]).toEqual(['view-throws wait', null]);
  });

  test("a column that cannot be compared is named on the flow's own line", async () => {
    await lab.flow({
      v: ['String', "JSON_QUERY(message, '$.v')"],
      host: ['String', "domain(JSONExtractString(message, 'url'))"],
    });
    await lab.load([{ v: 1, url: '/' }]);
    expect((await lab.succeed(['check'])).stdout).toMatch(/^OK .*2 columns not verified/m);
  });

  test('a finding names the fallback that is stored', async () => {
    await lab.flow({ v: ['DateTime', `ifNull(parseDateTimeBestEffortOrNull(${TEXT}), now())`] });
    await lab.load([{ v: 'tomorrow' }]);
    expect(await findings()).toContainEqual(expect.objectContaining({ message: "v is stored as the view's fallback" }));
  });
});

/** The column's type and expression, the messages, and what is stored of them once it is mended. */
const MENDED = {
  'a number with a default': [
    'Int32',
    `toInt32OrDefault(${TEXT}, toInt32(-1))`,
    [{ v: '5000000000' }, {}],
    '-1,5000000000',
  ],
  'a cent': ['Int64', `toInt64(${FLOAT} * 100)`, [{ v: 4.35 }, { v: 0.016 }], '1,435'],
  'a cent in a Decimal': ['Decimal(18, 2)', `toDecimal64(${INT} / 100, 2)`, [{ v: 435 }], '4.35'],
  'day numbers': ['Date', undefined, [{ v: 20254 }], '2025-06-15'],
  'two units': [
    'DateTime64(3)',
    `fromUnixTimestamp64Milli(${INT} * 1000)`,
    [{ v: SECONDS }, { v: MILLIS }],
    '2025-06-15 15:08:43.000,2025-06-15 15:08:43.000',
  ],
  'a second format, beside one with the month first': [
    'DateTime',
    `parseDateTimeOrZero(${TEXT}, '%m/%d/%Y', 'Asia/Tokyo')`,
    [{ v: '03/04/2025' }, { v: '2025-06-15 09:00:00' }],
    '2025-03-03 15:00:00,2025-06-15 00:00:00',
  ],
  'an early day with the month first': [
    'Date',
    `toDate(parseDateTimeBestEffortUSOrZero(${TEXT}))`,
    [{ v: '03/04/2025' }, { v: '1955-06-15' }],
    '1955-06-15,2025-03-04',
  ],
  'the day in a zone': [
    'Date',
    `toDate(toTimeZone(toDateTime(${INT}), 'Asia/Tokyo'))`,
    [{ v: SECONDS }, { v: MILLIS }],
    '2025-06-16,2025-06-16',
  ],
  'a fallback that is never taken': [
    'String',
    `coalesce(${TEXT}, JSONExtractString(message, 'w'))`,
    [{ v: 'a' }, { w: 'b' }],
    'a,b',
  ],
  'a fallback on another path': [
    'Int32',
    `coalesce(toInt32OrNull(${TEXT}), JSONExtractInt(message, 'w'))`,
    [{ v: 1.5 }, { w: 2 }],
    '1.5,2',
  ],
};

describe('a mend', () => {
  test.each(Object.entries(MENDED))('of %s', async (_, [type, expression, messages, stored]) => {
    await lab.flow({ v: [type, expression] });
    await lab.load(messages);
    await mend();
    await lab.sql('TRUNCATE TABLE lake.events', 'TRUNCATE TABLE raw.events');
    await lab.load(messages);
    const values = await lab.sql("SELECT arrayStringConcat(arraySort(groupArray(toString(v))), ',') FROM lake.events");
    expect([values, await found()]).toEqual([stored, '']);
  });

  test('that a mismatch suggests keeps the NULLs', async () => {
    await lab.flow({ v: 'Nullable(Int32)' });
    await lab.load([{ v: 1 }, { v: null }, { v: 'A-1' }]);
    const [, retype] = /--retype '?([^' ]+)/.exec((await lab.drift(['check'])).stdout);
    await lab.mend(['--retype', retype]);
    expect([await lab.count('lake.events WHERE v IS NULL'), await found()]).toEqual([2, '']);
  });

  test('of a renamed key of a map reads either', async () => {
    await lab.flow({ v: ['String', "JSONExtract(message, 'v', 'Map(String, String)')['env']"] });
    const messages = [{ v: { env: 'a' } }, { v: { stage: 'b' } }];
    await lab.load(messages);
    await lab.mend(['--rename', 'v.env=v.stage']);
    await lab.load(messages);
    expect(await lab.sql('SELECT arraySort(groupArray(v)) FROM lake.events')).toBe("['','a','a','b']");
  });

  test('reads a path once where a fallback read it in two ways', async () => {
    await lab.flow({ v: ['Int32', `coalesce(toInt32OrNull(${TEXT}), ${INT})`] });
    await lab.load([{ v: 1.5 }]);
    expect((await planned()).migration.select.after).toMatch(/^SELECT JSONExtract\(message, 'v', 'Float64'\) AS v/);
  });

  const stalling = { v: ['JSON', "CAST(JSONExtractRaw(message, 'v'), 'JSON')"] };
  const CLASH = { v: { 'a.b': 1, a: { b: 2 }, c: 3 } };

  test.each([
    ['a number', { v: ['Int64', `toInt64(${TEXT})`] }, { v: 'ten' }, 'type-mismatch v'],
    ['decoded text', { v: ['String', `base64Decode(${TEXT})`] }, { v: '%' }, 'type-mismatch v'],
    ['an object', stalling, CLASH, 'value-loss v'],
  ])('that stores a default for %s is a hazard, and the loss is still reported', async (_, columns, bad, finding) => {
    await lab.flow(columns);
    const sample = lab.write('sample.ndjson', [bad]);
    const { file } = await mend({ sample });
    expect(readFileSync(file, 'utf8')).toMatch(/Hazard: stores a default in v /);
    expect(await found({ sample })).toBe(finding);
  });

  test('that keeps the values which threw is no hazard', async () => {
    await lab.flow({ v: ["Enum8('a' = 1)", TEXT] });
    const { migration } = await planned({ sample: lab.write('sample.ndjson', [{ v: 'b' }]) });
    expect(migration.hazards.up.map(({ kind }) => kind)).not.toContain('stores-defaults');
  });

  test('never stores a value that its Enum has no name for', async () => {
    await lab.flow({ v: ["Enum8('a' = 1)", TEXT] }, { engine: 'MergeTree ORDER BY v' });
    const { migration, left } = await planned({ sample: lab.write('sample.ndjson', [{ v: 'b' }]) });
    expect([migration, left[0].reason]).toEqual([null, expect.stringContaining('--rebuild')]);
  });

  const direct = (columns, format, target, select) =>
    lab.sql(
      `CREATE TABLE inbox.events (${columns}) ENGINE = Kafka(kafka)
        SETTINGS kafka_topic_list = '${lab.topic}', kafka_group_name = '${lab.topic}', kafka_format = '${format}'`,
      `CREATE TABLE lake.events (${target}) ENGINE = MergeTree ORDER BY tuple()`,
      `CREATE MATERIALIZED VIEW inbox.events_mv TO lake.events AS SELECT ${select} FROM inbox.events`,
    );

  test('that would store defaults is left to a person where no table keeps the messages', async () => {
    await direct('message String', 'RawBLOB', 'v Int64', `toInt64(${TEXT}) AS v`);
    const { migration, left } = await planned({ sample: lab.write('sample.ndjson', [{ v: 'ten' }]) });
    expect([migration, left[0].reason]).toEqual([null, expect.stringContaining('no table keeps the messages')]);
  });

  test("of a typed table is tried with that table's parser", async () => {
    await direct('v DateTime64(3)', 'JSONEachRow', 'v DateTime64(3)', 'v');
    const sample = lab.write('sample.ndjson', ['{"v":1750000123.5}']);
    expect(await found({ sample })).toContain('view-throws v');
    expect(await planned({ sample })).toMatchObject({ migration: null, left: [{ subject: 'v' }] });
  });

  test('is rehearsed on the messages that raised the finding', async () => {
    await lab.flow({ v: 'UInt8' });
    await lab.sql(
      'CREATE TABLE lake.sums (v UInt8) ENGINE = MergeTree ORDER BY v',
      "CREATE MATERIALIZED VIEW lake.sums_mv TO lake.sums AS SELECT accurateCast(v, 'UInt8') AS v FROM lake.events",
    );
    await lab.load(times(500, (n) => ({ v: n === 400 ? 300 : 1 })));
    const { migration, left } = await planned();
    expect([migration, left[0]?.reason]).toEqual([null, expect.stringContaining('lake.sums_mv')]);
  });
});

test('day numbers among epochs are left to a person, since a date would cut the times of the others', async () => {
  await lab.flow({ id: 'Int64', v: ['DateTime', `toDateTime(${INT})`] });
  await turning([SECONDS], mostly(SECONDS, 20254));
  const { left, migration } = await planned();
  expect([await found(), left.length, migration]).toEqual(['value-loss v', 1, null]);
});

test('everyday expressions on fitting messages raise nothing', async () => {
  const [text, int] = ['String', 'Int'].map((type) => (key) => `JSONExtract${type}(message, '${key}')`);
  const tags = "JSONExtract(message, 'tags', 'Array(String)')";
  const lines = "JSONExtractArrayRaw(message, 'lines')";
  const at = `parseDateTime64BestEffort(${text('at')}, 3)`;
  await lab.flow({
    host: ['LowCardinality(String)', `lower(domainWithoutWWW(${text('url')}))`],
    source: ['String', `extractURLParameter(${text('url')}, 'src')`],
    params: ['Map(String, String)', `extractKeyValuePairs(queryString(${text('url')}), '=', '&')`],
    major: ['UInt16', `toUInt16OrZero(splitByChar('.', ${text('app')})[1])`],
    version: ['Array(UInt32)', `arrayMap(part -> toUInt32OrZero(part), splitByChar('.', ${text('app')}))`],
    first: ['String', `arrayFirst(tag -> startsWith(tag, 'a'), ${tags})`],
    joined: ['String', `arrayStringConcat(${tags}, ',')`],
    tagged: ['UInt8', `has(${tags}, 'b')`],
    many: ['UInt16', `length(${tags})`],
    total: ['Int64', `arraySum(line -> JSONExtractInt(line, 'qty'), ${lines})`],
    gifts: ['UInt8', `arrayCount(line -> JSONExtractString(line, 'kind') = 'gift', ${lines})`],
    costs: [
      'Array(Int64)',
      `arrayMap(line -> if(JSONExtractString(line, 'kind') = 'gift', 0, JSONExtractInt(line, 'qty')), ${lines})`,
    ],
    place: ['Tuple(Float64, Float64)', `(${int('x')} / 10, ${int('x')} / 20)`],
    cell: ['String', `geohashEncode(toFloat64(${int('x')}) / 10, 1., 4)`],
    address: ['IPv6', `toIPv6(trimBoth(${text('ip')}))`],
    number: ['UInt32', `IPv4StringToNumOrDefault(${text('ip')})`],
    level: ["Enum8('low' = 1, 'high' = 2)", `if(${int('x')} > 5, 'high', 'low')`],
    state: ["Enum8('on' = 1, 'off' = 2)", `CAST(lower(${text('state')}), 'Enum8(\\'on\\' = 1, \\'off\\' = 2)')`],
    code: ['FixedString(2)', `toFixedString(upper(left(${text('state')}, 2)), 2)`],
    isOn: ['Bool', `toBool(lower(${text('state')}) IN ('on', 'yes'))`],
    rank: ['Nullable(Int8)', `transform(${text('state')}, ['ON', 'OFF'], [1, 0], -1)`],
    day: ['Date', `toMonday(${at})`],
    minute: ['DateTime', `toStartOfInterval(${at}, INTERVAL 5 MINUTE)`],
    local: ['String', `formatDateTime(${at}, '%F %R', 'Asia/Tokyo')`],
    expires: ['DateTime64(3)', `${at} + INTERVAL 30 DAY`],
    millis: ['Int64', `toUnixTimestamp64Milli(${at})`],
    epoch: ['UInt32', `toUInt32(${at})`],
    lag: ['Int64', `dateDiff('second', ${at}, sent_at)`],
    started: ['DateTime64(3)', `toDateTime64(${int('sec')} + ${int('x')} / 1000, 3)`],
    fine: ['DateTime64(6)', `fromUnixTimestamp64Micro(toInt64(JSONExtractFloat(message, 'sec') * 1000000))`],
    born: ['Date', `toDate('1970-01-01') + ${int('x')}`],
    share: ['Float32', `${int('x')} / 7`],
    money: ['Decimal(18, 2)', `toDecimal64(${int('x')}, 2) / 100`],
    octet: ['UInt8', `toUInt8(bitShiftRight(${int('sec')}, 8))`],
    uuid: ['UUID', `reinterpretAsUUID(MD5(${text('url')}))`],
    arrived: ['Date', 'toDate(loaded_at)'],
    origin: ['String', "concat(_topic, ':', toString(_partition))"],
    size: ['UInt32', 'length(message)'],
  });
  await spread((n) => ({
    url: `https://www.a.example/p?src=${n % 3 ? 'mail' : ''}&n=1`,
    app: `${n < 600 ? 1 : 0}.${n % 12}.0`,
    tags: n < 600 ? ['a', 'b'] : [[], ['a']][n % 2],
    lines: times(n % 3, (nth) => ({ qty: n < 600 ? 1 : 0, kind: nth ? 'gift' : 'sale' })),
    x: n < 600 ? 9 : n % 2,
    ip: `192.0.2.${n % 250}`,
    state: n < 600 ? 'ON' : 'OFF',
    at: new Date((SECONDS + n * 61) * 1000 + n).toISOString(),
    sec: SECONDS + n * 61,
  }));
  const { flows } = await check(lab.inFolder());
  expect(flows[0].reason).toBeNull();
  const loud = flows[0].findings.filter(({ severity }) => severity !== 'info');
  expect(loud.map(({ column, detail }) => `${column}: ${detail}`)).toEqual([]);
});
