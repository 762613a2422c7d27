import type { Deployment } from '../catalog/deployment.js';
import { whyUnrebuildable } from '../catalog/rebuilds.js';
import { QueryError } from '../clickhouse/errors.js';
import type { ModifyColumn } from '../model/change.js';
import { type Flow, hasInnerTarget } from '../model/flow.js';
import { fullName } from '../model/table.js';
import { listSome, plural } from '../model/text.js';
import { familyOf, isNullable, isNumeric, parseType } from '../sql/types.js';
import type { Veto } from './choose-patches.js';
import type { Rehearsal } from './rehearsal/rehearsal.js';
import { typeAfterDown } from './steps/columns.js';
import { movesShards, outgrowsTtl, tiesOf, viewsUsing, whyOnlyByRebuild, whyUnalterable } from './steps/limits.js';
import { countLostValues } from './steps/stored-values.js';

async function whyStoredValuesBreak(deployment: Deployment, flow: Flow, change: ModifyColumn): Promise<string | null> {
  if (deployment.isOffline) return null;
  try {
    const lost = await countLostValues(deployment.connection, flow, change);
    return lost > 0 ? `that would round, erase or fail on the value stored in ${plural(lost, 'row')}` : null;
  } catch (error) {
    if (!(error instanceof QueryError)) throw error;
    return `its stored values could not be tried in that type: ${error.message}`;
  }
}

/** A wider type of the same kind, which the expressions that read the column still take. */
function keepsKind({ from, type }: ModifyColumn): boolean {
  const [before, after] = [parseType(from), parseType(type)];
  const isAlike = familyOf(before) === familyOf(after) || (isNumeric(before) && isNumeric(after));
  return isAlike && before.kind === after.kind && isNullable(before) === isNullable(after);
}

async function whyTypeStays(
  deployment: Deployment,
  flow: Flow,
  rehearsal: Rehearsal,
  change: ModifyColumn,
  mayRebuild: boolean,
): Promise<string | null> {
  const { catalog } = deployment;
  if (movesShards(flow, change)) return 'it is in the sharding key';
  if (outgrowsTtl(flow, change, catalog))
    return 'it is in a TTL, which this release takes only as a Date or a DateTime';
  const pinned = whyOnlyByRebuild(flow, change, catalog);
  if (pinned && typeAfterDown(change) !== change.type)
    return `it ${pinned}, and down could not give it a type that the old view can write`;
  if (pinned && !mayRebuild) {
    const obstacle = whyUnrebuildable(flow, catalog);
    return `it ${pinned}${obstacle ? `, and no rebuild is possible: ${obstacle}` : '. Build the table anew with --rebuild'}`;
  }
  const ties = [...new Set([pinned ?? [], tiesOf(flow, change.name)].flat())];
  const outcome = await rehearsal.tryColumn(change, pinned !== null);
  const tied = ties.length > 0 ? `it ${listSome(ties)}` : '';
  const users = listSome(viewsUsing(flow, change.name).map(fullName));
  if (outcome.status === 'failed') {
    const suspects = outcome.view ? [] : [tied, users && `it is used by ${users}`];
    return [...suspects, outcome.reason].filter(Boolean).join(', and ');
  }
  if (outcome.status === 'skipped') {
    const risk = tied || (users && !keepsKind(change) && `it is used by ${users}`);
    if (risk) return `${risk}, and the change could not be rehearsed: ${outcome.reason}`;
  }
  return whyStoredValuesBreak(deployment, flow, change);
}

/** Says why a change to a column of the target cannot be made. */
export function vetoFor(deployment: Deployment, flow: Flow, rehearsal: Rehearsal, mayRebuild = false): Veto {
  const isNameless = deployment.isOffline && hasInnerTarget(flow);
  const unalterable = isNameless
    ? `only the server knows the name of the table that ${fullName(flow.mapping)} owns. Plan with --url`
    : whyUnalterable(flow);
  // It is asked about the same change at every stage of a plan, and an answer can cost a scan.
  const answers = new Map<string, Promise<string | null>>();
  return async (change) => {
    if (unalterable || change.kind === 'add') return unalterable;
    const { name, from, type } = change;
    if (from === type) return null;
    const key = JSON.stringify([name, type, change.defaultExpression]);
    if (!answers.has(key)) answers.set(key, whyTypeStays(deployment, flow, rehearsal, change, mayRebuild));
    const reason = await answers.get(key);
    return reason ? `${name} cannot become ${type}: ${reason}` : null;
  };
}
