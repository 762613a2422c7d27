// Finds the rollups that an earlier run left stale, so that a repeated command does not pass over them. It only reads.
import type { Connection } from '../../clickhouse/connection.js';
import type { DependentOutcome } from '../../model/backfill.js';
import { plural } from '../../model/text.js';
import { namesOf } from '../columns.js';
import type { Job } from '../job.js';
import { NO_EFFECTS } from '../outcome.js';
import { Refusal } from '../refusal.js';
import { readScope, tallyGroups } from './changes.js';
import { swappedVersions } from './replay.js';
import type { Rollup } from './rollups.js';
import { narrowColumns, overwriteAdvice, walkRollups } from './walk.js';

export async function auditRollups(
  connection: Connection,
  rollups: readonly Rollup[],
  job: Omit<Job, 'mutations'>,
): Promise<DependentOutcome[]> {
  const { recipe, batch } = job;
  const versions = swappedVersions(recipe, recipe.table, batch.ids);
  const effects = { ...NO_EFFECTS, changed: namesOf(recipe.table.columns) };
  const found = new Set<string>();
  const outcomes = await walkRollups(rollups, job, { versions, effects }, async (rollup, one) => {
    const scope = await readScope(connection, one);
    const { outdated = 0, narrow = [] } = scope ? await tallyGroups(connection, one, scope) : {};
    if (outdated === 0 && narrow.length === 0) return { status: 'same', reason: null };
    found.add(rollup.name);
    if (narrow.length > 0) throw new Refusal(narrowColumns(rollup, narrow));
    throw new Refusal(
      `in ${plural(outdated, 'group')} it counts as many rows as the target, with other totals. ${overwriteAdvice(rollup)}`,
    );
  });
  return outcomes.filter(({ name }) => found.has(name));
}
