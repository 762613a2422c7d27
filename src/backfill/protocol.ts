// The backfill of one batch of partitions, as a list of actions. `execute.ts` runs the list and `script.ts` prints it, so the
// command and the files make the same checks in the same order.
import { safeToStop } from '../apply/consumer.js';
import { pauseSteps } from '../apply/pause.js';
import { noRow, type Precondition, someRows } from '../apply/precondition.js';
import { dropOwnTable, restoreSetting } from '../apply/recover.js';
import { named } from '../catalog/cluster.js';
import type { ChangedSetting } from '../catalog/locks.js';
import { IN_FLIGHT_SECONDS } from '../check/measure/rows/same-row.js';
import type { Flow } from '../model/flow.js';
import { type Step, step } from '../model/step.js';
import { fullName, storedColumns, type Table, type TableName } from '../model/table.js';
import { listSome } from '../model/text.js';
import { onCluster, quoteString, quoteTable } from '../sql/quote.js';
import { countsDiffer } from './compare.js';
import { fenceOf, isFenced } from './fence.js';
import * as guards from './guards.js';
import { ALL_TIME, type Batch, isInPartitions, type Job, type Period, type Portion } from './job.js';
import { rebuiltRows } from './judge.js';
import { type Method, onlyFills } from './method.js';
import { replayedRows, storedRows } from './rows.js';
import { createLike, insertSql } from './staging-sql.js';
import { type Swap, swapStep } from './swap.js';
import { swappable, type Task, tablesRead } from './task.js';
import { rebuiltTotals } from './totals.js';

/** What it means if a check fails: the partition cannot be done, or was edited or written to meanwhile. */
export type Setback = 'refused' | 'edited' | 'written' | 'busy';

export type BackfillAction =
  | { readonly kind: 'run' | 'swap'; readonly step: Step }
  | { readonly kind: 'fence' | 'unfence'; readonly step: Step; readonly fence: ChangedSetting }
  /** `rollups` stages the rollups, unless those that are staged already still hold. */
  | { readonly kind: 'pause' | 'resume' | 'rollups' }
  /** `stageActions` takes its place, once a method is chosen. */
  | { readonly kind: 'stage'; readonly portion: Portion }
  | {
      readonly kind: 'check';
      readonly note: string;
      readonly setback: Setback;
      /** `surplus` is how many rows the staging has added so far. */
      readonly preconditions: (surplus: number) => readonly Precondition[];
    }
  /** The one check that follows a swap. */
  | { readonly kind: 'audit'; readonly precondition: Precondition; readonly undone: string };

/**
 * When the rows are staged:
 * - `ahead`: before the pause, for a partition that no row is arriving in.
 * - `split`: the older ones before the pause, in `rounds` that each catch up further, and the rest during it.
 * - `paused`: during the pause.
 */
export type Timing = { readonly kind: 'ahead' | 'paused' } | { readonly kind: 'split'; readonly rounds: number };

export function timingOf({ recipe, writers }: Task, { isLive }: Batch): Timing {
  if (writers.consumers.length === 0) return { kind: 'ahead' };
  if (recipe.splitTime) return { kind: 'split', rounds: isLive ? 3 : 1 };
  return { kind: isLive ? 'paused' : 'ahead' };
}

/** One try at one batch. */
export interface BackfillAttempt {
  readonly task: Task;
  readonly job: Job;
  readonly timing: Timing;
  readonly staging: TableName;
  /** A small table, in which the statements leave times and block numbers for the later ones. */
  readonly notes: TableName;
  /** The ids of the mutations that were on record, for each of `tablesRead`. */
  readonly knownEdits: readonly (readonly string[])[];
  /** The flow as a server spells it, where a plan spells it otherwise. */
  readonly stored?: Flow;
}

/** Later rounds stay only this far behind. A row that lands behind them all the same is noticed before the swap. */
const CATCH_UP_SECONDS = 30;

const ROWS_CHANGED = 'the source does not give the stored rows (drift backfill says why)';

const run = (sql: string, note: string): BackfillAction => ({ kind: 'run', step: step(sql, note) });

const check = (note: string, setback: Setback, preconditions: readonly Precondition[]): BackfillAction => ({
  kind: 'check',
  note,
  setback,
  preconditions: () => preconditions,
});

export const createStaging = ({ job: { recipe }, staging }: BackfillAttempt): BackfillAction =>
  run(createLike(recipe, staging), `Create a staging table like ${fullName(recipe.table)}. No view reads it.`);

export const dropOwnTables = ({ task, staging, notes }: BackfillAttempt): Step[] =>
  [staging, notes].map((table) => step(dropOwnTable(table, task.catalog.version), 'Remove a table of this backfill.'));

/** What a `stage` action stands for. The first action writes, and any others check what it wrote. */
export function stageActions(
  { staging }: BackfillAttempt,
  portion: Portion,
  method: Method,
): [BackfillAction, ...BackfillAction[]] {
  const { table, replayed } = portion.recipe;
  const { from, before } = portion.period;
  const which = from
    ? before
      ? 'the rows that came meanwhile'
      : 'the newest rows'
    : before
      ? 'the older rows'
      : 'the rows';
  if (method.kind === 'fill') {
    return [
      run(insertSql(staging, replayed, replayedRows(portion)(replayed)), `Stage ${which} by replaying the view.`),
      check('Stop unless that only fills blanks.', 'written', [
        onlyFills(portion, storedRows(portion, staging), method),
      ]),
    ];
  }
  const stopIf = (unsafe: string): string => `throwIf(${unsafe}, ${quoteString(`drift guard: ${ROWS_CHANGED}`)})`;
  const select =
    method.kind === 'merge' ? rebuiltRows(portion, method, stopIf) : rebuiltTotals(portion, method.merging, stopIf);
  const note = `Stage ${which}: each stored row, with its blanks filled and its losses mended by a replay of the view.`;
  return [run(insertSql(staging, storedColumns(table), select), note)];
}

/** Other replicas may have written rows that this one has yet to fetch. */
const syncReplicas = ({ recipe, rollups }: Task): BackfillAction[] =>
  [...tablesRead(recipe), ...swappable(rollups)]
    .filter(({ engine }) => engine.startsWith('Replicated'))
    .map((one) => run(`SYSTEM SYNC REPLICA ${quoteTable(one)} LIGHTWEIGHT`, 'Fetch what other replicas wrote.'));

/** The staging before the pause and during it. */
function stagingActions({ job, timing, notes }: BackfillAttempt): { early: BackfillAction[]; late: BackfillAction[] } {
  const stage = (period: Period): BackfillAction => ({ kind: 'stage', portion: { ...job, period } });
  const takeNote = (round: number): BackfillAction =>
    run(
      `INSERT INTO ${quoteTable(notes)}\nSELECT ${round}, now() - ${round === 0 ? IN_FLIGHT_SECONDS : CATCH_UP_SECONDS}, * FROM (${guards.blocksQuery(job.recipe.table, job.batch.ids)})`,
      'Note a time that no row is in flight from, and the blocks that the partition has.',
    );
  if (timing.kind !== 'split') {
    const all = [takeNote(0), stage(ALL_TIME)];
    return timing.kind === 'ahead' ? { early: all, late: [] } : { early: [], late: all };
  }
  const cutoff = (round: number): string | undefined =>
    round < 0 ? undefined : `(SELECT max(cutoff) FROM ${quoteTable(notes)} WHERE round <= ${round})`;
  const rounds = Array.from({ length: timing.rounds }, (_, round) => [
    takeNote(round),
    stage({ from: cutoff(round - 1), before: cutoff(round) }),
  ]);
  return { early: rounds.flat(), late: [stage({ from: cutoff(timing.rounds - 1) })] };
}

/** The partition has all its rows in the staging table, and nothing has written to it unseen. */
function completeness({ job, timing, staging, notes }: BackfillAttempt): {
  counted: BackfillAction;
  untouched: Precondition;
} {
  const { recipe, batch } = job;
  const whole = { ...job, period: ALL_TIME };
  const problem =
    'the staged rows are not as many as the stored ones: something else writes to it, or a mended value belongs in another partition';
  // Rows that arrive in a split partition are staged too, so there it is the count that shows a stray one.
  const blocks = timing.kind === 'split' ? 'first_block' : '(first_block, last_block)';
  const sameBlocks = someRows(
    `(${guards.blocksQuery(recipe.table, batch.ids)})`,
    [`${blocks} IN (SELECT ${blocks} FROM ${quoteTable(notes)} WHERE round = 0)`],
    'something else wrote to it while it was staged',
  );
  return {
    counted: {
      kind: 'check',
      note: 'Stop unless every stored row is staged.',
      setback: 'written',
      preconditions: (surplus) => [
        // Rows that add up are fewer once they are staged.
        ...(recipe.merging ? [] : [{ problem, violations: countsDiffer(whole, storedRows(whole, staging), surplus) }]),
        // Some releases take an empty staging table for an order to empty the partition.
        someRows(quoteTable(staging), [isInPartitions(batch.ids)], 'the source gives no row for it'),
      ],
    },
    untouched: sameBlocks,
  };
}

const pausedTables = ({ recipe, writers, catalog }: Task): TableName[] =>
  pauseSteps(writers.consumers, recipe.flow.cluster, catalog).map(({ table }) => table);

const definitionsOf = ({ job: { recipe }, stored }: BackfillAttempt): Precondition[] => [
  ...guards.sameDefinitions(recipe.flow, stored ?? recipe.flow),
  ...tablesRead(recipe).map(guards.mutationsFinished),
];

const noEditsOf = ({ job, knownEdits }: BackfillAttempt): Precondition[] =>
  tablesRead(job.recipe).map((one, index) => guards.noNewEdits(one, knownEdits[index] ?? []));

const UNEDITED = 'Stop if rows were updated or deleted meanwhile.';

/** What has to be so at the start. A command has just read the catalog, so it asks once for all its batches. */
export function openingChecks(attempt: BackfillAttempt): BackfillAction[] {
  const { recipe, writers, catalog } = attempt.task;
  return [
    check('Stop unless the flow is as this backfill knows it, and is safe to pause.', 'refused', [
      ...definitionsOf(attempt),
      ...tablesRead(recipe).map(guards.allRowsVisible),
      ...writers.consumers.flatMap((consumer) => safeToStop(consumer, 'detach', recipe.flow.cluster, catalog)),
    ]),
    check(UNEDITED, 'edited', noEditsOf(attempt)),
  ];
}

/** Up to where every row is staged and the consumer stands still. */
export function preparation(attempt: BackfillAttempt): BackfillAction[] {
  const { task, job, timing, notes } = attempt;
  const { early, late } = stagingActions(attempt);
  const { counted } = completeness(attempt);
  return [
    createStaging(attempt),
    run(
      `CREATE TABLE ${quoteTable(notes)} (round UInt8, cutoff DateTime, first_block Int64, last_block Int64) ENGINE = Memory`,
      'Create a table for the notes that later statements read.',
    ),
    ...syncReplicas(task),
    ...early,
    ...(timing.kind === 'ahead' ? [counted] : []),
    // While rows arrive, rollups that were staged now would have to be staged again.
    ...(timing.kind === 'paused' || (job.batch.isLive && task.writers.consumers.length > 0)
      ? []
      : [{ kind: 'rollups' } as const]),
    // Whoever detached a consumer may have dropped a view since, and would not expect a backfill to attach it.
    check(
      'Stop if the consumer is not running.',
      'refused',
      pausedTables(task).map((one) =>
        someRows('system.tables', [named(one)], `something else has detached or dropped ${fullName(one)}`),
      ),
    ),
    { kind: 'pause' },
    ...task.distributed.map((one) =>
      run(
        `SYSTEM FLUSH DISTRIBUTED ${quoteTable(one)}${onCluster(job.recipe.flow.cluster)}`,
        'Deliver the queued rows.',
      ),
    ),
    ...syncReplicas(task),
    ...late,
    ...(timing.kind === 'paused' ? [counted] : []),
    { kind: 'rollups' },
  ];
}

export const swapOf = ({ job, staging, knownEdits }: BackfillAttempt): Swap => ({
  table: job.recipe.table,
  staging,
  ids: job.batch.ids,
  knownEdits: knownEdits[0] ?? [],
});

function audit({ table, ids, knownEdits }: Swap): BackfillAction {
  const undone = guards.undoneEdits(table, ids, knownEdits);
  const problem = `an UPDATE or a DELETE of ${fullName(table)} came in the instant of the swap, which has undone it in partition ${listSome(ids)}. Run it again`;
  return { kind: 'audit', undone, precondition: { problem, violations: `SELECT count() FROM ${undone}` } };
}

/**
 * What follows the `preparation`. `swaps` are the target's and then the rollups', each after those that it reads.
 * They are made in the opposite order: until a table is swapped, it shows what its rollups held before.
 */
export function swapping(
  attempt: BackfillAttempt,
  swaps: readonly Swap[],
  rollupsUnwritten: readonly Precondition[] = [],
): BackfillAction[] {
  const { task, timing } = attempt;
  const { counted, untouched } = completeness(attempt);
  const fences = swaps.map(({ table }) => fenceOf(task, table));
  const rollups = swaps.slice(1);
  return [
    ...fences.map((fence): BackfillAction => {
      const note = 'Until the swap is over, answer every insert with an error, since its rows would be lost.';
      return { kind: 'fence', fence, step: step(restoreSetting({ ...fence, was: '0' }), note) };
    }),
    check(
      'Stop if an insert is still under way.',
      'busy',
      swaps.map(({ table }) => guards.noRunningInserts(table, task.recipe.flow.cluster, task.catalog)),
    ),
    ...syncReplicas(task),
    ...(timing.kind === 'split' ? [counted] : []),
    check('Stop if something else has written to the partition.', 'written', [untouched, ...rollupsUnwritten]),
    check('Stop unless the flow is still the same, and stands still.', 'refused', [
      ...definitionsOf(attempt),
      ...rollups.flatMap(({ table }) => sameRollup(task, table)),
      ...swaps.map(({ table }) => isFenced(table)),
      ...pausedTables(task).map((one) =>
        noRow('system.tables', [named(one)], `something attached ${fullName(one)} during the pause`),
      ),
    ]),
    // No fence holds a mutation back, so this look comes last.
    check(UNEDITED, 'edited', [
      ...noEditsOf(attempt),
      ...rollups.map(({ table, knownEdits }) => guards.noNewEdits(table, knownEdits)),
    ]),
    ...swaps.toReversed().map((swap): BackfillAction => ({ kind: 'swap', step: swapStep(swap, task.catalog) })),
    ...fences.toReversed().map(
      (fence): BackfillAction => ({
        kind: 'unfence',
        fence,
        step: step(restoreSetting(fence), 'Take inserts again.'),
      }),
    ),
    { kind: 'resume' },
    ...swaps.map(audit),
  ];
}

const sameRollup = ({ rollups }: Task, table: Table): Precondition[] =>
  rollups
    .flatMap((rollup) => (rollup.table === table ? rollup.feeds : []))
    .flatMap(({ view }) => guards.sameDefinitions({ mapping: view, storage: table }));
