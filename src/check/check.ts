import { namesOf } from '../catalog/select.js';
import { messageOf } from '../model/error.js';
import { byTarget, type Finding, type FlowReport, type Report } from '../model/finding.js';
import { type Flow, shownName } from '../model/flow.js';
import { tallyOf } from '../model/profile.js';
import { command } from '../model/remedy.js';
import { fullName } from '../model/table.js';
import { countOf, seriesOf } from '../model/tally.js';
import { Health, NOTHING_SEEN } from './health.js';
import type { Evidence } from './measure/evidence.js';
import { doubtsIn } from './rules/doubts.js';
import { optionsFor } from './rules/invocation.js';
import { isoTime, judge } from './rules/judge.js';
import type { Inspection } from './run/inspect.js';
import { inspectFlow, invocationFor, withinTimeout } from './run/inspect.js';
import { forEachFlow, type Run, requireFlows, withRun } from './run/run.js';
import type { ScanOptions } from './run/scan-options.js';

export interface CheckOptions extends ScanOptions {
  /** A column of the source to break each finding down by. */
  readonly by?: string;
  /** Include example values. Without it no message value is in the report. */
  readonly showValues?: boolean;
}

/** Why a flow that was measured must still not be called clean. */
function whyUnchecked(
  { evidence, schema }: Omit<Inspection, 'scan'>,
  findings: readonly Finding[],
  isNamed: boolean,
): string | null {
  const { window, documents, filtering, rejections } = evidence;
  const empty = findings.find(({ rule }) => rule === 'no-messages');
  const isExplained =
    filtering?.isQuiet ||
    findings.some(({ rule }) => rule === 'rows-filtered') ||
    rejections.some(({ cause }) => cause === 'schema');
  if (window.messages === 0 && isNamed && !isExplained) return empty?.message ?? 'the window is empty';
  const isClean = findings.every(({ severity }) => severity === 'info');
  const [opaque] = [evidence, schema?.evidence].flatMap(
    (one) => one?.messages.writers?.flatMap(({ doubts }) => doubts) ?? [],
  );
  return (isClean && (documents.find(({ profile }) => !profile.isComplete)?.profile.notes.at(-1) ?? opaque)) || null;
}

/** Only the sorts show what a join or an empty list leaves out, and under a cap they are a sample. */
function countsOf({
  window,
  inspected,
  filtering,
  reading,
  messages,
}: Evidence): Pick<FlowReport, 'received' | 'admitted' | 'messages' | 'inspected'> {
  if (messages.shape) return { received: 0, admitted: 0, messages: 0, inspected: 0 };
  // Messages keep arriving between one query and the next.
  const passed = Math.max(window.messages, inspected);
  const received = window.received + passed - window.messages;
  const seen = filtering && (reading.joinsTables || !reading.isRowForRow) ? countOf(filtering.seen) : 0;
  const admitted = filtering && seen > 0 ? Math.round(received * (1 - countOf(filtering.leftOut) / seen)) : passed;
  return { received, admitted, messages: passed, inspected };
}

function reportOn(run: Run, { evidence, schema }: Inspection): FlowReport {
  const { flow, window, documents, notes, review, filtering } = evidence;
  const { description, timeColumn } = evidence.messages;
  const findings = judge(invocationFor(run, flow), evidence, schema?.evidence).map(({ finding }) => finding);
  const reason = whyUnchecked({ evidence, schema }, findings, Boolean(run.options.topic?.length));
  const hasUnverifiedRows =
    evidence.storedRows?.mayHideGap || Boolean(filtering?.notes.length) || evidence.dropped === null;
  const doubts = doubtsIn(evidence);
  const root = timeColumn === null ? undefined : documents[0]?.profile.root;
  return {
    ...namesOf(flow),
    status: reason ? 'unchecked' : findings.some(({ severity }) => severity !== 'info') ? 'drift' : 'ok',
    reason,
    ...countsOf(evidence),
    window: schema ? `${description}, and ${schema.evidence.messages.description}` : description,
    timeline: root
      ? { start: isoTime(window.start), periodSeconds: window.periodSeconds, inspected: seriesOf(tallyOf(root)) }
      : null,
    notes: [...notes, ...(filtering?.notes ?? []), ...(evidence.storedRows?.notes ?? [])],
    ...(hasUnverifiedRows && { hasUnverifiedRows }),
    ...(doubts.length > 0 && { doubts }),
    hasBaseline: review.baseline !== null,
    findings,
  };
}

async function checkFlow(run: Run, flow: Flow, options: CheckOptions): Promise<FlowReport> {
  try {
    return reportOn(
      run,
      await withinTimeout(run, (signal) => inspectFlow(run, flow, signal, { ...options, comparesRows: true })),
    );
  } catch (error) {
    options.signal?.throwIfAborted();
    return { ...namesOf(flow), status: 'unchecked', ...NOTHING_SEEN, reason: messageOf(error), findings: [] };
  }
}

/** Two views that write to one target would give their findings the same ids. */
function withUniqueIds(flows: readonly FlowReport[]): FlowReport[] {
  const taken = new Set<string>();
  return flows.map((flow) => ({
    ...flow,
    findings: flow.findings.map((finding) => {
      if (taken.has(finding.id)) return { ...finding, id: `${finding.id}:${flow.view}` };
      taken.add(finding.id);
      return finding;
    }),
  }));
}

/** The command looks at the same messages as this run, and accepts nothing on a flow that has a baseline or was not asked for. */
function baselineAdvice(run: Run, reports: readonly FlowReport[]): Pick<Report, 'missingBaseline'> {
  const isUnreviewed = ({ rule, accept }: Finding): boolean => rule === 'new-field' && accept !== null;
  const unreviewed = reports.filter((one) => !one.hasBaseline && one.findings.some(isUnreviewed));
  const flows = run.flows.filter((flow) => unreviewed.some(({ target }) => target === namesOf(flow).target));
  const invocations = flows.map((flow) => invocationFor(run, flow));
  if (!invocations[0]) return {};
  const handles = [...new Set(invocations.map(({ handle }) => handle))];
  const isFirstRun = handles.length > 1 && !run.options.topic?.length && !reports.some((one) => one.hasBaseline);
  const topics = isFirstRun ? [] : handles.flatMap((handle) => ['--topic', handle]);
  const targets = [...new Set(flows.map(({ target }) => fullName(shownName(target))))];
  return {
    missingBaseline: {
      targets,
      command: command('accept', ...topics, ...optionsFor('accept', invocations[0])),
    },
  };
}

/** Compares each flow's messages with its view and its target. A flow that cannot be checked is `unchecked`, not an error. */
export function checkFlows(options: CheckOptions = {}): Promise<Report> {
  return withRun(options, async (run) => {
    const health = new Health(run);
    const broken = [...run.broken, ...(await health.vanishedFlows())];
    if (broken.length === 0) requireFlows(run);
    const flows = [
      ...(await forEachFlow(run, async (flow) => health.addTo(await checkFlow(run, flow, options), flow))),
      ...(await Promise.all(broken.map((chain) => health.reportOn(chain)))),
    ];
    return { version: 1, flows: withUniqueIds(flows.sort(byTarget)), ...baselineAdvice(run, flows) };
  });
}
