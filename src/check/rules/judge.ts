import { type Finding, RULE_IDS, SEVERITIES, subjectOf } from '../../model/finding.js';
import { shownName } from '../../model/flow.js';
import { startsWith } from '../../model/path.js';
import { command } from '../../model/remedy.js';
import { fullName } from '../../model/table.js';
import { countOf, NO_MESSAGES, seriesOf, type Tally } from '../../model/tally.js';
import { compareText } from '../../model/text.js';
import type { Evidence } from '../measure/evidence.js';
import { observe } from './by-schema.js';
import { misreadField, versionBehind } from './by-writers.js';
import type { Invocation } from './invocation.js';
import { completeCommand, withRebuild } from './invocation.js';
import { malformedMessage } from './malformed-message.js';
import { missingAsDefault } from './missing-as-default.js';
import { needsBackfill } from './needs-backfill.js';
import { newField } from './new-field.js';
import { noMessages } from './no-messages.js';
import { positionalTuple } from './positional-tuple.js';
import { possibleRename } from './possible-rename.js';
import { presenceDrop } from './presence-drop.js';
import { rowGap } from './row-gap.js';
import { rowsDoubled } from './rows-doubled.js';
import { rowsDropped } from './rows-dropped.js';
import { rowsFiltered } from './rows-filtered.js';
import type { Observation, Rule } from './rule.js';
import { typeMismatch } from './type-mismatch.js';
import { unfedColumn } from './unfed-column.js';
import { unfilledColumn } from './unfilled-column.js';
import { unroutedMessages } from './unrouted-messages.js';
import { unstoredOutput } from './unstored-output.js';
import { unverifiedColumn } from './unverified-column.js';
import { valueLoss } from './value-loss.js';
import { vanishedField } from './vanished-field.js';
import { viewThrows } from './view-throws.js';

const RULES: readonly Rule[] = [
  viewThrows,
  rowGap,
  rowsFiltered,
  rowsDropped,
  rowsDoubled,
  possibleRename,
  valueLoss,
  unfilledColumn,
  misreadField('value-loss'),
  typeMismatch,
  misreadField('type-mismatch'),
  presenceDrop,
  positionalTuple,
  unstoredOutput,
  newField,
  vanishedField,
  malformedMessage,
  unroutedMessages,
  noMessages,
  missingAsDefault,
  unfedColumn,
  unverifiedColumn,
  needsBackfill,
];

/** An accepted finding returns once its odds have grown by more than this factor. */
const GROWTH = 2;

/** A finding that is open, with the rule and the observation that it came from. */
export interface Judgement {
  readonly rule: Rule;
  readonly seen: Observation & { readonly key: string };
  readonly finding: Finding;
}

export const isoTime = (seconds: number): string => new Date(seconds * 1000).toISOString().replace('.000', '');

/** An observation's share of the messages, as the baseline stores it. */
export const shareOf = ({ tally, outOf }: Observation, { inspected }: Evidence): number =>
  Math.min(1, countOf(tally ?? NO_MESSAGES) / Math.max(1, outOf ?? inspected));

/** Odds have no ceiling, so a finding that was accepted in most messages can return too. */
const hasOutgrown = (share: number, accepted: number): boolean =>
  share * (1 - accepted) > GROWTH * accepted * (1 - share) + Number.EPSILON;

/** Views that write to one target share its baseline, so their keys end in the view's name. */
const writerSuffix = ({ flow }: Evidence): string => (flow.otherWriters.length > 0 ? `:${fullName(flow.mapping)}` : '');

/** The observations of a rule that neither the config nor the baseline has put aside, each with its key in the baseline. */
export function openObservations<Seen extends Observation>(
  rule: Rule<Seen>,
  evidence: Evidence,
  schema?: Evidence,
): (Seen & { key: string })[] {
  const { settings, baseline } = evidence.review;
  const accepted = new Map(baseline?.findings.map(({ key, share }) => [key, share]));
  const taken = new Set<string>();
  const suffix = writerSuffix(evidence);
  return observe(rule, evidence, schema)
    .toSorted((left, right) => compareText(left.column ?? '', right.column ?? ''))
    .map((seen) => {
      const subject = subjectOf(seen) || seen.qualifier;
      let key = subject ? `${rule.id}:${subject}` : rule.id;
      // Two columns can read one path.
      while (taken.has(key)) key += `:${seen.column ?? 'again'}`;
      taken.add(key);
      return { ...seen, key: key + suffix };
    })
    .filter((seen) => {
      const { key, path, column } = seen;
      const isIgnored = settings.ignore.some(
        (entry) =>
          entry.rule === rule.id &&
          (!entry.path || (path && startsWith(path, entry.path))) &&
          (!entry.column || entry.column === column),
      );
      // A key with no view's name holds for every view of the target.
      const recorded = accepted.get(key) ?? accepted.get(key.slice(0, key.length - suffix.length));
      const share = (rule.acceptance ?? 'by-share') === 'by-share' ? recorded : undefined;
      return !isIgnored && (share === undefined || hasOutgrown(shareOf(seen, evidence), share));
    });
}

/** A tally that was got by subtraction has no times of its own, so it takes those of its slices. */
function timesOf(tally: Tally, { documents, messages }: Evidence): readonly (number | null)[] {
  if (tally.first !== null || messages.timeColumn === null) return [tally.first, tally.last];
  const times = [...tally.counts.keys()].flatMap((code) => documents[0]?.profile.times.get(code) ?? []);
  return times.length > 0 ? [Math.min(...times), Math.max(...times)] : [];
}

function breakDown(tally: Tally, labels: readonly string[]): Record<string, number> {
  const counts = ['(other)', ...labels].map(
    (label, index) => [label, countOf(tally, (slice) => slice.label === index)] as const,
  );
  return Object.fromEntries(counts.filter(([, count]) => count > 0));
}

function toFinding(
  rule: Rule,
  seen: Observation & { key: string },
  evidence: Evidence,
  invocation: Invocation,
): Finding {
  const { window, flow, messages } = evidence;
  const tally = seen.tally ?? NO_MESSAGES;
  const severity = seen.severity ?? rule.severity;
  const [first = null, last = null] = seen.knows === 'count' ? [] : timesOf(tally, evidence);
  const id = `${fullName(shownName(flow.target))}:${seen.key}`;
  const canAccept = rule.acceptance !== 'never' && severity !== 'info';
  const version = versionBehind(tally, evidence);
  return {
    id,
    rule: rule.id,
    severity,
    path: seen.path ?? null,
    ...(seen.to && { to: seen.to }),
    column: seen.column ?? null,
    count: countOf(tally),
    countExact: !seen.isEstimate && !(rule.id !== 'new-field' && messages.writers?.some(({ isRough }) => isRough)),
    ...(seen.isOfWholeWindow && { isOfWholeWindow: true }),
    ...(seen.outOf !== undefined && { outOf: seen.outOf }),
    firstSeen: first === null ? null : isoTime(first),
    lastSeen: last === null ? null : isoTime(last),
    example: tally.example,
    location: tally.location,
    ...(window.labels.length > 0 && { by: seen.knows ? {} : breakDown(tally, window.labels) }),
    ...(messages.timeColumn !== null && tally.counts.size > 0 && seen.knows !== 'count' && { series: seriesOf(tally) }),
    ...(version && { schemaVersion: version }),
    message: version ? `${seen.message} (${version})` : seen.message,
    detail: seen.detail ?? null,
    fix:
      seen.fix?.kind === 'command'
        ? completeCommand(withRebuild(seen.fix, evidence.flow, seen.column), invocation)
        : (seen.fix ?? null),
    accept: canAccept ? completeCommand(command('accept', '--finding', id), invocation) : null,
  };
}

const worstFirst = ({ finding: left }: Judgement, { finding: right }: Judgement): number =>
  SEVERITIES.indexOf(left.severity) - SEVERITIES.indexOf(right.severity) ||
  RULE_IDS.indexOf(left.rule) - RULE_IDS.indexOf(right.rule) ||
  right.count - left.count ||
  compareText(left.id, right.id);

/** Runs every rule on a flow's evidence, and on that of its schema where there is one beside it. Worst first. */
export function judge(invocation: Invocation, evidence: Evidence, schema?: Evidence): Judgement[] {
  return RULES.flatMap((rule) =>
    openObservations(rule, evidence, schema).map((seen) => ({
      rule,
      seen,
      finding: toFinding(rule, seen, evidence, invocation),
    })),
  ).sort(worstFirst);
}
