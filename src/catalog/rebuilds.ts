// What a catalog shows about rebuilds: which columns take one, which tables can have one, and what one leaves behind.
import { createHash } from 'node:crypto';
import { engineArguments, engineSettings } from '../model/engine.js';
import { type Catalog, type Flow, hasInnerTarget } from '../model/flow.js';
import { findColumn, fullName, type Table, type TableName } from '../model/table.js';
import { mentions } from '../sql/mentions.js';
import { quoteString } from '../sql/quote.js';

/** While this setting of a table is 0, every insert into it fails with an error. */
export const INSERT_LIMIT = 'max_parts_in_total';

/** The tables beside the one that is rebuilt. Their names have only letters, digits and underscores. */
export interface RebuildTables {
  /** What the rows are copied into. */
  readonly copy: TableName;
  /** The old table, afterwards. */
  readonly kept: TableName;
  /** Where the old table goes when a runner runs the file a second time. */
  readonly keptEarlier: TableName;
}

const shortDigest = (text: string): string => createHash('sha1').update(text).digest('hex').slice(0, 4);

type Age = 'new' | 'old';

const prefixOf = ({ name }: TableName, age: Age): string =>
  `_drift_${age}_${name.replace(/\W/g, '_').slice(0, 60)}_${shortDigest(name)}`;

/** `change` is any text that tells this rebuild from the table's other ones. */
export function rebuildTables(table: TableName, change: string): RebuildTables {
  const beside = (age: Age, end = ''): TableName => ({
    database: table.database,
    name: `${prefixOf(table, age)}${shortDigest(change)}${end}`,
  });
  return { copy: beside('new'), kept: beside('old'), keptEarlier: beside('old', '_earlier') };
}

const leftBy = (table: TableName, age: Age, tables: readonly Table[]): Table[] =>
  tables.filter(({ database, name }) => database === table.database && name.startsWith(prefixOf(table, age)));

/** The old tables that rebuilds of this one have kept. They hold the record of its earlier mutations. */
export const keptCopiesOf = (table: TableName, tables: readonly Table[]): Table[] => leftBy(table, 'old', tables);

/** SQL for whether a row of `system.mutations`, `system.columns` or the like is about one of `keptCopiesOf`. */
export const isKeptCopyOf = (table: TableName): string =>
  `database = ${quoteString(table.database)} AND startsWith(table, ${quoteString(prefixOf(table, 'old'))})`;

export const refusesInserts = (table: Table): boolean => engineSettings(table).get(INSERT_LIMIT) === '0';

/** Whether a rebuild of the table is running or was cut off, which look alike. */
export const isBeingRebuilt = (table: Table, tables: readonly Table[]): boolean =>
  leftBy(table, 'new', tables).length > 0 || (refusesInserts(table) && keptCopiesOf(table, tables).length > 0);

/** Why no ALTER can change the column's type, as in `is in the sorting key`, or `null`. */
export function whyPinned(table: Table, name: string): string | null {
  const column = findColumn(table, name);
  if (column?.inSortingKey) return 'is in the sorting key';
  if (column?.inPartitionKey) return 'is in the partition key';
  const projection = table.definition.elements.find(
    ({ kind, clauses }) => kind === 'projection' && mentions(clauses, name),
  );
  return projection ? `is in the projection ${projection.name}` : null;
}

export const isVersionColumn = (table: Table, name: string): boolean =>
  table.engine.endsWith('ReplacingMergeTree') && engineArguments(table).includes(name);

/** Why the flow's target cannot be rebuilt, whatever the change, or `null`. */
export function whyUnrebuildable(flow: Flow, { replicatedDatabases = [] }: Partial<Catalog> = {}): string | null {
  const { storage } = flow;
  const name = fullName(storage);
  if (hasInnerTarget(flow))
    return `${fullName(flow.mapping)} has no TO, and ClickHouse lets no other table take the place of its own`;
  if (/^(Replicated|Shared)/.test(storage.engine) || replicatedDatabases.includes(storage.database))
    return `${name} is replicated, and an exchange of names that reached only some replicas would split them`;
  const cluster = flow.cluster ?? flow.storageCluster;
  return cluster ? `${name} lies on the hosts of ${cluster}, and a migration can copy the rows of one host only` : null;
}
