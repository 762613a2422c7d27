import type { Messages } from './messages.js';

const MOST_MESSAGES = 100;

/** The top keys of the first messages, as they write them. A profile has them in no order of use to a reader. */
export async function keysAsWritten({ connection, table }: Messages): Promise<string[]> {
  const rows = await connection.rows<{ _drift_keys: string[] }>(
    `SELECT JSONExtractKeys(message) AS _drift_keys FROM ${table} LIMIT ${MOST_MESSAGES}`,
  );
  const fullestFirst = rows.map((row) => row._drift_keys).sort((left, right) => right.length - left.length);
  return [...new Set(fullestFirst.flat())];
}
