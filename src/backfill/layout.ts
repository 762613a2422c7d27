// Where a flow's rows lie among shards and replicas, and the layouts on which a swap could lose some.
import { frontsOf } from '../catalog/writers.js';
import { columnsIn } from '../check/measure/rows/substitute.js';
import { type Connection, oneRow } from '../clickhouse/connection.js';
import type { Shard } from '../model/backfill.js';
import { distributionOf } from '../model/engine.js';
import type { Catalog } from '../model/flow.js';
import { fullName, type Table } from '../model/table.js';
import { quoteString } from '../sql/quote.js';
import type { Recipe } from './recipe.js';
import { Refusal } from './refusal.js';

export interface Layout {
  /** The Distributed tables in front of the source and the target. */
  readonly distributed: readonly Table[];
  /** The one that this server holds, where there are several. */
  readonly shard: Shard | null;
}

async function readShard(connection: Connection, cluster: string): Promise<Shard> {
  const macro = /^\{(\w+)\}$/.exec(cluster)?.[1];
  const name = macro ? `getMacro(${quoteString(macro)})` : quoteString(cluster);
  const { count, here } = await oneRow<{ count: number; here: number }>(
    connection,
    `SELECT toUInt32(uniqExact(shard_num)) AS count, minIf(shard_num, is_local) AS here FROM system.clusters WHERE cluster = ${name}`,
  );
  if (count === 0) throw new Refusal(`this server knows no cluster named ${cluster}`);
  return { cluster, number: here, count };
}

export async function requirePausableReplicas(
  connection: Connection,
  { table, flow }: Pick<Recipe, 'table' | 'flow'>,
): Promise<void> {
  if (flow.cluster !== null || !table.engine.startsWith('Replicated')) return;
  // A Replicated database sends a detach to every replica by itself.
  const { alone } = await oneRow<{ alone: number }>(
    connection,
    `SELECT max(total_replicas) <= 1 AS alone FROM system.replicas WHERE table = ${quoteString(table.name)}
  AND database IN (SELECT name FROM system.databases WHERE name = ${quoteString(table.database)} AND engine != 'Replicated')`,
  );
  if (!alone) throw new Refusal('it has other replicas, whose consumers have to be paused too. Give --cluster');
}

/** A shard can be rebuilt only from its own part of the source. Throws `Refusal` where rows cross shards. */
export async function readLayout(connection: Connection, recipe: Recipe, catalog: Catalog): Promise<Layout> {
  const { flow, table } = recipe;
  if (flow.clusterProblem)
    throw new Refusal(`its cluster could not be detected (${flow.clusterProblem}). Give --cluster`);
  if (flow.storageCluster) {
    throw new Refusal(`its view shards the rows over ${flow.storageCluster}, whose hosts do not hold the source`);
  }
  await requirePausableReplicas(connection, recipe);
  const inFrontOf = (local: Table): Table[] => frontsOf(local, catalog);
  const distributed = [...inFrontOf(flow.source), ...inFrontOf(table)];
  const [spread, read] = [distributionOf(flow.target), distributionOf(flow.source)];
  const cluster = spread?.cluster ?? read?.cluster ?? flow.cluster;
  const shard = cluster === null ? null : await readShard(connection, cluster);
  if (!shard || shard.count === 1) return { distributed, shard: null };

  if (read) throw new Refusal(`its view reads the Distributed table ${fullName(flow.source)}, not a shard's own rows`);
  if (spread) {
    const keyColumns = columnsIn(table, spread.shardingKey ?? '');
    const isAlike = inFrontOf(flow.source)
      .map(distributionOf)
      .some((one) => one?.cluster === spread.cluster && one.shardingKey === spread.shardingKey);
    if (
      !isAlike ||
      keyColumns.length === 0 ||
      keyColumns.some((column) => !recipe.carried.some((one) => one.column === column))
    ) {
      throw new Refusal(
        `its rows are placed by the sharding key ${spread.shardingKey} and the source's are not, so no shard holds the messages of its own rows`,
      );
    }
  }
  return { distributed, shard };
}

/** Why a swap is not known to be safe here, or `null` where it is. Reading is safe on every layout. */
export async function whyUnsafeToSwap(connection: Connection, table: Table, source: Table, catalog: Catalog) {
  const shared = [table, source].find(({ engine }) => engine.startsWith('Shared'));
  if (shared) {
    return `${fullName(shared)} is a ${shared.engine} table. Any node may answer there, so no lock, pause or comparison is known to hold at the swap`;
  }
  if (!catalog.replicatedDatabases?.includes(table.database)) return null;
  // Such a database has a cluster of its own name, and passes a swap on to hosts whose staging table is empty.
  const { shards, hosts } = await oneRow<{ shards: number; hosts: number }>(
    connection,
    `SELECT toUInt32(uniqExact(shard_num)) AS shards, toUInt32(count()) AS hosts FROM system.clusters WHERE cluster = ${quoteString(table.database)}`,
  );
  const database = `${table.database} is a Replicated database`;
  if (hosts === 0) return `${database} whose hosts this user cannot see, and a swap could empty the partition on them`;
  if (shards > 1) return `${database} of ${shards} shards, and a swap on one would empty the partition on the others`;
  return hosts > 1 && !table.engine.startsWith('Replicated')
    ? `${database} and the table is not replicated, so a swap on one host would empty the partition on the others`
    : null;
}
