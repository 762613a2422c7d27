import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { examplesOf } from '../../src/messages/schema/examples.js';
import { parseSchema, readSchema } from '../../src/messages/schema/read-schema.js';
import { mapsOf, shapesAt } from '../../src/model/shape.js';

const [integer, string] = [{ type: 'integer' }, { type: 'string' }];
const holding = (a, more = {}) => parseSchema({ properties: { a }, required: ['a'], ...more });

test.each([
  [{ type: ['integer', 'null'] }, '1 null'],
  [{ ...string, nullable: true }, '"x" null'],
  [{ anyOf: [{ type: 'boolean' }, { type: 'null' }] }, 'true false null'],
  [{ enum: ['a', 2, null] }, '"a" 2 null'],
  [{ allOf: [{ enum: ['a', 'b'] }, { const: 'b' }] }, '"b"'],
  [{ ...integer, minimum: 5, exclusiveMaximum: 256 }, '5 255'],
  [{ ...integer, maximum: 256, exclusiveMaximum: true }, '1 255'],
  [{ ...integer, format: 'uint64' }, '1 0 18446744073709551615'],
  [{ ...integer, maximum: 2 ** 63 }, '1 9223372036854775807'],
  [{ ...integer, maximum: 1e30 }, '1'],
  [{ allOf: [{ type: 'number' }, integer] }, '1'],
  [{ type: 'number', minimum: 1, maximum: 5 }, '1.0 5.0'],
  [{ type: 'number', multipleOf: 10 }, '1'],
  [{ ...string, format: 'date' }, '"2024-01-02"'],
  [{ items: { type: ['string', 'null'] } }, '["x",null]'],
  [{ type: 'array' }, '[]'],
  [{ prefixItems: [integer, string] }, '[1,"x"]'],
  [{ additionalProperties: integer }, '{"key0":1}'],
  [{ patternProperties: { '^x': string } }, '{"key0":"x"}'],
  [{ properties: { b: integer, never: false } }, '{"b":1} {}'],
  [
    { allOf: [{ properties: { b: integer } }, { properties: { c: string }, required: ['b'] }] },
    '{"b":1,"c":"x"} {"b":1}',
  ],
  [{ properties: { ['__proto__']: integer }, required: ['__proto__'] }, '{"__proto__":1}'],
  [true, 'null'],
])('%j', (schema, expected) => {
  expect(examplesOf(holding(schema)).map((message) => message.slice('{"a":'.length, -1))).toEqual(expected.split(' '));
});

test.each(['#/$defs/a~1b%20c', '#named', 'urn:n', 'urn:root#/$defs/list/anyOf/0'])('the reference %s', ($ref) => {
  const $defs = {
    'a/b c': { ...integer, $anchor: 'named' },
    n: { ...integer, $id: 'urn:n' },
    list: { anyOf: [integer] },
  };
  expect(examplesOf(holding({ $ref }, { $defs, $id: 'urn:root' }))).toEqual(['{"a":1}']);
});

test('a reference back to an enclosing object ends there, and nothing is claimed of what is below', () => {
  const shape = parseSchema({
    properties: { id: integer, parent: { $ref: '#' }, children: { items: { $ref: '#' } }, loop: { $ref: '#/$defs/a' } },
    $defs: { a: { $ref: '#/$defs/a' } },
  });
  expect(examplesOf(shape)).toEqual(['{"id":1,"parent":null,"children":[],"loop":null}', '{}']);
  expect([shapesAt(shape, ['parent', 'id']).length, shapesAt(shape, ['absent']).length]).toEqual([1, 0]);
});

test('the nearest description wins, and maps are listed', () => {
  const $defs = { n: { ...integer, description: 'far' } };
  const described = (a) => shapesAt(holding(a, { $defs }), ['a'])[0].description;
  expect(described({ $ref: '#/$defs/n', description: 'near' })).toBe('near');
  expect(described({ oneOf: [{ type: 'null' }, { $ref: '#/$defs/n' }] })).toBe('far');
  expect(mapsOf(holding({ items: { additionalProperties: string } }))).toEqual([['a', '[]']]);
});

const doubling = Object.fromEntries(
  Array.from({ length: 40 }, (_, level) => {
    const next = level < 39 ? { $ref: `#/$defs/${level + 1}` } : integer;
    return [level, { properties: { left: next, right: next } }];
  }),
);
const nested = (depth) => (depth === 0 ? integer : { properties: { a: nested(depth - 1) } });

test.each([
  [{ $ref: 'other.json#/a' }, 'there is no such file'],
  [{ $ref: '#/$defs/absent' }, 'points to nothing'],
  [{ id: 1, name: 'a message' }, 'describes no object'],
  [{ properties: { a: { type: 'long' } } }, '"long" is not a type'],
  [{ $ref: '#/$defs/0', $defs: doubling }, 'more than 50,000 fields'],
  [{ allOf: Array(40).fill({ anyOf: [nested(1), nested(2)] }) }, 'more than 50,000 fields'],
  [nested(2000), 'more than 100 levels'],
])('a schema is refused (%#)', (schema, message) => {
  expect(() => parseSchema(schema)).toThrow(message);
});

test('a file that is missing is named', async () => {
  await expect(readSchema('absent.json')).rejects.toThrow('--schema: cannot use absent.json');
});

test('a long enum beside many fields is refused before it fills the memory', () => {
  const fields = Array.from({ length: 2000 }, (_, index) => [`field_${index}`, integer]);
  const properties = {
    ...Object.fromEntries(fields),
    code: { enum: Array.from({ length: 50_000 }, (_, index) => index) },
  };
  expect(() => examplesOf(parseSchema({ properties }))).toThrow('more than 30 MB');
});

async function examplesReferringTo($ref) {
  const folder = mkdtempSync(join(tmpdir(), 'drift-schemas-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  mkdirSync(join(folder, 'parts'));
  const $id = 'https://example.invalid/v1/main.json';
  const files = {
    'main.json': { $id, properties: { a: { $ref } }, required: ['a'], $defs: { own: integer }, example: { id: 1 } },
    'common.json': { $id: 'https://example.invalid/v1/common.json', $defs: { n: { ...integer, $anchor: 'n' } } },
    'parts/my id.json': { $ref: '../common.json#/$defs/n' },
    'answer.json': { subject: 's', schemaType: 'JSON', schema: JSON.stringify(integer) },
    'avro.json': { subject: 's', schema: '"long"' },
  };
  for (const [name, schema] of Object.entries(files))
    writeFileSync(join(folder, name), `\uFEFF${JSON.stringify(schema)}`, 'utf16le');
  writeFileSync(join(folder, 'notes'), 'secret');
  writeFileSync(join(folder, 'n.yaml'), '$defs:\n  a: &a { type: integer }\n  n: { <<: *a }\n');
  writeFileSync(join(folder, 'notes.yml'), 'a: 1\nb: secret: c\n');
  return examplesOf(await readSchema(join(folder, 'main.json')));
}

test.each([
  'common.json#/$defs/n',
  './common.json#n',
  'parts/my%20id.json',
  'n.yaml#/$defs/n',
  'answer.json',
  'https://example.invalid/v1/common.json#n',
  'main.json#/$defs/own',
  'file://main.json#/$defs/own',
])('the reference %s is read from a file', async ($ref) => {
  expect(await examplesReferringTo($ref)).toEqual(['{"a":1}']);
});

test.each([
  ['https://example.invalid/absent.json', 'drift fetches nothing'],
  ['https://example.invalid/v2/common.json#n', 'that is another schema'],
  ['common.json#/$defs/absent', 'points to nothing'],
  ['avro.json', "a registry's answer with no JSON Schema"],
  ['notes.yml', /notes.yml: it is not one YAML document, as line 2 shows\.$/],
  ['notes', /notes: it is not one JSON document\.$/],
])('the reference %s is refused', ($ref, problem) => expect(examplesReferringTo($ref)).rejects.toThrow(problem));
