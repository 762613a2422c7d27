// While a view is dropped, a row that a client inserts straight into its source passes it by. The row stays in the
// source, so a backfill can bring it over, but someone has to notice. Every insert takes a new block number.
import { HOST, named, systemTable } from '../catalog/cluster.js';
import { type Connection, oneRow } from '../clickhouse/connection.js';
import { fullName, type Table } from '../model/table.js';
import { quoteString } from '../sql/quote.js';

/** The highest block number of each partition on each shard. */
export type BlockNumbers = Readonly<Record<string, number>>;

/** The table that a running INSERT names, without quotes. */
export const INSERTED_TABLE = `replaceRegexpAll(extract(query, ${quoteString('(?i)^\\s*INSERT\\s+INTO\\s+(?:TABLE\\s+)?([^\\s(]+)')}), '[\`"]', '')`;

export async function readBlockNumbers(
  connection: Connection,
  source: Table,
  cluster: string | null,
): Promise<BlockNumbers> {
  const ofSource = named(source, 'table');
  const parts = await connection.rows<{ host: string; id: string; block: number }>(
    `SELECT ${HOST} AS host, partition_id AS id, toFloat64(max(max_block_number)) AS block
FROM ${systemTable('parts', cluster)} WHERE ${ofSource} GROUP BY host, id`,
  );
  // Replicas count as one, so that a part which one of them fetches late is not taken for an insert.
  const replicas = source.engine.startsWith('Replicated')
    ? await connection.rows<{ host: string; path: string }>(
        `SELECT ${HOST} AS host, zookeeper_path AS path FROM ${systemTable('replicas', cluster)} WHERE ${ofSource}`,
      )
    : [];
  const numbers: Record<string, number> = {};
  for (const { host, id, block } of parts) {
    const shard = replicas.find((replica) => replica.host === host)?.path ?? (cluster === null ? '' : host);
    numbers[`${shard} ${id}`] = Math.max(block, numbers[`${shard} ${id}`] ?? 0);
  }
  return numbers;
}

/** Whether an insert has landed since these numbers were read, or is still on its way. */
export async function wasInsertedInto(
  connection: Connection,
  source: Table,
  cluster: string | null,
  since: BlockNumbers,
): Promise<boolean> {
  // Asked first, so that an insert which ends between the two questions is seen by the second.
  const { running } = await oneRow<{ running: number }>(
    connection,
    `SELECT toUInt32(count()) AS running FROM ${systemTable('processes', cluster)}
WHERE ${INSERTED_TABLE} = ${quoteString(fullName(source))} OR concat(current_database, '.', ${INSERTED_TABLE}) = ${quoteString(fullName(source))}`,
  );
  const now = await readBlockNumbers(connection, source, cluster);
  return running > 0 || Object.entries(now).some(([partition, block]) => block > (since[partition] ?? -1));
}
