import type { FlowList, ListedFlow } from '../model/finding.js';
import { type FlowReport, failsRun, type Report } from '../model/finding.js';
import { printable } from '../model/text.js';
import {
  cellsOf,
  coverageOf,
  FLOW_HEADINGS,
  headline,
  linesOf,
  NOT_COVERED,
  type ReportOptions,
  titleOf,
  uncheckedReason,
  unverifiedOf,
  worstFirst,
} from './wording.js';

const LEVELS = { error: 'error', warning: 'warning', info: 'notice' } as const;

/** A workflow command of GitHub Actions. */
function annotation(level: string, title: string, lines: readonly string[]): string {
  const message = lines.map((line) => printable(line).replaceAll('%', '%25')).join('%0A');
  return `::${level} title=${printable(title).replace(/[%:,]/g, encodeURIComponent)}::${message}\n`;
}

function flowAnnotations(flow: FlowReport, { failOn, now }: ReportOptions): string[] {
  const title = titleOf(flow);
  const isPartial = flow.status === 'ok' && unverifiedOf(flow) !== '';
  return [
    ...(isPartial ? [annotation('notice', `${title} is verified in part`, [coverageOf(flow)])] : []),
    ...(flow.status === 'unchecked' ? [annotation('error', `${title} is unchecked`, [uncheckedReason(flow)])] : []),
    ...flow.findings
      .filter((finding) => failsRun(finding, failOn))
      .map((finding) =>
        annotation(LEVELS[finding.severity], `${finding.rule} in ${title}`, linesOf(finding, flow, now)),
      ),
  ];
}

export function githubReport(report: Report, options: ReportOptions): string {
  return `${worstFirst(report)
    .flatMap((flow) => flowAnnotations(flow, options))
    .join('')}${headline(report)}\n`;
}

export function githubFlows({ flows, uncovered }: FlowList): string {
  const linesOf = (flow: ListedFlow): string[] =>
    cellsOf(flow).map((cell, index) => `${FLOW_HEADINGS[index]}: ${cell ?? 'none'}`);
  return [
    ...flows.map((flow) => annotation('notice', titleOf(flow), linesOf(flow))),
    ...uncovered.map(({ name, reason }) => annotation('notice', `${NOT_COVERED}: ${name}`, [reason])),
  ].join('');
}
