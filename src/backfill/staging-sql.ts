// The statements that create and fill a staging table, for a target and for its rollups alike.
import type { Column, TableName } from '../model/table.js';
import { printEngine } from '../sql/definition.js';
import { quoteName, quoteTable } from '../sql/quote.js';
import type { Storage } from './storage.js';

/** Past a gigabyte, sorting and grouping go on on disk. */
export const SPILL = 'max_bytes_before_external_sort = 1000000000, max_bytes_before_external_group_by = 1000000000';

export const createLike = ({ table, engine }: Storage, staging: TableName): string =>
  `CREATE TABLE ${quoteTable(staging)} AS ${quoteTable(table)}\nENGINE = ${printEngine(engine)}`;

/** With no columns given, the SELECT has all of them. Unless `keepsOrder`, one block is written while the next is made. */
export function insertSql(
  table: TableName,
  columns: readonly Column[],
  select: string,
  { keepsOrder = false } = {},
): string {
  const settings = [
    'insert_deduplicate = 0, insert_allow_materialized_columns = 1, max_partitions_per_insert_block = 0',
    SPILL,
    `max_insert_threads = ${keepsOrder ? 1 : 2}`,
  ];
  const names = columns.length > 0 ? ` (${columns.map(({ name }) => quoteName(name)).join(', ')})` : '';
  return `INSERT INTO ${quoteTable(table)}${names}\nSETTINGS ${settings.join(', ')}\n${select}`;
}
