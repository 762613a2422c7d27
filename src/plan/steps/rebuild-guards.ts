// What has to be so before, during and after a rebuild.

import { INSERTED_TABLE } from '../../apply/direct-inserts.js';
import { COLUMN_SIGNATURE, columnSignature } from '../../apply/fingerprint.js';
import { noRow, type Precondition } from '../../apply/precondition.js';
import { HAS_OLD_TYPES } from '../../apply/rebuild.js';
import { named } from '../../catalog/cluster.js';
import { Graph } from '../../catalog/graph.js';
import { INSERT_LIMIT } from '../../catalog/rebuilds.js';
import { frontsOf } from '../../catalog/writers.js';
import { CHANGES_ROWS } from '../../check/measure/rows/mutations.js';
import { hashOf } from '../../check/measure/rows/same-row.js';
import type { ModifyColumn } from '../../model/change.js';
import type { Catalog, Flow } from '../../model/flow.js';
import {
  type Column,
  findColumn,
  fullName,
  isView,
  sameTable,
  storedColumns,
  type TableName,
} from '../../model/table.js';
import { quoteList, quoteName, quoteString, quoteTable } from '../../sql/quote.js';
import type { Rebuild } from './rebuild.js';

/** A wider column and parts that are not merged yet make the copy somewhat larger than the table. */
export const ROOM_FACTOR = 1.25;

/** In seconds. An insert that began before the table was closed is not refused, so it is given this long to end. */
export const INSERTS_END_WITHIN = 0.5;

const partsOf = (table: TableName): string => `FROM system.parts WHERE ${named(table, 'table')} AND active`;

export const bytesOf = (table: TableName): string => `SELECT toFloat64(sum(bytes_on_disk)) ${partsOf(table)}`;

/** The free bytes on the disks that hold the table. */
export const roomFor = (table: TableName): string =>
  `SELECT sum(toFloat64(free_space)) FROM system.disks WHERE name IN (SELECT disk_name ${partsOf(table)})`;

export const hasRoom = ({ table, copy }: Rebuild): Precondition => ({
  problem: `the disk has no room for a copy of ${fullName(table)}. Free some, then run this again`,
  violations: `SELECT ${ROOM_FACTOR} * (${bytesOf(table)})
            > (${roomFor(table)})
            + (${bytesOf(copy)})`,
});

export function noInsertUnderWay({ storage }: Flow, catalog: Catalog): Precondition {
  const upstream = new Graph(catalog.tables).above(storage).flatMap(({ source }) => source ?? []);
  const entries = [storage, ...upstream].flatMap((table) => [table, ...frontsOf(table, catalog)]);
  const names = `[${INSERTED_TABLE} AS inserted, concat(current_database, '.', inserted)]`;
  return noRow(
    'system.processes',
    [`elapsed >= ${INSERTS_END_WITHIN}`, `hasAny(${names}, [${quoteList(entries.map(fullName))}])`],
    `an INSERT that leads to ${fullName(storage)} is still running. Let it end, then run this again`,
  );
}

/** A state's bytes can differ after it is read and written, and a part from before a column was added computes it anew. */
const isComparable = ({ type, defaultExpression }: Column): boolean =>
  !/(?<!Simple)AggregateFunction\(/.test(type) && !/\b(now|today|rand|generate[A-Z])\w*\(/.test(defaultExpression);

export function sameRows({ table, copy, goal }: Rebuild): Precondition {
  const values = storedColumns(goal)
    .filter(isComparable)
    .map(({ name, type }) => {
      const isRetyped = (findColumn(table, name)?.type ?? type) !== type;
      const sql = isRetyped ? `CAST(${quoteName(name)}, ${quoteString(type)})` : quoteName(name);
      // Such a column by itself is hashed once for each distinct value, and not for each row.
      return type === 'LowCardinality(String)' ? { sql: `cityHash64(${sql})`, type: 'UInt64' } : { sql, type };
    });
  const summary = (one: TableName): string =>
    `(SELECT (count(), sum(${hashOf(values)}))\n            FROM ${quoteTable(one)} SETTINGS final = 0)`;
  return {
    problem: `the copy differs from ${fullName(table)}, whose rows may have changed meanwhile. Start over, and run this again`,
    violations: `SELECT ${summary(table)}\n        != ${summary(copy)}`,
  };
}

/** A runner that repeats the EXCHANGE alone, after its answer was lost, has undone it. */
export const hasNewTypes = ({ table, kept }: Rebuild, retypes: readonly ModifyColumn[]): Precondition =>
  noRow(
    'system.columns',
    [
      named(table, 'table'),
      `${COLUMN_SIGNATURE} IN (${quoteList(retypes.map(({ name, from }) => columnSignature(name, from)))})`,
    ],
    `${fullName(table)} ${HAS_OLD_TYPES}. Exchange it with ${fullName(kept)} by hand, then run this again`,
  );

/** The next statements drop that table, and with it what tells a backfill to leave some rows and values alone. */
export const noEditsForgotten = ({ keptEarlier }: Rebuild): Precondition =>
  noRow(
    'system.mutations',
    [named(keptEarlier, 'table'), CHANGES_ROWS],
    `only ${fullName(keptEarlier)} has the record of an UPDATE or a DELETE. Drop it once no backfill is to come, then run this again`,
  );

/** A release on which a view went with the old table, and not with the name, would leave its rollup without rows. */
export function viewsFollow({ table }: Rebuild, { tables }: Catalog): Precondition[] {
  const views = tables.filter((one) => isView(one) && sameTable(one.source, table));
  if (views.length === 0) return [];
  const readers = `SELECT arrayJoin(arrayZip(dependencies_database, dependencies_table)) FROM system.tables WHERE ${named(table)}`;
  return [
    noRow(
      'system.tables',
      [
        `database IN (${quoteList(views.map(({ database }) => database))})`,
        `concat(database, '.', name) IN (${quoteList(views.map(fullName))})`,
        `(database, name) NOT IN (${readers})`,
      ],
      `a view has stopped reading ${fullName(table)}. Detach and attach each view on it, then run this again`,
    ),
  ];
}

/** It is met unless both tables are closed to inserts, which they are only around the exchange. */
export function nothingLeftBehind({ table, kept }: Rebuild): Precondition {
  const [database, own, old] = [table.database, table.name, kept.name].map(quoteString);
  const bothClosed = `(SELECT count() FROM system.tables WHERE database = ${database} AND name IN (${own}, ${old})
            AND position(engine_full, '${INSERT_LIMIT} = 0') > 0) = 2`;
  // The kept table may be missing, which merge() does not mind.
  const both = `merge(${database}, ${quoteString(`^(${table.name.replace(/[$()*+.?[\\\]^{|}]/g, '\\$&')}|${kept.name})$`)})`;
  return {
    problem: `a write in the last instant has reached only ${fullName(kept)}. Exchange the names back by hand, run down, then run this again`,
    violations: `WITH ${bothClosed} AS _drift_closed
        SELECT (SELECT countIf(_table = ${old}) > countIf(_table = ${own}) FROM ${both} WHERE _drift_closed)
            + (SELECT count() FROM system.mutations WHERE ${named(kept, 'table')} AND NOT is_done AND _drift_closed)`,
  };
}
