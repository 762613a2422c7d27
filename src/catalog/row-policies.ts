// The plan of a query shows a row policy, and a filter from the user's settings, to a user with no other grant.
import type { Connection } from '../clickhouse/connection.js';
import { distinctBy } from '../model/distinct.js';
import { fullName, sameTable, type TableName } from '../model/table.js';
import { quoteTable } from '../sql/quote.js';

export const planOfRead = (...tables: readonly TableName[]): string =>
  `EXPLAIN actions = 1 ${tables.map((table) => `SELECT 1 FROM ${quoteTable(table)}`).join(' UNION ALL ')}`;

/** Matches a line of that plan, in lower case. Releases up to 25.8 do not name a policy, but show it as a PREWHERE. */
export const HIDES_ROWS = 'row.level|additional.filter|^[^a-z]*(prewhere )*filter';

export const rowsAreHidden = (table: TableName): string =>
  `a row policy hides rows of ${fullName(table)} from this user`;

/** Whether a policy is on any of these tables. */
export async function hasRowPolicy(connection: Connection, ...tables: readonly TableName[]): Promise<boolean> {
  const lines = await connection.rows<{ explain: string }>(planOfRead(...tables));
  return lines.some(({ explain }) => new RegExp(HIDES_ROWS, 'i').test(explain));
}

export type HidesRows = (table: TableName) => Promise<boolean>;

/** Most servers have no policy, and there one query answers for all the `expected` tables. */
export function rowPoliciesOf(connection: Connection, expected: readonly TableName[]): HidesRows {
  let maybeAny: Promise<boolean> | undefined;
  return async (table) => {
    if (!expected.some((one) => sameTable(one, table))) return hasRowPolicy(connection, table);
    // A table that cannot be read fails the query for all, so each is then asked by itself.
    maybeAny ??= hasRowPolicy(connection, ...distinctBy(expected, fullName)).catch(() => true);
    return (await maybeAny) && hasRowPolicy(connection, table);
  };
}
