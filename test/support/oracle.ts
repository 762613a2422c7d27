// The engine as the judge of SQL syntax, and the settings that every property runs with.
import { afterAll, beforeAll } from 'vitest';
import { openEmbedded } from '../../src/clickhouse/embedded.js';

/** `DRIFT_TEST_SEED` tries other inputs. */
export const SEED = Number(process.env.DRIFT_TEST_SEED ?? 1);

/** A literal that owes nothing to the quoting under test. */
export const hexLiteral = (text) => `unhex('${Buffer.from(text).toString('hex')}')`;

export function useOracle() {
  const oracle = {
    connection: null,
    values: async (sql) => (await oracle.connection.rows(sql)).flatMap(Object.values),
    /** Each statement as the server prints it, or `null` where it is not valid. */
    print: (statements) =>
      oracle.values(`SELECT formatQuerySingleLineOrNull(arrayJoin([${statements.map(hexLiteral)}])) AS printed`),
  };
  beforeAll(async () => {
    oracle.connection = await openEmbedded({ args: ['--max_query_size=100000000'] });
  });
  afterAll(() => oracle.connection.close());
  return oracle;
}
