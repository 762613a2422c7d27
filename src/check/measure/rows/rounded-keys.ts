// A key that is rounded or folded makes one row of messages that differ in it. That is meant where it was always so.
// Where it begins, as when events come more than once a second, only a person can tell updates from lost rows.

import { keyParts } from '../../../sql/definition.js';
import { familyOf } from '../../../sql/types.js';
import { perRow } from '../../view/enclose.js';
import type { History } from '../history.js';
import type { Scan } from '../scan.js';
import { type BranchRows, fedColumnsIn, readsOfRow, rowKeyOf } from './blank-columns.js';

export interface RoundedKey {
  readonly columns: readonly string[];
  /** The rows that merge into another, although their messages have other values behind those columns. */
  readonly rows: number;
}

interface Merges {
  /** The rows with different values, and those among them that merge into another. */
  readonly total: number;
  readonly merged: number;
}

/** Merges are new where their share has grown by more than this factor. */
const GROWTH = 10;
/** Fewer older rows than this give no share to go by. */
const LEAST_OLDER = 100;

/** The sample is thinned, so it shows that rows merged but not how often. That takes the whole time before the window. */
function isUsual(now: Merges, [sample, eve]: readonly Merges[]): boolean {
  const merging = [sample, eve].flatMap((one) => (one && one.merged > 0 ? one : []));
  if (!eve || eve.total < LEAST_OLDER) return merging.length > 0;
  return merging.some(({ merged, total }) => (GROWTH * (merged + 1)) / total >= now.merged / now.total);
}

/** The columns of the sorting key that can be the same for different values, with SQL for those values. */
function roundedColumns(branch: BranchRows): Map<string, string[]> {
  const rounded = new Map<string, string[]>();
  for (const part of keyParts(branch.storage.sortingKey)) {
    for (const { name } of fedColumnsIn(part, branch)) {
      const isInExpression = part.replaceAll('`', '') !== name;
      const raws = readsOfRow(name, branch)
        .filter(
          ({ role, field, type }) => isInExpression || role !== 'stored' || field.isScaled || familyOf(type) === 'date',
        )
        .flatMap(({ field }) => field.raws);
      if (raws.length > 0) rounded.set(name, raws);
    }
  }
  return rounded;
}

/** For a target that keeps one row of each key. It runs no query where the key is stored as it comes. */
export async function measureRoundedKey(branch: BranchRows, history: History): Promise<RoundedKey[]> {
  const [rounded, key] = [roundedColumns(branch), rowKeyOf(branch)];
  if (rounded.size === 0 || !key) return [];
  // A number is the same with quotes and without.
  const values = [...rounded.values()].flat().map((raw) => `replaceAll(${raw}, '"', '')`);
  const row = `arrayJoin(${perRow(`[(${key}, cityHash64(${values}))]`, branch.enclosures)}) AS _drift_row`;
  const counting = (scan: Scan, nth = 0): string =>
    `SELECT ${nth} AS nth, toFloat64(uniqExact(_drift_row)) AS total, total - uniqExact(_drift_row.1) AS merged FROM (${scan.select(row)})`;
  const [now] = await branch.scan.rows<Merges>(counting(branch.scan));
  if (!now || now.merged === 0) return [];
  const older = await history.query(({ admitted, eve }) =>
    admitted.rows<Merges>(
      `SELECT * FROM (${[admitted, ...(eve ? [eve] : [])].map(counting).join(' UNION ALL ')}) ORDER BY nth`,
    ),
  );
  return isUsual(now, older ?? []) ? [] : [{ columns: [...rounded.keys()], rows: now.merged }];
}
