import fc from 'fast-check';
import { expect, test } from 'vitest';
import { quoteName } from '../../src/sql/quote.js';
import { SqlSyntaxError } from '../../src/sql/tokens.js';
import { familyOf, formatType, isNullable, parseType, scaleOf } from '../../src/sql/types.js';
import { hexLiteral, SEED, useOracle } from '../support/oracle.js';

const oracle = useOracle();

const { type } = fc.letrec((tie) => {
  const scalar = fc.constantFrom(
    ...['Int8', 'UInt256', 'Float32', 'Bool', 'String', 'FixedString(3)', 'Decimal(18, 2)', 'Date32', 'UUID', 'IPv6'],
    ...["DateTime('Asia/Tokyo')", "DateTime64(6, 'UTC')", "Enum8('a,)' = -1, 'it\\'s' = 2)"],
  );
  const other = fc.constantFrom(
    ...['LowCardinality(Nullable(String))', 'Variant(Array(Int8), String)', 'Dynamic(max_types=3)', 'Point', 'Tuple()'],
    ...[
      "JSON(max_dynamic_paths=8, `a.b` Int8, SKIP c, SKIP REGEXP 'd,')",
      'AggregateFunction(quantiles(0.5, 0.9), Int8)',
    ],
  );
  const name = fc.constantFrom('a', 'Int8', 'a b', 'select', 'é', 'x`y', '1st', 'a.b', 'Array', 'a;b');
  const inner = tie('type');
  return {
    type: fc.oneof(
      { maxDepth: 3 },
      scalar,
      other,
      scalar.map((text) => `Nullable(${text})`),
      inner.map((text) => `Array(${text})`),
      inner.map((text) => `Map(LowCardinality(String), ${text})`),
      fc.array(inner, { minLength: 1, maxLength: 3 }).map((elements) => `Tuple(${elements})`),
      fc
        .uniqueArray(fc.tuple(name, inner), { minLength: 1, maxLength: 3, selector: ([key]) => key })
        .map((elements) => `Tuple(${elements.map(([key, text]) => `${quoteName(key)} ${text}`)})`),
    ),
  };
});

const namesOf = (types) =>
  oracle.values(
    `SELECT arrayJoin([${types.map((text) => `toTypeName(defaultValueOfTypeName(${hexLiteral(text)}))`)}]) AS name`,
  );

test('a type that the server printed is the same type once parsed and formatted', async () => {
  const printed = await namesOf(fc.sample(type, { seed: SEED, numRuns: 400 }));
  expect(await namesOf(printed.map((text) => formatType(parseType(text))))).toEqual(printed);
});

test.each([
  ['LowCardinality(Nullable(String))', 'string', true, 0],
  ['Decimal(18, 2)', 'decimal', false, 2],
  ['Nullable(Decimal64(4))', 'decimal', true, 4],
  ['Decimal(10)', 'decimal', false, 0],
  ['DateTime64', 'time', false, 3],
  ["DateTime64(9, 'UTC')", 'time', false, 9],
  ['BFloat16', 'float', false, 0],
  ['IntervalDay', 'other', false, 0],
  ["Enum16('a' = 1)", 'enum', false, 0],
])('%s', (text, family, nullable, scale) => {
  const parsed = parseType(text);
  expect([familyOf(parsed), isNullable(parsed), scaleOf(parsed)]).toEqual([family, nullable, scale]);
});

test('Nested is an array of named tuples, however it is laid out', () => {
  expect(formatType(parseType('Nested(\n  a Int8,\n  `b c` String)'))).toBe('Array(Tuple(a Int8, `b c` String))');
});

test.each(['', 'Array(', 'Array(Int8', 'Map(String)', 'Int8 x', '1', `${'Array('.repeat(5000)}Int8`])(
  'what is no type is refused (%#)',
  (text) => {
    expect(() => parseType(text)).toThrow(SqlSyntaxError);
  },
);
