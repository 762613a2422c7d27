import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { JsonFramer } from '../../src/messages/parse/json-framer.js';
import { RowFramer } from '../../src/messages/parse/row-framer.js';

const RUNS = { seed: 7, numRuns: 200 };

/** Feeds the text in chunks of this size, as a stream would. */
function frames(framer, text, size = 3) {
  const bytes = Buffer.from(text);
  const found = [];
  for (let at = 0; at < bytes.length; at += size) found.push(...framer.push(bytes.subarray(at, at + size)));
  return [...found, ...framer.end()].map(({ line, value }) => [line, value.toString()]);
}
const texts = (...args) => frames(...args).map(([, text]) => text);

const awkward = fc.string({ unit: fc.constantFrom(...'{}[]",:\\ \n\tzé') });
const object = fc.dictionary(awkward, fc.oneof(awkward, fc.jsonValue({ maxDepth: 3 })));
const objects = fc.array(object, { minLength: 1, maxLength: 5 });
const chunkSize = fc.integer({ min: 1, max: 40 });
const compact = (values) => values.map((value) => JSON.stringify(value));

describe('JSON', () => {
  test('every layout gives the compact messages', () => {
    const layouts = fc.tuple(fc.constantFrom('', ' ', '    ', '\t'), fc.constantFrom('\n', '\r\n'));
    const property = fc.property(objects, layouts, chunkSize, (values, [indent, lineEnd], size) => {
      const print = (value) => JSON.stringify(value, null, indent).replaceAll('\n', lineEnd);
      expect(texts(new JsonFramer('lines'), values.map(print).join(lineEnd), size)).toEqual(compact(values));
      expect(texts(new JsonFramer('list'), print(values), size)).toEqual(compact(values));
      expect(texts(new JsonFramer('rows'), compact(values).join(indent), size)).toEqual(compact(values));
    });
    fc.assert(property, RUNS);
  });

  test('a message that is cut off anywhere takes no other with it', () => {
    const property = fc.property(object, objects, fc.nat(), fc.constantFrom(0, 2), (first, rest, cut, indent) => {
      const [whole, ...others] = [first, ...rest].map((value) => JSON.stringify(value, null, indent));
      const text = [whole.slice(0, 1 + (cut % (whole.length - 1))), ...others].join('\n');
      expect(texts(new JsonFramer('lines'), text).slice(1)).toEqual(compact(rest));
    });
    fc.assert(property, RUNS);
  });

  test.each([
    [
      'lines',
      '{\n"a": [\n{\n"b": 1\n}\n]\n}\n{\n"a": 2\n}',
      [
        [1, '{"a":[{"b":1}]}'],
        [8, '{"a":2}'],
      ],
    ],
    [
      'lines',
      '{\n  "a": 1 2\n}{\n  "b": 3\n}',
      [
        [1, '{"a":1 2}'],
        [3, '{"b":3}'],
      ],
    ],
    [
      'lines',
      '{"a":1}{"a":2}\n{"a":3},\nnot {json\n',
      [
        [1, '{"a":1}{"a":2}'],
        [2, '{"a":3}'],
        [3, 'not {json'],
      ],
    ],
    [
      'list',
      '[1, "a,]", null,\n {"a":\n {"a":2}',
      [
        [1, '1'],
        [1, '"a,]"'],
        [1, 'null'],
        [2, '{"a":'],
        [3, '{"a":2}'],
      ],
    ],
    [
      'rows',
      '[{"a":\n{"b": 1}},{}]',
      [
        [1, '{"a":\n{"b": 1}}'],
        [2, '{}'],
      ],
    ],
  ])('%s: %j', (layout, text, expected) => expect(frames(new JsonFramer(layout), text)).toEqual(expected));
});

describe('rows', () => {
  const table = fc.array(fc.array(awkward, { minLength: 2, maxLength: 4 }), { minLength: 1, maxLength: 5 });
  test.each([
    [
      'CSV',
      { delimiter: ',', quotes: '"' },
      (cell) => (/^\s*"|[,\n]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell),
    ],
    ['TSV', { delimiter: '\t', quotes: '' }, (cell) => cell.replace(/[\\\t\n]/g, '\\$&')],
  ])('%s ends a row only at a line break outside its cells', (_, syntax, spell) => {
    const property = fc.property(table, chunkSize, (rows, size) => {
      const lines = rows.map((cells) => cells.map(spell).join(syntax.delimiter));
      expect(texts(new RowFramer(syntax), lines.join('\n'), size)).toEqual(lines);
    });
    fc.assert(property, RUNS);
  });
});
