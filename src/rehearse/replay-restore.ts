// Gives the twin's tables back what was taken from them to make them harmless.
import { isView } from '../catalog/tables.js';
import type { Table, TableName, View } from '../model/flow.js';
import { Cursor } from '../sql/cursor.js';
import { applyEdits } from '../sql/edit.js';
import { quoteName, quoteTable } from '../sql/quote.js';
import { TWIN_MARK } from './twin.js';
import type { Storage } from './twin-engines.js';
import { MACRO_STAND_IN } from './twin-statement.js';

/** What the migrations said about a table, and the twin does not show. */
export interface Original {
  readonly storage: Storage | undefined;
  readonly security: string | undefined;
  readonly cluster: string | null;
}

/** A cursor at the column list of a stored CREATE. */
function atColumns(createQuery: string): Cursor {
  const cursor = new Cursor(createQuery);
  cursor.skipTo('(');
  return cursor;
}

function withoutVirtualColumns(table: Table): Table {
  const columns = table.columns.filter(({ comment }) => comment !== TWIN_MARK);
  if (columns.length === table.columns.length) return table;
  const cursor = atColumns(table.createQuery);
  cursor.expect('(');
  const start = cursor.start;
  const definitions = cursor.list(() => cursor.text(cursor.skipTo(',', ')')));
  const text = definitions.filter((definition) => !definition.endsWith(`'${TWIN_MARK}'`)).join(', ');
  return { ...table, columns, createQuery: applyEdits(table.createQuery, [{ start, end: cursor.end, text }]) };
}

function withStorage(table: Table, { engine, call, full, keepsKeys }: Storage): Table {
  const own = new Cursor(table.engineFull);
  own.next();
  if (own.sees('(')) own.skip();
  // The keys are the twin's, since later statements may have changed them.
  const engineFull = keepsKeys ? call.replace(/\(\)$/, '') + table.engineFull.slice(own.end) : full;
  const cursor = atColumns(table.createQuery);
  cursor.skipTo('ENGINE');
  cursor.expect('ENGINE', '=');
  const edit = { start: cursor.start, end: cursor.start + table.engineFull.length, text: engineFull };
  return { ...table, engine, engineFull, createQuery: applyEdits(table.createQuery, [edit]), totalRows: null };
}

function withSecurity(view: View, security: string): View {
  const cursor = atColumns(view.createQuery);
  const { end } = cursor.skipTo('COMMENT', 'AS');
  return { ...view, createQuery: applyEdits(view.createQuery, [{ start: end, end, text: ` ${security}` }]) };
}

const withMacros = (sql: string): string => sql.replaceAll(MACRO_STAND_IN, 'getMacro(');

/** The server alone knows the UUID in the name of a view's own table, so it gets the name that old servers use. */
const innerName = (view: View): TableName => ({ database: view.database, name: `.inner.${view.name}` });

export function restoreTables(
  tables: readonly Table[],
  originalOf: (table: TableName) => Original | undefined,
): Table[] {
  const owners = new Map(
    tables.filter(isView).flatMap((view) => (view.ownsTarget ? [[quoteTable(view.target), view]] : [])),
  );
  return tables.map((found) => {
    const owner = owners.get(quoteTable(found));
    const { storage, security } = originalOf(owner ?? found) ?? {};
    const columns = found.columns.map((one) => ({ ...one, defaultExpression: withMacros(one.defaultExpression) }));
    const common = { columns, createQuery: withMacros(found.createQuery) };
    if (isView(found)) {
      const target = found.ownsTarget ? innerName(found) : found.target;
      const view = { ...found, ...common, target, select: withMacros(found.select) };
      return security ? withSecurity(view, security) : view;
    }
    let table = withoutVirtualColumns({ ...found, ...common });
    if (storage && table.engineFull && !table.engine.endsWith('View')) table = withStorage(table, storage);
    if (!owner) return table;
    const { name } = innerName(owner);
    return { ...table, name, createQuery: table.createQuery.replace(quoteName(found.name), () => quoteName(name)) };
  });
}
