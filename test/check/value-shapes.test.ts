// The shortcut for values of a known shape, against the replay of every message.
import fc from 'fast-check';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { readCatalog } from '../../src/catalog/catalog.js';
import { questionsFor } from '../../src/check/measure/loss/checks.js';
import { replay } from '../../src/check/measure/loss/replay.js';
import { ask } from '../../src/check/measure/probes.js';
import { profileJson } from '../../src/check/measure/profile/profiler.js';
import { Scan } from '../../src/check/measure/scan.js';
import { shapesOf } from '../../src/check/measure/shapes/read-shapes.js';
import { settledChecks } from '../../src/check/measure/shapes/settled.js';
import { DATES, fractions, integers } from '../../src/check/measure/shapes/shape.js';
import { ReadTree } from '../../src/check/view/read-tree.js';
import { readView } from '../../src/check/view/read-view.js';
import { connect } from '../../src/clickhouse/connect.js';
import { pathId } from '../../src/model/path.js';
import { emptyNode, growNode, KINDS } from '../../src/model/profile.js';
import { countOf, NO_MESSAGES } from '../../src/model/tally.js';
import { quoteString } from '../../src/sql/quote.js';
import { times, useLab } from '../support/lab.js';

const lab = useLab();
let connection = null;
beforeAll(async () => {
  connection = await connect({ url: lab.engine.url });
});
afterAll(() => connection.close());

async function openFlow(columns, options) {
  await lab.flow(columns, options);
  const [flow] = (await readCatalog(connection)).flows;
  const reading = readView(flow);
  const scan = new Scan(
    { connection, table: 'raw.events', timeColumn: 'loaded_at', locator: null, hasStoredRows: true },
    { conditions: [], definitions: reading.definitions, slice: '0', showValues: true, settings: { text: null } },
  );
  return { flow, reading, scan, document: reading.documents[0] };
}

const fits = ({ pattern }) => RegExp.prototype.test.bind(new RegExp(`^${pattern}$`));
const two = (number) => String(number).padStart(2, '0');

test('the patterns take the real days and the numbers in range, and nothing else', () => {
  const [days, numbers] = [DATES.map(fits), fits(integers(255n, 127n))];
  const wrongDays = times(204 * 14 * 33, (n) => `${1898 + Math.floor(n / 462)}-${two(n % 14)}-${two(n % 33)}`).filter(
    (day) => {
      const isReal = new Date(day).toJSON()?.startsWith(day) && day >= '1901' && day < '2100';
      return days.some((takes) => takes(`"${day}"`)) !== Boolean(isReal);
    },
  );
  expect(wrongDays).toEqual([]);
  expect(times(3000, (n) => n - 1500).filter(numbers)).toEqual(times(383, (n) => n - 127));
  expect(['-0', '01', '1.', '1.234', '123.45', '1000', '1e2'].filter(fits(fractions(3, 2, 4)))).toEqual(['-0']);
});

const TEXT = "JSONExtractString(message, 'v')";
const INTEGER = "JSONExtractInt(message, 'v')";
const FLOAT = "JSONExtractFloat(message, 'v')";

/** A column's type, its expression, and a value whose shape the shortcut must take, or `null` where it takes few or none. */
const COLUMNS = [
  ['UUID', `toUUID(${TEXT})`, '"0f8fad5b-d9cb-469f-a165-70867728950e"'],
  ['Nullable(UUID)', undefined, '"0F8FAD5B-D9CB-469F-A165-70867728950E"'],
  ['IPv4', `toIPv4OrDefault(${TEXT})`, '"192.0.2.1"'],
  ['IPv6', `toIPv6OrNull(${TEXT})`, null],
  ['FixedString(3)', undefined, '"EUR"'],
  ["Enum8('a.b' = 1, 'c' = -2)", TEXT, '"a.b"'],
  ['LowCardinality(Nullable(String))', `nullIf(${TEXT}, '')`, '"x"'],
  ['String', `toString(${INTEGER})`, '12'],
  ['Bool', "JSONExtractBool(message, 'v') = 1", null],
  ['Bool', `toBool(${INTEGER})`, '1'],
  ['UInt8', undefined, '255'],
  ['UInt16', `toInt8(${INTEGER})`, null],
  ['Nullable(UInt64)', `toUInt64OrNull(${TEXT})`, '"18446744073709551615"'],
  ['Int32', `toInt32(${FLOAT})`, '-7'],
  ['Int64', "ifNull(JSONExtract(message, 'v', 'Nullable(Int64)'), -1)", '-7'],
  ['Float32', undefined, '0.15'],
  ['Float32', `toFloat32OrZero(${TEXT})`, null],
  ['Float64', `toFloat64OrZero(${TEXT})`, '"0.15"'],
  ['Nullable(Float64)', `toNullable(toFloat64(${FLOAT}))`, '59.32932349999999'],
  ['Decimal(18, 2)', `toDecimal64(${TEXT}, 2)`, '"19.99"'],
  ['Decimal(18, 2)', `toDecimal64(${FLOAT}, 2)`, null],
  ['Decimal(9, 4)', undefined, '19.99'],
  ['Decimal(38, 18)', undefined, '19.99'],
  ['Decimal(38, 9)', `toDecimal128OrZero(${TEXT}, 9)`, '19.99'],
  ['Date', `toDateOrZero(${TEXT})`, '"1984-02-29"'],
  ['Date32', `toDate32(${TEXT})`, '"1950-03-01"'],
  ['Date', `toDate(parseDateTimeBestEffortOrZero(${TEXT}, 'Asia/Tokyo'))`, '"2025-01-01T10:00:00Z"'],
  ['DateTime', `toDateTime(${INTEGER})`, '1750000000'],
  ["DateTime('Europe/London')", `toDateTimeOrZero(${TEXT}, 'Europe/London')`, '"2025-01-01 10:00:00"'],
  ['Nullable(DateTime)', `parseDateTimeBestEffortOrNull(${TEXT})`, '"2025-01-01T10:00:00+02:00"'],
  ["DateTime64(3, 'UTC')", `parseDateTime64BestEffort(${TEXT}, 3, 'UTC')`, '"2025-01-01T10:00:00.12Z"'],
  ['DateTime64(6)', `parseDateTime64BestEffortOrZero(${TEXT}, 6, 'America/St_Johns')`, '"2025-01-01 10:00:00"'],
  ['DateTime64(9)', undefined, '"2025-01-01 10:00:00.123456789"'],
  ['DateTime64(3)', `fromUnixTimestamp64Milli(${INTEGER})`, '1750000000123'],
  ['DateTime64(6)', `fromUnixTimestamp64Micro(toInt64OrZero(${TEXT}))`, '"1750000000123456"'],
  ['DateTime64(3)', `toDateTime64(${INTEGER} / 1000, 3)`, '1750000000123'],
  ['DateTime', `toDateTime(intDiv(${INTEGER}, 1000))`, '1750000000123'],
];

const isJson = (text) => {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
};

test.each(COLUMNS)('a shape is kept whole where its witnesses are: %s, %s', async (type, expression, usual) => {
  const { flow, reading, scan, document } = await openFlow({ v: expression ? [type, expression] : type });
  const bounds = emptyNode([]);
  for (const kind of KINDS) growNode(bounds, ['v']).kinds.set(kind, { ...NO_MESSAGES, longest: Infinity });
  const { checks } = await questionsFor(scan, flow.source, reading, reading.outputs, () => bounds);
  const kept = [];
  for (const shape of shapesOf(reading.reads[0])) {
    expect(shape.witnesses.filter(fits(shape))).toEqual(shape.witnesses);
    const admitted = { bounds, shapes: new Map([[pathId(['v']), [shape]]]), filled: new Set([pathId(['v'])]) };
    const settled = await settledChecks(scan, reading, checks, document, admitted);
    if (settled.size > 0) kept.push({ shape, settled });
  }
  if (usual) expect(kept.some(({ shape }) => fits(shape)(usual))).toBe(true);

  for (const check of checks) {
    const values = kept
      .filter(({ settled }) => settled.has(check))
      .flatMap(({ shape }) =>
        fc.sample(fc.stringMatching(new RegExp(`^${shape.pattern}$`)), { seed: 18, numRuns: 150 }),
      )
      .filter(isJson);
    if (values.length === 0) continue;
    const messages = values.map((value) => quoteString(`{"v":${value}}`));
    const table = `(SELECT arrayJoin([${messages}]) AS message, now() AS loaded_at)`;
    const [[, answers]] = await ask(scan.instead(table), [{ sql: check.sql, example: 'message' }]);
    expect([...answers.values()].map(({ example }) => example)).toEqual([]);
  }
});

const at = (key) => `JSONExtractString(message, '${key}')`;
/** Each column, with its usual value and with others that lie just inside or outside its shape. */
const EVERYDAY = {
  id: [
    ['UUID', `toUUIDOrZero(${at('id')})`],
    '"0f8fad5b-d9cb-469f-a165-70867728950e"',
    [
      '"0f8fad5b-d9cb-469f-a165-70867728950"',
      '"0f8fad5b-d9cb-469f-a165-70867728950g"',
      '"0f8fad5b-d9cb-469f-a165-70867728950e0"',
    ],
  ],
  at: [
    ["DateTime64(3, 'UTC')", `parseDateTime64BestEffortOrZero(${at('at')}, 3, 'UTC')`],
    '"2025-05-06T07:08:09.123Z"',
    [
      '"2025-05-06T07:08:09.1234Z"',
      '"2025-13-06T07:08:09Z"',
      '"2025-02-29T07:08:09Z"',
      '"2025-04-31T07:08:09Z"',
      '"2025-05-06T24:61:09Z"',
      '"9999-12-31T23:59:59Z"',
      '"1800-05-06T07:08:09Z"',
    ],
  ],
  made: [
    ['DateTime', "toDateTime(JSONExtractInt(message, 'made'))"],
    '1750000000',
    ['1750000000123', '4294967296', '-1750000000', '1750000000.5', '175e7'],
  ],
  sent: [
    ['DateTime64(3)', "fromUnixTimestamp64Milli(JSONExtractInt(message, 'sent'))"],
    '1750000000123',
    ['1750000000', '1750000000123456'],
  ],
  due: [
    ['Nullable(Date)', `toDateOrNull(${at('due')})`],
    '"2025-05-06"',
    ['"2150-01-01"', '"1969-12-30"', '"2100-02-29"', '"2025-00-10"'],
  ],
  price: [
    ['Decimal(9, 2)', `toDecimal32OrZero(${at('price')}, 2)`],
    '"19.99"',
    ['"19.995"', '"99999999.99"', '"19,99"', '"1e-3"', '19.995', '"-0.00"'],
  ],
  rate: ['Float32', '0.15', ['0.123456789', '16777217', '1e-50']],
  state: ["Enum8('open' = 1, 'paid' = 2)", '"open"', ['"Open"', '"opened"', '"paid"', '3']],
  ip: [['IPv4', `toIPv4OrDefault(${at('ip')})`], '"192.0.2.1"', ['"192.0.2.256"', '"::1"', '"192.0.2"']],
  level: ['UInt8', '200', ['256', '-1', '2.5', '255']],
  count: ['Int32', '7', ['2147483648', '"7"', '7.5']],
  code: ['FixedString(3)', '"EUR"', ['"EURO"', '"€€"']],
  refs: [
    'Array(UUID)',
    '["0f8fad5b-d9cb-469f-a165-70867728950e"]',
    ['["0f8fad5b-d9cb-469f-a165-70867728950e","x"]', '[]'],
  ],
  lines: [
    'Array(Tuple(cost Decimal(9, 2)))',
    '[{"cost":1.25},{"cost":2}]',
    ['[{"cost":1.25},{"cost":1.255}]', '[{}]', '[{"cost":1,"cost":1.255}]'],
  ],
};
const everyday = Object.fromEntries(Object.entries(EVERYDAY).map(([key, [column]]) => [key, column]));
const USUAL = Object.entries(EVERYDAY).map(([key, [, value]]) => [key, value]);
const spell = (members, colon = ':', comma = ',') =>
  `{${members.map(([key, value]) => `"${key}"${colon}${value}`).join(comma)}}`;
const withValue = (key, value) => USUAL.map((member) => (member[0] === key ? [key, value] : member));

/** What a replay finds with the prefilter and its shapes, and without. */
async function bothWays({ flow, reading, scan, document }) {
  const tree = ReadTree.of(reading.reads, document);
  const guide = { tree, maps: [], accepted: [], isQuiet: (path) => tree.knows(path) };
  const found = [];
  for (const expected of [1e6, 1]) {
    const profile = await profileJson(scan, { document: document.sql, expected, detail: 'findings' }, guide);
    const { losses, throws } = await replay(scan, flow.source, reading, reading.outputs, [{ document, profile }]);
    const lines = [...losses, ...throws].map(
      ({ output, verdict, error, tally }) => `${output.name} ${verdict ?? error} ${tally && countOf(tally)}`,
    );
    found.push({ lines: lines.sort(), admitted: profile.admitted });
  }
  return found;
}

/** The messages go into the raw table alone, since the view may throw on them. The pilot sees only the usual ones. */
async function loadAfterUsual(usual, messages) {
  await lab.sql('DROP TABLE IF EXISTS raw.events_mv', 'TRUNCATE TABLE raw.events');
  await lab.load([...times(1100, () => usual), ...messages], {
    loadedAt: 'toStartOfHour(now()) + intDiv(n % 100000, 50)',
  });
}

test('odd values, escapes, repeated keys and spaces give the same losses with the shortcut as without', async () => {
  const opened = await openFlow(everyday);
  const inEscapes = (text) => text.replace(/[a-z\d]/, (one) => `\\u00${one.charCodeAt(0).toString(16)}`);
  const change = fc.constantFrom(...USUAL).chain(([key, usual]) =>
    fc
      .tuple(
        fc.constantFrom(key, key, inEscapes(key)),
        fc.constantFrom(
          ...EVERYDAY[key][2],
          usual,
          usual.startsWith('"') ? inEscapes(usual) : `"${usual.length}"`,
          'null',
          '""',
          'true',
          '{}',
        ),
        fc.constantFrom('instead', 'instead', 'before', 'after', 'absent'),
      )
      .map(([written, value, place]) => {
        const others = USUAL.filter((member) => member[0] !== key);
        return {
          instead: [...others, [written, value]],
          before: [[written, value], ...USUAL],
          after: [...USUAL, [written, value]],
          absent: others,
        }[place];
      }),
  );
  const message = fc.tuple(change, fc.constantFrom(':', ':', ': ', ' :', ':\t'), fc.constantFrom(',', ', ', ',\r\n '));
  await loadAfterUsual(
    spell(USUAL),
    fc.sample(message, { seed: 18, numRuns: 3000 }).map((parts) => spell(...parts)),
  );
  const [short, long] = await bothWays(opened);
  expect(short.lines).toEqual(long.lines);
  expect([short.admitted.shapes.size, new Set(long.lines.map((line) => line.split(' ')[0])).size]).toEqual([
    USUAL.length - 1,
    USUAL.length,
  ]);
});

test.each([
  ['lacks the key', '{"who":{}}'],
  ['has null', '{"id":null,"who":{}}'],
  ['repeats a key with the value in the second', `{"id":${USUAL[0][1]},"who":{},"who":{"id":${USUAL[0][1]}}}`],
])('a strict conversion is still seen to throw on one message that %s', async (_, message) => {
  const opened = await openFlow({
    id: ['UUID', `toUUID(${at('id')})`],
    who: ['UUID', "toUUID(JSONExtractString(message, 'who', 'id'))"],
  });
  await loadAfterUsual(`{"id":${USUAL[0][1]},"who":{"id":${USUAL[0][1]}}}`, [message]);
  const [short, long] = await bothWays(opened);
  expect([short.lines, short.lines.at(-1)]).toEqual([long.lines, 'who CANNOT_PARSE_UUID 1']);
});

test('a shape that the view does not keep is replayed on every message', async () => {
  const opened = await openFlow({ sent: EVERYDAY.sent[0] });
  await loadAfterUsual('{"sent":1750000000}', ['{"sent":1750000000123}']);
  expect((await bothWays(opened)).map(({ lines }) => lines)).toEqual(times(2, () => ['sent lost 1100']));
});

test('check finds one wrong value in each column, and replays only the messages that have no shape', async () => {
  await lab.flow(everyday, { tail: `WHERE ${at('code')} != 'XXX'` });
  await lab.sql(
    `INSERT INTO raw.events (message, loaded_at) SELECT ${quoteString(spell(USUAL))}, now() - 9000 + intDiv(number, 10) FROM numbers(21000)`,
  );
  await lab.load(Object.entries(EVERYDAY).map(([key, [, , [wrong]]]) => spell(withValue(key, wrong))));
  const { findings } = await lab.check();
  const wrong = findings.filter(({ rule }) => ['value-loss', 'type-mismatch'].includes(rule));
  expect(wrong.map(({ column, count }) => [column, count]).sort()).toEqual(USUAL.map(([key]) => [key, 1]).sort());
  const replays = lab.engine.statements.filter(
    (sql) => sql.includes('_drift_stored) = ') && sql.includes('FROM raw.events'),
  );
  expect(replays.map((sql) => sql.includes('NOT arrayAll(_drift_message'))).toEqual([true]);
});

test('plan tries a patch on the admitted messages too', async () => {
  await lab.flow({ count: 'Int64', price: EVERYDAY.price[0] });
  await lab.sql(`INSERT INTO raw.events (message, loaded_at)
    SELECT concat('{"count":', toString(if(number = 9000, 300, 1)), ',"price":"', if(number = 15000, '1.255', '1.25'), '"}'), now() - 9000 + intDiv(number, 10) FROM numbers(21000)`);
  await lab.sql('TRUNCATE TABLE lake.events');
  const narrowed = await lab.drift(['plan', '--out', 'refused', '--retype', 'count:Int8']);
  expect([narrowed.code, narrowed.stderr]).toEqual([2, expect.stringContaining('--retype count:Int8 is refused')]);
  await lab.mend(['--retype', 'count:Int16']);
  expect(await lab.columns()).toMatchObject({ count: 'Int16', price: 'Decimal(38, 4)' });
});
