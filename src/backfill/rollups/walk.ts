// Goes through the rollups that a backfill reaches, each after those that it reads.
import { isDataError } from '../../clickhouse/errors.js';
import type { DependentOutcome, Effects } from '../../model/backfill.js';
import type { Table } from '../../model/table.js';
import { plural, shellCommand } from '../../model/text.js';
import { quoteTable } from '../../sql/quote.js';
import type { Job } from '../job.js';
import { tooNarrow } from '../misfits.js';
import { Refusal } from '../refusal.js';
import type { RollupJob } from './changes.js';
import { unchangedVersions, type Versions, withAgedRows, writtenVersions } from './replay.js';
import { impactsOf, type Rollup } from './rollups.js';

export const overwriteAdvice = ({ name, merging }: Rollup): string =>
  `${shellCommand('--overwrite', name)} replaces ${merging?.timeKey ? "its rows on the target's days" : 'all its rows'} by what the target gives, and what only the rollup has there is lost`;

export const foreignGroups = (rollup: Rollup, count: number): string =>
  `${plural(count, 'group')} of its rows ${count === 1 ? 'holds' : 'hold'} other totals than the target gives, as after rows have expired, merged or been edited, or with another writer. ${overwriteAdvice(rollup)}`;

export const narrowColumns = ({ name, table }: Rollup, columns: readonly string[]): string =>
  `${tooNarrow(table, columns)}, then run again with ${shellCommand('--overwrite', name)}`;

export const sparedGroups = (count: number): string | null =>
  count > 0
    ? `it keeps ${plural(count, 'group')} on days of which a TTL has deleted a part, since only it still counts those rows`
    : null;

export const staleGroups = (count: number): string =>
  `${plural(count, 'group')} on days of which a TTL has deleted a part ${count === 1 ? 'holds' : 'hold'} less than the rows that remain. Only the rollup still counts the others, so correct ${count === 1 ? 'it' : 'them'} by hand. Its other groups are up to date`;

/** What became of one rollup, and its versions where it changes. */
export type Visited = Omit<DependentOutcome, 'name'> & { readonly versions?: Versions };

/** `visit` deals with one rollup. It throws a `Refusal` to leave it as it is, and those that read it are left too. */
export async function walkRollups(
  rollups: readonly Rollup[],
  { recipe, overwrite, skipDependents }: Omit<Job, 'mutations'>,
  target: { readonly versions: Versions; readonly effects: Effects },
  visit: (rollup: Rollup, job: RollupJob) => Promise<Visited>,
): Promise<DependentOutcome[]> {
  const versions = new Map([[quoteTable(recipe.table), target.versions]]);
  const left = new Map<string, string>();
  const versionsOf = (table: Table): Versions => {
    const parent = rollups.find((one) => one.table === table);
    if (parent?.table.engine === 'Null') return writtenVersions(parent, versionsOf);
    const stored = versions.get(quoteTable(table)) ?? unchangedVersions(table);
    return parent?.merging ? withAgedRows(parent.merging, stored, writtenVersions(parent, versionsOf)) : stored;
  };
  const outcomes: DependentOutcome[] = [];
  for (const [rollup, impact] of impactsOf(rollups, recipe.table, target.effects, overwrite)) {
    const { name, table, feeds, merging, obstacle } = rollup;
    const keepsRows = table.engine !== 'Null';
    try {
      if (skipDependents) {
        if (keepsRows) outcomes.push({ name, status: 'skipped', reason: null });
        continue;
      }
      const stale = feeds.map(({ parent }) => left.get(quoteTable(parent))).find(Boolean);
      if (obstacle || stale) throw new Refusal(obstacle ?? `it reads ${stale}, which cannot be rebuilt`);
      if (!merging) continue;
      const job = {
        merging,
        impact,
        written: writtenVersions(rollup, versionsOf),
        isOverwritten: overwrite.includes(name),
        gainsRows: target.effects.newRows > 0,
        mayRecount: recipe.replacing !== null && target.effects.newRows > 0,
      };
      const { versions: staged, ...outcome } = await visit(rollup, job);
      if (staged) versions.set(quoteTable(table), staged);
      outcomes.push({ name, ...outcome });
    } catch (error) {
      if (!(error instanceof Refusal) && !isDataError(error)) throw error;
      left.set(quoteTable(table), name);
      const reason = error instanceof Refusal ? error.message : `its view fails on the rebuilt rows (${error.type})`;
      if (keepsRows) outcomes.push({ name, status: 'left', reason });
    }
  }
  return outcomes;
}
