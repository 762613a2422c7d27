import { fitsOneQuery } from '../../apply/render.js';
import { ddlCluster } from '../../catalog/cluster.js';
import { frontsOf } from '../../catalog/writers.js';
import type { AddColumn, Change, ColumnChange, ModifyColumn } from '../../model/change.js';
import { type Catalog, type Flow, isOlderThan } from '../../model/flow.js';
import { fitByHalves } from '../../model/halves.js';
import type { Hazard, ReversibleStep, Step } from '../../model/step.js';
import { findColumn, fullName, isKafka, type Table } from '../../model/table.js';
import { onCluster, quoteName, quoteString, quoteTable } from '../../sql/quote.js';
import { familyOf, formatType, isNullable, parseType, withNullable } from '../../sql/types.js';
import { readersAs, viewsUsing } from './limits.js';

/** One table's share of a change. */
export interface Alteration {
  readonly table: Table;
  readonly cluster: string | null;
  readonly columns: readonly ColumnChange[];
  /** Its types are changed by a rebuild, so an ALTER only adds columns to it. */
  readonly isRebuilt?: boolean;
}

/** The order in which to add a column: the table that holds the rows, the Distributed tables over it, a Null source. */
export function alterationsOf(
  { before: flow, columns, sourceColumns, rebuild }: Change,
  catalog: Catalog,
): Alteration[] {
  const added = new Set(columns.flatMap((column) => (column.kind === 'add' ? column.name : [])));
  // A Distributed table may have only some of the columns.
  const shareOf = (table: Table): ColumnChange[] =>
    columns.flatMap((column): ColumnChange[] => {
      if (column.kind === 'modify') return findColumn(table, column.name) ? [column] : [];
      const hasPlace = column.after === null || added.has(column.after) || findColumn(table, column.after);
      return [hasPlace ? column : { ...column, after: table.columns.at(-1)?.name ?? null }];
    });
  return [
    {
      table: flow.storage,
      cluster: flow.cluster ?? flow.storageCluster ?? null,
      columns: shareOf(flow.storage),
      isRebuilt: rebuild !== undefined,
    },
    ...frontsOf(flow.storage, catalog).map((table) => ({ table, cluster: flow.cluster, columns: shareOf(table) })),
    { table: flow.source, cluster: flow.cluster, columns: isKafka(flow.source) ? [] : sourceColumns },
  ].filter((alteration) => alteration.columns.length > 0);
}

/**
 * Down never narrows a type. It widens one where the old view could not write to it: that view may give any text, or
 * NULL.
 */
export function typeAfterDown({ from, type }: ModifyColumn): string {
  const [before, after] = [parseType(from), parseType(type)];
  const needsText = before.kind === 'scalar' && before.name === 'String' && familyOf(after) !== 'string';
  if (!needsText && (!isNullable(before) || isNullable(after))) return type;
  return formatType(withNullable(needsText ? before : after, isNullable(before) || isNullable(after)));
}

/** What follows a new column's type. */
export const addedClauses = ({ defaultClause, comment, codec }: AddColumn): string =>
  [defaultClause, comment && `COMMENT ${quoteString(comment)}`, codec].filter(Boolean).join(' ');

function addClause(column: AddColumn): string {
  const place = column.after === null ? 'FIRST' : `AFTER ${quoteName(column.after)}`;
  return ['ADD COLUMN IF NOT EXISTS', quoteName(column.name), column.type, addedClauses(column), place]
    .filter(Boolean)
    .join(' ');
}

/** One clause a column, because a second MODIFY of it in the same statement would erase its default. */
export function modifyClause(
  table: Table,
  { name, from, type, defaultExpression }: ModifyColumn,
  isRebuilt = false,
): string {
  const kind = findColumn(table, name)?.defaultKind;
  // After a rebuild that failed, a key still has its old type, and no ALTER may name another.
  const typed = isRebuilt && from === type ? '' : ` ${type}`;
  return `MODIFY COLUMN ${quoteName(name)}${typed}${defaultExpression && kind ? ` ${kind} ${defaultExpression}` : ''}`;
}

export function reverseOf(table: Table, change: ModifyColumn): ModifyColumn[] {
  const type = typeAfterDown(change);
  const defaultExpression = change.defaultExpression && findColumn(table, change.name)?.defaultExpression;
  const evidence = `${change.name} takes what the old view gives`;
  return type === change.type && !defaultExpression
    ? []
    : [{ ...change, from: change.type, type, defaultExpression, evidence }];
}

export const dependentHazards = (
  flow: Flow,
  { name: column, from: type }: ModifyColumn,
  catalog: Catalog,
): Hazard[] => [
  ...viewsUsing(flow, column).map((view): Hazard => ({ kind: 'affects-dependent', view: fullName(view), column })),
  ...readersAs(flow, column, type, catalog).map(
    (reader): Hazard => ({ kind: 'narrows-reader', reader: fullName(reader), column, type }),
  ),
];

function hazardsOf(flow: Flow, change: ModifyColumn, catalog: Catalog): Hazard[] {
  const { name: column, from, type } = change;
  if (from === type) return [];
  return [
    { kind: 'rewrites-column', table: fullName(flow.storage), column, rows: flow.storage.totalRows },
    ...dependentHazards(flow, change, catalog),
  ];
}

function settingsFor({ table, cluster }: Alteration, changes: readonly ColumnChange[], catalog: Catalog): string {
  const isShared = cluster !== null || /^(Replicated|Shared)/.test(table.engine);
  // Otherwise the next view could meet a replica that still has the old columns, or a conversion could fail unseen.
  const waits = isShared || changes.some((column) => column.kind === 'modify' && column.from !== column.type);
  // Older servers split such a column into one array an element, and the view would feed none of them.
  const mayFlatten = isOlderThan(catalog, 24) && changes.some(({ type }) => type.startsWith('Array(Tuple('));
  const settings = [...(waits ? ['alter_sync = 2'] : []), ...(mayFlatten ? ['flatten_nested = 0'] : [])];
  return settings.length > 0 ? `\nSETTINGS ${settings.join(', ')}` : '';
}

/** The ALTER statements of one table, as few as `max_query_size` allows. */
export function alterSteps(flow: Flow, alteration: Alteration, catalog: Catalog): ReversibleStep[] {
  const { table, cluster, columns, isRebuilt } = alteration;
  const alter = (changes: readonly ColumnChange[], dropped: readonly string[]): Step => {
    const clauses = [
      ...changes.map((column) => (column.kind === 'add' ? addClause(column) : modifyClause(table, column, isRebuilt))),
      ...dropped.map((name) => `DROP COLUMN IF EXISTS ${quoteName(name)}`),
    ];
    const head = `ALTER TABLE ${quoteTable(table)}${onCluster(ddlCluster(table, cluster, catalog))}`;
    const sql = `${head}\n    ${clauses.join(',\n    ')}${settingsFor(alteration, changes, catalog)}`;
    if (table !== flow.storage) return { sql, notes: [`Keep ${fullName(table)} in step.`], hazards: [] };
    const hazards = changes.flatMap((column) => (column.kind === 'modify' ? hazardsOf(flow, column, catalog) : []));
    if (dropped.length > 0) hazards.push({ kind: 'deletes-data', table: fullName(table), columns: dropped });
    return { sql, notes: ['Change the target.', ...new Set(changes.map(({ evidence }) => evidence))], hazards };
  };
  const build = (batch: readonly ColumnChange[]): ReversibleStep => {
    const undone = batch.flatMap((column) => (column.kind === 'modify' ? reverseOf(table, column) : []));
    const dropped = batch.flatMap((column) => (column.kind === 'add' ? column.name : []));
    const altered = batch.filter(({ kind }) => kind === 'add' || !isRebuilt);
    return {
      up: altered.length > 0 ? alter(altered, []) : null,
      down: undone.length + dropped.length > 0 ? alter(undone, dropped) : null,
    };
  };
  return fitByHalves(columns, build, ({ up, down }) => [up, down].every((one) => !one || fitsOneQuery(one))).filter(
    ({ up, down }) => up ?? down,
  );
}
