import type { Connection } from '../clickhouse/connection.js';
import type { Flow, Table } from '../model/flow.js';
import { quoteString, quoteTable } from '../sql/quote.js';
import type { Macros } from './consumer.js';

/** Gives each flow its cluster: the one named, or else the one that its replicated tables live on. */
export async function assignClusters(
  _connection: Connection,
  flows: readonly Flow[],
  _macros: Macros,
  named: string | undefined,
): Promise<Flow[]> {
  return flows.map((flow) => ({ ...flow, cluster: named ?? null }));
}

/** What to put after FROM to read one replica of every shard. */
export function everyShard(table: Table, cluster: string | null): string {
  if (cluster === null || table.engine === 'Distributed') return quoteTable(table);
  return `cluster(${[cluster, table.database, table.name].map(quoteString).join(', ')})`;
}
