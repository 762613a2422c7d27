/**
 * One ClickHouse: a server or the embedded engine. A statement that it refuses throws `QueryError`.
 * No statement may rely on a setting of the request, because a `readonly = 1` user may not change any.
 */
export interface Connection {
  /** The host or the folder, without credentials. */
  readonly label: string;
  /** Runs a read. 64-bit integers come as strings or as numbers, depending on the server: cast them in SQL. */
  rows<Row>(sql: string): Promise<Row[]>;
  /** Runs one statement to its end, however long it takes, and gives the answer as text. It is never retried. */
  execute(sql: string): Promise<string>;
  /** The same connection, whose statements stop and throw the signal's reason when it aborts. */
  until(signal: AbortSignal): Connection;
  close(): Promise<void>;
}

/** The row of an aggregate query. */
export async function oneRow<Row>(connection: Connection, sql: string): Promise<Row> {
  const [row] = await connection.rows<Row>(sql);
  if (!row) throw new Error(`${connection.label} gave no row for an aggregate query`);
  return row;
}

/** What a statement may hold: the default `max_query_size`, which a read-only user cannot raise. */
export const MAX_QUERY_BYTES = 256 * 1024;

export function parseRows<Row>(jsonLines: string): Row[] {
  return jsonLines
    .split('\n')
    .filter(Boolean)
    .map((line) => JSON.parse(line) as Row);
}
