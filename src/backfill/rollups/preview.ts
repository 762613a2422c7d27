// Says what a backfill would do to the rollups. Nothing is staged, so it compares them with the target as it is today.
import type { Connection } from '../../clickhouse/connection.js';
import type { DependentOutcome, Effects } from '../../model/backfill.js';
import type { Job } from '../job.js';
import { Refusal } from '../refusal.js';
import { readScope, tallyGroups } from './changes.js';
import { swappedVersions } from './replay.js';
import type { Rollup } from './rollups.js';
import { foreignGroups, narrowColumns, sparedGroups, walkRollups } from './walk.js';

export function previewRollups(
  connection: Connection,
  rollups: readonly Rollup[],
  job: Job,
  effects: Effects,
): Promise<DependentOutcome[]> {
  const { recipe, batch } = job;
  const versions = swappedVersions(recipe, recipe.table, batch.ids);
  return walkRollups(rollups, job, { versions, effects }, async (rollup, one) => {
    const scope = await readScope(connection, one);
    // Rows that its filter leaves out today may pass it once they are mended.
    if (!scope) return { status: one.impact.changesRows ? 'ready' : 'same', reason: null };
    const { foreign, spared, narrow } = await tallyGroups(connection, one, scope);
    if (narrow.length > 0) throw new Refusal(narrowColumns(rollup, narrow));
    const versions = swappedVersions(one.merging, one.merging.table, scope.ids);
    return foreign > 0
      ? { status: 'undecided', reason: foreignGroups(rollup, foreign), versions }
      : { status: 'ready', reason: sparedGroups(spared), versions };
  });
}
