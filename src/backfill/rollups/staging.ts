// Stages the partitions of the rollups that change with the target's staged rows.
import { findUnmet, type Precondition } from '../../apply/precondition.js';
import { readMutations } from '../../check/measure/rows/mutations.js';
import { type Connection, oneRow } from '../../clickhouse/connection.js';
import type { DependentOutcome, Effects } from '../../model/backfill.js';
import { fullName, storedColumns, type TableName } from '../../model/table.js';
import { quoteString, quoteTable } from '../../sql/quote.js';
import { groupKeyOf } from '../groups.js';
import { blocksQuery, mutationsFinished } from '../guards.js';
import { isInPartitions } from '../job.js';
import type { BackfillAttempt } from '../protocol.js';
import { Refusal } from '../refusal.js';
import { aliasOf, STORED_AGE, storedValue, withinTtl } from '../rows.js';
import { createLike, insertSql } from '../staging-sql.js';
import type { Swap } from '../swap.js';
import { CHANGE_COLUMNS, changedGroups, type RollupJob, readScope, tallyGroups } from './changes.js';
import { swappedVersions } from './replay.js';
import type { Rollup } from './rollups.js';
import { foreignGroups, narrowColumns, sparedGroups, staleGroups, type Visited, walkRollups } from './walk.js';

export interface StagedRollups {
  /** Those on the target, for which they were staged. */
  readonly effects: Effects;
  readonly outcomes: readonly DependentOutcome[];
  /** Each comes after those that it reads. */
  readonly swaps: readonly Swap[];
  /** Met while nothing has written to the rollups since they were read. */
  readonly unwritten: readonly Precondition[];
  /** Met while nothing has written to the rows that they were made from. */
  readonly sameInput: readonly Precondition[];
}

/** Where the staging is done. */
export interface Workshop {
  readonly connection: Connection;
  /** A name for a new table, which is dropped when the attempt ends. */
  readonly newTable: () => TableName;
}

/** Notes the blocks that these partitions, or all, have now. The result is met until they have others. */
async function watch(connection: Connection, table: TableName, ids: readonly string[] | null): Promise<Precondition> {
  const blocks = `SELECT toString((first_block, last_block)) AS blocks FROM (${blocksQuery(table, ids)})`;
  const noted = await oneRow<{ blocks: string }>(connection, blocks);
  return {
    problem: `something else wrote to ${fullName(table)} while the rollups were staged`,
    violations: `SELECT (${blocks}) != ${quoteString(noted.blocks)}`,
  };
}

/** The partitions' rows as they are, but for the groups in `changes`, and then the new rows of those. */
async function fill(connection: Connection, { merging }: RollupJob, { staging, ids }: Swap, changes: TableName) {
  const { table, engine } = merging;
  const columns = storedColumns(table);
  const key = groupKeyOf(merging, withinTtl(merging, storedValue), merging.keys);
  // Among rows that have yet to merge, it can be the order that decides which value stays.
  const order = engine.name === 'MergeTree' ? '' : `\nORDER BY ${STORED_AGE.join(', ')}`;
  const kept = `SELECT ${columns.map(storedValue).join(', ')} FROM ${quoteTable(table)}
WHERE ${isInPartitions(ids)} AND ${key} NOT IN (SELECT group_key FROM ${quoteTable(changes)})${order}`;
  const changed = `SELECT ${columns.map((column) => aliasOf(table, column)).join(', ')} FROM ${quoteTable(changes)}
ARRAY JOIN range(new_rows) AS copy`;
  await connection.execute(createLike(merging, staging));
  for (const select of [kept, changed])
    await connection.execute(insertSql(staging, columns, select, { keepsOrder: true }));
}

/** Throws a `Refusal` where the partition should not be swapped without one of its rollups. */
export async function stageRollups(
  { connection, newTable }: Workshop,
  { task, job, staging }: BackfillAttempt,
  effects: Effects,
): Promise<StagedRollups> {
  const { recipe, batch } = job;
  const [swaps, unwritten]: [Swap[], Precondition[]] = [[], []];
  const sameInput: Precondition[] = [];
  let ofWholeTarget: Precondition | undefined;

  const stage = async (rollup: Rollup, one: RollupJob): Promise<Visited> => {
    const { table } = one.merging;
    if (!ofWholeTarget) {
      ofWholeTarget = await watch(connection, recipe.table, null);
      sameInput.push(await watch(connection, recipe.table, batch.ids), await watch(connection, staging, null));
    }
    const unfinished = await findUnmet(connection, [mutationsFinished(table)]);
    if (unfinished) throw new Refusal(unfinished.problem);
    const { ids: knownEdits } = await readMutations(connection, table);
    const scope = await readScope(connection, one);
    if (!scope) return { status: 'same', reason: null };
    unwritten.push(await watch(connection, table, one.isOverwritten ? null : scope.ids));

    const changes = newTable();
    const columns = [
      ...Object.entries(CHANGE_COLUMNS),
      ...storedColumns(table).map((column) => [aliasOf(table, column), column.type]),
    ];
    await connection.execute(
      `CREATE TABLE ${quoteTable(changes)} (${columns.map((one) => one.join(' ')).join(', ')})
ENGINE = MergeTree ORDER BY tuple()`,
    );
    await connection.execute(insertSql(changes, [], changedGroups(one, scope)));
    const { ids, foreign, narrow } = await oneRow<{ ids: string[]; foreign: number; narrow: string[] }>(
      connection,
      `SELECT arraySort(groupUniqArray(partition_id)) AS ids, toFloat64(sum(is_foreign)) AS \`foreign\`,
    arraySort(groupUniqArrayArray(too_narrow)) AS narrow FROM ${quoteTable(changes)}`,
    );
    if (narrow.length > 0) throw new Refusal(narrowColumns(rollup, narrow));
    if (foreign > 0) {
      // A block that has reached only one of the two tables looks the same.
      sameInput.push(ofWholeTarget);
      throw new Refusal(foreignGroups(rollup, foreign));
    }
    const maySpare = one.isOverwritten && one.written.expiring;
    const { spared = 0, short = 0 } = maySpare ? await tallyGroups(connection, one, scope) : {};
    const outcome = (status: Visited['status']): Visited =>
      short > 0 ? { status: 'left', reason: staleGroups(short) } : { status, reason: sparedGroups(spared) };
    if (ids.length === 0) return outcome('same');
    const swap = { table, staging: newTable(), ids, knownEdits };
    await fill(connection, one, swap, changes);
    swaps.push(swap);
    return { ...outcome('rebuilt'), versions: swappedVersions(one.merging, swap.staging, ids) };
  };

  const versions = swappedVersions(recipe, staging, batch.ids);
  const outcomes = await walkRollups(task.rollups, job, { versions, effects }, stage);
  return { effects, outcomes, swaps, unwritten, sameInput };
}
