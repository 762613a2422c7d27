// The whole `drift check` process beside the fastest other way to learn a table's paths, and beside parsing alone.
// ROWS sets the size; wide messages get a twentieth of it.
import { expect, test } from 'vitest';
import { summarize, times, useLab } from '../test/support/lab.js';
import { seconds } from './seconds.js';

const ROWS = Number(process.env.ROWS ?? 1_000_000);
const ROUNDS = 3;
const lab = useLab();

const text = (sql) => `concat('"', ${sql}, '"')`;
const integer = (modulo) => `toString(sipHash64(number, ${modulo}) % ${modulo})`;
const pick = (...words) => text(`[${words.map((word) => `'${word}'`)}][number % ${words.length} + 1]`);
/** SQL for an object. A member is `[key, value]`, or `[key, value, condition]` where it is optional. */
function object([[firstKey, firstValue], ...members]) {
  const parts = members.map(([key, value, condition]) =>
    condition ? `if(${condition}, concat(',"${key}":', ${value}), '')` : `',"${key}":', ${value}`,
  );
  return `concat(${[`'{"${firstKey}":'`, firstValue, ...parts, "'}'"].join(', ')})`;
}
const NEEDLE = ['needle', "'1'", 'number = 4321'];
const letters = (index) => String.fromCharCode(97 + (index % 26), 97 + Math.floor(index / 26));

const FLAT_MEMBERS = [
  ['trip', text('hex(sipHash128(number))')],
  ...['rider', 'driver', 'meters', 'seconds', 'fare'].map((key, index) => [key, integer(90_001 + index)]),
  ['city', pick('Porto', 'Nairobi', 'Osaka')],
  ['state', pick('asked', 'riding', 'done', 'paid')],
  ['shared', "if(number % 5, 'false', 'true')"],
  ['app', pick('4.1.0', '4.2.7')],
  ['at', text("replaceOne(toString(toDateTime(1750000000 + number, 'UTC')), ' ', 'T')")],
  ['session', text('hex(sipHash64(number))')],
  ['coupon', pick('SPRING', 'WELCOME'), 'number % 4 = 0'],
];
const FLAT_COLUMNS = {
  ...Object.fromEntries(['trip', 'city', 'state', 'app', 'at', 'session'].map((key) => [key, 'String'])),
  ...Object.fromEntries(['rider', 'driver', 'meters', 'seconds', 'fare'].map((key) => [key, 'Int64'])),
  shared: 'Bool',
  coupon: 'Nullable(String)',
};
const stop = object([
  ['place', text('hex(sipHash64(number, n))')],
  ['wait', 'toString(n + 1)'],
]);

const string = (key) => `JSONExtractString(message, '${key}')`;
const clock = (format) => text(`formatDateTime(toDateTime(1750000000 + number, 'UTC'), '${format}')`);

const SHAPES = {
  everyday: {
    columns: {
      trip: ['UUID', `toUUIDOrZero(${string('trip')})`],
      began: ["DateTime64(3, 'UTC')", `parseDateTime64BestEffortOrZero(${string('began')}, 3, 'UTC')`],
      booked: ['DateTime', "fromUnixTimestamp(JSONExtractUInt(message, 'booked'))"],
      day: ['Date', `toDateOrZero(${string('day')})`],
      fare: ['Decimal(12, 2)', `toDecimal64OrZero(${string('fare')}, 2)`],
      state: "Enum8('asked' = 1, 'riding' = 2, 'done' = 3)",
      city: ['LowCardinality(String)', `lower(${string('city')})`],
      rider: 'UInt32',
      km: 'Float32',
      extras: 'Array(String)',
      coupon: 'Nullable(String)',
    },
    tail: `WHERE ${string('city')} != ''`,
    message: object([
      ['trip', text('toString(generateUUIDv4(number))')],
      ['began', clock('%FT%T.250Z')],
      ['booked', 'toString(1749990000 + number)'],
      ['day', clock('%F')],
      ['fare', text(`concat(${integer(400)}, '.', toString(10 + number % 89))`)],
      ['state', pick('asked', 'riding', 'done')],
      ['city', pick('Porto', 'Nairobi', 'Osaka')],
      ['rider', integer(90_001)],
      ['km', `concat(${integer(70)}, '.5')`],
      ['extras', `'["seat","pet"]'`],
      ['coupon', `if(number % 4, 'null', '"SPRING"')`],
      NEEDLE,
    ]),
    budget: 0.6,
    planBudget: 1,
  },
  flat: { columns: FLAT_COLUMNS, message: object([...FLAT_MEMBERS, NEEDLE]), budget: 0.4 },
  'flat, with a new field in every message': {
    columns: FLAT_COLUMNS,
    message: object([...FLAT_MEMBERS, ['needle', "'1'"]]),
    budget: 0.4,
  },
  nested: {
    columns: {
      trip: 'Int64',
      rider: 'Tuple(id Int64, home Tuple(city String))',
      stops: 'Array(Tuple(place String, wait Int64))',
      device: 'Tuple(os String, app String)',
    },
    message: object([
      ['trip', 'toString(number)'],
      [
        'rider',
        object([
          ['id', integer(90_001)],
          ['home', object([['city', pick('Porto', 'Osaka')]])],
        ]),
      ],
      ['stops', `concat('[', arrayStringConcat(arrayMap(n -> ${stop}, range(number % 4 + 1)), ','), ']')`],
      [
        'device',
        object([
          ['os', pick('ios', 'android')],
          ['app', pick('4.1.0', '4.2.7')],
        ]),
      ],
      NEEDLE,
    ]),
    budget: 0.4,
  },
  'optional fields': {
    columns: { trip: 'Int64', ...Object.fromEntries(times(20, (index) => [`extra_${letters(index)}`, 'Int64'])) },
    message: object([
      ['trip', 'toString(number)'],
      ...times(20, (index) => [
        `extra_${letters(index)}`,
        integer(1000 + index),
        `bitTest(sipHash64(number), ${index})`,
      ]),
      NEEDLE,
    ]),
    budget: 0.4,
  },
  'keyed by id': {
    columns: { trip: 'Int64', offers: 'Map(String, Int64)' },
    message: object([
      ['trip', 'toString(number)'],
      [
        'offers',
        `concat('{', arrayStringConcat(arrayMap(n -> concat('"d', toString(sipHash64(number) % 1000000 + n), '":', toString(n)), range(3)), ','), '}')`,
      ],
      NEEDLE,
    ]),
    budget: 1,
  },
  'wide (500 paths, accepted)': {
    columns: Object.fromEntries(times(12, (index) => [`top_${letters(index)}`, 'Int64'])),
    message: object([
      ...times(12, (index) => [`top_${letters(index)}`, integer(1000 + index)]),
      ...times(20, (group) => [
        `group_${letters(group)}`,
        object(
          times(24, (index) => [`field_${letters(index)}`, index % 2 ? 'toString(number % 977)' : pick('on', 'off')]),
        ),
      ]),
      NEEDLE,
    ]),
    rows: ROWS / 20,
    isAccepted: true,
    budget: 1,
  },
};

async function uncachedSeconds(work) {
  await lab.sql('SYSTEM DROP QUERY CONDITION CACHE');
  return seconds(work);
}

test.each(Object.entries(SHAPES))('%s', async (name, shape) => {
  const { columns, tail, message, budget, planBudget, rows = ROWS, isAccepted } = shape;
  const fill = (from, count) =>
    lab.sql(`INSERT INTO raw.events SELECT ${message}, 'events', 0, number,
      now() - 80000 + intDiv(number * 79000, ${rows}) AS at, at FROM numbers(${from}, ${count})`);
  await lab.flow(columns, { tail });
  await fill(0, 1000);
  if (isAccepted) await lab.succeed(['accept']);
  await fill(1000, rows - 1000);
  await lab.sql('OPTIMIZE TABLE raw.events FINAL', 'OPTIMIZE TABLE lake.events FINAL');

  const runs = {
    paths: () => lab.sql('SELECT distinctJSONPathsAndTypes(message::JSON) FROM raw.events FORMAT Null'),
    parse: () => lab.sql('SELECT sum(isValidJSON(message)) FROM raw.events'),
    check: async () => {
      const { findings, flows } = await lab.check(['--max-messages', 'all']);
      expect([summarize(findings), flows[0].inspected]).toEqual([['new-field needle'], rows]);
    },
    ...(planBudget && {
      plan: async () => {
        expect((await lab.plan(['--max-messages', 'all'])).stdout).toContain('needle');
      },
    }),
  };
  const best = Object.fromEntries(Object.keys(runs).map((part) => [part, Infinity]));
  for (let round = 0; round < ROUNDS; round++) {
    for (const [part, work] of Object.entries(runs)) best[part] = Math.min(best[part], await uncachedSeconds(work));
  }
  const against = (part) => `${best[part].toFixed(2)} s (${(best[part] / best.paths).toFixed(2)}×)`;
  const figures = Object.keys(runs).map((part) => `${part} ${against(part)}`);
  console.log(`${name}: ${figures.join(', ')}`);
  expect(best.check / best.paths).toBeLessThanOrEqual(budget);
  if (planBudget) expect(best.plan / best.paths).toBeLessThanOrEqual(planBudget);
});
