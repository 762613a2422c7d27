// What every format says alike. Nothing here is escaped yet.

import type { ListedFlow } from '../model/finding.js';
import {
  type FailOn,
  type Finding,
  type FlowNames,
  type FlowReport,
  type Report,
  SEVERITIES,
} from '../model/finding.js';
import { formatRemedy } from '../model/remedy.js';
import { formatCount, formatShare, listSome, plural } from '../model/text.js';

export interface ReportOptions {
  readonly failOn: FailOn;
  /** When the report was made. */
  readonly now: Date;
  /** Only the text report has colour. */
  readonly color?: boolean;
  /** The terminal's width, where the text report goes to one. */
  readonly width?: number;
}

/** Worst first. */
const VERDICTS = ['losing data', 'unchecked', 'review', 'ok'] as const;
export type FlowVerdict = (typeof VERDICTS)[number];

export const NO_FLOWS = 'No flows';

const DAY_MS = 86_400_000;

export function verdictOf(flow: FlowReport): FlowVerdict {
  if (flow.status === 'unchecked') return 'unchecked';
  if (flow.status === 'ok') return 'ok';
  return flow.findings.some(({ severity }) => severity === 'error') ? 'losing data' : 'review';
}

export function worstFirst({ flows }: Report): FlowReport[] {
  return VERDICTS.flatMap((verdict) => flows.filter((flow) => verdictOf(flow) === verdict));
}

/** As in `3 flows: 1 losing data, 1 to review, 1 ok`. */
export function headline({ flows }: Report): string {
  const counts = VERDICTS.flatMap((verdict) => {
    const count = flows.filter((flow) => verdictOf(flow) === verdict).length;
    return count > 0 ? [`${formatCount(count)} ${verdict === 'review' ? 'to review' : verdict}`] : [];
  });
  return flows.length > 0 ? `${plural(flows.length, 'flow')}: ${counts.join(', ')}` : NO_FLOWS;
}

/** The window, where the flows agree on it. */
export function sharedWindow({ flows }: Report): string | null {
  const [window = null, other] = new Set(flows.flatMap((flow) => flow.window ?? []));
  return other === undefined ? window : null;
}

export function titleOf({ topic, source, view, target }: FlowNames): string {
  if (topic && target) return `${topic} → ${target}`;
  return target ?? topic ?? source ?? view ?? 'a Kafka table';
}

export const LINKS = ['topic', 'source', 'view', 'target'] as const;

/** The headings of a list of flows, and below, a flow's cells under them. */
export const FLOW_HEADINGS = [...LINKS, 'shape', 'messages'] as const;

export const cellsOf = (flow: ListedFlow): (string | null)[] => [
  ...LINKS.map((link) => flow[link]),
  flow.shape,
  flow.messagesFrom,
];

export const NOT_COVERED = 'Not covered';

/** How many messages were looked at. It is empty where an unchecked or broken flow never got that far. */
function messagesOf({ status, window, received, admitted, messages, inspected }: FlowReport): string {
  if (inspected === 0 && (status === 'unchecked' || window === null)) return '';
  if (admitted < received) {
    const part = `${formatCount(admitted)} of ${plural(received, 'message')} admitted`;
    return inspected < messages ? `${part}, ${formatCount(inspected)} inspected` : part;
  }
  const all = plural(messages, 'message');
  return inspected < messages ? `inspected ${formatCount(inspected)} of ${all}` : all;
}

const MOST_DOUBTS = 3;

/** As in `2 columns not verified, nor why the join leaves out 40 messages`; empty where all is verified. */
export function unverifiedOf({ findings, hasUnverifiedRows, doubts = [] }: FlowReport): string {
  const columns = findings.filter(({ rule }) => rule === 'unverified-column').length;
  const parts = [columns > 0 && plural(columns, 'column'), hasUnverifiedRows && 'row count']
    .filter(Boolean)
    .join(' and ');
  const questions = listSome(
    doubts.map(({ question }) => question),
    MOST_DOUBTS,
  );
  if (!parts) return questions && `not verified: ${questions}`;
  return `${parts} not verified${questions && `, nor ${questions}`}`;
}

/** What the verdict rests on: the messages, and what it says little about. */
export const coverageOf = (flow: FlowReport): string =>
  [messagesOf(flow), unverifiedOf(flow)].filter(Boolean).join(', ');

export const uncheckedReason = (flow: FlowReport): string => flow.reason ?? 'no reason was given';

export const formatTime = (time: Date): string => `${time.toISOString().slice(0, 16).replace('T', ' ')} UTC`;

/** What a finding's count is a part of. */
export const totalOf = ({ isOfWholeWindow, outOf }: Finding, flow: FlowReport): number =>
  outOf ?? (isOfWholeWindow ? flow.messages : flow.inspected);

function shareOf(finding: Finding, flow: FlowReport): string {
  const total = totalOf(finding, flow);
  if (finding.count === 0 || total === 0) return '';
  const share = formatShare(finding.count, total);
  return ` in ${finding.countExact ? '' : 'about '}${share.startsWith('<') ? plural(finding.count, 'message') : share}`;
}

/** What was there from the start of the window began at some unknown time before it, so it gets no `since`. */
function periodOf({ firstSeen, lastSeen }: Finding, { timeline }: FlowReport, now: Date): string {
  if (!firstSeen || !lastSeen || !timeline) return '';
  const periodAt = (time: string): number =>
    Math.floor((Date.parse(time) - Date.parse(timeline.start)) / (timeline.periodSeconds * 1000));
  const brief = (time: string): string => {
    const age = now.getTime() - Date.parse(time);
    return formatTime(new Date(time)).slice(age >= 0 && age < DAY_MS ? 'YYYY-MM-DD '.length : 0);
  };
  const began = periodAt(firstSeen) > timeline.inspected.findIndex(Boolean);
  const ended = periodAt(lastSeen) < timeline.inspected.findLastIndex(Boolean) - 1;
  const [first, last] = [brief(firstSeen), brief(lastSeen)];
  if (!ended) return began ? ` since ${first}` : '';
  if (!began) return ` until ${last}`;
  return first === last ? ` at ${first}` : ` from ${first.replace(' UTC', '')} to ${last}`;
}

/** What is wrong, how much and since when. */
export function statementOf(finding: Finding, flow: FlowReport, now: Date): string {
  return finding.message + shareOf(finding, flow) + periodOf(finding, flow, now);
}

/** Why, where to look, and what to do where that is not a command. */
export function detailsOf({ detail, location, by = {}, example, fix }: Finding): string[] {
  const groups = Object.entries(by)
    .sort(([, left], [, right]) => right - left)
    .map(([label, count]) => `${label || '(empty)'} (${formatCount(count)})`);
  return [
    [detail, location && `see ${location}`].filter(Boolean).join('; '),
    groups.length > 0 ? `from ${listSome(groups)}` : '',
    example === null ? '' : `for example ${example}`,
    fix?.kind === 'advice' ? fix.text : '',
  ].filter(Boolean);
}

interface Action {
  /** Empty where there is no choice to make. */
  readonly label: string;
  readonly command: string;
}

export function actionsOf({ fix, accept }: Finding): Action[] {
  return [
    ...(fix?.kind === 'command' ? [{ label: accept ? (fix.label ?? 'fix') : '', command: formatRemedy(fix) }] : []),
    ...(accept ? [{ label: 'leave', command: formatRemedy(accept) }] : []),
  ];
}

/** A finding in full, as plain lines. */
export function linesOf(finding: Finding, flow: FlowReport, now: Date): string[] {
  const actions = actionsOf(finding).map(({ label, command }) => (label ? `${label}: ${command}` : command));
  return [statementOf(finding, flow, now), ...detailsOf(finding), ...actions];
}

/** The findings by severity and rule, worst first. */
export function groupsOf({ findings }: FlowReport): Finding[][] {
  return SEVERITIES.flatMap((severity) => {
    const alike = findings.filter((finding) => finding.severity === severity);
    return [...new Set(alike.map(({ rule }) => rule))].map((rule) => alike.filter((finding) => finding.rule === rule));
  });
}

/** How to start a baseline, where the lack of one is why fields are reported. */
export function baselineHint({ missingBaseline }: Report): { text: string; command: string } | null {
  if (!missingBaseline) return null;
  const { targets, command } = missingBaseline;
  const subject = targets.length > 1 ? `${formatCount(targets.length)} flows have` : `${targets[0]} has`;
  return {
    text: `${subject} no baseline, so every unread field is new. To start one:`,
    command: formatRemedy(command),
  };
}
