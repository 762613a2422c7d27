import { baselineFile, writeBaseline } from '../../config/baseline.js';
import { distinctBy } from '../../model/distinct.js';
import { DriftError, messageOf } from '../../model/error.js';
import type { Finding } from '../../model/finding.js';
import { subjectOf } from '../../model/finding.js';
import { type Flow, shownName } from '../../model/flow.js';
import { formatPath, type Path, parsePath, pathId } from '../../model/path.js';
import type { Acceptance, Baseline } from '../../model/review.js';
import { fullName, sameTable } from '../../model/table.js';
import { compareText, listSome } from '../../model/text.js';
import { judge, shareOf } from '../rules/judge.js';
import { alwaysPresent } from '../rules/presence.js';
import { inspectFlow, invocationFor, withinTimeout } from '../run/inspect.js';
import { forEachFlow, type Run, withRun } from '../run/run.js';
import type { ScanOptions } from '../run/scan-options.js';
import { EMPTY_BASELINE, extendBaseline, hasAccepted, hasAcceptedKey, type OpenFinding, pick } from './extend.js';

interface AcceptOptions extends ScanOptions {
  /** Dotted paths: accept only these, errors included. Default: every warning. */
  readonly path?: readonly string[];
  /** The ids of findings: accept only these, errors included. */
  readonly finding?: readonly string[];
  /** Why, for whoever reads the baseline. */
  readonly reason?: string;
}

interface FlowFindings {
  readonly flow: Flow;
  readonly baseline: Baseline;
  readonly open: readonly OpenFinding[];
  readonly always: Baseline['always'];
  readonly sorts: NonNullable<Baseline['sorts']>;
}

const isAcceptable = ({ rule }: OpenFinding): boolean => rule.acceptance !== 'never';

/** What is open on a flow; nothing where it has no messages. */
async function findOpen(run: Run, flow: Flow): Promise<FlowFindings | null> {
  const { evidence, schema } = await withinTimeout(run, (signal) => inspectFlow(run, flow, signal, { detail: 'all' }));
  const { inspected, review, filterError, messages, filtering } = evidence;
  if (filterError) throw new DriftError(`the view's filter throws ${filterError}`);
  const open = judge(invocationFor(run, flow), evidence, schema?.evidence).map(({ rule, seen, finding }) => {
    return { rule, finding, key: seen.key, share: shareOf(seen, evidence), unread: seen.unread ?? [] };
  });
  // A view that admits nothing can still have a finding about what it leaves out.
  if (inspected === 0 && !open.some((one) => isAcceptable(one) && one.finding.count > 0)) {
    if (run.options.topic?.length) throw new DriftError(`it has no messages (${messages.description})`);
    return null;
  }
  // Messages that are made up from a schema say nothing of what real ones always have.
  const always = messages.shape ? [] : alwaysPresent(evidence);
  return { flow, baseline: review.baseline ?? EMPTY_BASELINE, open, always, sorts: filtering?.sorts ?? [] };
}

/** One `--path` or `--finding`. */
interface Selector {
  readonly option: string;
  /** The part of an open finding that it takes. */
  readonly take: (open: OpenFinding) => OpenFinding | null;
  readonly wasTaken: (flow: FlowFindings) => boolean;
  /** How this option would name a finding. */
  readonly nameOf: (finding: Finding) => string;
}

const byPath = (path: Path): Selector => ({
  option: `--path ${formatPath(path)}`,
  take: (open) => pick(open, path),
  wasTaken: ({ baseline }) => hasAccepted(baseline, path),
  nameOf: subjectOf,
});

const byId = (id: string): Selector => ({
  option: `--finding ${id}`,
  take: (open) => (open.finding.id === id ? open : null),
  wasTaken: ({ flow, baseline }) => {
    const prefix = `${fullName(shownName(flow.target))}:`;
    return id.startsWith(prefix) && hasAcceptedKey(baseline, id.slice(prefix.length));
  },
  nameOf: (finding) => finding.id,
});

function refuseUnknown(selector: Selector, flows: readonly FlowFindings[], unchecked: Acceptance['unchecked']): void {
  const open = flows.flatMap((one) => one.open);
  const named = open.filter(selector.take);
  if (named.some(isAcceptable) || flows.some(selector.wasTaken)) return;
  const names = open.filter(isAcceptable).flatMap(({ finding }) => selector.nameOf(finding) || []);
  const why = named[0]
    ? `names a ${named[0].finding.rule}, which cannot be accepted`
    : `names no finding. Open findings: ${listSome([...new Set(names)], 8) || 'none'}`;
  const unseen = unchecked.map(({ target, reason }) => `\n${target} is unchecked: ${reason}`).join('');
  throw new DriftError(`${selector.option} ${why}. Nothing was written.${unseen}`);
}

/** Views that write to one target share its file, so a path counts as always there only if each of them found it so. */
function alwaysInAll(run: Run, flow: Flow, flows: readonly FlowFindings[]): Baseline['always'] {
  const writers = run.catalog.flows.filter(({ target }) => sameTable(target, flow.target));
  const idOf = ({ path, kind }: Baseline['always'][number]): string => pathId(path) + kind;
  const found = writers.map((writer) => new Set(flows.find((one) => one.flow === writer)?.always.map(idOf)));
  return flows.flatMap(({ always }) => always).filter((entry) => found.every((ids) => ids.has(idOf(entry))));
}

/** The Kafka tables on record for a target. A view of it that has none would be reported, so then there is no record. */
function consumersOfAll(run: Run, flow: Flow, baseline: Baseline): Baseline['consumers'] {
  const intakes = run.catalog.flows.filter(({ target }) => sameTable(target, flow.target)).map(({ intake }) => intake);
  // A detached Kafka table is not gone.
  if (intakes.some(({ strandedViews }) => strandedViews.length > 0)) return baseline.consumers;
  if (intakes.some(({ consumers }) => consumers.length === 0)) return [];
  return [...new Set(intakes.flatMap(({ consumers }) => consumers.map(({ table }) => fullName(table))))].sort(
    compareText,
  );
}

/** Records today's findings as reviewed, in a file for each target. It only reads from ClickHouse. */
export async function accept(options: AcceptOptions = {}): Promise<Acceptance> {
  const selectors = [...(options.path ?? []).map(parsePath).map(byPath), ...(options.finding ?? []).map(byId)];
  const takers = selectors.length > 0 ? selectors.map(({ take }) => take) : [(open: OpenFinding) => pick(open, null)];
  return withRun(options, async (run) => {
    const unchecked = run.broken.map(({ target, mapping, intake, problem }) => ({
      target: [target, mapping, intake.consumers[0]?.table].flatMap((table) => (table ? fullName(table) : []))[0] ?? '',
      reason: problem,
    }));
    const results = await forEachFlow(run, (flow) =>
      findOpen(run, flow).catch((error: unknown) => {
        options.signal?.throwIfAborted();
        unchecked.push({ target: fullName(shownName(flow.target)), reason: messageOf(error) });
        return null;
      }),
    );
    const flows = results.filter((one) => one !== null);
    for (const selector of selectors) refuseUnknown(selector, flows, unchecked);

    const targets: Acceptance['targets'][number][] = [];
    for (const { flow, baseline } of distinctBy(flows, (one) => baselineFile(one.flow.target, options.config))) {
      const alike = flows.filter((one) => sameTable(one.flow.target, flow.target));
      const open = alike.flatMap((one) => one.open);
      const taken = open.filter(isAcceptable).flatMap((one) => takers.flatMap((take) => take(one) ?? []));
      const file = baselineFile(flow.target, options.config);
      const seen = { always: alwaysInAll(run, flow, alike), sorts: alike.flatMap(({ sorts }) => sorts) };
      const extended = extendBaseline(baseline, taken, seen, options.reason);
      const accepted = new Set<Finding>(taken.map(({ finding }) => finding));
      targets.push({
        target: fullName(shownName(flow.target)),
        file,
        isChanged: await writeBaseline(file, flow.target, {
          ...extended,
          consumers: consumersOfAll(run, flow, baseline),
        }),
        accepted: [...accepted],
        open: open
          .map(({ finding }) => finding)
          .filter((finding) => finding.severity !== 'info' && !accepted.has(finding)),
      });
    }
    return { targets, unchecked: unchecked.sort((left, right) => compareText(left.target, right.target)) };
  });
}
