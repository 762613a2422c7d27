import { whyUnpausable } from '../apply/consumer.js';
import { type Writers, writersOf } from '../catalog/writers.js';
import type { Connection } from '../clickhouse/connection.js';
import { QueryError } from '../clickhouse/errors.js';
import type { Catalog, Flow } from '../model/flow.js';
import { fullName, type Table } from '../model/table.js';
import { listSome } from '../model/text.js';
import type { Query, Select } from '../sql/ast.js';
import { applyEdits, type Edit } from '../sql/edit.js';
import { parseQuery } from '../sql/parse.js';
import { innerQuery } from '../sql/source.js';
import { requireAllRowsVisible } from './guards.js';
import { type Layout, readLayout, requirePausableReplicas, whyUnsafeToSwap } from './layout.js';
import { type Recipe, recipeOf } from './recipe.js';
import { Refusal } from './refusal.js';
import { type Rollup, rollupsOf } from './rollups/rollups.js';

/** The work for one flow on one server. */
export interface Task extends Layout {
  readonly catalog: Catalog;
  readonly recipe: Recipe;
  readonly writers: Writers;
  readonly rollups: readonly Rollup[];
  /** Why it can only be previewed, or `null`. */
  readonly whyUnsafe: string | null;
}

/** The tables whose rows a backfill reads: the target, and then the source where that is another. */
export const tablesRead = ({ table, flow, ownMessages }: Recipe): Table[] =>
  ownMessages ? [table] : [table, flow.source];

/** The tables of the rollups that can be rebuilt. */
export const swappable = (rollups: readonly Rollup[]): Table[] =>
  rollups.flatMap(({ merging }) => merging?.table ?? []);

export function whyWritersMustStop({ writers: { consumers, unpausable }, recipe }: Task): string | null {
  const tables = unpausable.length === 0 && consumers.length === 0 ? [recipe.table] : unpausable;
  if (tables.length === 0) return null;
  return `drift has no consumer to pause for ${listSome(tables.map(fullName))}. Halt what writes there, then give --writers-stopped`;
}

/** Throws a `Refusal` where the flow cannot be backfilled. */
export async function prepareTask(
  connection: Connection,
  catalog: Catalog,
  flow: Flow,
  timeColumn?: string,
): Promise<Task> {
  const recipe = recipeOf(flow, timeColumn);
  const writers = writersOf(flow.target, catalog);
  const unpausable = writers.consumers.map((consumer) => whyUnpausable(consumer, catalog)).find(Boolean);
  if (unpausable) throw new Refusal(unpausable);
  const layout = await readLayout(connection, recipe, catalog);
  for (const table of tablesRead(recipe)) await requireAllRowsVisible(connection, table);
  const whyUnsafe = await whyUnsafeToSwap(connection, recipe.table, flow.source, catalog);
  const rollups: Rollup[] = [];
  for (const rollup of rollupsOf(flow, catalog))
    rollups.push(await withServerObstacle(connection, rollup, flow, catalog));
  return { catalog, recipe, writers, rollups, ...layout, whyUnsafe };
}

async function withServerObstacle(
  connection: Connection,
  rollup: Rollup,
  flow: Flow,
  catalog: Catalog,
): Promise<Rollup> {
  const { table } = rollup;
  if (!rollup.merging) return rollup;
  try {
    const whyUnsafe = await whyUnsafeToSwap(connection, table, flow.source, catalog);
    if (whyUnsafe) throw new Refusal(whyUnsafe);
    await requirePausableReplicas(connection, { table, flow });
    await requireAllRowsVisible(connection, table);
    return rollup;
  } catch (error) {
    const isDenied = error instanceof QueryError && error.type === 'ACCESS_DENIED';
    if (!(error instanceof Refusal) && !isDenied) throw error;
    return { ...rollup, merging: null, obstacle: error.message };
  }
}

function dropSettings(query: Query, outer: readonly Select[] = []): Edit[] {
  return query.flatMap((select) => {
    const inner = innerQuery(select, outer);
    const clause = select.clauses.find(({ keyword }) => keyword === 'SETTINGS');
    const own = clause && select.settings ? [{ start: clause.start, end: select.settings.end, text: '' }] : [];
    return inner ? [...own, ...dropSettings(inner, [select, ...outer, query[0]])] : own;
  });
}

/** Some servers refuse a read-only user the view's own SETTINGS. `read` then gets the recipe without them. */
export async function readWithOrWithoutSettings<T>(recipe: Recipe, read: (recipe: Recipe) => Promise<T>) {
  try {
    return { recipe, result: await read(recipe) };
  } catch (error) {
    if (!(error instanceof QueryError) || error.type !== 'READONLY') throw error;
    const { flow } = recipe;
    const select = applyEdits(flow.mapping.select, dropSettings(parseQuery(flow.mapping.select)));
    const bare = { ...recipe, flow: { ...flow, mapping: { ...flow.mapping, select } } };
    return { recipe: bare, result: await read(bare) };
  }
}
