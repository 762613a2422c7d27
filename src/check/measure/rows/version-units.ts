// A version that is an epoch falls a thousandfold when a producer sends a coarser unit. Each later update then loses
// to the row that it should replace.
import { addTallies, type Tally } from '../../../model/tally.js';
import { familyOf, parseType } from '../../../sql/types.js';
import { perMessage } from '../../view/enclose.js';
import { PLAUSIBLE_FROM, PLAUSIBLE_TO, UNITS } from '../loss/verdict.js';
import type { Answers } from '../probes.js';
import { type BranchRows, type Suspect, suspectsIn } from './blank-columns.js';
import { overSource } from './over-source.js';
import { columnsIn } from './substitute.js';

/** SQL for the version's place among `UNITS`, from 1; 0 where it is no epoch. */
function unitOf(version: string): string {
  const isIn = `_drift_unit -> ifNull(toFloat64(${version}) / _drift_unit BETWEEN ${PLAUSIBLE_FROM} AND ${PLAUSIBLE_TO}, 0)`;
  return `arrayFirstIndex(${isIn}, [${UNITS}])`;
}

/** Its answers are the units. `isBlank` is the unit of a row, until `inCoarserUnits` knows which is the finest. */
export function unitSuspects(version: string, branch: BranchRows): Suspect[] {
  const [[column], value] = [columnsIn(branch.storage, version), overSource(version, branch)];
  if (!column || !value || familyOf(parseType(column.type)) !== 'integer') return [];
  const unit = unitOf(value);
  return suspectsIn(version, 'version-unit', branch)
    .slice(0, 1)
    .map((suspect) => ({ ...suspect, isBlank: unit, sql: perMessage(unit, branch.enclosures) }));
}

/** The messages whose version is in a coarser unit than that of others, if there are any. */
export function inCoarserUnits(suspect: Suspect, answers: Answers): [Suspect, Tally | undefined] {
  const finest = Math.max(0, ...answers.keys());
  const coarser = [...answers].flatMap(([unit, tally]) => (unit < finest ? tally : []));
  // A version that is no epoch, such as a snapshot's 1, is neither coarser nor finer.
  const branch = { ...suspect.branch, scan: suspect.branch.scan.where(`${suspect.sql} > 0`) };
  return [
    { ...suspect, branch, isBlank: `${suspect.isBlank} < ${finest}` },
    coarser.length > 0 ? addTallies(coarser) : undefined,
  ];
}
