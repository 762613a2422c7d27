import { withFollowers } from '../backfill/merging.js';
import type { Evidence, Measurement } from '../check/measure/evidence.js';
import type { Loss, ReplayResult } from '../check/measure/loss/replay.js';
import { tryFlow } from '../check/measure/trial.js';
import { RARE_SHARE } from '../check/rules/type-mismatch.js';
import type { Inspection } from '../check/run/inspect.js';
import { QueryError } from '../clickhouse/errors.js';
import { type ColumnChange, columnChanges } from '../model/change.js';
import type { Flow } from '../model/flow.js';
import { byHalves } from '../model/halves.js';
import { formatPath, pathId, startsWith } from '../model/path.js';
import { findColumn } from '../model/table.js';
import { countOf } from '../model/tally.js';
import { shellCommand } from '../model/text.js';
import { applyPatches, conflict, siteOf } from './fixes/apply-patches.js';
import type { Fix, Patch } from './fixes/patch.js';

/** Says why a change to a column of the target cannot be made. */
export type Veto = (change: ColumnChange) => Promise<string | null>;

export interface Choice {
  /** The flow with the patches that work. */
  readonly flow: Flow;
  readonly done: readonly Fix[];
  /** The fixes that no patch achieves, each with the reason. */
  readonly failed: ReadonlyMap<Fix, string>;
}

function withWayForward(change: ColumnChange, reason: string, { path }: Fix): string {
  if (change.kind === 'add') return reason;
  const addition = `${path ? formatPath(path) : 'PATH'}:${change.type}=${change.name}_v2`;
  return `${reason}${reason.endsWith('--rebuild') ? ', or put' : '. Put'} the field in a sibling column with ${shellCommand('--add', addition)}`;
}

/** Errors that a patch causes, as against a server in trouble. */
const BAD_EXPRESSION =
  /^(ILLEGAL_|UNKNOWN_(TYPE|FUNCTION|IDENTIFIER)|NO_COMMON_TYPE|TYPE_MISMATCH|NUMBER_OF_ARGUMENTS|NOT_IMPLEMENTED|SYNTAX_ERROR|DUPLICATE_COLUMN|NOT_FOUND_COLUMN|SUSPICIOUS_TYPE)/;

function meetsGoal({ output, path, goal }: Fix, { losses, throws }: ReplayResult, inspected: number): boolean {
  if (throws.some((thrown) => thrown.output.name === output)) return false;
  const isOwn = ({ output: { name }, read }: Loss): boolean =>
    name === output && (!path || (read?.field.origins.some((origin) => startsWith(origin.path, path)) ?? false));
  const isBad = ({ verdict, tally }: Loss): boolean =>
    verdict === 'lost' || goal === 'holds' || (goal === 'takes' && countOf(tally) >= RARE_SHARE * inspected);
  return goal === 'runs' || !losses.some((loss) => isOwn(loss) && isBad(loss));
}

/** The outputs that the target's defaults make from those of these fixes. */
export function followersOf({ flow, reading }: Evidence, fixes: readonly Fix[]): string[] {
  const defaults = reading.outputs.flatMap(({ isDefault, column }) => (isDefault && column) || []);
  return flow.target.columns
    .filter(({ name }) => fixes.some(({ output }) => output === name))
    .flatMap((column) => withFollowers(flow.target, [column], defaults).slice(1))
    .map(({ name }) => name);
}

/** Whether an output that no fix is about has come to harm, through an alias that it shares. */
function harmsOthers(fixes: readonly Fix[], before: Evidence, after: ReplayResult): boolean {
  const followers = followersOf(before, fixes);
  // A follower that had a loss may now show another, and gets a turn of its own for that.
  const placeOf = ({ output, read }: Loss): string =>
    followers.includes(output.name) ? 'anywhere' : pathId(read?.field.origins[0]?.path ?? []);
  const problems = ({ losses, throws }: ReplayResult): (readonly [string, string])[] => [
    ...throws.map(({ output }) => [output.name, ''] as const),
    ...losses.map((loss) => [loss.output.name, placeOf(loss)] as const),
  ];
  const known = new Set(problems(before).map((problem) => problem.join()));
  const isOwned = (name: string): boolean => fixes.some(({ output }) => output === name);
  return problems(after).some((problem) => !isOwned(problem[0]) && !known.has(problem.join()));
}

/** A fix, with the patch that is being tried for it. */
interface Attempt {
  readonly fix: Fix;
  readonly patch: Patch;
}

const patched = ({ flow, reading }: Evidence, attempts: readonly Attempt[]): Flow =>
  applyPatches(
    flow,
    reading,
    attempts.map(({ patch }) => patch),
  );

/** The attempts that miss their goal on these messages. All are tried at once, and in halves where that breaks something. */
function findFailing(evidence: Evidence, attempts: readonly Attempt[], messages: Measurement): Promise<Attempt[]> {
  return byHalves(attempts, async (some) => {
    const fixes = some.map(({ fix }) => fix);
    try {
      const outcome = await tryFlow(messages, patched(evidence, some), new Set(fixes.map(({ output }) => output)));
      // A rename is meant to change what every reader of its path gets.
      const areRenames = fixes.every(({ goal, request }) => goal === 'runs' && request);
      if (areRenames || !harmsOthers(fixes, messages.evidence, outcome))
        return some.filter(({ fix }) => !meetsGoal(fix, outcome, messages.evidence.inspected));
    } catch (error) {
      if (!(error instanceof QueryError && (error.isCausedByData || BAD_EXPRESSION.test(error.type)))) throw error;
    }
    return some.length === 1 ? some : null;
  });
}

const changesTargetColumn = (patch: Patch): boolean =>
  patch.some((one) => one.kind === 'column' || (one.kind === 'retype' && 'targetColumn' in one.holder));

/** The attempts whose change to a column the `original` flow's table does not allow, each with the reason. */
async function findVetoed(
  original: Flow,
  evidence: Evidence,
  attempts: readonly Attempt[],
  veto: Veto,
): Promise<Map<Attempt, string>> {
  const vetoed = new Map<Attempt, string>();
  for (const change of columnChanges(original.target, patched(evidence, attempts).target, () => '')) {
    const reason = await veto(change);
    if (!reason) continue;
    for (const attempt of attempts.filter(({ fix, patch }) => fix.output === change.name && changesTargetColumn(patch)))
      vetoed.set(attempt, withWayForward(change, reason, attempt.fix));
  }
  return vetoed;
}

/** Without a view there is no SELECT to edit, and the defaults of a source are never edited. */
function isPossible(patch: Patch, { mapping, target }: Flow): boolean {
  return patch.every((operation) => {
    const script = siteOf(operation)?.script;
    if (!script) return true;
    if (script.column === null) return mapping.kind === 'view' || operation.kind !== 'replace';
    return findColumn(target, script.column)?.defaultExpression === script.text;
  });
}

const editsText = (patch: Patch): boolean => patch.some(({ kind }) => kind === 'replace');

/** The next patch of each open fix, but for those that would edit the same text as one that is chosen or attempted. */
function nextAttempts(untried: ReadonlyMap<Fix, readonly Patch[]>, chosen: readonly Attempt[]): Attempt[] {
  const attempts: Attempt[] = [];
  for (const [fix, [patch]] of untried) {
    if (!patch) continue;
    const clashes = ({ patch: other }: Attempt): boolean =>
      (editsText(patch) || editsText(other)) && conflict(patch, other);
    if (!chosen.some(clashes) && !attempts.some(clashes)) attempts.push({ fix, patch });
  }
  return attempts;
}

/**
 * Finds for each fix the first of its patches that works on every inspected message, made-up ones too, and that the
 * `original` flow's table allows. Each round tries the next patch of all the open fixes together.
 */
export async function choosePatches(
  original: Flow,
  inspection: Inspection,
  fixes: readonly Fix[],
  veto: Veto,
): Promise<Choice> {
  const { evidence, schema } = inspection;
  const patchesOf = (fix: Fix): Patch[] => fix.patches.filter((patch) => isPossible(patch, evidence.flow));
  const untried = new Map(fixes.map((fix) => [fix, patchesOf(fix)]));
  const chosen: Attempt[] = [];
  const firstVetoes = new Map<Fix, string>();

  for (;;) {
    for (const [fix, patches] of untried) {
      if (patches.length > 0 || !fix.lastResort) continue;
      untried.delete(fix);
      untried.set(fix.lastResort, patchesOf(fix.lastResort));
    }
    const attempts = nextAttempts(untried, chosen);
    if (attempts.length === 0) break;
    const failing = new Set([
      ...(schema ? await findFailing(evidence, attempts, schema) : []),
      ...(await findFailing(evidence, attempts, inspection)),
    ]);
    const working = attempts.filter((attempt) => !failing.has(attempt));
    const vetoed = await findVetoed(original, evidence, working, veto);
    for (const [{ fix }, reason] of vetoed) if (!firstVetoes.has(fix)) firstVetoes.set(fix, reason);
    for (const attempt of attempts) {
      const { fix } = attempt;
      if (failing.has(attempt) || vetoed.has(attempt)) {
        untried.set(fix, untried.get(fix)?.slice(1) ?? []);
      } else {
        untried.delete(fix);
        chosen.push(attempt);
      }
    }
  }

  // New columns are added in the order of their fixes, whichever round chose them.
  const inOrder = chosen.toSorted((left, right) => fixes.indexOf(left.fix) - fixes.indexOf(right.fix));
  return {
    flow: patched(evidence, inOrder),
    done: inOrder.map(({ fix }) => fix),
    failed: new Map([...untried.keys()].map((fix) => [fix, firstVetoes.get(fix) ?? fix.otherwise])),
  };
}
