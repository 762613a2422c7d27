// A rollup's views, run again on their tables as those are now, and as they will be once the staged rows are swapped in.
import { columnsIn } from '../../check/measure/rows/substitute.js';
import { columnTtls, hasPassed } from '../../check/measure/rows/ttl.js';
import type { Column, Table, TableName } from '../../model/table.js';
import { quoteName, quoteTable } from '../../sql/quote.js';
import { isInPartitions } from '../job.js';
import { fedColumns } from '../merging.js';
import { replay, where } from '../replay.js';
import { aliasOf, type Rows, replayedValues, rowsIn, storedValue, unexpired } from '../rows.js';
import type { Storage } from '../storage.js';
import type { Feed, Rollup } from './rollups.js';

/** Gives a SELECT of these columns under their own names. A view's rows also have a `givenValue` for each of `given`. */
type NamedRows = (columns: readonly Column[], given?: readonly Column[]) => string;

/** SQL for what the view gives a column, as text. */
export const givenValue = (table: Table, column: Column): string => aliasOf(table, column, '_drift_given');

/** A table before the swap and after it. */
export interface Versions {
  readonly old: NamedRows;
  readonly new: NamedRows;
  /** The rows of the swapped partitions in both versions. `null` where none is swapped. */
  readonly swapped: NamedRows | null;
  /** The rows that are at most a day from a TTL's deadline, so that others like them are gone. `null` without a TTL. */
  readonly expiring: NamedRows | null;
}

const listOf = (items: readonly string[]): string => items.join(', ') || '1';

const unionOf =
  (...parts: readonly NamedRows[]): NamedRows =>
  (columns, given) =>
    parts.map((part) => part(columns, given)).join('\nUNION ALL\n');

function unionOfAny(...parts: readonly (NamedRows | null)[]): NamedRows | null {
  const some = parts.filter((part) => part !== null);
  return some.length > 0 ? unionOf(...some) : null;
}

const tableRows =
  (table: Table, ...conditions: readonly string[]): NamedRows =>
  (columns) =>
    `SELECT ${listOf(columns.map(storedValue))} FROM ${quoteTable(table)}${where(...conditions)}`;

function expiringRows(table: Table): NamedRows | null {
  const rules = table.definition.engine?.ttl.filter(({ action }) => action === 'delete') ?? [];
  const isDue = rules.map(({ deadline }) => hasPassed(deadline, 'now() + 86400')).join(' OR ');
  return isDue ? tableRows(table, `(${isDue})`) : null;
}

export const unchangedVersions = (table: Table): Versions => ({
  old: tableRows(table),
  new: tableRows(table),
  swapped: null,
  expiring: expiringRows(table),
});

export function swappedVersions(storage: Storage, staging: TableName, ids: readonly string[]): Versions {
  const { table } = storage;
  const named =
    (rows: Rows): NamedRows =>
    (columns) =>
      `SELECT ${listOf(columns.map((column) => `${aliasOf(table, column)} AS ${quoteName(column.name)}`))} FROM (${rows(columns)})`;
  const [before, after] = [table, staging].map((one) => named(rowsIn(storage, one, [isInPartitions(ids)]))) as [
    NamedRows,
    NamedRows,
  ];
  // Rows past their TTL are not staged, and the rollup goes on counting them.
  const rest = tableRows(table, `NOT (${[isInPartitions(ids), ...unexpired(storage, storedValue)].join(' AND ')})`);
  return {
    old: unionOf(rest, before),
    new: unionOf(rest, after),
    swapped: unionOf(before, after),
    expiring: expiringRows(table),
  };
}

/**
 * A rollup as the views that read it have seen it. They counted each row when it was written, so the rows that a TTL
 * has since deleted or reset are taken from what its own views give.
 */
export function withAgedRows(storage: Storage, stored: Versions, written: Versions): Versions {
  const { table } = storage;
  const columnDeadlines = [...columnTtls(table).values()];
  const resets = columnDeadlines.map((deadline) => `NOT ${hasPassed(deadline)}`);
  const isYoung = [...unexpired(storage, storedValue), ...resets].join(' AND ');
  if (!isYoung) return stored;
  const rules = storage.engine.ttl.flatMap(({ deadline, where: only }) => [deadline, only ?? '']);
  const tested = columnsIn(table, ...rules, ...columnDeadlines);
  const only =
    (condition: string) =>
    (rows: NamedRows): NamedRows =>
    (columns) => {
      const all = [...new Set([...columns, ...tested])];
      return `SELECT ${listOf(columns.map(storedValue))} FROM (\n${rows(all)}\n) WHERE ${condition}`;
    };
  const [young, aged] = [only(isYoung), only(`NOT (${isYoung})`)];
  return {
    old: unionOf(young(stored.old), aged(written.old)),
    new: unionOf(young(stored.new), aged(written.new)),
    swapped: unionOfAny(stored.swapped, written.swapped && aged(written.swapped)),
    // An aged row is gone for good only where the table above has a TTL too.
    expiring: written.expiring && unionOfAny(stored.expiring, aged(written.expiring)),
  };
}

/** The rows that the rollup's views write to it, given the versions of the tables that they read. */
export function writtenVersions({ table, feeds }: Rollup, versionsOf: (parent: Table) => Versions): Versions {
  const through = ({ view, inputs, reading }: Feed, parent: NamedRows): NamedRows => {
    const fed = fedColumns(table, reading?.outputs ?? []);
    const value = replayedValues({ table, fed });
    const from = replay({ mapping: view }, parent(inputs), false);
    // The inner aliases keep a column's name from standing for its own converted value.
    return (columns, given = []) => {
      const outer = [
        ...columns.map((column) => `${aliasOf(table, column)} AS ${quoteName(column.name)}`),
        ...given.map((column) => givenValue(table, column)),
      ];
      const inner = [
        ...columns.map((column) => `${value(column)} AS ${aliasOf(table, column)}`),
        ...given.map((one) => `toString(${fed.includes(one) ? storedValue(one) : "''"}) AS ${givenValue(table, one)}`),
      ];
      return `SELECT ${listOf(outer)}\nFROM (SELECT ${listOf(inner)} FROM ${from})`;
    };
  };
  const version = (name: keyof Versions): NamedRows[] =>
    feeds.flatMap((feed) => {
      const parent = versionsOf(feed.parent)[name];
      return parent ? through(feed, parent) : [];
    });
  return {
    old: unionOf(...version('old')),
    new: unionOf(...version('new')),
    swapped: unionOfAny(...version('swapped')),
    expiring: unionOfAny(...version('expiring')),
  };
}
