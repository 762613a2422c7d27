// Migrations and new flows for Avro and Protobuf, each run under a live consumer.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { useLab } from '../support/lab.js';
import { choice, decimal, list, logical, proto, record, typedFlow, units, useRegistry } from '../support/registry.js';

const lab = useLab();
const registry = useRegistry();

const AN_ID = '7d444840-9dc0-11d1-b245-5ffdce74fad2';
const trip = (fields) => record('Trip', fields);
const send = (fields, ...values) => lab.produce(values.map((value) => registry.avro(lab.topic, trip(fields), value)));
const avroFlow = (columns) =>
  typedFlow(lab, columns, `kafka_format = 'AvroConfluent', format_avro_schema_registry_url = '${registry.url}'`);
const fromTopic = () => ['--brokers', lab.broker, '--schema-registry', registry.url];

const RICH = {
  fare: { doc: "What the rider's card was charged", of: ['null', decimal(18, 2)] },
  ended: logical('long', 'timestamp-micros'),
  day: logical('int', 'date'),
  rider: logical('string', 'uuid'),
  mode: choice('walk', 'ride'),
  tip: ['null', 'float'],
  origin: record('Place', { city: 'string' }),
  car: ['null', record('Car', { seats: 'int', since: logical('long', 'timestamp-millis') })],
  legs: list(record('Leg', { km: 'double' })),
  tolls: { type: 'map', values: 'int' },
};
const RICH_VALUES = {
  fare: units(875),
  ended: 1_750_000_000_250_001,
  day: 20_254,
  rider: AN_ID,
  mode: 'ride',
  tip: null,
  origin: { city: 'Porto' },
  car: { seats: 4, since: 1000 },
  legs: [{ km: 1.5 }],
  tolls: { a: 1 },
};
const RICH_ROW = `8.75\t2025-06-15 15:06:40.250001\t2025-06-15\t${AN_ID}\tride\t\\N\tPorto\t4\t1970-01-01 00:00:01.000\t[(1.5)]\t{'a':1}`;
const RICH_COLUMNS = 'fare, ended, day, rider, mode, tip, origin_city, car_seats, car_since, legs, tolls';
const commentOf = (name) => lab.sql(`SELECT comment FROM system.columns WHERE database = 'lake' AND name = '${name}'`);

test('new Avro columns get their declared types, and the older schema flows on', async () => {
  await avroFlow('n Int32');
  await send({ n: 'int' }, { n: 1 });
  await send({ n: 'int', ...RICH }, { n: 2, ...RICH_VALUES });
  const { stdout, up, down } = await lab.mend(fromTopic());
  expect(stdout).toContain('input_format_avro_allow_missing_fields');
  expect(await lab.columns('trips')).toEqual({
    n: 'Int32',
    fare: 'Nullable(Decimal(18, 2))',
    ended: "Nullable(DateTime64(6, 'UTC'))",
    day: 'Nullable(Date32)',
    rider: 'Nullable(UUID)',
    mode: 'LowCardinality(Nullable(String))',
    tip: 'Nullable(Float32)',
    origin_city: 'Nullable(String)',
    car_seats: 'Nullable(Int32)',
    car_since: "Nullable(DateTime64(3, 'UTC'))",
    legs: 'Array(Tuple(km Float64))',
    tolls: 'Map(String, Int32)',
  });
  expect(await commentOf('fare')).toBe(RICH.fare.doc);
  await send({ n: 'int' }, { n: 3 });
  await send({ n: 'int', ...RICH }, { n: 4, ...RICH_VALUES }, { n: 5, ...RICH_VALUES, car: null });
  await lab.eventually('SELECT uniq(n) FROM lake.trips WHERE n > 2', 3);
  expect(await lab.sql(`SELECT DISTINCT ${RICH_COLUMNS} FROM lake.trips WHERE n = 4`)).toBe(RICH_ROW);
  expect(await lab.sql('SELECT count(car_seats) FROM lake.trips WHERE n IN (3, 5)')).toBe('0');
  expect((await lab.check(fromTopic())).summary).toEqual([]);
  // A Tuple would stall the consumer here.
  const car = ['null', record('Car', { seats: 'int', since: RICH.car[1].fields[1].type, doors: 'int' })];
  await send({ n: 'int', ...RICH, car }, { n: 6, ...RICH_VALUES, car: { ...RICH_VALUES.car, doors: 5 } });
  await lab.eventually('SELECT DISTINCT car_seats FROM lake.trips WHERE n = 6', 4);
  // The guard knows the Kafka table with its new setting.
  await lab.succeed(['verify', up[0]]);
  await lab.apply(down);
  expect(await lab.definitions()).not.toContain('allow_missing_fields');
});

test('what one version needs and another cannot take is left to a person', async () => {
  await avroFlow("at DateTime64(3, 'UTC'), n Int32");
  const next = { at: logical('long', 'timestamp-micros'), n: 'int' };
  const ahead = await lab.plan(['--schema', lab.write('next.avsc', JSON.stringify(trip(next)))]);
  expect(ahead).toMatchObject({ up: [], stdout: expect.stringContaining('Give --brokers too') });
  await send({ at: logical('long', 'timestamp-millis'), n: 'int' }, { at: 1_750_000_000_250, n: 1 });
  await send({ at: next.at, by: 'string' }, { at: 1_750_000_000_250_001, by: 'bus' });
  const { up, stdout } = await lab.plan(fromTopic());
  expect(up).toEqual([]);
  expect(stdout).toMatch(/by: .*would store a default in n/);
});

test('a new column mends the Nested ones that its field had emptied, and an Enum becomes a text', async () => {
  await avroFlow("`legs.km` Array(Int32), mode Enum8('walk' = 1, 'ride' = 2)");
  const next = trip({ legs: list(record('Leg', { km: 'int', toll: 'int' })), mode: choice('walk', 'ride', 'fly') });
  const { stdout } = await lab.plan(['--schema', lab.write('next.avsc', JSON.stringify(next))]);
  expect(stdout).toMatch(/mode Enum8.* → LowCardinality\(String\).*legs_toll Array\(Int32\).*1 migration written\n$/s);
});

test("a list's message gains a field", async () => {
  const text = (more) => proto(`message Leg { int32 km = 1; ${more} } repeated Leg legs = 1; string by = 2;`);
  const file = lab.write('schemas/trip.proto', text(''));
  await typedFlow(
    lab,
    '`legs.km` Array(Int32), by String',
    `kafka_format = 'ProtobufSingle', kafka_schema = '${file}:Trip', kafka_schema_registry_skip_bytes = 6`,
  );
  const { stdout } = await lab.plan([
    '--format-schemas',
    'schemas',
    '--schema',
    lab.write('next.proto', text('int32 toll = 2;')),
  ]);
  expect(stdout).toMatch(/legs_toll Array\(Int32\).*Rehearsed.*1 migration written/s);
});

test("a new Protobuf column says what the server's .proto needs, and that is enough", async () => {
  const next =
    'int32 n = 1; // Who drove\n string driver = 2; enum Mode { WALK = 0; RIDE = 1; } Mode mode = 3; message Car { int32 seats = 1; } Car car = 4;';
  const file = lab.write('schemas/trip.proto', proto('int32 n = 1;'));
  await typedFlow(
    lab,
    'n Int32',
    `kafka_format = 'ProtobufSingle', kafka_schema = '${file}:Trip', kafka_schema_registry_skip_bytes = 6`,
  );
  const produce = (n) =>
    lab.produce([registry.proto(lab.topic, proto(next), { n, driver: 'Ana', mode: 'RIDE', car: {} })]);
  await produce(1);
  await lab.eventually('SELECT count() FROM lake.trips', 1);
  const args = [...fromTopic(), '--format-schemas', 'schemas'];
  const { stdout, up } = await lab.mend(args);
  const [, lines] = /add "(.*)" to the message Trip in trip.proto .*SYSTEM DROP FORMAT SCHEMA CACHE/.exec(stdout);
  expect(readFileSync(up[0], 'utf8')).toContain('SYSTEM DROP FORMAT');
  expect((await lab.check(args)).summary).toEqual(['value-loss car', 'value-loss driver', 'value-loss mode']);

  lab.write('schemas/trip.proto', proto(`int32 n = 1; ${lines}`));
  await lab.sql('SYSTEM DROP FORMAT SCHEMA CACHE FOR Protobuf');
  await produce(2);
  await lab.eventually('SELECT DISTINCT driver, mode, car_seats FROM lake.trips WHERE n = 2', 'Ana\tRIDE\t0');
  expect((await lab.check(args)).summary).toEqual([]);
});

const scaffold = (schema, ...more) =>
  lab.succeed(
    [
      'scaffold',
      '--topic',
      lab.topic,
      '--name',
      'trips',
      '--streams-database',
      'inbox',
      '--target-database',
      'lake',
      '--schema',
      schema,
      '--out',
      'new',
      ...more,
    ],
    { user: null },
  );
const upOf = ({ stdout }) => join(lab.folder, /\S+\.up\.sql/.exec(stdout)[0]);

test('a flow is scaffolded from an .avsc', async () => {
  const lists = { a: list('int'), b: list('int') };
  const fields = (more) => ({
    ...RICH,
    before: ['null', record('Row', { ...lists, ...more })],
    after: ['null', 'Row'],
    _topic: 'string',
  });
  const file = lab.write('trip.avsc', JSON.stringify(trip(fields({}))));
  const written = await scaffold(file, '--schema-registry', registry.url);
  expect(written.stdout).not.toContain('vanished-field');
  await lab.apply([upOf(written)]);
  await send(fields({ c: 'int' }), { ...RICH_VALUES, before: null, after: { a: [1, 2], b: [3], c: 4 }, _topic: 'x' });
  const fromMessages = ['scaffold', '--topic', lab.topic, '--brokers', lab.broker, '--out', 'other'];
  expect((await lab.drift(fromMessages, { user: null })).stderr).toContain('Give their .avsc');
  await lab.eventually('SELECT DISTINCT before_a, after_a, after_b FROM lake.trips', '[]\t[1,2]\t[3]');
  await lab.eventually(`SELECT DISTINCT ${RICH_COLUMNS} FROM lake.trips`, RICH_ROW);
  expect(await lab.columns('trips')).toMatchObject({ ended: "DateTime64(6, 'UTC')", tip: 'Nullable(Float32)' });
  expect(await commentOf('fare')).toBe(RICH.fare.doc);
  expect((await lab.check(fromTopic())).summary).toEqual(['new-field _topic', 'new-field after.Row.c']);
});

test("a flow is scaffolded from a .proto, and a registry's login stays out of it", async () => {
  const text = proto(
    'int32 n = 1;',
    'message Leg { uint64 id = 1; optional double km = 2; Trip trip = 3; repeated Leg parts = 4; }',
  );
  const written = await scaffold(
    `${lab.write('trip.proto', text)}:Leg`,
    '--schema-registry',
    'http://key:s3cret@127.0.0.1:1',
  );
  const sql = readFileSync(upOf(written), 'utf8');
  expect(sql).toMatch(/kafka_schema = 'trip.proto:Leg',\s+kafka_schema_registry_skip_bytes = 7/);
  expect(written.stdout).toMatch(
    /id +UInt64\n +km +Nullable\(Float64\)\n +trip_n +Int32.*no column type holds parts.*Copy trip.proto/s,
  );
  expect(sql + written.stdout).not.toContain('s3cret');
  expect(
    (await lab.check(['--migrations', 'new', '--format-schemas', '.', '--schema', 'trip.proto'], { user: null }))
      .summary,
  ).toEqual(['new-field parts']);
});
