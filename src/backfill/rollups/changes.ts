// Which groups of a rollup a backfill changes, and whether each is shown to hold nothing but what the target gave it.
//
// That is shown where the stored totals are what the view gives for the rows before the swap. Totals that are what it
// gives after the swap will do too: rollups are swapped first, so that is how a run that was cut off leaves them.
import { type Connection, oneRow } from '../../clickhouse/connection.js';
import type { Column } from '../../model/table.js';
import { storedColumns } from '../../model/table.js';
import { compareText } from '../../model/text.js';
import { quoteList } from '../../sql/quote.js';
import { namesOf } from '../columns.js';
import {
  dayOf,
  type GroupSide,
  groupsOf,
  isBlankText,
  isSameGroup,
  isSameTotal,
  resultOf,
  storedSide,
  totalColumns,
  totalOf,
} from '../groups.js';
import { isInPartitions } from '../job.js';
import { ADDITIVE, type Merging } from '../merging.js';
import { Refusal } from '../refusal.js';
import { storedValue } from '../rows.js';
import { partitionIdOf } from '../storage.js';
import { givenValue, type Versions } from './replay.js';
import type { Impact } from './rollups.js';

/** A rollup beside the rows that its views write to it. */
export interface RollupJob {
  readonly merging: Merging;
  readonly written: Versions;
  readonly impact: Impact;
  readonly isOverwritten: boolean;
  /** The target gains rows, which the rollup may have counted already under a lost time. */
  readonly gainsRows?: boolean;
  /** The target gains rows that a merge may have removed after the rollup had counted them, under any key. */
  readonly mayRecount?: boolean;
}

/** The part of a rollup that the swapped rows go to. */
export interface Scope {
  readonly ids: readonly string[];
  readonly days: readonly number[];
}

/** A list of more days than this would crowd a query, and would hardly spare it any rows. */
const MOST_DAYS = 3000;
/** Only a lost time lies in January 1970, or in 2100 and after. */
const isLostDay = (day: string): string => `(${day} < 31 OR ${day} >= 47482)`;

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

function sidesOf({ merging, written, isOverwritten, gainsRows }: RollupJob, { ids, days }: Scope): GroupSide[] {
  const { table, timeKey } = merging;
  const day = dayOf(merging, storedValue);
  const onDays = timeKey && days.length <= MOST_DAYS && `${day} IN (${days.join(', ')})`;
  // An overwrite also clears the groups that wrong keys have left. It spares the days that the target does not have.
  const wanted = (id: string): (string | undefined)[] => {
    if (isOverwritten) return [timeKey && `(${day} IN (${days.join(', ')}) OR ${isLostDay(day)})`];
    const isInScope = `${onDays || 1} AND ${isInPartitions(ids, id)}`;
    return [gainsRows && timeKey ? `(${isInScope} OR ${isLostDay(day)})` : isInScope];
  };
  const bounded = merging.bounded.map(({ column }) => column);
  const replayed = (name: 'old' | 'new'): GroupSide => ({
    name,
    from: `(\n${written[name](storedColumns(table), bounded)}\n)`,
    values: storedValue,
    given: (column) => givenValue(table, column),
    filter: wanted(partitionIdOf(table, storedValue)),
  });
  return [storedSide(table, wanted('_partition_id')), replayed('old'), replayed('new')];
}

/** SQL for whether a group's day has lost rows to a TTL. Only the rollup still counts those, so an overwrite spares it. */
function isOnCutDay({ merging, written: { expiring } }: RollupJob): string {
  const { timeKey } = merging;
  return timeKey && expiring ? `day IN (SELECT ${dayOf(merging, storedValue)} FROM (\n${expiring([timeKey])}\n))` : '0';
}

/** Every group of the scope, with the flags `is_changed`, `is_foreign` and `is_spared`, and its `too_narrow` columns. */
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
    ? `${isStale} AND NOT is_spared`
    : `NOT ${isSameGroup(merging, taken, ['old', 'new'])} AND ${isStale} AND NOT is_unknown`;
  // A row under a mended key takes the stamps of the stored row that agrees with it in its other keys.
  const alike = 'OVER (PARTITION BY steady_key)';
  const stamped = stamps.map((column) => {
    const result = resultOf(merging, column);
    return `, if(stored_rows = 0 AND max(stored_rows) ${alike} > 0, anyIf(${result}, stored_rows > 0) ${alike}, ${result}) AS ${result}_stamp`;
  });
  const isSpared = isOverwritten ? `stored_rows > 0 AND NOT (${isOwn}) AND ${isOnCutDay(job)}` : '0';
  // A value that wraps can come out as the stored one, so a column that is reached counts in unchanged groups too.
  const reached = quoteList(['', ...namesOf(isOverwritten ? merging.table.columns : impact.columns)]);
  return `SELECT *, ${isUnknown} AS is_unknown, ${isSpared} AS is_spared, ${isChanged} AS is_changed,
    ${isOverwritten ? 0 : `NOT (${isOwn})`} AS is_foreign,
    arrayFilter((misfit, changes) -> changes OR has([${reached}], misfit), misfits, arrayWithConstant(length(misfits), is_changed)) AS too_narrow${stamped.join('')}
FROM (\n${groups}\n)`;
}

const HOLDS_OTHER_TOTALS = 'is_foreign AND old_rows > 0 AND NOT is_unknown';

/** SQL for whether a group counts rows under a lost time that the target does not have, and may be about to gain. */
const isMisdated = ({ gainsRows, merging }: RollupJob): string =>
  gainsRows && merging.timeKey ? `is_foreign AND stored_rows > 0 AND ${isLostDay('day')}` : '0';

/** The columns of `changedGroups`, before the values of the new rows. */
export const CHANGE_COLUMNS = {
  group_key: 'UInt128',
  partition_id: 'String',
  is_foreign: 'UInt8',
  too_narrow: 'Array(String)',
  new_rows: 'UInt64',
};

/** A SELECT of each group that changes, or would if its columns were wide enough, or may hold a new row already. */
export function changedGroups(job: RollupJob, scope: Scope): string {
  const { merging } = job;
  const values = storedColumns(merging.table).map(
    (column) => resultOf(merging, column) + (merging.stamps.includes(column) ? '_stamp' : ''),
  );
  const orRecounted = job.mayRecount ? ` OR ${HOLDS_OTHER_TOTALS}` : '';
  return `SELECT ${[...Object.keys(CHANGE_COLUMNS), ...values].join(', ')}
FROM (\n${judgedGroups(job, scope)}\n) WHERE is_changed OR notEmpty(too_narrow) OR ${isMisdated(job)}${orRecounted}`;
}

/** How the groups of a scope stand against what the view gives today. */
export interface GroupTally {
  /** They hold other totals. */
  readonly foreign: number;
  /** Of those, the ones in which a count or a sum agrees, alone or over their day: only values or keys have changed. */
  readonly outdated: number;
  readonly spared: number;
  /** Of the spared ones, those with a sum that is less than the remaining rows give. */
  readonly short: number;
  readonly narrow: readonly string[];
}

export function tallyGroups(connection: Connection, job: RollupJob, scope: Scope): Promise<GroupTally> {
  const { merging } = job;
  const sums = merging.measures.filter(({ aggregate }) => ADDITIVE.test(aggregate));
  const fallsShort = sums.map(({ column }) => {
    const [stored, fresh] = (['stored', 'new'] as const).map(
      (side) => `toFloat64OrZero(${totalOf(merging, side, column)})`,
    );
    return `${stored} >= 0 AND ${stored} < ${fresh} * (1 - 1e-4)`;
  });
  const agreeing = sums.flatMap(({ column }) => {
    const inGroup = `(${isSameTotal(merging, column, ['stored', 'old'])} AND NOT ${isBlankText(totalOf(merging, 'old', column))})`;
    if (!merging.hasSteadyKeys) return inGroup;
    const [stored, old] = (['stored', 'old'] as const).map(
      (side) => `sumIf(toFloat64OrZero(${totalOf(merging, side, column)}), is_foreign) OVER (PARTITION BY day)`,
    );
    return [inGroup, `abs(${stored} - ${old}) < 1e-10 * abs(${old})`];
  });
  const count = (condition: string): string => `toFloat64(countIf(${condition}))`;
  return oneRow<GroupTally>(
    connection,
    `SELECT ${count(`${HOLDS_OTHER_TOTALS} OR ${isMisdated(job)}`)} AS \`foreign\`,
    ${count('is_spared')} AS spared, ${count(`is_spared AND (${fallsShort.join(' OR ') || 0})`)} AS short,
    ${count('is_foreign AND agrees')} AS outdated, arraySort(groupUniqArrayArray(too_narrow)) AS narrow
FROM (SELECT *, ${agreeing.join(' OR ') || 0} AS agrees FROM (\n${judgedGroups(job, scope)}\n))`,
  );
}
