// Keeps inserts out of a table while its partitions are swapped.
import { type Precondition, someRows } from '../apply/precondition.js';
import { ddlCluster, named } from '../catalog/cluster.js';
import type { ChangedSetting } from '../catalog/locks.js';
import { engineSettings } from '../model/engine.js';
import { fullName, type TableName } from '../model/table.js';
import type { Task } from './task.js';

/** A table that may have no parts refuses every insert, and still takes a swap. */
export const FENCE = 'max_parts_in_total';

export function fenceOf({ recipe: { flow, table: target }, catalog }: Task, table = target): ChangedSetting {
  const was = engineSettings(table).get(FENCE) ?? null;
  return { table, setting: FENCE, was, ddlCluster: ddlCluster(table, flow.cluster, catalog) };
}

export const isFenced = (table: TableName): Precondition =>
  someRows(
    'system.tables',
    [named(table), `match(engine_full, '${FENCE} = 0(,|$)')`],
    `something let ${fullName(table)} take inserts again`,
  );
