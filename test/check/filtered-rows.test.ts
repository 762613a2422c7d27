import { describe, expect, test } from 'vitest';
import { accept } from '../../src/check/baseline/accept.js';
import { check } from '../../src/index.js';
import { formatPath } from '../../src/model/path.js';
import { summarize, times, useLab } from '../support/lab.js';

const lab = useLab();

const text = (key) => `JSONExtractString(message, '${key}')`;
const PARKED = `WHERE ${text('kind')} = 'car_parked'`;
const PLATE = `WHERE ${text('plate_no')} != ''`;
const FEE = "WHERE JSONExtractFloat(message, 'fee') > 0";
const STOPS = "ARRAY JOIN JSONExtractArrayRaw(message, 'stops') AS stop";
const LOTS = `INNER JOIN (SELECT toString(number) AS code FROM numbers(5)) AS lots ON lots.code = ${text('lot')}`;

/** Ten hours of messages. `make` gives those of one minute, and `isLate` holds from the seventh hour. */
async function stream(make) {
  const minutes = times(600, (minute) => [make(minute >= 360, minute)].flat().map((one) => [minute, one])).flat();
  const messages = minutes.map(([, one], n) => (typeof one === 'string' ? one : { n, ...one }));
  const first = `arrayElement([${minutes.map(([minute]) => minute)}], toUInt32(n % ${minutes.length}) + 1)`;
  await lab.sql(`CREATE TABLE default.stream (message String, n UInt64) ENGINE = Memory`);
  await lab.sql(
    `INSERT INTO default.stream FORMAT JSONCompactEachRow ${messages.map((one, n) => JSON.stringify([typeof one === 'string' ? one : JSON.stringify(one), n])).join('\n')}`,
    `INSERT INTO raw.events SELECT message, 'events', 0, n, now() - 37000 + 60 * ${first} AS at, at FROM default.stream`,
    'DROP TABLE default.stream SYNC',
  );
}

async function filtered(more) {
  const { flows } = await check(lab.inFolder(more));
  expect(
    flows.flatMap(({ reason, notes }) => [reason ?? [], notes.filter((note) => /leaves out/.test(note))].flat()),
  ).toEqual([]);
  return flows
    .flatMap(({ findings }) => findings)
    .filter(({ rule }) => rule === 'rows-filtered')
    .map(({ path, to, count }) => [path && formatPath(path), to && formatPath(to), count].filter(Boolean).join(' '));
}

describe('a change inside the window', () => {
  const either = (before, after) => (isLate) => (isLate ? after : before);
  const parked = { kind: 'car_parked' };
  const ping = { kind: 'ping', gate: 1 };
  test.each([
    ['a key gets an unlike name', PLATE, either({ plate_no: 'a' }, { tag: 'a' }), ['plate_no tag 240']],
    [
      'half the producers rename a key',
      PLATE,
      (isLate) => [{ plate_no: 'a' }, isLate ? { tag: 'a' } : { plate_no: 'b' }],
      ['plate_no tag 240'],
    ],
    [
      'a key that some always lacked is renamed',
      PLATE,
      (isLate) => [{}, isLate ? { tag: 'a' } : { plate_no: 'b' }],
      ['plate_no tag 240'],
    ],
    [
      'a key is gone for an hour',
      PLATE,
      (_, minute) => (minute >= 300 && minute < 360 ? {} : { plate_no: 'a' }),
      ['plate_no 60'],
    ],
    ['a key moves into an object', PLATE, either({ plate_no: 'a' }, { car: { plate_no: 'a' } }), ['plate_no 240']],
    [
      'a value becomes another word, beside a kind that goes on',
      PARKED,
      (isLate) => [ping, isLate ? { kind: 'arrival' } : parked],
      ['kind 240'],
    ],
    [
      'one of two wanted values changes',
      `WHERE ${text('kind')} IN ('in', 'out')`,
      (isLate) => [{ kind: 'in' }, { kind: isLate ? 'exit' : 'out' }],
      ['kind 240'],
    ],
    [
      'a value changes over two hours',
      PARKED,
      (_, minute) => times(4, (nth) => (minute > 300 + 30 * nth ? { kind: 'arrival' } : parked)),
      ['kind 1016'],
    ],
    [
      'every kind is respelled, and only the wanted one counts',
      PARKED,
      (isLate) => ['ping', 'car_parked'].map((kind) => ({ kind: isLate ? kind.toUpperCase() : kind })),
      ['kind 240'],
    ],
    [
      'a rare wanted kind loses its name at half the producers',
      PARKED,
      (isLate) => times(10, (nth) => (isLate && nth % 2 ? {} : nth < 2 ? parked : { kind: 'ping' })),
      ['kind 1200'],
    ],
    [
      'quiet: only an unwanted kind respells the key',
      PARKED,
      (isLate) => [parked, isLate ? { Kind: 'ping' } : { kind: 'ping' }],
      [],
    ],
    ['quiet: only an unwanted kind loses its name', PARKED, (isLate) => [parked, isLate ? {} : { kind: 'ping' }], []],
    [
      'every key gets another name',
      PLATE,
      either({ plate_no: 'a', bay: 1, gate: 1 }, { p: 'a', b: 1, g: 1 }),
      ['plate_no 240'],
    ],
    [
      'half the producers turn to another format',
      PLATE,
      (isLate) => [{ plate_no: 'a' }, isLate ? '7,a' : { plate_no: 'a' }],
      ['240'],
    ],
    [
      'quiet: a kind with keys of its own has half the night',
      PLATE,
      (isLate) => [{ plate_no: 'a' }, isLate ? { job: 'x', took: 2 } : { plate_no: 'a' }],
      [],
    ],
    [
      'half the producers send a code for a word',
      PARKED,
      (isLate) => [parked, isLate ? { kind: 7 } : parked],
      ['kind 240'],
    ],
    [
      'a key is left blank beside its new name',
      PLATE,
      either({ plate_no: 'a' }, { plate_no: '', tag: 'a' }),
      ['plate_no 240'],
    ],
    ['a number becomes an object', FEE, either({ fee: 2 }, { fee: { cents: 200 } }), ['fee 240']],
    [
      'messages are cut off',
      PLATE,
      (isLate) => [{ plate_no: 'a' }, isLate ? '{"n":1,"plate_no":"a' : []].flat(),
      ['240'],
    ],
    ['a list becomes an object', STOPS, either({ stops: [1] }, { stops: { first: 1 } }), ['stops 240']],
    [
      'a key of the elements is renamed',
      `${STOPS} WHERE JSONExtractInt(stop, 'bay') > 0`,
      either({ stops: [{ bay: 1 }] }, { stops: [{ slot: 1 }] }),
      ['stops[].bay stops[].slot 240'],
    ],
    ['a join key gets another format', LOTS, either({ lot: '1' }, { lot: 'north' }), ['lot 240']],
    [
      'a search of the text finds nothing',
      `WHERE message LIKE '%"car_parked"%'`,
      either(parked, { kind: 'arrival' }),
      ['240'],
    ],
    [
      'an epoch behind a bound gets another unit',
      "WHERE JSONExtractInt(message, 'at') > 1500000000000",
      either({ at: 1_750_000_000_000 }, { at: 1_750_000_000 }),
      ['at 240'],
    ],
    ['a value behind a bound becomes zero', FEE, either({ fee: 2 }, { fee: 0 }), ['fee 240']],
    [
      'an envelope is taken off',
      "WHERE JSONExtractString(message, 'payload', 'op') = 'c'",
      either({ schema: { type: 'struct' }, payload: { op: 'c' } }, { op: 'c' }),
      ['payload.op 240'],
    ],
    [
      'quiet: values fall below a bound',
      "WHERE n >= 0 AND JSONExtract(message, 'fee', 'Nullable(Float64)') > 0",
      either({ fee: 2 }, { fee: -2 }),
      [],
    ],
    [
      'quiet: old events are replayed behind a bound on their age',
      "WHERE toDateTime(JSONExtractInt(message, 'at')) > '2025-01-01'",
      either({ at: 1_750_000_000 }, { at: 1_650_000_000 }),
      [],
    ],
    [
      'quiet: only what the filter excludes still comes',
      `WHERE ${text('url')} NOT LIKE '/ready%'`,
      either({ url: '/cart' }, { url: '/readyz' }),
      [],
    ],
    ['quiet: a steady share is left out', PLATE, () => [{ plate_no: 'a' }, {}, { plate_no: '' }, 'ping'], []],
    ['quiet: a known kind takes over', PARKED, (isLate) => [ping, isLate ? ping : parked], []],
    [
      'quiet: a new kind with the same keys takes half the traffic',
      PARKED,
      (isLate) => [parked, isLate ? { kind: 'car_left' } : parked],
      [],
    ],
    [
      'quiet: a new kind without the key comes on top',
      PLATE,
      (isLate) => [{ plate_no: 'a' }, isLate ? { gate: 1 } : []].flat(),
      [],
    ],
    [
      'quiet: a new named kind without the key takes half the traffic',
      PLATE,
      (isLate) => [{ ...parked, plate_no: 'a' }, isLate ? { kind: 'ping' } : { ...parked, plate_no: 'a' }],
      [],
    ],
    ['quiet: kinds with keys of their own take turns', PARKED, either({ ...parked, bay: 1 }, ping), []],
    [
      'quiet: a kind comes, and the wanted one ends later',
      PARKED,
      (isLate, minute) => [isLate ? [] : parked, minute > 200 ? { kind: 'car_left' } : []].flat(),
      [],
    ],
    [
      'quiet: a kind that the filter names takes over',
      `WHERE ${text('kind')} != 'ping'`,
      either(parked, { kind: 'ping' }),
      [],
    ],
    ['quiet: free parking begins', FEE, (isLate) => [{ fee: 2 }, { fee: isLate ? 0 : 2 }], []],
    ['quiet: some lists are empty', STOPS, (isLate) => [{ stops: [1] }, { stops: isLate ? [] : [1] }], []],
    [
      'quiet: those that lack the key get another, and grow',
      PLATE,
      (isLate) => [{ plate_no: 'a' }, isLate ? times(5, () => ({ gate: 1 })) : {}].flat(),
      [],
    ],
    [
      'quiet: a flag that excludes messages appears',
      "WHERE NOT JSONHas(message, 'trial')",
      (isLate) => [{}, isLate ? { trial: true } : {}],
      [],
    ],
    [
      'quiet: a join always left some out',
      LOTS,
      (isLate) => [{ lot: '1' }, { lot: '9' }, { lot: isLate ? '8' : '2' }],
      [],
    ],
  ])('%s', async (_, tail, make, expected) => {
    await lab.flow({ n: 'Int64' }, { tail });
    await stream(make);
    expect(await filtered()).toEqual(expected);
  });
});

describe('messages that tell by themselves, in the window and in a sample', () => {
  test.each([
    [PLATE, { plate_no: 'a' }, { plateNo: 'a' }, ['plate_no plateNo 3']],
    [PARKED, { kind: 'car_parked' }, { kind: 'Car-Parked' }, ['kind 3']],
    [FEE, { fee: 2 }, { fee: '0,50' }, ['fee 3']],
    ["WHERE JSONExtractBool(message, 'paid')", { paid: true }, { paid: 'true' }, ['paid 3']],
    [PARKED, { kind: 'car_parked' }, JSON.stringify('{"kind":"car_parked"}'), ['3']],
    ["WHERE simpleJSONExtractString(message, 'kind') = 'in'", { kind: 'in' }, '{"kind": "in"}', ['3']],
    [
      `${STOPS} WHERE JSONExtractString(stop, 'at') = 'top'`,
      { stops: [{ at: 'top' }] },
      { stops: [{ at: 'top' }, { at: 'TOP' }] },
      ['stops[].at 3'],
    ],
    [PARKED, { kind: 'car_parked' }, JSON.stringify('{"kind":"ping"}'), []],
    [PARKED, { kind: 'car_parked' }, { kind: 'ping', after: 'CAR_PARKED' }, []],
    [FEE, { fee: 2 }, { fee: '-3' }, []],
    [FEE, { fee: 2 }, { fee: 'none' }, []],
  ])('%s: %j, then %j', async (tail, good, bad, expected) => {
    await lab.flow({ n: 'Int64' }, { tail });
    const messages = [bad, good, bad, good, bad];
    await lab.load(messages);
    expect(await filtered()).toEqual(expected);
    if (expected[0]?.startsWith('plate'))
      expect(await filtered({ sample: lab.write('s.ndjson', messages) })).toEqual(expected);
  });

  test('a routing column is respelled', async () => {
    await lab.flow({ n: 'Int64' }, { tail: "WHERE _topic = 'Events'" });
    await lab.load([{ n: 1 }]);
    expect(await filtered({ topic: ['events'] })).toEqual(['1']);
  });
});

describe('the baseline', () => {
  const replaceWith = async (messages) => {
    await lab.sql('TRUNCATE TABLE raw.events', 'TRUNCATE TABLE lake.events');
    await lab.load(messages);
  };

  test('shows a change that is older than the window, or comes in a sample', async () => {
    await lab.flow({ n: 'Int64' }, { tail: PARKED });
    await lab.load(times(40, (n) => ({ n, kind: n % 2 ? 'car_parked' : 'ping' })));
    await accept(lab.inFolder());
    expect((await accept(lab.inFolder())).targets[0].isChanged).toBe(false);
    const changed = times(40, (n) => ({ n, kind: n % 2 ? 'arrival' : 'ping' }));
    expect(await filtered({ sample: lab.write('s.ndjson', changed) })).toEqual(['kind 20']);
    await replaceWith(changed);
    expect(await filtered()).toEqual(['kind 20']);
    await replaceWith(times(40, (n) => ({ n, kind: 'ping' })));
    expect(await filtered()).toEqual([]);
  });

  test('knows a kind that takes turns with the wanted one', async () => {
    await lab.flow({ n: 'Int64' }, { tail: PARKED });
    await lab.load(times(40, (n) => ({ n, kind: n % 2 ? 'car_parked' : 'sweep' })));
    await accept(lab.inFolder());
    await lab.sql('TRUNCATE TABLE raw.events', 'TRUNCATE TABLE lake.events');
    await stream((isLate) => ({ kind: isLate ? 'sweep' : 'car_parked' }));
    expect(await filtered()).toEqual([]);
  });
});

test('the report gives both counts, and --rename mends the filter and nothing beside it', async () => {
  await lab.flow({ n: 'Int64', plate_no: 'String' }, { tail: PLATE });
  await lab.sql(
    'CREATE TABLE lake.all (n Int64) ENGINE = MergeTree ORDER BY n',
    "CREATE MATERIALIZED VIEW raw.all_mv TO lake.all AS SELECT JSONExtractInt(message, 'n') AS n FROM raw.events",
  );
  await stream((isLate) => (isLate ? { tag: 'a' } : { plate_no: 'a' }));
  const { stdout } = await lab.drift(['check']);
  expect(stdout).toMatch(/LOSING DATA {2}lake\.events +360 of 600 messages admitted/);
  expect(stdout).toMatch(/in 40% since/);
  expect(stdout).toMatch(/OK {2}lake\.all/);
  expect((await lab.plan()).up).toEqual([]);
  await lab.mend(['--topic', 'lake.events', '--rename', 'plate_no=tag']);
  const { flows } = await check(lab.inFolder());
  expect([summarize(flows.flatMap(({ findings }) => findings)), flows[1].admitted]).toEqual([['row-gap'], 600]);
});

test.each([
  ['a typed Kafka table', 'Kafka'],
  ['a column of the source', 'MergeTree'],
])('a filter on what %s has parsed is accounted for', async (_, engine) => {
  const source =
    engine === 'Kafka'
      ? `(n Int64, kind String) ENGINE = Kafka(kafka)
        SETTINGS kafka_topic_list = '${lab.topic}', kafka_group_name = '${lab.topic}', kafka_format = 'JSONEachRow'`
      : `(message String, n Int64 MATERIALIZED JSONExtractInt(message, 'n'), kind String MATERIALIZED ${text('kind')})
        ENGINE = MergeTree ORDER BY n`;
  const n = engine === 'Kafka' ? 'n' : "JSONExtractInt(message, 'n') AS n";
  await lab.sql(
    `CREATE TABLE raw.events ${source}`,
    'CREATE TABLE lake.events (n Int64) ENGINE = MergeTree ORDER BY n',
    `CREATE MATERIALIZED VIEW raw.events_mv TO lake.events AS SELECT ${n} FROM raw.events WHERE kind = 'car_parked'`,
  );
  const sample = lab.write(
    's.ndjson',
    ['car_parked', 'carParked', 'ping'].map((kind) => ({ n: 1, kind })),
  );
  expect(await filtered({ sample })).toEqual(['kind 1']);
});

test('a filter that admits a whole large window still judges the messages that come during the check', async () => {
  await lab.flow({ id: 'Int64' }, { tail: PARKED });
  await lab.sql(`INSERT INTO raw.events SELECT concat('{"kind":"car_parked","id":', toString(number), '}'), 'events', 1,
    number, now() - 60000 + intDiv(number, 2) AS at, at FROM numbers(100000)`);
  let arrival = null;
  lab.engine.intercept = (sql) => {
    if (sql.includes('isShort')) arrival ??= lab.load([{ kind: 'ping', id: 'none' }], { loadedAt: 'now()' });
    return arrival;
  };
  expect((await check(lab.inFolder())).flows).toMatchObject([{ inspected: 100_000, findings: [] }]);
  expect(await lab.count('raw.events')).toBe(100_001);

  await lab.sql(
    "ALTER TABLE raw.events DELETE WHERE message LIKE '%ping%' SETTINGS mutations_sync = 2",
    'ALTER TABLE lake.events DELETE WHERE id < 500 SETTINGS mutations_sync = 2',
    'ALTER TABLE lake.events UPDATE id = 0 WHERE id > 50000 SETTINGS mutations_sync = 2',
  );
  const [{ findings }] = (await check(lab.inFolder())).flows;
  expect(findings).toMatchObject([{ rule: 'row-gap', count: 500 }, { rule: 'needs-backfill' }]);
});
