// What `plan` makes of a column that loses values: the migration is applied, and the same values are sent again.
import { expect, test } from 'vitest';
import { times, useLab } from '../support/lab.js';

const lab = useLab();
const TEXT = "JSONExtractString(message, 'v')";

/** The column, the JSON values, the type afterwards, and what is then stored. */
const LOSSES = {
  'a negative number for an unsigned column': ['UInt32', ['-5', '7'], 'Int64', '-5,7'],
  'numbers on both sides of Int64': ['Int64', ['-1', '18446744073709551615'], 'Int128', '-1,18446744073709551615'],
  'an explicit conversion that wraps': [['UInt8', "toUInt8(JSONExtractInt(message, 'v'))"], ['300'], 'UInt64', '300'],
  'a fraction under a wrapper': [['Float64', "JSONExtractInt(message, 'v') * 2"], ['1.25'], 'Float64', '2.5'],
  'a product that overflows its column': [['Int16', "JSONExtractInt(message, 'v') * 1000"], ['50'], 'Int64', '50000'],
  'a default that the view chose': [
    ['Int8', "ifNull(JSONExtract(message, 'v', 'Nullable(Int8)'), -1)"],
    ['500', 'null'],
    'Int64',
    '-1,500',
  ],
  'more digits than Float32 has': ['Float32', ['48.2081743'], 'Float64', '48.2081743'],
  'more places than the Decimal has': ['Decimal(9, 2)', ['0.125'], 'Decimal(38, 4)', '0.125'],
  'seconds and milliseconds in one field': [
    'DateTime64(3)',
    ['1746515289', '1746515289125'],
    'DateTime64(3)',
    '2025-05-06 07:08:09.000,2025-05-06 07:08:09.125',
  ],
  'microseconds since the epoch': ['DateTime', ['1746515289125500'], 'DateTime64(6)', '2025-05-06 07:08:09.125500'],
  'a timestamp for a Date': ['Date', ['"2025-05-06T07:08:09Z"'], 'Date', '2025-05-06'],
  'a boolean in quotes': ['Bool', ['"true"', 'false'], 'Bool', 'false,true'],
  'an unknown member of an enum': ["Enum8('a' = 0)", ['"b"'], 'LowCardinality(String)', 'b'],
  'simpleJSON and a space': [['Int64', "simpleJSONExtractInt(message, 'v')"], [' 12'], 'Int64', '12'],
  'an element of a list': ['Array(Int8)', ['[1,200]'], 'Array(Int64)', '[1,200]'],
  'a list that is sorted': [
    ['Array(Int8)', "arraySort(JSONExtract(message, 'v', 'Array(Int8)'))"],
    ['[200,1]'],
    'Array(Int64)',
    '[1,200]',
  ],
  'a list that is written out': [['Array(Int8)', "[JSONExtractInt(message, 'v')]"], ['200'], 'Array(Int64)', '[200]'],
  'a map that is written out': [
    ['Map(String, Int8)', "map('k', JSONExtractInt(message, 'v'))"],
    ['200'],
    'Map(String, Int64)',
    "{'k':200}",
  ],
  'a value that JSONExtractKeysAndValues leaves out': [
    ['Map(String, Int8)', "JSONExtractKeysAndValues(message, 'v', 'Int8')"],
    ['{"j":200,"k":1}'],
    'Map(String, Int64)',
    "{'j':200,'k':1}",
  ],
  'one element of each tuple in a list': [
    ['Array(Int8)', "JSONExtract(message, 'v', 'Array(Tuple(n Int8))').n"],
    ['[{"n":200}]'],
    'Array(Int64)',
    '[200]',
  ],
  'a column that keeps the largest value': [
    ['SimpleAggregateFunction(max, Int8)', "JSONExtractInt(message, 'v')"],
    ['200'],
    'SimpleAggregateFunction(max, Int64)',
    '200',
  ],
  'an element of an unnamed tuple': ['Tuple(Int8, Int8)', ['[1,200]'], 'Tuple(Int8, Int64)', '(1,200)'],
  'an element of a tuple in a map': [
    'Map(String, Tuple(n Int8))',
    ['{"k":{"n":200}}'],
    'Map(String, Tuple(n Int64))',
    "{'k':(200)}",
  ],
};

const stored = () =>
  lab.sql("SELECT arrayStringConcat(arraySort(groupArray(ifNull(toString(v), 'NULL'))), ',') FROM lake.events");

async function mendAndResend(messages, args = []) {
  await lab.mend(args);
  await lab.sql('TRUNCATE TABLE lake.events', 'TRUNCATE TABLE raw.events');
  await lab.load(messages);
}

test.each(Object.entries(LOSSES))('%s', async (_, [column, values, type, expected]) => {
  const messages = values.map((value) => `{"v":${value}}`);
  await lab.flow({ v: column });
  await lab.load(messages);
  await mendAndResend(messages);
  expect([(await lab.columns()).v.replace(/\s+/g, ' ').replace('( ', '('), await stored()]).toEqual([type, expected]);
  expect((await lab.check()).summary).toEqual([]);
});

test('columns that are made from a wrapped one follow it, and are mended only for a loss of their own', async () => {
  await lab.flow({ v: ['Int8', "JSONExtractInt(message, 'v')"] });
  await lab.sql(`ALTER TABLE lake.events ADD COLUMN label String DEFAULT toString(v),
    ADD COLUMN is_debt UInt8 MATERIALIZED v < 0, ADD COLUMN twice Int8 MATERIALIZED v * 2`);
  await lab.load([{ v: 200 }]);
  expect((await lab.mend()).stdout).not.toMatch(/to a person/);
  await lab.load([{ v: 300 }, {}]);
  expect(await lab.sql('SELECT v, label, is_debt, twice FROM lake.events WHERE v >= 0 ORDER BY v')).toBe(
    '0\t0\t0\t0\n300\t300\t0\t600',
  );
});

/** The column, a value that passes and one that throws. */
const THROWS = {
  'a cast': [['Int32', `CAST(${TEXT}, 'Int32')`], '"4"', '"four"'],
  'the cast into the column': [['Float64', `trimBoth(${TEXT})`], '"4"', '"four"'],
  'a date parser': [['DateTime', `parseDateTimeBestEffort(${TEXT})`], '"2025-05-06"', '"soon"'],
  'a UUID': [['UUID', `toUUID(${TEXT})`], '"6f9619ff-8b86-4011-b42d-00c04fc964ff"', '"none"'],
  'a division': [['Int64', "intDiv(100, JSONExtractInt(message, 'v'))"], '4', '0'],
  'a remainder': [['Int64', "100 % JSONExtractInt(message, 'v')"], '4', '0'],
  'an address as a number': [['UInt32', `IPv4StringToNum(${TEXT})`], '"10.0.0.1"', '"here"'],
  Base64: [['String', `base64Decode(${TEXT})`], '"aGk="', '"%"'],
  'a FixedString': [['FixedString(2)', `toFixedString(${TEXT}, 2)`], '"at"', '"aut"'],
  'an epoch from text': [['UInt32', `toUnixTimestamp(${TEXT})`], '"2025-05-06 07:08:09"', '"soon"'],
  'a part of a text': [['Int64', `toInt64(left(${TEXT}, 2))`], '"12th"', '"first"'],
  'a cast of JSON text to a list': [
    ['Array(Int64)', "CAST(JSONExtractRaw(message, 'v'), 'Array(Int64)')"],
    '[4]',
    'null',
  ],
  'a list of UUIDs': [
    ['Array(UUID)', "CAST(JSONExtract(message, 'v', 'Array(String)'), 'Array(UUID)')"],
    '[]',
    '["none"]',
  ],
  'an enum under a wrapper': [["Enum8('a' = 1)", `lower(${TEXT})`], '"A"', '"B"'],
  'an enum': [["Enum8('a' = 1)", TEXT], '"a"', '"b"'],
  'a Decimal that overflows': ['Decimal(9, 2)', '4', '123456789012'],
};

test.each(Object.entries(THROWS))('%s is made not to throw', async (_, [column, good, bad]) => {
  const messages = [good, bad].map((value) => `{"v":${value}}`);
  await lab.flow({ v: column });
  await expect(lab.load(messages)).rejects.toThrow();
  expect((await lab.check()).find('view-throws')).toMatchObject({ column: 'v' });
  await mendAndResend(messages);
  expect(await lab.count('lake.events')).toBe(2);
});

const DOUBLED = "JSONExtract(message, 'v', 'Nullable(Float64)') * 2";

test.each([DOUBLED, `CAST(${DOUBLED}, 'Float32')`])(
  'a NULL from %s is mended with no harm to other values',
  async (sql) => {
    const messages = [{ v: 0.1 }, { v: null }];
    await lab.flow({ v: ['Float32', sql] });
    await expect(lab.load(messages)).rejects.toThrow();
    await mendAndResend(messages);
    expect(await stored()).toBe('0,0.2');
  },
);

test('timestamps, dates and odd keys are typed inside lists and maps too', async () => {
  const message = (id) => ({
    id,
    stops: [{ at: '2025-05-06T09:08:09.5+02:00', null: 1, km: 2 }],
    seen: { [`2025-05-${10 + id}`]: '2025-05-06T07:08:09Z' },
    born: '1931-02-03',
    grid: [[1, null]],
  });
  await lab.flow({ id: 'Int64' });
  await lab.load(times(5, message));
  await mendAndResend([message(1)]);
  expect(await lab.sql("SELECT stops[1].at, stops[1].null_, seen['2025-05-11'], born, grid FROM lake.events")).toBe(
    '2025-05-06 07:08:09.5\t1\t2025-05-06 07:08:09\t1931-02-03\t[[1,NULL]]',
  );
  expect([(await lab.check()).summary, (await lab.plan()).up]).toEqual([[], []]);
});

test('a type that one message does not fit gives way to text', async () => {
  await lab.flow({ id: 'Int64' });
  await lab.load([
    '{"id":1,"at":"2025-05-06T07:08:09Z","n":0.5,"whole":[2.0]}',
    '{"id":2,"at":"2025-13-45T07:08:09Z","n":9007199254740993}',
  ]);
  await lab.mend();
  expect(await lab.columns()).toMatchObject({ at: 'Nullable(String)', n: 'Nullable(String)', whole: 'Array(Float64)' });
});

test('a waiting column is fed, and an output with no alias gets its name', async () => {
  await lab.flow(
    { id: 'Int64', tip: 'Int32', city: 'String' },
    {
      select: "SELECT JSONExtractInt(message, 'id') AS id, '' AS city, sent_at, loaded_at FROM raw.events",
    },
  );
  await lab.sql(
    "ALTER TABLE raw.events_mv MODIFY QUERY SELECT JSONExtractInt(message, 'id') AS id, JSONExtractString(message, 'town') AS city, sent_at, loaded_at FROM raw.events",
  );
  const messages = [{ id: 1, tip: 3, town: 'Graz' }];
  await lab.load(messages);
  await mendAndResend(messages);
  expect(await lab.sql('SELECT * EXCEPT (sent_at, loaded_at) FROM lake.events')).toBe('1\t3\tGraz');
});

const LIST = "JSONExtract(message, 'l', 'Array(Tuple(a Int64, z Int64))')";

/** The column, the renamings, the messages, and what is then stored. */
const RENAMES = {
  'in a stored tuple': [
    'Tuple(a Int64, z Int64)',
    ['v.a=v.b'],
    [{ v: { a: 1, z: 3 } }, { v: { b: 2, z: 4 } }],
    '(1,3),(2,4)',
  ],
  'in a stored list of tuples': [
    ['Array(Tuple(a Int64, z Int64))', LIST],
    ['l[].a=l[].b'],
    [
      {
        l: [
          { a: 1, z: 3 },
          { b: 2, z: 4 },
        ],
      },
    ],
    '[(1,3),(2,4)]',
  ],
  'in joined tuples': [
    ['Int64', `tupleElement(arrayJoin(${LIST}), 'a')`],
    ['l[].a=l[].b'],
    [
      {
        l: [
          { a: 1, z: 3 },
          { b: 2, z: 4 },
        ],
      },
    ],
    '1,2',
  ],
  'out of a chain': [
    ['Int64', "JSONExtractInt(JSONExtractRaw(message, 'o'), 'a')"],
    ['o.a=b'],
    [{ o: { a: 1 } }, { b: 2 }],
    '1,2',
  ],
  'to two paths': ['Int64', ['v=b', 'v=c'], [{ v: 1 }, { b: 2 }, { c: 3 }], '1,2,3'],
};

test.each(Object.entries(RENAMES))('--rename %s', async (_, [column, renamings, messages, expected]) => {
  const args = renamings.flatMap((renaming) => ['--rename', renaming]);
  await lab.flow({ v: column });
  await lab.load(messages);
  await mendAndResend(messages, args);
  expect([await stored(), (await lab.check()).summary, (await lab.plan(args)).up]).toEqual([expected, [], []]);
});

test('--add converts into the type that it is given, and adds nothing a second time', async () => {
  const args = ['--add', 'at:Date', '--add', 'paid:Bool=isPaid', '--add', 'lines[].qty:Int8'];
  const messages = [{ id: 1, at: '2025-05-06T07:08:09Z', paid: 'true', lines: [{ qty: 2 }] }];
  await lab.flow({ id: 'Int64' });
  await lab.load(messages);
  await mendAndResend(messages, args);
  expect(await lab.sql('SELECT at, isPaid, lines_qty FROM lake.events')).toBe('2025-05-06\ttrue\t[2]');
  expect((await lab.plan(args)).up).toEqual([]);
});

test('a positional tuple gets its names with --retype', async () => {
  const type = 'Tuple(lat Float64, lon Float64)';
  await lab.flow({ v: [type, "JSONExtract(message, 'v', 'Tuple(Float64, Float64)')"] });
  await lab.load([{ v: { lon: 2, lat: 1 } }]);
  expect((await lab.plan()).up).toEqual([]);
  await mendAndResend([{ v: { lon: 2, lat: 1 } }], ['--retype', `v:${type}`]);
  expect(await stored()).toBe('(1,2)');
});

test.each([
  [['--add', 'n:UInt8'], /--add n:UInt8 is refused.*UInt8/],
  [['--add', 'n:Integerish'], /does not take that type/],
  [['--add', 'n=id'], /id is taken/],
  [['--add', 'n:'], /PATH\[:TYPE\]/],
  [['--rename', 'gone=n'], /no view reads/],
  [['--retype', 'gone:String'], /no target has/],
])('%j is refused', async (args, reason) => {
  await lab.flow({ id: 'Int64' });
  await lab.load([{ id: 1, n: 300 }]);
  const { code, stderr } = await lab.drift(['plan', '--out', 'm', ...args]);
  expect([code, stderr]).toEqual([2, expect.stringMatching(reason)]);
});

test('a thousand paths, ten levels deep, are planned within the default limits', async () => {
  const branch = (depth, seed) =>
    depth === 0
      ? Object.fromEntries(
          times(50, (n) => [
            `leaf_${String.fromCharCode(97 + (n % 26), 97 + Math.floor(n / 26))}`,
            [n, 'x', 0.5, true][(n + seed) % 4],
          ]),
        )
      : { [`level${depth}`]: branch(depth - 1, seed) };
  const message = {
    id: 1,
    ...Object.fromEntries(times(20, (seed) => [`part_${String.fromCharCode(97 + seed)}`, branch(8, seed)])),
  };
  await lab.flow({ id: 'Int64' });
  await lab.load([message, message]);
  await lab.mend(['--add-all']);
  expect([Object.keys(await lab.columns()).length, (await lab.check()).summary]).toEqual([1003, []]);
});
