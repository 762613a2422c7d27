// A rollup's views, run again on their tables as those are now, and as they will be once the staged rows are swapped in.
import type { Column, Table, TableName } from '../../model/table.js';
import { quoteName, quoteTable } from '../../sql/quote.js';
import { isInPartitions } from '../job.js';
import { fedColumns } from '../merging.js';
import { replay, where } from '../replay.js';
import { aliasOf, type Rows, replayedValues, rowsIn, storedValue, unexpired } from '../rows.js';
import type { Storage } from '../storage.js';
import type { Feed, Rollup } from './rollups.js';

/** Gives a SELECT of these columns under their own names. */
type NamedRows = (columns: readonly Column[]) => string;

/** A table before the swap and after it. */
export interface Versions {
  readonly old: NamedRows;
  readonly new: NamedRows;
  /** The rows of the swapped partitions in both versions. `null` where none is swapped. */
  readonly swapped: NamedRows | null;
}

const listOf = (items: readonly string[]): string => items.join(', ') || '1';

const unionOf =
  (...parts: readonly NamedRows[]): NamedRows =>
  (columns) =>
    parts.map((part) => part(columns)).join('\nUNION ALL\n');

const tableRows =
  (table: Table, ...conditions: readonly string[]): NamedRows =>
  (columns) =>
    `SELECT ${listOf(columns.map(storedValue))} FROM ${quoteTable(table)}${where(...conditions)}`;

export const unchangedVersions = (table: Table): Versions => ({
  old: tableRows(table),
  new: tableRows(table),
  swapped: null,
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
  return { old: unionOf(rest, before), new: unionOf(rest, after), swapped: unionOf(before, after) };
}

/** The rows that the rollup's views write to it, given the versions of the tables that they read. */
export function writtenVersions({ table, feeds }: Rollup, versionsOf: (parent: Table) => Versions): Versions {
  const through = ({ view, inputs, reading }: Feed, parent: NamedRows): NamedRows => {
    const value = replayedValues({ table, fed: fedColumns(table, reading?.outputs ?? []) });
    const from = replay({ mapping: view }, parent(inputs), false);
    // The inner aliases keep a column's name from standing for its own converted value.
    return (columns) =>
      `SELECT ${listOf(columns.map((column) => `${aliasOf(table, column)} AS ${quoteName(column.name)}`))}
FROM (SELECT ${listOf(columns.map((column) => `${value(column)} AS ${aliasOf(table, column)}`))} FROM ${from})`;
  };
  const version = (name: keyof Versions): NamedRows[] =>
    feeds.flatMap((feed) => {
      const parent = versionsOf(feed.parent)[name];
      return parent ? through(feed, parent) : [];
    });
  const swapped = version('swapped');
  return {
    old: unionOf(...version('old')),
    new: unionOf(...version('new')),
    swapped: swapped.length > 0 ? unionOf(...swapped) : null,
  };
}
