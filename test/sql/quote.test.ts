import fc from 'fast-check';
import { expect, test } from 'vitest';
import { escapeForRunners, quoteName, quoteString } from '../../src/sql/quote.js';
import { tokenize } from '../../src/sql/tokens.js';
import { hexLiteral, SEED, useOracle } from '../support/oracle.js';

const oracle = useOracle();

const unit = fc.oneof(
  fc.constantFrom(...'\'`"\\;?@$-/*\n\r\t\0\x7f\u202e\u2028 xN1.'),
  fc.string({ unit: 'binary', maxLength: 1 }),
);
const TEXTS = [...new Set(fc.sample(fc.string({ unit, maxLength: 8 }), { seed: SEED, numRuns: 800 }))].filter(Boolean);

test('a quoted string is the same bytes to the engine', async () => {
  const pairs = TEXTS.map((text) => `(${quoteString(text)}, ${hexLiteral(text)})`);
  expect(await oracle.values(`SELECT arrayFilter(pair -> pair.1 != pair.2, [${pairs}]) AS wrong`)).toEqual([[]]);
});

test('a quoted name is the same name to the engine', async () => {
  const rows = await oracle.connection.rows(`DESCRIBE (SELECT ${TEXTS.map((text) => `1 AS ${quoteName(text)}`)})`);
  expect(rows.map(({ name }) => name)).toEqual(TEXTS);
});

test('quoting gives one token, in which a runner finds nothing to cut at or to fill in', () => {
  for (const text of TEXTS) {
    for (const quoted of [quoteString(text), quoteName(text)]) {
      expect(tokenize(quoted).map(({ value }) => value)).toEqual([text]);
      expect(quoted).not.toMatch(/[;?@\n\r]/);
    }
  }
});

test('escaping for runners changes no value', async () => {
  const pieces = fc.constantFrom(';', '?', '@a', '\\;', '\\\\', "\\'", "''", '\n', '\\\n', '\\x3B', '\\d', 'é');
  const bodies = fc.sample(fc.array(pieces, { maxLength: 5 }), { seed: SEED, numRuns: 300 });
  const sql = `SELECT arrayJoin([${bodies.map((body) => `'${body.join('')}', $$${body.join('')}$$`)}]) AS value`;
  expect(escapeForRunners(sql)).not.toMatch(/[;?@]/);
  expect(await oracle.values(escapeForRunners(sql))).toEqual(await oracle.values(sql));
});

const USES = [
  'SELECT §, § + 1, f(§, §), (§), [§], -§, 1 AS §, § FROM § WHERE § AND § GROUP BY § ORDER BY §',
  'SELECT § AS x, §.a, a.§, § - 1, § IN (1) FROM §.§ AS § ARRAY JOIN § AS §',
  'WITH § AS x SELECT arrayMap(§ -> §, §), CAST(a AS Tuple(§ Int8, b Int8)) FROM t',
  'CREATE TABLE §.§ (§ Int8, a Int8, § String DEFAULT §) ENGINE = MergeTree ORDER BY §',
  'ALTER TABLE §.§ ADD COLUMN § Int8 AFTER §, MODIFY COLUMN § Int8, DROP COLUMN §',
  'INSERT INTO §.§ (§, §) SELECT § FROM t',
];

test('a keyword that is left bare means what it means in quotes', async () => {
  const keywords = await oracle.values(
    `SELECT DISTINCT arrayJoin(splitByChar(' ', lower(keyword))) AS word FROM system.keywords`,
  );
  const bare = keywords.filter((word) => quoteName(word) === word);
  expect(bare.length).toBeGreaterThan(200);
  const misread = new Set();
  for (const use of USES) {
    const plain = await oracle.print(bare.map((word) => use.replaceAll('§', word)));
    const quoted = await oracle.print(bare.map((word) => use.replaceAll('§', `\`${word}\``)));
    expect(quoted.filter(Boolean).length, use).toBeGreaterThan(200);
    for (const [index, word] of bare.entries()) if (plain[index] !== quoted[index]) misread.add(word);
  }
  expect([...misread]).toEqual([]);
});
