// A table whose partitions can be swapped: a flow's target, or one of its rollups.

import { substitute } from '../check/measure/rows/substitute.js';
import { withoutReplication } from '../model/engine.js';
import { type Column, type Engine, findColumn, fullName, type Table, type TableName } from '../model/table.js';
import { keyParts, printEngine, whatIsLost } from '../sql/definition.js';
import type { Values } from './columns.js';
import { Refusal } from './refusal.js';

export interface Storage {
  /** The local table, and its engine without replication. */
  readonly table: Table;
  readonly engine: Engine;
  /** Set for a ReplacingMergeTree, which holds one row for each sorting key. */
  readonly replacing: { readonly version: Column | undefined; readonly isDeleted: Column | undefined } | null;
}

/** SQL for the id of the partition that a row with these values belongs in. */
export function partitionIdOf(table: Table, values: Values): string {
  const key = keyParts(table.partitionKey).map((part) => substitute(part, table, values));
  return key.length > 0 ? `ifNull(toString(partitionId(${key.join(', ')})), '')` : "'all'";
}

export function requireRunnable(owner: TableName, definition: string): void {
  const lost = whatIsLost(definition);
  if (lost) throw new Refusal(`${fullName(owner)} holds ${lost}, so its definition cannot be run again`);
}

/** Throws a `Refusal` for an engine whose rows cannot be compared. */
export function storageOf(table: Table): Storage {
  const engine = table.definition.engine && withoutReplication(table.definition.engine);
  if (!engine || !/^(Replacing|Summing|Aggregating)?MergeTree$/.test(engine.name)) {
    throw new Refusal(
      `it is a ${table.engine} table, and only the rows of a plain, Replacing, Summing or AggregatingMergeTree can be compared`,
    );
  }
  requireRunnable(table, printEngine(engine));
  const [version, isDeleted] = engine.args.map(({ value }) => findColumn(table, value));
  return { table, engine, replacing: engine.name === 'ReplacingMergeTree' ? { version, isDeleted } : null };
}
