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
  const countMerged = async (scan: Scan): Promise<number> => {
    const [found] = await scan.rows<{ merged: number }>(
      `SELECT toFloat64(uniqExact(_drift_row) - uniqExact(_drift_row.1)) AS merged FROM (${scan.select(row)})`,
    );
    return found?.merged ?? 0;
  };
  const rows = await countMerged(branch.scan);
  if (rows === 0 || (await history.query(({ admitted }) => countMerged(admitted)))) return [];
  return [{ columns: [...rounded.keys()], rows }];
}
