// Says what a backfill would do to a partition. It reads the view in the place of a staging table.
import type { Connection } from '../clickhouse/connection.js';
import { ALL_TIME, atSecond, type Job } from './job.js';
import { chooseMethod, type MethodChoice } from './method.js';
import type { BatchOutcome } from './outcome.js';
import { Refusal, reasonToRefuse } from './refusal.js';
import { previewRollups } from './rollups/preview.js';
import type { Rollup } from './rollups/rollups.js';
import { hasNewBlocks } from './survey.js';

/**
 * While rows arrive, the two sides can differ until the consumer is paused. The choice is then for the older rows
 * alone, or is `null` where those cannot be told apart. Throws a `Refusal` as `chooseMethod` does.
 */
export async function previewChoice(
  connection: Connection,
  job: Job,
): Promise<{ choice: MethodChoice | null; isWhole: boolean }> {
  const { recipe, batch } = job;
  try {
    return { choice: await chooseMethod(connection, { ...job, period: ALL_TIME }), isWhole: true };
  } catch (error) {
    if (!(error instanceof Refusal) || !(await hasNewBlocks(connection, recipe.table, batch))) throw error;
  }
  if (!recipe.splitTime || !batch.loaded) return { choice: null, isWhole: false };
  const period = { before: atSecond(batch.loaded.asOf) };
  return { choice: await chooseMethod(connection, { ...job, period }), isWhole: false };
}

export async function previewBatch(
  connection: Connection,
  rollups: readonly Rollup[],
  job: Job,
): Promise<BatchOutcome> {
  try {
    const { choice, isWhole } = await previewChoice(connection, job);
    const reason = isWhole ? null : 'rows are still arriving, so it is compared in full only during the pause';
    const dependents = choice ? await previewRollups(connection, rollups, job, choice.effects) : [];
    return { ...choice?.effects, status: isWhole ? 'ready' : 'undecided', reason, dependents };
  } catch (error) {
    const reason = reasonToRefuse(error);
    if (reason === null) throw error;
    return { status: 'refused', reason };
  }
}
