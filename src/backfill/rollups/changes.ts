// Which groups of a rollup a backfill changes, and whether each is shown to hold nothing but what the target gave it.
//
// That is shown where the stored totals are what the view gives for the rows before the swap. Totals that are what it
// gives after the swap will do too: rollups are swapped first, so that is how a run that was cut off leaves them.
import { type Connection, oneRow } from '../../clickhouse/connection.js';
import type { Column } from '../../model/table.js';
import { compareText } from '../../model/text.js';
import { dayOf, type GroupSide, groupsOf, isSameGroup, resultOf, storedSide, totalColumns } from '../groups.js';
import { isInPartitions } from '../job.js';
import type { Merging } from '../merging.js';
import { Refusal } from '../refusal.js';
import { storedValue } from '../rows.js';
import { partitionIdOf, storedColumns } from '../storage.js';
import type { Versions } from './replay.js';
import type { Impact } from './rollups.js';

/** A rollup beside the rows that its views write to it. */
export interface RollupJob {
  readonly merging: Merging;
  readonly written: Versions;
  readonly impact: Impact;
  readonly isOverwritten: boolean;
}

/** The part of a rollup that the swapped rows go to. */
export interface Scope {
  readonly ids: readonly string[];
  readonly days: readonly number[];
}

/** A list of more days than this would crowd a query, and would hardly spare it any rows. */
const MOST_DAYS = 3000;
/** The first day of 2100. Only a lost time lies in 1970 or after this. */
const FAR_FUTURE = 47_482;

/** `null` where no swapped row reaches the rollup. */
export async function readScope(connection: Connection, { merging, written }: RollupJob): Promise<Scope | null> {
  if (!written.swapped) return null;
  const { _drift_ids: ids, _drift_days: days } = await oneRow<{ _drift_ids: string[]; _drift_days: number[] }>(
    connection,
    `SELECT groupUniqArray(${partitionIdOf(merging.table, storedValue)}) AS _drift_ids, groupUniqArray(${dayOf(merging, storedValue)}) AS _drift_days
FROM (\n${written.swapped(storedColumns(merging.table))}\n)`,
  );
  if (ids.includes('')) throw new Refusal('its partition key is NULL for some rows');
  return ids.length > 0 ? { ids: ids.sort(compareText), days } : null;
}

function sidesOf({ merging, written, isOverwritten }: RollupJob, { ids, days }: Scope): GroupSide[] {
  const { table, timeKey } = merging;
  const day = dayOf(merging, storedValue);
  const onDays = timeKey && days.length <= MOST_DAYS && `${day} IN (${days.join(', ')})`;
  // An overwrite also clears the groups that wrong keys have left. It spares the days that the target does not have.
  const wanted = (id: string): (string | false | undefined)[] =>
    isOverwritten
      ? [timeKey && `(${day} IN (0, ${days.join(', ')}) OR ${day} >= ${FAR_FUTURE})`]
      : [onDays, isInPartitions(ids, id)];
  const replayed = (name: 'old' | 'new'): GroupSide => ({
    name,
    from: `(\n${written[name](storedColumns(table))}\n)`,
    values: storedValue,
    filter: wanted(partitionIdOf(table, storedValue)),
  });
  return [storedSide(table, wanted('_partition_id')), replayed('old'), replayed('new')];
}

/** Every group of the scope, with the flags `is_changed` and `is_foreign`. */
function judgedGroups(job: RollupJob, scope: Scope): string {
  const { merging, impact, isOverwritten } = job;
  const { compared, stamps, timeKey } = merging;
  const taken = impact.changesRows
    ? totalColumns(merging)
    : totalColumns(merging).filter((one) => impact.columns.includes(one));
  const keeps = (column: Column): string => (taken.includes(column) ? '0' : '1');
  const groups = groupsOf({ merging, sides: sidesOf(job, scope), changing: impact.columns, keeps });
  const isStale = `NOT ${isSameGroup(merging, taken, ['stored', 'new'])}`;
  const isOwn = (['old', 'new'] as const).map((side) => isSameGroup(merging, compared, ['stored', side])).join(' OR ');
  // A rollup that is younger than the target has nothing of the days before its own first, and they stay out of it.
  const sameDay = 'OVER (PARTITION BY partition_id, day)';
  const mayMove = impact.columns.some((column) => column === timeKey || column.inPartitionKey);
  const isUnknown = mayMove ? '0' : `max(stored_rows) ${sameDay} = 0 AND max(old_rows) ${sameDay} > 0`;
  const isChanged = isOverwritten
    ? isStale
    : `NOT ${isSameGroup(merging, taken, ['old', 'new'])} AND ${isStale} AND NOT is_unknown`;
  // A row under a mended key takes the stamps of the stored row that agrees with it in its other keys.
  const alike = 'OVER (PARTITION BY steady_key)';
  const stamped = stamps.map((column) => {
    const result = resultOf(merging, column);
    return `, if(stored_rows = 0 AND max(stored_rows) ${alike} > 0, anyIf(${result}, stored_rows > 0) ${alike}, ${result}) AS ${result}_stamp`;
  });
  return `SELECT *, ${isUnknown} AS is_unknown, ${isChanged} AS is_changed, ${isOverwritten ? 0 : `NOT (${isOwn})`} AS is_foreign${stamped.join('')}
FROM (\n${groups}\n)`;
}

/** A SELECT of each changed group: its key, its partition, whether it is foreign, and its new rows as a number and values. */
export function changedGroups(job: RollupJob, scope: Scope): string {
  const { merging } = job;
  const values = storedColumns(merging.table).map(
    (column) => resultOf(merging, column) + (merging.stamps.includes(column) ? '_stamp' : ''),
  );
  return `SELECT group_key, partition_id, is_foreign, new_rows, ${values.join(', ')}
FROM (\n${judgedGroups(job, scope)}\n) WHERE is_changed`;
}

/** How many groups of the scope hold other totals than the view gives today. */
export async function countForeign(connection: Connection, job: RollupJob, scope: Scope): Promise<number> {
  const sql = `SELECT toFloat64(countIf(is_foreign AND old_rows > 0 AND NOT is_unknown)) AS groups FROM (\n${judgedGroups(job, scope)}\n)`;
  return (await oneRow<{ groups: number }>(connection, sql)).groups;
}
