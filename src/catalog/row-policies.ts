// The plan of a query shows a row policy, and a filter from the user's settings, to a user with no other grant.
import type { Connection } from '../clickhouse/connection.js';
import { fullName, type TableName } from '../model/table.js';
import { quoteTable } from '../sql/quote.js';

export const planOfRead = (table: TableName): string => `EXPLAIN actions = 1 SELECT 1 FROM ${quoteTable(table)}`;

/** Matches a line of that plan, in lower case. Releases up to 25.8 do not name a policy, but show it as a PREWHERE. */
export const HIDES_ROWS = 'row.level|additional.filter|^[^a-z]*(prewhere )*filter';

export const rowsAreHidden = (table: TableName): string =>
  `a row policy hides rows of ${fullName(table)} from this user`;

export async function hasRowPolicy(connection: Connection, table: TableName): Promise<boolean> {
  const lines = await connection.rows<{ explain: string }>(planOfRead(table));
  return lines.some(({ explain }) => new RegExp(HIDES_ROWS, 'i').test(explain));
}
