// Rebuilds the partitions of one flow in turn, under its lock.
import { grantOn } from '../apply/grants.js';
import { takeLock } from '../apply/lock.js';
import { lockGrants, pauseGrants, requireGrants } from '../apply/preflight.js';
import { readMutations } from '../check/measure/rows/mutations.js';
import { type Connection, oneRow } from '../clickhouse/connection.js';
import type { PartitionOutcome } from '../model/backfill.js';
import { messageOf } from '../model/error.js';
import type { Progress } from '../model/progress.js';
import { fullName, type TableName } from '../model/table.js';
import { formatCount, listSome } from '../model/text.js';
import { quoteTable } from '../sql/quote.js';
import { Execution, type Session, Stopped, Unfinished } from './execute.js';
import { fenceOf } from './fence.js';
import type { Batch, Partition, Permissions } from './job.js';
import { decideBatch } from './moves.js';
import type { BatchOutcome } from './outcome.js';
import { type Timing, timingOf } from './protocol.js';
import { Refusal, reasonToRefuse } from './refusal.js';
import { hasNewBlocks } from './survey.js';
import { swappable, type Task, tablesRead } from './task.js';

const ATTEMPTS = 3;
const PROGRESS_MS = 1000;

/** Refuses unless this user can finish the task. */
export function requireGrantsFor(
  connection: Connection,
  { recipe, writers, distributed, rollups }: Task,
): Promise<void> {
  const { table, flow } = recipe;
  const replicated = [...tablesRead(recipe), ...swappable(rollups)].filter(({ engine }) =>
    engine.startsWith('Replicated'),
  );
  return requireGrants(connection, [
    ...lockGrants(table),
    ...pauseGrants(writers.consumers, flow.cluster),
    ...grantOn({ database: table.database }, 'SELECT'),
    ...[recipe, ...rollups.flatMap(({ merging }) => merging ?? [])].flatMap((storage) => [
      ...grantOn(storage.table, 'SELECT', 'INSERT', 'ALTER DELETE', 'ALTER SETTINGS'),
      { privilege: 'TABLE ENGINE', parameter: storage.engine.name },
    ]),
    ...(rollups.length > 0 ? [{ privilege: 'TABLE ENGINE', parameter: 'MergeTree' }] : []),
    ...['mutations', 'parts', 'parts_columns', 'processes'].flatMap((name) =>
      grantOn({ database: 'system', name }, 'SELECT'),
    ),
    ...distributed.flatMap((one) => grantOn(one, 'SYSTEM FLUSH DISTRIBUTED')),
    ...replicated.flatMap((one) => grantOn(one, 'SYSTEM SYNC REPLICA')),
    ...(flow.cluster === null ? [] : [{ privilege: 'CLUSTER' }]),
  ]);
}

/** How to try again after a refusal that other writers may have caused, or `null` where it stands. */
async function nextTiming(connection: Connection, task: Task, batch: Batch, tried: Timing, error: Refusal) {
  const setback = error instanceof Stopped ? error.setback : null;
  if (setback === 'edited' || setback === 'busy') return tried;
  if (setback === 'refused' || tried.kind === 'paused') return null;
  if (setback === 'written') return { kind: 'paused' } as const;
  if (!(await hasNewBlocks(connection, task.recipe.table, batch))) return null;
  // Rows that are split by their load time stand still already, unless one was loaded outside the survey's bounds.
  const { splitTime, loadTime } = task.recipe;
  if (tried.kind === 'split' && splitTime?.from === loadTime?.name) return batch.loaded ? tried : null;
  return { kind: 'paused' } as const;
}

/** `failure` is an error that the next batch would meet too. */
async function rebuildBatch(session: Session, task: Task, surveyed: Batch, permissions: Permissions) {
  const { connection, lock } = session;
  const { recipe } = task;
  const executions: Execution[] = [];
  const end = (reason: string | null, failure?: unknown): { outcome: BatchOutcome; failure: unknown } => {
    const pauses = executions.flatMap(({ pauseSeconds }) => pauseSeconds ?? []);
    const pauseSeconds = pauses.length > 0 ? pauses.reduce((sum, seconds) => sum + seconds) : null;
    const swapped = executions.find(({ isSwapped }) => isSwapped);
    const status = swapped ? 'rebuilt' : reason ? 'refused' : 'failed';
    const dependents = swapped?.dependents ?? [];
    return { outcome: { ...swapped?.effects, status, reason, dependents, pauseSeconds }, failure };
  };
  try {
    let [batch, timing] = [surveyed, timingOf(task, surveyed)];
    for (;;) {
      const [mutations, ...others] = await Promise.all([
        readMutations(connection, recipe.table),
        ...tablesRead(recipe)
          .slice(1)
          .map((table) => readMutations(connection, table)),
      ]);
      const execution = new Execution(session, {
        task,
        job: { ...permissions, recipe, batch, mutations },
        timing,
        staging: lock.ownTable(),
        notes: lock.ownTable('notes'),
        knownEdits: [mutations, ...others].map(({ ids }) => ids),
      });
      executions.push(execution);
      try {
        await execution.run();
        return end(null);
      } catch (error) {
        const mayRetry = error instanceof Refusal && executions.length < ATTEMPTS;
        const next = mayRetry ? await nextTiming(connection, task, batch, timing, error) : null;
        if (!next) throw error;
        [batch, timing] = [{ ...batch, loaded: undefined }, next];
      }
    }
  } catch (error) {
    const reason = reasonToRefuse(error);
    return reason === null ? end(null, error) : end(reason);
  }
}

function timeLeft(startedAt: number, done: number, total: number): string {
  if (done <= 0 || done >= total) return '';
  const seconds = Math.ceil((((performance.now() - startedAt) / 1000) * (total - done)) / done);
  return `, about ${seconds < 120 ? `${seconds} s` : `${formatCount(Math.round(seconds / 60))} min`} left`;
}

/** Tells `show` each second how many rows are staged, until the result is called. */
function watchStaging(connection: Connection, staging: TableName, show: (rows: number) => void): () => void {
  const sql = `SELECT toFloat64(count()) AS rows FROM ${quoteTable(staging)}`;
  let timer: NodeJS.Timeout | null = null;
  const update = (rows: number): void => {
    show(rows);
    timer = setTimeout(async () => {
      // The staging table comes and goes.
      const staged = await oneRow<{ rows: number }>(connection, sql).catch(() => ({ rows }));
      if (timer) update(staged.rows);
    }, PROGRESS_MS);
  };
  update(0);
  return () => {
    if (timer) clearTimeout(timer);
    timer = null;
  };
}

/** A refusal moves on to the next batch, and an error stops. No interrupt may cut `connection`. */
export async function rebuildPartitions(
  connection: Connection,
  task: Task,
  batches: readonly (readonly Partition[])[],
  options: Permissions & { signal?: AbortSignal | undefined; onProgress?: Progress | undefined },
): Promise<{ outcomes: PartitionOutcome[]; failure: string | null }> {
  const { signal, onProgress, ...permissions } = options;
  const { table, flow } = task.recipe;
  const lock = await takeLock(
    connection,
    task.catalog,
    {
      target: table,
      tables: [flow.source, flow.target, ...swappable(task.rollups)],
      consumers: task.writers.consumers,
      cluster: flow.cluster,
      settings: [table, ...swappable(task.rollups)].map((one) => fenceOf(task, one)),
    },
    onProgress,
  );
  const outcomes: PartitionOutcome[] = [];
  const session = { connection, signal, lock };
  const rowsOf = (partitions: readonly Partition[]): number => partitions.reduce((sum, one) => sum + one.sourceRows, 0);
  const [total, startedAt] = [rowsOf(batches.flat()), performance.now()];
  let done = 0;
  let failure: unknown;
  for (const [index, partitions] of batches.entries()) {
    const show = (staged: number): void => {
      const rows = done + Math.min(staged, rowsOf(partitions));
      const amount = `${formatCount(rows)} of ${formatCount(total)} rows${timeLeft(startedAt, rows, total)}`;
      const ids = listSome(partitions.map(({ id }) => id));
      onProgress?.(`${fullName(table)}: rebuilding ${ids} (${index + 1} of ${batches.length}), ${amount}`);
    };
    const stopWatching = onProgress && watchStaging(connection, lock.ownTable(), show);
    const decided = await decideBatch(task.recipe, partitions, permissions, async (batch, allowed) => {
      if (failure) return { status: 'skipped', reason: 'not reached' };
      const result = await rebuildBatch(session, task, batch, allowed);
      failure = result.failure;
      return result.outcome;
    });
    stopWatching?.();
    outcomes.push(...decided);
    done += rowsOf(partitions);
    if (failure) break;
  }
  await lock.release({ keep: failure instanceof Unfinished }).catch((error: unknown) => {
    failure ??= error;
  });
  return { outcomes, failure: failure ? messageOf(failure) : null };
}
