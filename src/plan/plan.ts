import { existsSync } from 'node:fs';
import { type MigrationFile, readUpMigrations } from '../catalog/folder/migration-files.js';
import { namesOf } from '../catalog/select.js';
import { hasMessages } from '../check/run/open-messages.js';
import { type Run, requireFlows, withRun } from '../check/run/run.js';
import type { ScanOptions } from '../check/run/scan-options.js';
import { type Change, changesView, type LeftToPerson } from '../model/change.js';
import { DriftError, Uninspected } from '../model/error.js';
import type { Flow } from '../model/flow.js';
import type { FlowPlan, Plan, WrittenMigration } from '../model/plan.js';
import { type Direction, type Runner, type Strategy, stepsOf } from '../model/step.js';
import { fullName, sameTable } from '../model/table.js';
import { type Draft, draftMigration } from './draft.js';
import { parseRequests, type RequestOptions, type Requests } from './fixes/requests.js';
import { type Proposal, proposeChange, requireAllMet } from './propose.js';
import { asRebuild } from './rebuild-limits.js';
import { Rehearsal } from './rehearsal/rehearsal.js';
import { refusePending, refuseUnderWay } from './runners/pending.js';
import { layOutMigrations, writeFiles } from './runners/write.js';
import { whyOnlyByRebuild } from './steps/limits.js';
import { NoSafeStrategy } from './steps/strategy.js';
import { vetoFor } from './veto.js';

export interface PlanOptions extends ScanOptions, RequestOptions {
  /** The folder of migrations to write into. */
  readonly out: string;
  /** Default: the first of `recreate`, `pause` and `online` that is safe for the flow. */
  readonly strategy?: Strategy;
  /** Default: that of the folder's newest file, or else `golang-migrate`. */
  readonly runner?: Runner;
  /** Build a target anew where a key or a projection forbids a change of type. */
  readonly rebuild?: boolean;
  /** Also write each migration's backfill as SQL, in `backfill/` under `out`. */
  readonly backfill?: boolean;
}

interface Planned extends Pick<Proposal, 'left' | 'met'> {
  readonly flow: Flow;
  readonly draft: Draft | null;
  readonly unchecked?: string;
}

/** Two views may share a target or a typed source, and each was planned without the other's change. */
function clashOf(
  { before: flow, columns, sourceColumns, rebuild }: Change,
  earlier: readonly Planned[],
): string | undefined {
  const changesSource = ({ flow: { source }, draft }: Planned): boolean =>
    sameTable(source, flow.source) && Boolean(draft?.change.sourceColumns.length);
  if (sourceColumns.length > 0 && earlier.some(changesSource))
    return `another migration of this run changes ${fullName(flow.source)}. Apply that, then plan again`;
  const taken = earlier.flatMap(
    (other) => (sameTable(other.flow.storage, flow.storage) && other.draft?.change.columns) || [],
  );
  const isRebuilt =
    rebuild || earlier.some((other) => sameTable(other.flow.storage, flow.storage) && other.draft?.change.rebuild);
  if (isRebuilt && columns.length > 0 && taken.length > 0)
    return `another migration of this run changes ${fullName(flow.storage)}. Apply that, then plan again`;
  const clash = columns.find(({ name, type }) => taken.some((other) => other.name === name && other.type !== type));
  return clash && `another migration of this run gives ${clash.name} a different type. Apply that, then plan again`;
}

async function planFlow(
  run: Run,
  flow: Flow,
  requests: Requests,
  { strategy, rebuild }: PlanOptions,
  earlier: readonly Planned[],
): Promise<Planned> {
  const { signal, onProgress } = run.options;
  // One flow with no raw layer does not stop a plan of all the others.
  if (
    !hasMessages(run, flow) &&
    !run.options.topic?.length &&
    !run.options.schema &&
    run.flows.some((other) => hasMessages(run, other))
  ) {
    const reason = 'it stores no messages to plan from. Name it with --topic, and give --brokers or --sample';
    return { flow, draft: null, left: [{ subject: fullName(flow.source), reason }], met: [] };
  }
  const rehearsal = new Rehearsal(run.catalog, flow, signal);
  try {
    onProgress?.(`Inspecting ${fullName(flow.target)} (${earlier.length} of ${run.flows.length} flows done)`);
    const veto = vetoFor(run, flow, rehearsal, rebuild);
    const { change: proposed, left, examples, met } = await proposeChange(run, flow, requests, veto);
    if (!proposed) return { flow, draft: null, left, met };
    const isRebuilt = proposed.columns.some((column) => whyOnlyByRebuild(flow, column, run.catalog));
    const change = isRebuilt ? await asRebuild(run, proposed) : proposed;
    onProgress?.(`Rehearsing the migration of ${fullName(flow.target)}`);
    const leave = (problem: string): Planned => {
      if (met.length > 0) throw new DriftError(`${met.join(' ')} is refused: ${problem}.`);
      return { flow, draft: null, left: [{ subject: fullName(flow.mapping), reason: problem }, ...left], met };
    };
    const draft = await draftMigration(run, rehearsal, change, { examples, strategy }).catch((error: unknown) => {
      if (error instanceof NoSafeStrategy) return error;
      throw error;
    });
    if (draft instanceof NoSafeStrategy) return leave([draft.message, ...(change.cautions ?? [])].join('. '));
    if (draft.outcome.status === 'failed') return leave(`its migration failed in rehearsal: ${draft.outcome.reason}`);
    const clash = clashOf(change, earlier);
    return clash ? leave(clash) : { flow, draft, left, met };
  } catch (error) {
    if (!(error instanceof DriftError) || signal?.aborted) throw error;
    if (error instanceof Uninspected && !run.options.topic?.length && run.flows.length > 1)
      return { flow, draft: null, left: [], met: [], unchecked: error.message };
    throw new DriftError(`Cannot plan ${fullName(flow.target)}, so nothing was written: ${error.message}`, {
      cause: error,
    });
  } finally {
    await rehearsal.close();
  }
}

function describe({ change, migration, outcome }: Draft, files: readonly MigrationFile[]): WrittenMigration {
  const { strategy, reason, alternatives, warnings, steps } = migration;
  const hazardsOf = (direction: Direction) => stepsOf(steps, direction).flatMap(({ hazards }) => hazards);
  return {
    select: {
      before: change.before.mapping.select,
      after: changesView(change) ? change.after.mapping.select : change.before.mapping.select,
    },
    columns: change.columns,
    sourceColumns: change.sourceColumns,
    strategy,
    reason,
    alternatives,
    hazards: { up: hazardsOf('up'), down: hazardsOf('down') },
    warnings,
    unrehearsed: outcome.status === 'passed' ? null : outcome.reason,
    files: files.map(({ path }) => path),
  };
}

/** Writes a migration for each flow that needs one, all of them or none. It only reads from ClickHouse. */
export async function plan(options: PlanOptions): Promise<Plan> {
  const { out } = options;
  const requests = parseRequests(options);
  return withRun(options, async (run) => {
    const { flows } = run;
    requireFlows(run);
    const existing = existsSync(out) ? await readUpMigrations(out) : [];
    for (const flow of flows) {
      refuseUnderWay(run.catalog, flow);
      refusePending(existing, flow);
    }

    const planned: Planned[] = [];
    for (const flow of flows) planned.push(await planFlow(run, flow, requests, options, planned));
    // The path or the column that was asked for may be in a flow that was not inspected.
    if (!planned.some(({ unchecked }) => unchecked)) requireAllMet(requests, planned);
    const drafts = planned.flatMap(({ draft }) => draft ?? []);
    const files = await layOutMigrations(
      out,
      drafts.map(({ migration }) => migration),
      options.runner,
    );
    const noBackfill = new Map<Flow, readonly LeftToPerson[]>();
    for (const [index, draft] of options.backfill ? drafts.entries() : []) {
      const { layOutBackfill } = await import('./backfill-files.js');
      const backfill = await layOutBackfill(run, draft, files[index]?.[0]?.path ?? out);
      files[index]?.push(...backfill.files);
      noBackfill.set(draft.change.before, backfill.left);
    }
    options.signal?.throwIfAborted();
    await writeFiles(files.flat());

    const plans = planned.map(({ flow, draft, left, unchecked = null }): FlowPlan => {
      const migration = draft && describe(draft, files[drafts.indexOf(draft)] ?? []);
      const unfilled = (draft && noBackfill.get(draft.change.before)) ?? [];
      return { ...namesOf(flow), migration, left: [...left, ...unfilled], unchecked };
    });
    const broken = run.broken.map((chain): FlowPlan => {
      return {
        ...namesOf(chain),
        migration: null,
        left: [{ subject: 'broken-flow', reason: chain.problem }],
        unchecked: null,
      };
    });
    return { flows: [...plans, ...broken] };
  });
}
