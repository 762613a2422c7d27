import { forwardOf } from '../catalog/engine.js';
import { isView } from '../catalog/tables.js';
import { ConnectionError } from '../clickhouse/errors.js';
import { DriftError } from '../model/error.js';
import { type Catalog, type Flow, fullName, type Table } from '../model/flow.js';
import { quoteTable } from '../sql/quote.js';
import { isToken, tokenize } from '../sql/tokens.js';
import type { Twin } from './twin.js';

/** A view is written with TO even where it owns its table, so that the table keeps its name. */
const definitionOf = (table: Table): string =>
  isView(table)
    ? `CREATE MATERIALIZED VIEW ${quoteTable(table)} TO ${quoteTable(table.target)} AS ${table.select}`
    : table.createQuery;

/** The names in a definition: `db.name`, and the `'db.name'` or `'name'` that `dictGet` and `joinGet` take. */
function namesIn(table: Table): string[] {
  const local = forwardOf(table);
  const written = tokenize(definitionOf(table)).flatMap((token, index, tokens) => {
    const isLookup = /^(dict|joinGet)/.test(tokens[index - 2]?.text ?? '') && isToken(tokens[index - 1], '(');
    if (isToken(tokens[index + 1], '.')) return [`${token.value}.${tokens[index + 2]?.value}`];
    return isLookup ? [token.value, `${table.database}.${token.value}`, `default.${token.value}`] : [];
  });
  return local ? [...written, fullName(local)] : written;
}

/** Creates these tables and views empty, after the tables that they name. One that the twin has already is left. */
export async function copyTables(twin: Twin, catalog: Catalog, tables: readonly Table[]): Promise<void> {
  const byName = new Map(catalog.tables.map((table) => [fullName(table), table]));
  const present = await twin.connection.rows<Table>('SELECT database, name FROM system.tables');
  const seen = new Set(present.map(fullName));
  const copy = async (table: Table | undefined): Promise<void> => {
    if (!table || seen.has(fullName(table))) return;
    seen.add(fullName(table));
    for (const name of namesIn(table)) await copy(byName.get(name));
    try {
      await twin.run(definitionOf(table));
    } catch (error) {
      if (!(error instanceof DriftError) || error instanceof ConnectionError) throw error;
      throw new DriftError(`Cannot copy ${fullName(table)} to the embedded engine: ${error.message}`, { cause: error });
    }
  };
  await twin.leniently(async () => {
    for (const table of tables) await copy(table);
  });
  // Rows that a TTL has outlived are still wanted here.
  await twin.connection.execute('SYSTEM STOP TTL MERGES');
}

/** Copies a flow with its consumers, siblings and dependents, and the tables and dictionaries that they read. */
export function copyFlow(twin: Twin, catalog: Catalog, flow: Flow): Promise<void> {
  const links = [flow, ...flow.siblings, ...flow.dependents].flatMap(({ view, target }) => [target, view]);
  const consumers = flow.consumers.flatMap(({ table, view, otherViews }) => [table, view ?? [], otherViews].flat());
  return copyTables(twin, catalog, [flow.source, flow.storage, ...links, ...consumers]);
}
