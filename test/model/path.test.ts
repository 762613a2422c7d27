import fc from 'fast-check';
import { expect, test } from 'vitest';
import {
  ANY_KEY,
  ELEMENTS,
  formatPath,
  isWildcard,
  keyOf,
  parsePath,
  parsePathPrefix,
  segmentOf,
} from '../../src/model/path.js';
import { SEED } from '../support/oracle.js';

const RUNS = { seed: SEED, numRuns: 3000 };
const unit = fc.oneof(
  fc.constantFrom(...'."\\[]*:= a-\n\u202e', '[]', '\ud800'),
  fc.string({ unit: 'binary', maxLength: 1 }),
);
const key = fc.string({ unit, maxLength: 4 });
const path = fc.array(fc.oneof(key.map(segmentOf), fc.constantFrom(ELEMENTS, ANY_KEY)), { minLength: 1, maxLength: 4 });

test('no key becomes a wildcard, and each comes back', () => {
  fc.assert(
    fc.property(key, (text) => {
      expect([isWildcard(segmentOf(text)), keyOf(segmentOf(text))]).toEqual([false, text]);
    }),
    RUNS,
  );
});

test('a formatted path is printable, and parses to itself before a type or a column', () => {
  fc.assert(
    fc.property(path, fc.constantFrom('', ':Int8', '=name'), (segments, rest) => {
      const text = formatPath(segments);
      expect(text).not.toMatch(/^-|[\p{Cc}\p{Cs}\p{Bidi_Control}]/u);
      expect(parsePathPrefix(text + rest)).toEqual({ path: segments, rest });
    }),
    RUNS,
  );
});

test.each([
  ['customer.tier', ['customer', 'tier']],
  ['items[].sku', ['items', '[]', 'sku']],
  ['items.[].sku', ['items', '[]', 'sku']],
  ['[][].a', ['[]', '[]', 'a']],
  ['labels.*', ['labels', '*']],
  ['"*"."[]"', ['\\*', '\\[]']],
  ['"a.b".c', ['a.b', 'c']],
  ['""', ['']],
  ['user agent', ['user agent']],
])('%s', (text, expected) => {
  expect(parsePath(text)).toEqual(expected);
});

test.each(['', '.a', 'a.', 'a..b', 'a[0]', '"a', '"a"b', '"\\x"', 'a[]b', 'a:Int8'])('%j is no path', (text) => {
  expect(() => parsePath(text)).toThrow('is not a path');
});
