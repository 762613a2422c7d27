// Prints the protocol as SQL to review. A file cannot look at the rows and then choose, so its method is chosen when
// it is written, and its guards stop it where that no longer fits.
import { notLocked } from '../apply/lock.js';
import { pauseSteps } from '../apply/pause.js';
import { guardStep } from '../apply/precondition.js';
import { digestOfName } from '../apply/recover.js';
import { renderComment, renderSteps } from '../apply/render.js';
import { BACKFILL_PREFIX } from '../catalog/locks.js';
import { type MutationRecord, readMutations } from '../check/measure/rows/mutations.js';
import { columnsIn } from '../check/measure/rows/substitute.js';
import { readView } from '../check/view/read-view.js';
import type { Connection } from '../clickhouse/connection.js';
import type { Change } from '../model/change.js';
import type { Catalog, Flow } from '../model/flow.js';
import { type Step, stepsOf } from '../model/step.js';
import { type Column, findColumn, fullName } from '../model/table.js';
import { listSome } from '../model/text.js';
import { familyOf, parseType } from '../sql/types.js';
import { namesOf } from './columns.js';
import { ALL_TIME, type Job, type Portion } from './job.js';
import { fillOf, type Merge, type Method, type MethodChoice, mayHaveRetries } from './method.js';
import { previewChoice } from './preview.js';
import {
  type BackfillAction,
  type BackfillAttempt,
  dropOwnTables,
  openingChecks,
  preparation,
  stageActions,
  swapOf,
  swapping,
  timingOf,
} from './protocol.js';
import { type Recipe, recipeOf } from './recipe.js';
import { Refusal, reasonToRefuse } from './refusal.js';
import { impactsOf } from './rollups/rollups.js';
import { surveyPartitions } from './survey.js';
import { prepareTask, readWithOrWithoutSettings, tablesRead, whyWritersMustStop } from './task.js';

/** The columns that the migration adds or mends. */
function touchedColumns(before: Flow, recipe: Recipe): Column[] {
  const storedBy = (flow: Flow) => readView(flow).outputs.map(({ name, stored }) => `${name}\0${stored}`);
  const old = new Set(storedBy(before));
  const names = storedBy(recipe.flow).flatMap((output) => (old.has(output) ? [] : output.split('\0', 1)));
  return recipe.replayed.filter(({ name }) => names.includes(name) || !findColumn(before.storage, name));
}

/** The merge for the rows after the migration, going by what a backfill would find `today`, before it. */
function mergeAfter({ recipe }: Job, before: Flow, today: MethodChoice | null): Merge {
  const found = today?.method.kind === 'merge' ? today.method : null;
  const touched = touchedColumns(before, recipe);
  const among = (names: readonly string[]): Column[] => recipe.replayed.filter(({ name }) => names.includes(name));
  const typeBefore = ({ name }: Column): string | undefined => findColumn(before.storage, name)?.type;
  const wasEnum = (column: Column): boolean => familyOf(parseType(typeBefore(column) ?? 'Nothing')) === 'enum';
  const toFill = today?.method.kind === 'fill' ? today.effects.changed : [];
  return {
    kind: 'merge',
    differing: among([...namesOf([...touched, ...(found?.differing ?? [])]), ...toFill]),
    blank: among([...namesOf(touched.filter((column) => !typeBefore(column))), ...toFill]),
    // Messages can be retried between the plan and the run.
    retries: found?.retries === 'around' ? 'around' : mayHaveRetries(recipe) ? 'here' : 'none',
    areDistinct: false,
    redefined: among(namesOf(found?.redefined ?? [])),
    formerEnums: touched.filter((column) => wasEnum(column) && typeBefore(column) !== column.type),
  };
}

function print(
  attempt: BackfillAttempt,
  actions: readonly BackfillAction[],
  methodFor: (portion: Portion) => Method,
): Step[] {
  const { writers, recipe, catalog } = attempt.task;
  return actions.flatMap((action) => {
    switch (action.kind) {
      case 'stage':
        return print(attempt, stageActions(attempt, action.portion, methodFor(action.portion)), methodFor);
      case 'check':
        return action.preconditions(0).length > 0 ? guardStep(action.preconditions(0), action.note) : [];
      case 'audit':
        return [...dropOwnTables(attempt), guardStep([action.precondition], 'Fail if the swap has undone an edit.')];
      case 'rollups':
        return [];
      case 'pause':
      case 'resume':
        return stepsOf(
          pauseSteps(writers.consumers, recipe.flow.cluster, catalog),
          action.kind === 'pause' ? 'up' : 'down',
        );
      default:
        return action.step;
    }
  });
}

function headerOf({ task, job }: BackfillAttempt, merge: Merge, today: MethodChoice | null): string[] {
  const { recipe, writers, shard } = task;
  const following = recipe.unfed.filter(({ defaultExpression }) =>
    columnsIn(recipe.table, defaultExpression).some((input) => merge.differing.includes(input)),
  );
  const updated = namesOf(merge.differing).filter((name) =>
    job.mutations.updates.some(({ column }) => column === name),
  );
  const withheld = new Set([...updated, ...(today?.effects.withheld.map(({ column }) => column) ?? [])]);
  const toStop = whyWritersMustStop(task)?.replace(/, then give .*/, ' first.');
  const undo = writers.consumers.length > 0 ? 'the ALTER and the ATTACH' : 'the ALTER';
  return [
    `Rebuilds partition ${job.batch.ids.join(', ')} of ${fullName(recipe.table)} from ${fullName(recipe.flow.source)}.`,
    'Run it after the migration, on one server, a statement at a time, and stop at the first error.',
    `After an error, run ${undo} below the REPLACE: until then the target may take no rows.`,
    ...(toStop ? [toStop] : []),
    ...(shard
      ? [`It covers shard ${shard.number} of ${shard.count}. For the others, use drift backfill --shard-url.`]
      : []),
    'It fills blanks and mends losses, and changes no column but these:',
    ...namesOf([...merge.differing, ...following])
      .filter((name) => !updated.includes(name))
      .map((name) => `  ${name}`),
    ...(withheld.size > 0 ? ['Stored values that an UPDATE set, or that no loss explains, stay in:'] : []),
    ...[...withheld].map((name) => `  ${name}`),
  ];
}

function scriptOf(attempt: BackfillAttempt, before: Flow, today: MethodChoice | null): string {
  const { task, job } = attempt;
  const { table, flow } = task.recipe;
  const merge = mergeAfter(job, before, today);
  // Rows that the new view has written by the time the file runs are not blank, and only a merge takes those.
  const onlyAdds = today?.method.kind === 'fill' && merge.differing.length === merge.blank.length && !job.batch.isLive;
  const fill = onlyAdds ? fillOf({ ...job, period: ALL_TIME }, merge.blank) : null;
  const methodFor = ({ period }: Portion): Method => (fill && !period.from ? fill : merge);
  const steps = [
    guardStep([notLocked([table, flow.source], flow.cluster)], 'Stop if drift is writing to this flow.'),
    ...dropOwnTables(attempt),
    ...print(
      attempt,
      [...openingChecks(attempt), ...preparation(attempt), ...swapping(attempt, [swapOf(attempt)])],
      methodFor,
    ),
  ];
  return `${renderComment(headerOf(attempt, merge, today))}\n${renderSteps(steps)}`;
}

/** The WHERE of a mutation can hold values of the messages, so a file leaves such a column alone in every row. */
function withoutValues(record: MutationRecord, today: MethodChoice | null): MutationRecord {
  const reinserted = today?.effects.withheld.filter(({ why }) => why === 'reinserted') ?? [];
  const updates = [...record.updates, ...reinserted].map(({ column }) => ({ column, where: null, blocks: {} }));
  return { ...record, updates, deletions: [] };
}

/** A script for each partition that the target has now. Throws a `Refusal` where the flow can have none. */
export async function backfillScripts(
  { connection, catalog }: { connection: Connection; catalog: Catalog },
  { change, stored }: { change: Change; stored: Change },
  timeColumn?: string,
): Promise<{ id: string; text: string }[]> {
  const { before } = change;
  const { rollups, ...prepared } = await prepareTask(connection, catalog, change.after, timeColumn);
  const task = { ...prepared, rollups: [] };
  const { recipe } = task;
  if (task.whyUnsafe) throw new Refusal(task.whyUnsafe);
  const touched = touchedColumns(before, recipe);
  if (columnsIn(recipe.table, recipe.table.partitionKey).some((column) => touched.includes(column)))
    throw new Refusal('the migration changes a column of the partition key, so rows may move between partitions');
  if (recipe.merging) throw new Refusal('its rows add up to totals, which only "drift backfill" can compare');
  // A file would leave a rollup stale, and with the target's old rows would go the proof of what the rollup holds.
  const reached = [...impactsOf(rollups, recipe.table, { changed: namesOf(touched), newRows: 0 }, []).keys()];
  if (reached.length > 0) {
    const names = listSome(reached.map(({ name }) => name));
    throw new Refusal(`${names} would keep the old values. "drift backfill" rebuilds the rollups too`);
  }

  const survey = await readWithOrWithoutSettings(recipeOf(before, timeColumn), (one) =>
    surveyPartitions(connection, one),
  );
  const record = await readMutations(connection, recipe.table);
  const records = await Promise.all(
    tablesRead(recipe)
      .slice(1)
      .map((table) => readMutations(connection, table)),
  );
  const own = (suffix: string) => ({
    database: recipe.table.database,
    name: `${BACKFILL_PREFIX}${digestOfName(recipe.table)}_sql${suffix}`,
  });
  const scripts = [];
  for (const surveyed of survey.result.filter(({ storedRows }) => storedRows > 0)) {
    const today = {
      allowNewRows: false,
      overwrite: [],
      skipDependents: true,
      recipe: survey.recipe,
      batch: surveyed,
      mutations: record,
    };
    // What stops a backfill today may be what the migration mends. If not, the file's own guards stop it.
    const { choice } = await previewChoice(connection, today).catch((error: unknown) => {
      if (reasonToRefuse(error) === null) throw error;
      return { choice: null };
    });
    const attempt = {
      task,
      job: {
        ...today,
        recipe,
        batch: { ...surveyed, loaded: undefined },
        mutations: withoutValues(record, choice),
      },
      timing: timingOf(task, surveyed),
      staging: own(''),
      notes: own('_notes'),
      knownEdits: [record, ...records].map(({ ids }) => ids),
      stored: stored.after,
    };
    scripts.push({ id: surveyed.id, text: scriptOf(attempt, before, choice) });
  }
  return scripts;
}
