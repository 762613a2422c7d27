import fc from 'fast-check';
import { expect, test } from 'vitest';
import { SqlSyntaxError, tokenize } from '../../src/sql/tokens.js';
import { SEED, useOracle } from '../support/oracle.js';

const oracle = useOracle();
const texts = (sql) => tokenize(sql).map(({ text }) => text);
const joined = (...pieces) => fc.array(fc.constantFrom(...pieces), { maxLength: 7 }).map((parts) => parts.join(''));

test.each([
  ['a.1.2', ['a', '.', '1', '.', '2']],
  ['1.5e-3+0xFF', ['1.5e-3', '+', '0xFF']],
  ['1st+x$1', ['1st', '+', 'x$1']],
  ['a<=>b->c::d||e', ['a', '<=>', 'b', '->', 'c', '::', 'd', '||', 'e']],
  ["'a;''b';`c``d`", ["'a;''b'", ';', '`c``d`']],
  ["$x$ ';$$ $x$;", ["$x$ ';$$ $x$", ';']],
  ["a -- it's;\r\nb", ['a', 'b']],
  ["a // it's;\nb #! ;\n# ;\nc", ['a', 'b', 'c']],
  ["a /* it's /* nested; */ still; */ b", ['a', 'b']],
  ['a /*/ ; */ b', ['a', 'b']],
  ['‘a;b’ “c;d”', ['‘a;b’', '“c;d”']],
])('%s', (sql, expected) => {
  expect(texts(sql)).toEqual(expected);
});

test.each(["'open", '`open', "'open\\'", '/* open', '/* /* */'])('%s is refused', (sql) => {
  expect(() => tokenize(sql)).toThrow(SqlSyntaxError);
});

test('any text is refused, or cut into tokens that know their place', () => {
  fc.assert(
    fc.property(fc.oneof(fc.string({ unit: 'binary' }), joined(...'\'`"\\$#/*-.1e x\n')), (sql) => {
      try {
        for (const { text, start, end } of tokenize(sql))
          expect([sql.slice(start, end), end > start]).toEqual([text, true]);
      } catch (error) {
        if (!(error instanceof SqlSyntaxError)) throw error;
      }
    }),
    { seed: SEED, numRuns: 2000 },
  );
});

test('a literal has the value that the engine gives it', async () => {
  const escapes = [...'0abefnNrtvdu%_/=\'"`\\ \né\x01'].map((char) => `\\${char}`);
  const bodies = joined(...escapes, '\\x41', '\\xC3\\xA9', "''", '""', '``', 'a', '😀', '--', '\n');
  const literals = fc.sample(bodies, { seed: SEED, numRuns: 1000 }).map((body) => `'${body}'`);
  expect(literals.map((literal) => tokenize(literal)[0].value)).toEqual(
    await oracle.values(`SELECT arrayJoin([${literals}]) AS value`),
  );
});

test('a comment ends where the engine ends it', async () => {
  const noise = joined('/*', '*/', '/**/', '--', '//', '# ', '#!', '\n', '\r', ' ', ', 2', ", '", "'");
  const statements = fc.sample(noise, { seed: SEED, numRuns: 3000 }).map((text) => `SELECT 1 ${text}`);
  const printed = await oracle.print(statements);
  const valid = statements.flatMap((sql, index) => (printed[index] ? [[sql, printed[index]]] : []));
  expect(valid.length).toBeGreaterThan(500);
  const values = (sql) => tokenize(sql).map(({ value }) => value);
  for (const [sql, expected] of valid) expect(values(sql), sql).toEqual(values(expected));
});
