import fc from 'fast-check';
import { expect, test } from 'vitest';
import { layoutSelect } from '../../src/sql/layout.js';
import { parseExpression, parseQuery } from '../../src/sql/parse.js';
import { quoteName } from '../../src/sql/quote.js';
import { replaceSource, sourceTables } from '../../src/sql/source.js';
import { SqlSyntaxError, tokenize } from '../../src/sql/tokens.js';
import { SEED, useOracle } from '../support/oracle.js';
import { arithmetic, queries } from './grammar.js';

const oracle = useOracle();

async function generated(arbitrary, numRuns) {
  const printed = (await oracle.print(fc.sample(arbitrary, { seed: SEED, numRuns }))).filter(Boolean);
  expect(printed.length).toBeGreaterThan(numRuns / 2);
  return printed;
}

async function expectUnchanged(printed) {
  for (const sql of printed) expect(() => parseQuery(sql), sql).not.toThrow();
  expect(await oracle.print(printed.map(layoutSelect))).toEqual(await oracle.print(printed));
  // Each item's span holds that item and no more, or the items would not print the same once put together again.
  const items = printed.map((sql) => parseQuery(sql)[0].items.map(({ start, end }) => sql.slice(start, end)));
  const alone = await oracle.print(items.flat().map((item) => `SELECT 0, ${item}`));
  expect(items.flat().filter((_, index) => alone[index] === null)).toEqual([]);
}

test('parsing and laying out a generated SELECT changes nothing', async () => {
  await expectUnchanged(await generated(queries(1), 500));
});

test('nor does it change these views', async () => {
  const views = [
    "SELECT JSONExtract(message, 'a', 'Tuple(b Int8, `c d` Array(String))') t, t.b, t.`c d`[1] FROM raw.e",
    "WITH JSONExtractRaw(message, 'a') AS a, (x) -> x + 1 AS next SELECT next(JSONExtractInt(a, 'n')) n FROM raw.e",
    'SELECT * FROM (SELECT message FROM raw.e) SETTINGS cast_keep_nullable = 1',
    "SELECT message.user.id::Int64 id, message.^user u, message.tags.:`Array(String)`[1] tag FROM raw.e WHERE _topic IN ('a')",
    "SELECT CASE WHEN a THEN 'x' END, b BETWEEN 1 AND 2, now() - INTERVAL '1 day 2 hours', TIMESTAMP '2024-01-02 00:00:00' FROM raw.e",
    "SELECT JSON_VALUE(message, '$.a') a, i FROM raw.e LEFT ARRAY JOIN JSONExtractArrayRaw(message) AS r, arrayEnumerate(r) AS i",
    "SELECT e.message, d.name FROM raw.e e GLOBAL ANY LEFT JOIN (SELECT * FROM lake.d FINAL) d ON d.id = JSONExtractInt(e.message, 'id')",
    "SELECT dictGet('lake.d', 'name', id), (SELECT max(id) FROM lake.d), id NOT IN lake.blocked FROM raw.e",
    'SELECT toDate(at) d, uniqState(id), quantilesState(0.5, 0.9)(ms) FROM lake.e GROUP BY d WITH ROLLUP',
    'WITH a AS (SELECT * FROM raw.e), b AS (SELECT * FROM a) SELECT 1 FROM b UNION ALL SELECT 2 FROM b',
    'WITH a AS MATERIALIZED (SELECT * FROM raw.e) SELECT 1 FROM a',
    'FROM raw.e SELECT message LIMIT 1 BY _offset',
    "SELECT '\n SELECT  x ' AS ` FROM `, at AT TIME ZONE 'UTC' FROM raw.e",
    'SELECT untuple(t), (t).1, arrayMap(() -> 1), -(-1), - -a, NOT NOT a, (a, b) = (1, 2) FROM raw.e',
  ];
  const printed = await oracle.print(views);
  expect(views.filter((_, index) => printed[index] === null)).toEqual([]);
  await expectUnchanged(printed);
});

/** The tree with every operator as the call that it stands for. */
function asCalls(node) {
  if (node.kind === 'call') return `\`${node.name}\`(${node.args.map(asCalls)})`;
  if (node.kind === 'brackets') return asCalls(node.inner);
  if (node.kind === 'name') return node.parts.map(quoteName).join('.');
  return node.type === 'string' ? `'${node.value}'` : node.value;
}

test('operators bind as they do in the engine', async () => {
  const treeOf = async (sql) =>
    (await oracle.values(`EXPLAIN AST ${sql}`)).join('\n').replace(/global(N|I)/g, (_, first) => first.toLowerCase());
  const selects = arithmetic.map((expression) => `SELECT ${expression}`);
  for (const sql of await generated(selects, 250))
    expect(await treeOf(`SELECT ${asCalls(parseQuery(sql)[0].items[0])}`), sql).toBe(await treeOf(sql));
});

test('a damaged SELECT is parsed or refused, and its layout keeps every token', async () => {
  const texts = (sql) => tokenize(sql).map(({ text }) => text);
  const printed = await generated(queries(0), 100);
  fc.assert(
    fc.property(fc.constantFrom(...printed), fc.nat(), fc.nat(3), (sql, at, count) => {
      const tokens = texts(sql);
      const damaged = tokens.toSpliced(at % tokens.length, count).join(' ');
      expect(texts(layoutSelect(damaged))).toEqual(texts(damaged));
    }),
    { seed: SEED, numRuns: 500 },
  );
});

test.each(['SELECT * APPLY toString FROM t', "SELECT * EXCEPT ('^_') FROM t", 'SELECT a FROM t AS x(b)'])(
  '%s is refused, not misread',
  (sql) => {
    expect(() => parseQuery(sql)).toThrow(SqlSyntaxError);
  },
);

test.each(['(', 'f(', '[', 'NOT ', '- ', 'x -> ', '(SELECT '])('endless nesting of %s is refused', (opening) => {
  expect(() => parseExpression(`${opening.repeat(20_000)}1`)).toThrow(/levels of nesting/);
});

test('an item and a clause a line', () => {
  expect(layoutSelect('SELECT a, f(b, c) AS d FROM (SELECT * FROM raw.e) WHERE a').split('\n')).toEqual([
    ...['SELECT', '    a,', '    f(b, c) AS d', 'FROM (', '    SELECT', '        *', '    FROM raw.e', ')', 'WHERE a'],
  ]);
});

test.each([
  ['SELECT 1 FROM raw.e INNER JOIN lake.d USING (a)', ['e']],
  ['WITH e AS (SELECT * FROM raw.x) SELECT (SELECT 1 FROM lake.d) FROM (SELECT * FROM e)', ['x']],
  ['WITH e AS (SELECT * FROM e) SELECT 1 FROM e', ['e']],
  ['WITH a AS (SELECT * FROM b), b AS (SELECT * FROM a) SELECT 1 FROM a', ['a']],
  ['WITH c AS (SELECT * FROM raw.e) SELECT 1 FROM c UNION ALL SELECT 2 FROM c', ['e', 'e']],
  ['SELECT 1 FROM numbers(1)', []],
])('the source of %s', (sql, names) => {
  expect(sourceTables(parseQuery(sql)).map(({ name }) => name)).toEqual(names);
});

test('a source is replaced under the name that the view knows it by', () => {
  expect(replaceSource("SELECT raw.e.a, e.b, 'raw.e' FROM raw.e", 'other')).toBe(
    "SELECT e.a, e.b, 'raw.e' FROM other AS e",
  );
  expect(replaceSource('SELECT x.a FROM raw.e AS x', 'other')).toBe('SELECT x.a FROM other AS x');
});
