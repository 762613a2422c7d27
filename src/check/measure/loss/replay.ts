// Runs the view's real expressions over the messages, to see what they lose and where they throw.

import { isDataError, QueryError } from '../../../clickhouse/errors.js';
import { distinctBy } from '../../../model/distinct.js';
import { byHalves } from '../../../model/halves.js';
import { emptyNode, growNode, nodesUnder, type ProfileNode, record } from '../../../model/profile.js';
import type { Table } from '../../../model/table.js';
import type { Tally } from '../../../model/tally.js';
import { quoteString } from '../../../sql/quote.js';
import { formatType, isNullable, parseType } from '../../../sql/types.js';
import { perMessage } from '../../view/enclose.js';
import type { Output, ViewReading } from '../../view/read-view.js';
import { withNullsForErrors } from '../../view/throwing.js';
import type { Profiled } from '../document.js';
import { ask } from '../probes.js';
import type { Profile } from '../profile/profile.js';
import type { Scan } from '../scan.js';
import { settledChecks } from '../shapes/settled.js';
import { type Blank, gapsIn } from './blanks.js';
import { type Answered, type Check, evaluation, type LossProbe, questionsFor } from './checks.js';
import { withoutEmptyText } from './empty-text.js';
import { UNEQUAL_LISTS } from './nested.js';
import { withSmallTimesSettled } from './small-times.js';
import { VERDICT } from './verdict.js';
import type { Words } from './words.js';

export interface Loss extends LossProbe {
  readonly verdict: 'lost' | 'mismatched';
  readonly tally: Tally;
}

export interface Throw {
  readonly output: Output;
  /** ClickHouse's name for the error. */
  readonly error: string;
  /** About which messages; `null` where they could not be told. */
  readonly tally: Tally | null;
  /** SQL that picks those messages. */
  readonly sql?: string;
}

export interface ReplayResult {
  readonly losses: readonly Loss[];
  readonly throws: readonly Throw[];
}

/** A replay's result, with what it shows of the outputs that cannot be compared with the message. */
export interface Replayed extends ReplayResult {
  readonly blanks: readonly Blank[];
  readonly words: readonly Words[];
  readonly unjudged: readonly Output[];
}

function findThrowing(scan: Scan, outputs: readonly Output[]): Promise<Omit<Throw, 'tally'>[]> {
  return byHalves(outputs, async (some) => {
    try {
      await ask(scan, some.flatMap(evaluation));
      return [];
    } catch (error) {
      if (!isDataError(error)) throw error;
      return some.length === 1 ? some.map((output) => ({ output, error: error.type })) : null;
    }
  });
}

/** Counts with a variant of the expression that gives NULL in place of an error. */
async function countThrows(
  scan: Scan,
  { term, column, enclosures, value }: Output,
): Promise<Pick<Throw, 'tally' | 'sql'>> {
  const type = column && parseType(column.type);
  if (!term.isReplayable || type?.kind !== 'scalar') return { tally: null };
  const bare = quoteString(formatType({ ...type, nullable: false, lowCardinality: false }));
  const failed = `isNull(accurateCastOrNull(${withNullsForErrors(term)}, ${bare}))`;
  // Where NULL is a fair value too, only a value that is there can have failed.
  const raw = value.kind === 'field' ? value.raws[0] : undefined;
  const isThere =
    isNullable(type) && value.kind === 'field' && value.whenMissing === 'null' && raw
      ? ` AND ${raw} NOT IN ('', 'null')`
      : '';
  const sql = perMessage(failed + isThere, enclosures);
  try {
    const [[, answers] = []] = await ask(scan, [{ sql, example: enclosures.length === 0 ? raw : undefined }]);
    return { tally: answers?.get(1) ?? null, sql };
  } catch (error) {
    // The variant is built without knowing the types, so the server may refuse it.
    if (error instanceof QueryError) return { tally: null };
    throw error;
  }
}

function sortAnswers(answered: Answered): Omit<Replayed, 'unjudged'> {
  const [losses, throws, blanks, words]: [Loss[], Throw[], Blank[], Words[]] = [[], [], [], []];
  for (const [check, answers] of answered) {
    const tallies = [...answers.values()];
    if (check.kind === 'blank') blanks.push({ ...check, ...gapsIn(answers) });
    if (check.kind === 'word') words.push({ ...check, answers });
    if (check.kind === 'lengths') throws.push(...tallies.map((tally) => ({ ...check, error: UNEQUAL_LISTS, tally })));
    if (check.kind !== 'loss') continue;
    for (const [answer, tally] of answers)
      losses.push({ ...check, tally, verdict: answer === VERDICT.lost ? 'lost' : 'mismatched' });
  }
  return { losses, throws, blanks, words };
}

interface Outcome {
  readonly answered: Answered;
  readonly throws: readonly Throw[];
}

/** Asks the checks. Where that throws, it finds the outputs that do, and asks about the rest. */
async function run(scan: Scan, checks: readonly Check[]): Promise<Outcome> {
  try {
    return { answered: await ask(scan, checks), throws: [] };
  } catch (error) {
    if (!isDataError(error)) throw error;
    const throwing = await findThrowing(scan, [...new Set(checks.map(({ output }) => output))]);
    if (throwing.length === 0) throw error;
    const throws: Throw[] = [];
    for (const one of throwing) throws.push({ ...one, ...(await countThrows(scan, one.output)) });
    // The lengths of a Nested structure take another output too, which may be one that throws.
    const rest = checks.filter(
      ({ kind, output }) => kind !== 'lengths' && !throws.some((one) => one.output === output),
    );
    return { answered: await ask(scan, rest), throws };
  }
}

type Profiles = readonly Pick<Profiled, 'document' | 'profile'>[];

/** The paths and kinds that the messages have, with all those that the admitted ones may have. */
function worstCase({ root, admitted }: Profile): ProfileNode {
  if (!admitted) return root;
  const both = emptyNode([]);
  for (const { path, kinds } of [...nodesUnder(root), ...nodesUnder(admitted.bounds)])
    for (const [kind, tally] of kinds) record(growNode(both, path), kind, tally);
  return both;
}

/** Replays these outputs, leaving out what the profiles already prove. */
export async function replay(
  scan: Scan,
  source: Table,
  reading: ViewReading,
  outputs: readonly Output[],
  profiles: Profiles,
): Promise<Replayed> {
  const roots = new Map(profiles.map(({ document, profile }) => [document.sql, worstCase(profile)]));
  const { checks, unjudged } = await questionsFor(scan, source, reading, outputs, ({ sql }) => roots.get(sql));
  const [main] = profiles;
  const admitted = main?.profile.admitted;
  const runUnsettled = async (): Promise<Outcome & { settled: Set<Check> }> => {
    const settled = admitted ? await settledChecks(scan, reading, checks, main.document, admitted) : new Set<Check>();
    const open = checks.filter((check) => !settled.has(check));
    return { ...(await run(scan, open)), settled };
  };
  // The few refused messages get every check, so that they need not wait to learn which ones are settled.
  const [onAll, onRefused] = await Promise.all([
    runUnsettled(),
    run(scan.where(...(admitted?.refused ?? [])), admitted?.refused ? checks : []),
  ]);
  const throws = distinctBy([...onAll.throws, ...onRefused.throws], ({ output }) => String(outputs.indexOf(output)));
  const answers = new Map([...onAll.answered, ...onRefused.answered.filter(([check]) => onAll.settled.has(check))]);
  const answered = checks.flatMap((check) => {
    const own = answers.get(check);
    return own && !throws.some(({ output }) => output === check.output) ? [[check, own] as const] : [];
  });
  const sorted = sortAnswers(await withoutEmptyText(scan, await withSmallTimesSettled(scan, answered)));
  return { ...sorted, throws: [...sorted.throws, ...throws], unjudged };
}
