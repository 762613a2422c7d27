// The statement that puts staged partitions in the place of a table's own.
import type { Connection } from '../clickhouse/connection.js';
import { type Catalog, isOlderThan } from '../model/flow.js';
import { type Step, step } from '../model/step.js';
import type { Table, TableName } from '../model/table.js';
import { quoteString, quoteTable } from '../sql/quote.js';
import { isInPartitions } from './job.js';

/** Partitions of the target or of a rollup, and the table that holds their new rows. */
export interface Swap {
  readonly table: Table;
  readonly staging: TableName;
  readonly ids: readonly string[];
  /** Those of them that have no row left. They are dropped, since not every release swaps in an empty partition. */
  readonly emptied?: readonly string[];
  /** The ids of the table's mutations that were on record. */
  readonly knownEdits: readonly string[];
}

/** Puts the partitions that gain rows first. A server that dies halfway then has a moved row twice, and has not lost it. */
export async function inSafeOrder(connection: Connection, swap: Swap): Promise<Swap> {
  const counts = async (table: TableName): Promise<Map<string, number>> => {
    const rows = await connection.rows<{ _drift_id: string; _drift_rows: number }>(
      `SELECT _partition_id AS _drift_id, toFloat64(count()) AS _drift_rows FROM ${quoteTable(table)}
WHERE ${isInPartitions(swap.ids)} GROUP BY _drift_id`,
    );
    return new Map(rows.map((row) => [row._drift_id, row._drift_rows]));
  };
  const [stored, staged] = await Promise.all([counts(swap.table), counts(swap.staging)]);
  const gain = (id: string): number => (staged.get(id) ?? 0) - (stored.get(id) ?? 0);
  const ids = swap.ids.toSorted((left, right) => gain(right) - gain(left));
  return { ...swap, ids, emptied: ids.filter((id) => !staged.has(id)) };
}

/** One statement, which the server finishes even if the client is gone. */
export function swapStep({ table, staging, ids, emptied = [] }: Swap, server: Pick<Catalog, 'version'>): Step {
  const commands = ids.map((id) =>
    emptied.includes(id)
      ? `DROP PARTITION ID ${quoteString(id)}`
      : `REPLACE PARTITION ID ${quoteString(id)} FROM ${quoteTable(staging)}`,
  );
  // The limit of 50 GB on what may be dropped holds for a partition that is replaced too. Newer servers let a query lift it.
  const settings = isOlderThan(server, 24) ? '' : ' SETTINGS max_partition_size_to_drop = 0';
  return step(
    `ALTER TABLE ${quoteTable(table)} ${commands.join(',\n')}${settings}`,
    'Swap the partition in one step. No view that reads the target sees these rows.',
  );
}
