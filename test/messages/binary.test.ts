// The readers and writers of Avro and Protobuf values, against the libraries' own whole-message functions.
import { spawnSync } from 'node:child_process';
import avsc from 'avsc';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseAvro } from '../../src/messages/binary/avro/schema.js';
import { Undecodable } from '../../src/messages/binary/declared.js';
import { messageNamed, parseProto, protoSchemaOf } from '../../src/messages/binary/protobuf/schema.js';
import { plainReading } from '../../src/messages/binary/reading.js';
import { decimal, encodeProto, list, logical, proto, record, units } from '../support/registry.js';

const RUNS = { seed: 16, numRuns: 300 };
const UNNAMED = { id: 0, label: null };
const avroOf = (schema) => parseAvro(JSON.stringify(schema), [], UNNAMED);
const jsonOf = (schema, bytes) =>
  Buffer.from(plainReading(schema, [], 'connector').decode(bytes).json, 'latin1').toString();

const TREE = record('Tree', {
  n: 'long',
  x: 'double',
  s: 'string',
  tags: { type: 'map', values: ['null', 'int'] },
  kids: list('Tree'),
  gaps: list('null'),
});
const text = fc.string({ unit: 'grapheme' });
const double = fc.double({ noNaN: true, noDefaultInfinity: true }).map((x) => x + 0);
const { tree } = fc.letrec((tie) => ({
  tree: fc.record({
    n: fc.integer({ min: -(2 ** 51), max: 2 ** 51 }),
    x: double,
    s: text,
    tags: fc.dictionary(fc.stringMatching(/^[a-z"é\d]{0,4}$/), fc.option(fc.integer())),
    kids: fc.oneof({ maxDepth: 3 }, fc.constant([]), fc.array(tie('tree'), { maxLength: 2 })),
    gaps: fc.array(fc.constant(null)),
  }),
}));

test('what avsc writes is read as the same JSON, and written back as the same bytes', () => {
  const [schema, type] = [avroOf(TREE), avsc.Type.forSchema(TREE)];
  fc.assert(
    fc.property(tree, (value) => {
      const bytes = type.toBuffer(value);
      expect(JSON.parse(jsonOf(schema, bytes))).toEqual(value);
      expect(schema.write(schema.read(bytes))).toEqual(bytes);
    }),
    RUNS,
  );
});

const FIELDS =
  'sint64 a = 1; uint64 b = 2; int32 c = 3; double d = 4; string e = 5; repeated sfixed32 f = 6; bool g = 7; Trip next = 8; map<string, int32> m = 9;';
const protoOf = async (text) =>
  protoSchemaOf(messageNamed(await parseProto('a.proto', text, async () => undefined), undefined), UNNAMED);

test('what protobufjs writes is read digit for digit', async () => {
  const schema = await protoOf(proto(FIELDS));
  const message = fc.record({
    a: fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n).map(String),
    b: fc.bigInt(0n, 2n ** 64n - 1n).map(String),
    c: fc.integer(),
    d: double,
    e: text,
    f: fc.array(fc.integer()),
    g: fc.boolean(),
  });
  fc.assert(
    fc.property(message, (value) => {
      const bytes = encodeProto(proto(FIELDS), value);
      const json = jsonOf(schema, bytes).replace(/^\{"a":(-?\d+),"b":(\d+)/, '{"a":"$1","b":"$2"');
      expect(JSON.parse(json)).toEqual({ ...value, m: {} });
      expect(schema.read(schema.write(schema.read(bytes)))).toEqual(schema.read(bytes));
    }),
    RUNS,
  );
});

test('any bytes give JSON or are undecodable', async () => {
  const schemas = [avroOf(TREE), avroOf(list(list('null'))), await protoOf(proto(FIELDS))];
  const byte = fc.oneof(fc.integer({ min: 0, max: 20 }), fc.constantFrom(66, 74, 128, 254, 255), fc.nat(255));
  fc.assert(
    fc.property(fc.constantFrom(...schemas), fc.array(byte, { maxLength: 24 }), (schema, bytes) => {
      try {
        JSON.parse(jsonOf(schema, Buffer.from(bytes)));
      } catch (error) {
        expect(error).toBeInstanceOf(Undecodable);
      }
    }),
    { ...RUNS, numRuns: 3000 },
  );
});

test.each([
  [decimal(18, 4), units(-5), '-0.0005'],
  [decimal(18, 2), units(123_456_789_012_345_678n), '"1234567890123456.78"'],
  [logical('long', 'timestamp-micros'), -1, '"1969-12-31T23:59:59.999999Z"'],
  [logical('int', 'date'), -1, '"1969-12-31"'],
  [logical('string', 'timestamp-millis'), 'x', '"x"'],
  ['float', 0.1, '0.1'],
  ['double', 1e20, '100000000000000000000.0'],
])('%j says %j as %s', (type, value, json) => {
  expect(jsonOf(avroOf(type), avsc.Type.forSchema(type).toBuffer(value))).toBe(json);
});

test('the libraries are loaded only for a message that needs one', () => {
  const script = `await import('./dist/check/run/inputs.js'); await import('./dist/messages/binary/inputs.js'); await import('./dist/index.js');
    console.log(Object.keys((await import('node:module')).createRequire(import.meta.url).cache).join())`;
  const { stdout, status } = spawnSync(process.execPath, ['--input-type=module', '-e', script], { encoding: 'utf8' });
  expect(status).toBe(0);
  expect(stdout).not.toMatch(/avsc|protobufjs/);
});
