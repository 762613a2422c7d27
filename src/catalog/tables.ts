import type { Connection } from '../clickhouse/connection.js';
import { QueryError } from '../clickhouse/errors.js';
import type { InnerTable } from '../model/flow.js';
import type { Column, Table, TableDefinition, TableName, View } from '../model/table.js';
import { isView } from '../model/table.js';
import { Cursor } from '../sql/cursor.js';
import { parseDefinition } from '../sql/definition.js';
import { parseQuery } from '../sql/parse.js';
import { quoteString, quoteTable } from '../sql/quote.js';
import { sourceTables } from '../sql/source.js';
import { isToken, SqlSyntaxError, tokenize } from '../sql/tokens.js';

/** Engines of databases that ask another system for their tables, which fails the whole query when it is down. */
const REMOTE_ENGINES = "'MySQL', 'PostgreSQL', 'SQLite', 'DataLakeCatalog', 'Iceberg', 'S3', 'HDFS', 'Backup'";

/** A condition on `system.tables` or `system.columns` for the user's own databases, which opens no remote one. */
export const IN_LOCAL_DATABASE = `database IN (SELECT name FROM system.databases
  WHERE engine NOT IN (${REMOTE_ENGINES}) AND lower(name) NOT IN ('system', 'information_schema'))`;

const MOST_READINGS = 4;

interface TableRow extends Omit<Table, 'columns' | 'definition'> {
  readonly createQuery: string;
  readonly id: string;
  readonly select: string;
  readonly readers: readonly (readonly [database: string, name: string])[];
}

type ColumnRow = Column & { readonly database: string; readonly table: string };

const tablesWhere = (condition: string): string => `SELECT database, name, engine, toString(uuid) AS id,
  create_table_query AS createQuery, as_select AS \`select\`, partition_key AS partitionKey, sorting_key AS sortingKey,
  toFloat64(total_rows) AS totalRows,
  arrayMap((d, t) -> [d, t], dependencies_database, dependencies_table) AS readers
FROM system.tables WHERE ${condition} AND NOT is_temporary ORDER BY database, name`;

const columnsWhere = (
  condition: string,
): string => `SELECT database, table, name, type, default_kind AS defaultKind, default_expression AS defaultExpression,
  compression_codec AS codec, comment, toBool(is_in_partition_key) AS inPartitionKey,
  toBool(is_in_sorting_key OR is_in_primary_key OR is_in_sampling_key) AS inSortingKey
FROM system.columns WHERE ${condition} ORDER BY database, table, position`;

/** The view's own SELECT is asked first, because a source that is missing lists no readers. */
function sourceOf(view: TableRow, rows: readonly TableRow[]): TableName | undefined {
  try {
    const [table] = sourceTables(parseQuery(view.select));
    if (table) return { database: table.database ?? view.database, name: table.name };
  } catch (error) {
    if (!(error instanceof SqlSyntaxError)) throw error;
  }
  const source = rows.find((row) =>
    row.readers.some(([database, name]) => database === view.database && name === view.name),
  );
  return source && { database: source.database, name: source.name };
}

function asView(table: Table, row: TableRow, rows: readonly TableRow[]): View | undefined {
  const cursor = new Cursor(table.definition.heading);
  cursor.expect('CREATE', 'MATERIALIZED', 'VIEW');
  cursor.tableName();
  cursor.skipTo('REFRESH', 'TO');
  // A refreshable view runs on a schedule and sees no inserts.
  const source = cursor.sees('REFRESH') ? undefined : sourceOf(row, rows);
  if (!source) return undefined;
  const named = cursor.take('TO') && !cursor.sees('INNER', 'UUID') ? cursor.tableName() : null;
  const innerName = /^[0-]+$/.test(row.id) ? `.inner.${row.name}` : `.inner_id.${row.id}`;
  const target = { database: named?.database ?? row.database, name: named?.name ?? innerName };
  return { ...table, kind: 'view', select: row.select, source, target, ownsTarget: !named };
}

/** A statement that cannot be parsed is kept whole, so that one odd table does not hide the flows around it. */
function definitionOf(createQuery: string): TableDefinition {
  try {
    return parseDefinition(createQuery);
  } catch (error) {
    if (!(error instanceof SqlSyntaxError)) throw error;
    return { heading: createQuery, elements: [], engine: null, security: '', rest: '', comment: '' };
  }
}

interface ListedTable extends TableRow {
  readonly columns: Column[];
}

async function listWhere(connection: Connection, condition: string): Promise<ListedTable[]> {
  const [rows, columnRows] = await Promise.all([
    connection.rows<TableRow>(tablesWhere(condition)),
    connection.rows<ColumnRow>(columnsWhere(condition)),
  ]);
  const listed = new Map<string, ListedTable>(rows.map((row) => [quoteTable(row), { ...row, columns: [] }]));
  for (const { database, table, ...column } of columnRows)
    listed.get(quoteTable({ database, name: table }))?.columns.push(column);
  return [...listed.values()];
}

/**
 * The system tables are no snapshot: a table that is created, dropped, detached or renamed while they are read comes
 * without its definition or its columns. So they are read again, unless the gap stays, as it does for lack of a grant.
 */
async function listLocal(connection: Connection): Promise<ListedTable[]> {
  let earlierGaps: string[] = [];
  for (let reading = 1; ; reading++) {
    const listed = await listWhere(connection, IN_LOCAL_DATABASE);
    const gaps = listed.filter(({ createQuery, columns }) => !createQuery || columns.length === 0).map(quoteTable);
    if (reading === MOST_READINGS || gaps.every((name) => earlierGaps.includes(name)))
      return listed.filter(({ createQuery }) => createQuery);
    earlierGaps = gaps;
  }
}

const asTables = (listed: readonly ListedTable[]): Table[] =>
  listed.map((row) => {
    const { id, select, readers, createQuery, ...described } = row;
    const table = { ...described, definition: definitionOf(createQuery) };
    return (row.engine === 'MaterializedView' && asView(table, row, listed)) || table;
  });

/** The tables of remote databases that these views name. A database that is down is left out. */
async function readRemoteTables(connection: Connection, views: readonly View[]): Promise<Table[]> {
  const remote = await connection.rows<{ name: string }>(
    `SELECT name FROM system.databases WHERE engine IN (${REMOTE_ENGINES})`,
  );
  const tables: Table[] = [];
  for (const { name } of remote) {
    const isNamedBy = ({ select, target }: View): boolean =>
      target.database === name ||
      tokenize(select).some((token, index, tokens) => token.value === name && isToken(tokens[index + 1], '.'));
    if (!views.some(isNamedBy)) continue;
    try {
      tables.push(...asTables(await listWhere(connection, `database = ${quoteString(name)}`)));
    } catch (error) {
      if (!(error instanceof QueryError)) throw error;
    }
  }
  return tables;
}

/** Every table and view outside the system databases. */
export async function readTables(connection: Connection): Promise<Table[]> {
  const local = asTables(await listLocal(connection));
  const views = local.filter(isView);
  const owners = new Map(views.filter(({ ownsTarget }) => ownsTarget).map((view) => [quoteTable(view.target), view]));
  const withOwner = (table: Table): Table | InnerTable => {
    const view = owners.get(quoteTable(table));
    return view ? { ...table, owner: { database: view.database, name: view.name } } : table;
  };
  return [...local.map(withOwner), ...(await readRemoteTables(connection, views))];
}
