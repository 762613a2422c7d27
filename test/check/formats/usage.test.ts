// Avro and Protobuf apart from a live consumer's verdict: samples, connectors, the registry, the gate and the limits.
import { readdirSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { times, useLab } from '../../support/lab.js';
import {
  choice,
  container,
  decimal,
  delimited,
  encodeProto,
  framed,
  list,
  logical,
  proto,
  record,
  typedFlow,
  units,
  useRegistry,
} from '../../support/registry.js';

const lab = useLab({ consumes: false });
const registry = useRegistry();

const AVRO = "kafka_format = 'AvroConfluent', format_avro_schema_registry_url = 'http://127.0.0.1:1'";
const MILLIS = logical('long', 'timestamp-millis');
const trip = (fields) => record('Trip', fields);
const send = (fields, ...values) => lab.produce(values.map((value) => registry.avro(lab.topic, trip(fields), value)));
const fromTopic = (url = registry.url) => ['--brokers', lab.broker, '--schema-registry', url];
/** No consumer runs here, which is beside the point. */
async function check(args, options) {
  const result = await lab.check(args, options);
  const findings = result.findings.filter(({ rule }) => rule !== 'broken-flow');
  return { ...result, findings, summary: result.summary.filter((line) => line !== 'broken-flow') };
}
const avsc = (schema) => ['--schema', lab.write('next.avsc', JSON.stringify(schema))];

describe('the registry', () => {
  test('a finding names the version that brought it, each id is asked for once, and a map has no field', async () => {
    await typedFlow(lab, 'km Int32', AVRO);
    const tolls = { type: 'map', values: 'int' };
    await send({ km: 'int' }, { km: 1 }, { km: 2 });
    await send({ km: 'long' }, { km: 3 }, { km: 5e9 });
    await send({ km: 'long', tolls }, { km: 6e9, tolls: { secret: 1 } });
    const { find, stdout } = await check(fromTopic());
    expect(find('value-loss')).toMatchObject({
      count: 2,
      message: expect.stringContaining(`(version 2 of ${lab.topic}, id `),
    });
    expect(find('new-field')).toMatchObject({
      schemaVersion: expect.stringMatching(/^version 3 /),
      message: expect.stringContaining('a map'),
    });
    expect(registry.requests).toEqual([...new Set(registry.requests)]);
    expect(stdout).not.toContain('secret');
    expect(readdirSync(lab.folder)).toEqual([]);
  });

  test('a login is sent and shown nowhere, and any refusal leaves the flow unchecked', async () => {
    await typedFlow(lab, 'km Int32', AVRO);
    await send({ km: 'int', by: 'string' }, { km: 1, by: 'bus' });
    const withLogin = (password) => registry.url.replace('//', `//key:${password}@`);
    const wanted = `Basic ${Buffer.from('key:s3/cr+t').toString('base64')}`;
    registry.intercept = ({ headers }, response) => headers.authorization !== wanted && response.writeHead(401).end();
    const [right, wrong, unescaped] = await Promise.all([
      check(fromTopic(withLogin('s3%2Fcr+t'))),
      check(['--brokers', lab.broker], { env: { SCHEMA_REGISTRY_URL: withLogin('s3wrong') } }),
      lab.drift(['check', ...fromTopic(withLogin('s3/cr+t'))]),
    ]);
    expect(right.summary).toEqual(['new-field by']);
    expect(wrong).toMatchObject({
      code: 2,
      summary: [expect.stringMatching(/^unchecked: the schema registry .* 401/)],
    });
    expect(unescaped).toMatchObject({ code: 2, stderr: expect.stringContaining('Percent-encode') });
    for (const { stdout, stderr } of [right, wrong, unescaped]) expect(stdout + stderr).not.toContain('s3');
  });

  test('one that limits the rate of requests is asked again', async () => {
    await typedFlow(lab, 'km Int32', AVRO);
    await send({ km: 'int', by: 'string' }, { km: 1, by: 'bus' });
    registry.intercept = (_, response) => registry.requests.length === 1 && response.writeHead(429).end();
    expect((await check(fromTopic(registry.url))).summary).toEqual(['new-field by']);
  });

  test("with none given, the table's own is not asked", async () => {
    await typedFlow(
      lab,
      'km Int32',
      `kafka_format = 'AvroConfluent', format_avro_schema_registry_url = '${registry.url}'`,
    );
    await send({ km: 'int' }, { km: 1 });
    expect((await check(['--brokers', lab.broker])).summary).toEqual([
      expect.stringMatching(/^unchecked: .*--schema-registry/),
    ]);
    expect(registry.requests).toEqual([]);
  });

  test('bytes that do not decode are malformed, and the rows among rejected ones are counted', async () => {
    await typedFlow(lab, 'id UUID, stops Array(Int32)', AVRO);
    const fields = { id: 'string', stops: list('int') };
    const ids = times(300, (n) => (n % 100 === 7 ? `bad-${n}` : `00000000-0000-4000-8000-${`${n}`.padStart(12, '0')}`));
    await send(fields, ...ids.map((id) => ({ id, stops: [1] })));
    const id = registry.register(lab.topic, trip(fields));
    await lab.produce([framed(id, Buffer.of(0, 254, 255, 255, 255, 255, 255, 127)), framed(id, Buffer.of(90))]);
    const { find } = await check(fromTopic());
    expect([find('malformed-message').count, find('view-throws').count]).toEqual([2, 3]);
  });
});

test("a connector's table is judged on Avro and Protobuf as on JSON, under its root", async () => {
  await lab.sql(
    `CREATE TABLE lake.trips (km Int32, fare Decimal(18, 2), at DateTime64(3, 'UTC')) ENGINE = MergeTree ORDER BY at`,
  );
  lab.write('drift.yaml', `flows:\n  lake.trips: { topic: ${lab.topic}, root: after }`);
  const row = { km: 'long', fare: decimal(18, 2), at: MILLIS, note: { doc: 'Free text', of: 'string' } };
  const change = { after: ['null', record('Row', row)], op: 'string' };
  await send(
    change,
    { after: { km: 5e9, fare: units(875), at: 1_750_000_000_250, note: 'x' }, op: 'c' },
    { after: null, op: 'd' },
  );
  const text = proto('message Row { int32 km = 1; string fare = 2; google.protobuf.Timestamp at = 3; } Row after = 1;');
  await lab.produce([
    registry.proto('other', text, { after: { km: 2, fare: '1.50', at: { seconds: 1_750_000_000 } } }),
  ]);
  expect((await check(['--brokers', lab.broker])).summary).toEqual([
    expect.stringMatching(/^unchecked: .*--schema-registry/),
  ]);
  expect((await check(fromTopic())).summary).toEqual(['new-field note', 'value-loss km']);
  await lab.mend(fromTopic());
  expect(await lab.columns('trips')).toMatchObject({ km: 'Int64', note: 'Nullable(String)' });
});

describe('samples and containers', () => {
  const rows = [{ km: 1 }, { km: 5e9 }];

  test('an Avro container is read as a sample and as a message, and one that is cut off is refused', async () => {
    await typedFlow(lab, 'km Int32', "kafka_format = 'Avro'");
    const bytes = await container(trip({ km: 'long' }), rows, { codec: 'deflate' });
    expect((await check(['--sample', lab.write('a.avro', bytes)])).findings).toMatchObject([
      { rule: 'value-loss', location: 'line 2' },
    ]);
    await lab.produce([bytes, bytes.subarray(0, -3)]);
    expect((await check(['--brokers', lab.broker])).summary).toEqual(['malformed-message', 'value-loss km']);
    expect((await check(['--sample', lab.write('b.avro', bytes.subarray(0, -3))])).summary).toEqual([
      expect.stringContaining('cut off'),
    ]);
    expect((await check(['--sample', lab.write('c.json', rows)])).summary).toEqual([
      expect.stringContaining('is not Avro'),
    ]);
  });

  test('delimited Protobuf is read as a sample and as a message, with a .proto that the table carries', async () => {
    const text = proto('double km = 1;');
    const schema = `format_schema_source = 'string', format_schema = '${text}', format_schema_message_name = 'Trip'`;
    await typedFlow(lab, 'km Int64', `kafka_format = 'Protobuf', ${schema}`);
    const bytes = delimited(...[1, 0, 2.5].map((km) => encodeProto(text, { km })));
    await lab.produce([bytes]);
    for (const args of [
      ['--sample', lab.write('a.pb', bytes)],
      ['--brokers', lab.broker],
    ])
      expect(await check(args)).toMatchObject({
        flows: [{ inspected: 3 }],
        findings: [{ rule: 'value-loss', count: 1 }],
      });
  });
});

describe('the gate', () => {
  test('a Tuple whose record has grown is refused for that, and none of its values is called lost', async () => {
    await typedFlow(lab, 'after Tuple(km Int32, at DateTime64(3), sent Int64, by Nullable(String))', AVRO, {
      target: 'km Int32, at DateTime64(3), sent DateTime64(3), by Nullable(String)',
      select: 'after.km AS km, after.at AS at, fromUnixTimestamp64Milli(after.sent) AS sent, after.by AS by',
    });
    const row = { km: 'int', at: MILLIS, sent: MILLIS, by: ['null', 'string'], tip: 'int' };
    const { summary, find } = await check(avsc(trip({ after: ['null', record('Row', row)] })));
    expect(summary).toEqual(['new-field after.tip', 'view-throws after']);
    expect(find('view-throws')).toMatchObject({
      message: expect.stringContaining('after also has tip'),
      fix: expect.stringContaining('`after.Row.km`'),
    });
  });

  test("a .proto that the table carries is mended in the table, and proto2's absent values are no loss", async () => {
    const text = (modes) =>
      `syntax = "proto2"; enum Mode { ${modes} } message Trip { required int32 n = 1; optional int32 a = 2 [default = 7]; optional int32 b = 3 [default = 7]; required Mode mode = 4; }`;
    const schema = `format_schema_source = 'string', format_schema = '${text('WALK = 0;')}', format_schema_message_name = 'Trip'`;
    await typedFlow(
      lab,
      'n Int32, a Nullable(Int32), b Int32, mode String',
      `kafka_format = 'ProtobufSingle', ${schema}`,
    );
    const next = text('WALK = 0; FLY = 1;');
    const { findings, find } = await check(['--schema', lab.write('next.proto', next)]);
    expect(findings.filter(({ column }) => column !== 'mode')).toEqual([]);
    expect(find('view-throws').fix).toMatch(/^Add "FLY = 1;" to that enum by recreating the Kafka table/);
    const sample = lab.write('a.pb', delimited(encodeProto(next, { n: 1, mode: 0 })));
    expect((await check(['--sample', sample])).findings).toEqual([]);
  });

  test('an .avsc is judged by its declared types', async () => {
    const columns = `a Int32, b Float64, c DateTime64(3), d Decimal(18, 2), e Enum8('x' = 1), f UUID, g DateTime64(3), h Array(Tuple(p Int64)), i Map(String, Int32), j Nullable(String)`;
    await typedFlow(lab, columns, AVRO);
    const fitting = {
      a: 'int',
      b: 'float',
      c: MILLIS,
      d: decimal(18, 2),
      e: choice('x'),
      f: 'string',
      g: 'long',
      h: list(record('H', { p: 'long' })),
      i: { type: 'map', values: 'int' },
      j: ['null', 'string'],
    };
    expect((await check(avsc(trip(fitting)))).summary).toEqual([]);
    const { j: _, ...rest } = fitting;
    const changes = {
      b: 'long',
      c: logical('long', 'timestamp-micros'),
      e: choice('x', 'y'),
      i: { type: 'map', values: 'long' },
      k: 'int',
    };
    expect((await check(avsc(trip({ ...rest, ...changes })))).summary).toEqual([
      'new-field k',
      'value-loss b',
      'value-loss c',
      'value-loss e',
      'value-loss i.*',
      'vanished-field j',
      'view-throws e',
      'view-throws j',
    ]);
  });

  test('a .proto is read with its imports, by the message that the table reads', async () => {
    await typedFlow(
      lab,
      '`fare.cents` Int32, by String',
      "kafka_format = 'ProtobufSingle', kafka_schema = 'trip:Trip'",
    );
    const main = (by) =>
      `syntax = "proto3"; package ride; import "ride/money.proto"; message Other {} message Trip { Money fare = 1; string by = ${by}; }`;
    const money = (type) => `syntax = "proto3"; package ride; message Money { ${type} cents = 1; }`;
    lab.write('server/trip.proto', main(2));
    lab.write('server/ride/money.proto', money('int32'));
    const gate = async (by, type) => {
      lab.write('next/ride/money.proto', money(type));
      return (await check(['--format-schemas', 'server', '--schema', lab.write('next/ride/trip.proto', main(by))]))
        .summary;
    };
    expect(await gate(2, 'int32')).toEqual([]);
    expect(await gate(3, 'int64')).toEqual(['value-loss by', 'value-loss fare.cents', 'view-throws fare.cents']);
    expect((await check(['--schema', 'next/ride/trip.proto'])).summary).toEqual([
      expect.stringContaining('--format-schemas'),
    ]);
  });

  test("Debezium's times are judged by the unit that their names declare", async () => {
    await typedFlow(
      lab,
      'a DateTime64(3), b DateTime64(6), c Int64, d Date32, e DateTime64(3), f DateTime, g Date',
      AVRO,
    );
    const time = (name, type = 'long') => ({ type, 'connect.name': `io.debezium.time.${name}` });
    const [millis, micros, day] = [time('Timestamp'), time('MicroTimestamp'), time('Date', 'int')];
    const { summary } = await check(
      avsc(trip({ a: millis, b: micros, c: micros, d: day, e: micros, f: millis, g: day })),
    );
    expect(summary).toEqual(['value-loss e', 'value-loss f']);
  });

  test('a type that contains itself is judged, and one that spells out to too much is refused', async () => {
    await typedFlow(lab, 'km Int32', AVRO);
    expect((await check(avsc(trip({ km: 'int', next: ['null', 'Trip'], legs: list('Trip') })))).summary).toEqual([
      'new-field legs',
      'new-field next',
    ]);
    const doubling = times(30, (n) => n).reduce(
      (inner, n) => record(`R${n}`, { a: inner, b: inner.name ?? 'int' }),
      'int',
    );
    expect(await lab.drift(['check', ...avsc(doubling)])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('10,000 fields'),
    });
  });

  test('bytes whose meaning the schema does not give leave the flow unchecked', async () => {
    await typedFlow(lab, 'ip IPv6', AVRO);
    expect((await check(avsc(trip({ ip: { type: 'fixed', name: 'Ip', size: 16 } })))).summary).toEqual([
      expect.stringMatching(/^unchecked: .*bytes of ip/),
    ]);
  });
});
