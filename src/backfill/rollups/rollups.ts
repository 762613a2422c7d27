// The tables that views fill from a target, at any depth, and which of their columns a change of the target reaches.
import { Graph } from '../../catalog/graph.js';
import { columnsIn } from '../../check/measure/rows/substitute.js';
import { readView, type ViewReading } from '../../check/view/read-view.js';
import type { Term } from '../../check/view/term.js';
import type { Effects } from '../../model/backfill.js';
import { distinctBy } from '../../model/distinct.js';
import { DriftError } from '../../model/error.js';
import { type Catalog, type Flow, shownName } from '../../model/flow.js';
import { type Column, fullName, type Table, type View } from '../../model/table.js';
import { listSome } from '../../model/text.js';
import { quoteTable } from '../../sql/quote.js';
import { tokenize } from '../../sql/tokens.js';
import { namesOf, without } from '../columns.js';
import { fedColumns, type Merging, mergingOf, withFollowers } from '../merging.js';
import { Refusal } from '../refusal.js';
import { mentioned } from '../replay.js';
import { requireRunnable, storageOf } from '../storage.js';

/** A view that writes to a rollup. */
export interface Feed {
  readonly view: View;
  /** The table that it reads: the target's local table, or another rollup's. */
  readonly parent: Table;
  /** The columns of the parent that it names, or selects with `*`. */
  readonly inputs: readonly Column[];
  /** `null` where its SELECT cannot be followed. */
  readonly reading: ViewReading | null;
}

export interface Rollup {
  /** As in reports and `--overwrite`. */
  readonly name: string;
  readonly table: Table;
  readonly feeds: readonly Feed[];
  /** `null` for a Null table, which only hands rows on, and where there is an obstacle. */
  readonly merging: Merging | null;
  /** Why it cannot be rebuilt, whatever it holds. */
  readonly obstacle: string | null;
}

function feedOf(view: View, parent: Table, table: Table): Feed {
  const hasStar = tokenize(view.select).some(({ text }) => text === '*' || /^COLUMNS$/i.test(text));
  const named = mentioned({ mapping: view }, parent.columns);
  const inputs = parent.columns.filter(
    (column) =>
      named.some(({ name }) => name === column.name) ||
      (hasStar && ['', 'DEFAULT'].includes(column.defaultKind)) ||
      (column.name.includes('.') && view.select.includes(column.name.split('.', 1)[0] ?? '')),
  );
  try {
    return {
      view,
      parent,
      inputs,
      reading: readView({ mapping: view, source: parent, target: table, leavesDefaults: true }),
    };
  } catch (error) {
    if (!(error instanceof DriftError)) throw error;
    return { view, parent, inputs, reading: null };
  }
}

/** Throws a `Refusal` where the table cannot be rebuilt from these views. */
function mergingFor(table: Table, feeds: readonly Feed[], otherWriters: readonly View[]): Merging | null {
  if (otherWriters.length > 0) throw new Refusal(`it is also written by ${listSome(otherWriters.map(fullName))}`);
  const readings = feeds.map(({ view, inputs, reading }) => {
    requireRunnable(view, view.select);
    if (!reading) throw new Refusal(`drift cannot follow the SELECT of ${fullName(view)}`);
    if (reading.branches.length > 1)
      throw new Refusal(`${fullName(view)} has a UNION, which fires otherwise than it reads`);
    if (inputs.some(({ defaultKind }) => defaultKind === 'EPHEMERAL'))
      throw new Refusal(`${fullName(view)} reads an EPHEMERAL column, which no table keeps`);
    return reading;
  });
  return table.engine === 'Null' ? null : mergingOf(storageOf(table), readings);
}

/** Each comes after those that it reads. */
export function rollupsOf({ dependents, storage }: Flow, { tables }: Pick<Catalog, 'tables'>): Rollup[] {
  if (dependents.length === 0) return [];
  const graph = new Graph(tables);
  const targets = dependents.map(({ target }) => target).filter((one) => graph.node(one) !== graph.node(storage));
  const waiting = new Map(distinctBy(targets, (one) => graph.node(one)).map((one) => [graph.node(one), one]));
  const known = new Map([[graph.node(storage), storage]]);
  const rollups: Rollup[] = [];
  const visit = (node: string): void => {
    const table = waiting.get(node);
    if (!table) return;
    waiting.delete(node);
    const views = graph.into(table).map(({ view }) => view);
    for (const { source } of views) visit(graph.node(source));
    const feeds = views.flatMap((view) => {
      const parent = known.get(graph.node(view.source));
      return parent ? feedOf(view, parent, table) : [];
    });
    const others = views.filter((view) => !feeds.some((feed) => feed.view === view));
    const named = { name: fullName(shownName(table)), table, feeds };
    try {
      rollups.push({ ...named, merging: mergingFor(table, feeds, others), obstacle: null });
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      rollups.push({ ...named, merging: null, obstacle: error.message });
    }
    known.set(node, table);
  };
  for (const node of [...waiting.keys()]) visit(node);
  return rollups;
}

/** What a backfill changes in a table. */
export interface Impact {
  readonly columns: readonly Column[];
  /** Rows come or go, so every total can change. */
  readonly changesRows: boolean;
}

function impactThrough({ inputs, reading }: Feed, table: Table, parent: Impact): Impact {
  const names = namesOf(parent.columns);
  if (!reading) {
    const isReached = parent.changesRows || inputs.some(({ name }) => names.includes(name));
    return { columns: [], changesRows: isReached };
  }
  const reads = ({ columns }: Term): boolean => names.some((name) => columns.has(name));
  const outputs = reading.outputs.filter(({ term }) => reads(term));
  const conditions = reading.branches.flatMap(({ filters, otherTerms, joins }) => [
    ...filters,
    ...otherTerms,
    ...joins.flatMap(({ variables }) => variables),
  ]);
  return { columns: fedColumns(table, outputs), changesRows: parent.changesRows || conditions.some(reads) };
}

/** The rollups that these effects on the target reach, in the order given. One that `overwrite` names is always reached. */
export function impactsOf(
  rollups: readonly Rollup[],
  target: Table,
  { changed, newRows }: Pick<Effects, 'changed' | 'newRows'>,
  overwrite: readonly string[],
): Map<Rollup, Impact> {
  const aliases = target.columns.filter(({ defaultKind }) => defaultKind === 'ALIAS');
  const columns = withFollowers(
    target,
    target.columns.filter(({ name }) => changed.includes(name)),
    aliases,
  );
  const byTable = new Map([[quoteTable(target), { columns, changesRows: newRows > 0 } as Impact]]);
  const impacts = new Map<Rollup, Impact>();
  for (const rollup of rollups) {
    const { table, feeds, name, merging } = rollup;
    const each = feeds.flatMap((feed) => {
      const parent = byTable.get(quoteTable(feed.parent));
      return parent ? impactThrough(feed, table, parent) : [];
    });
    const unfed = without(table.columns, ...feeds.map(({ reading }) => fedColumns(table, reading?.outputs ?? [])));
    const reached = withFollowers(
      table,
      each.flatMap((one) => one.columns),
      unfed,
    );
    const deciding = merging && !merging.countsRows ? decidingColumns(merging) : [];
    const changesRows =
      overwrite.includes(name) || each.some((one) => one.changesRows) || reached.some((one) => deciding.includes(one));
    if (!changesRows && reached.length === 0) continue;
    const impact = { columns: reached, changesRows };
    impacts.set(rollup, impact);
    byTable.set(quoteTable(table), impact);
  }
  return impacts;
}

/** The columns that decide which group a row is in, and which row of a group wins. */
const decidingColumns = ({ table, keys, replacing }: Merging): Column[] => [
  ...columnsIn(table, ...keys),
  ...(replacing?.version ? [replacing.version] : []),
];
