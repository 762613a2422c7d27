import type { FlowShape, Uncovered } from './flow.js';
import { formatPath, type Path } from './path.js';
import type { Command, Remedy } from './remedy.js';
import { compareText } from './text.js';

export const RULE_IDS = [
  'broken-flow',
  'view-throws',
  'row-gap',
  'rows-filtered',
  'rows-dropped',
  'rows-doubled',
  'possible-rename',
  'value-loss',
  'type-mismatch',
  'presence-drop',
  'positional-tuple',
  'unstored-output',
  'new-field',
  'vanished-field',
  'malformed-message',
  'unrouted-messages',
  'no-messages',
  'missing-as-default',
  'unfed-column',
  'unverified-column',
  'needs-backfill',
] as const;
export type RuleId = (typeof RULE_IDS)[number];

/** Worst first. */
export const SEVERITIES = ['error', 'warning', 'info'] as const;
export type Severity = (typeof SEVERITIES)[number];
export type FailOn = Severity | 'never';

export interface Finding {
  /** `target:rule:path`. It stays the same from run to run, and is unique in a report. */
  readonly id: string;
  readonly rule: RuleId;
  readonly severity: Severity;
  readonly path: Path | null;
  /** The new path of a renamed key. */
  readonly to?: Path;
  readonly column: string | null;
  /** Inspected messages, not occurrences. 0 for a finding that is not about messages. */
  readonly count: number;
  readonly countExact: boolean;
  /** The count is of all the window's messages, however few of them were inspected. */
  readonly isOfWholeWindow?: boolean;
  /** What the count is a part of, where that includes messages that the view leaves out. */
  readonly outOf?: number;
  /** ISO 8601 in UTC, by load time. */
  readonly firstSeen: string | null;
  readonly lastSeen: string | null;
  /** A message value, only with `--show-values`. */
  readonly example: string | null;
  /** Where one such message is, as in `partition 3, offset 750000` or `line 2`. */
  readonly location: string | null;
  /** The count for each value of the `--by` column. */
  readonly by?: Readonly<Record<string, number>>;
  /** The count in each period of the flow's `timeline`. */
  readonly series?: readonly number[];
  /** The earliest version of a registry's schema among its messages, as in `version 2 of orders-value, id 17`. */
  readonly schemaVersion?: string;
  /** What is wrong, with no count or time, as in `user_id is stored as 0`. */
  readonly message: string;
  /** Why, or what else to know. */
  readonly detail: string | null;
  readonly fix: Remedy | null;
  /** The command that accepts the finding as it is, where that makes sense. */
  readonly accept: Command | null;
}

/** Periods of equal length over the inspected messages. */
interface Timeline {
  readonly start: string;
  readonly periodSeconds: number;
  readonly inspected: readonly number[];
}

/** A flow's chain, with `null` for a link that it lacks. */
export interface FlowNames {
  readonly topic: string | null;
  readonly source: string | null;
  readonly view: string | null;
  readonly target: string | null;
}

/** A flow as `drift flows` lists it. */
export interface ListedFlow extends FlowNames {
  /** `broken` where a link is missing. */
  readonly shape: FlowShape | 'broken';
  /** The table that its messages would be read from, or else what has to be given. */
  readonly messagesFrom: string | null;
}

export interface FlowList {
  readonly flows: readonly ListedFlow[];
  readonly uncovered: readonly Uncovered[];
}

const sortKey = ({ target, topic }: FlowNames): string => target ?? `\uffff${topic}`;

/** A flow with no target comes last. */
export const byTarget = (left: FlowNames, right: FlowNames): number => compareText(sortKey(left), sortKey(right));

/** Something that may be a loss, and that the evidence cannot tell from a harmless state. */
export interface Doubt {
  /** What is not verified, as in `why the join leaves out 40 messages`. */
  readonly question: string;
  readonly column: string | null;
  readonly count: number;
}

export interface FlowReport extends FlowNames {
  /** `drift` where a finding is a warning or an error. */
  readonly status: 'ok' | 'drift' | 'unchecked';
  readonly reason: string | null;
  /** All the messages of the window, and those of them that give a row. */
  readonly received: number;
  readonly admitted: number;
  /** Those that the view's filter lets through, whether or not a join or an empty list then leaves them without a row. */
  readonly messages: number;
  readonly inspected: number;
  /** Which messages, as in `last 24h by _row_created` or `sample orders.ndjson`. */
  readonly window: string | null;
  readonly timeline: Timeline | null;
  /** What was not checked, and why. */
  readonly notes: readonly string[];
  /** Rows may be lost unseen, for a reason that the notes give. */
  readonly hasUnverifiedRows?: boolean;
  /** Missing where there is none. */
  readonly doubts?: readonly Doubt[];
  readonly hasBaseline: boolean;
  /** Worst first. */
  readonly findings: readonly Finding[];
}

export interface Report {
  readonly version: 1;
  readonly flows: readonly FlowReport[];
  /** The targets whose fields count as new for lack of a baseline, and the command that starts one. */
  readonly missingBaseline?: { readonly targets: readonly string[]; readonly command: Command };
}

export const failsRun = (finding: Finding, failOn: FailOn): boolean =>
  failOn !== 'never' && SEVERITIES.indexOf(finding.severity) <= SEVERITIES.indexOf(failOn);

/** What a finding is about: its dotted path, or else its column. */
export const subjectOf = ({ path, column }: Partial<Pick<Finding, 'path' | 'column'>>): string =>
  path?.length ? formatPath(path) : (column ?? '');
