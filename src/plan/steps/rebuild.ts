// Builds a table anew where no ALTER can change a column's type.
//
// Plain SQL cannot exchange two names only once. So a file that is run again copies whichever table has the name by then,
// and exchanges again. That is safe from every point, because the table takes no insert from the copy to the exchange.
import { pauseSteps } from '../../apply/pause.js';
import { guardStep } from '../../apply/precondition.js';
import { dropOwnTable, restoreSetting } from '../../apply/recover.js';
import { allRowsVisible, mutationsFinished } from '../../backfill/guards.js';
import { INSERT_LIMIT, type RebuildTables, rebuildTables } from '../../catalog/rebuilds.js';
import type { Change } from '../../model/change.js';
import { engineSettings } from '../../model/engine.js';
import type { Catalog } from '../../model/flow.js';
import { type Hazard, type ReversibleStep, type Step, type Strategy, step } from '../../model/step.js';
import { fullName, sameTable, storedColumns, type Table, type TableName } from '../../model/table.js';
import { printDefinition } from '../../sql/definition.js';
import { quoteName, quoteTable } from '../../sql/quote.js';
import { alterationsOf, dependentHazards } from './columns.js';
import {
  hasNewTypes,
  hasRoom,
  INSERTS_END_WITHIN,
  noEditsForgotten,
  noInsertUnderWay,
  nothingLeftBehind,
  sameRows,
  viewsFollow,
} from './rebuild-guards.js';
import { createTable, definitionWith, hasDefinition } from './rebuilt-definition.js';
import { retypesOf, valuesFit } from './stored-values.js';
import { pausedForRebuild } from './strategy.js';

export interface Rebuild extends RebuildTables {
  readonly table: Table;
  /** The table as it will be. */
  readonly goal: Table;
}

export function rebuildOf({ before: { storage }, after }: Change): Rebuild {
  const types = after.storage.columns.map(({ type }) => type);
  return {
    ...rebuildTables(storage, printDefinition(storage.definition) + types),
    table: storage,
    goal: after.storage,
  };
}

const onUp = (up: Step): ReversibleStep => ({ up, down: null });

const closeTo = (table: TableName): string => `ALTER TABLE ${quoteTable(table)} MODIFY SETTING ${INSERT_LIMIT} = 0`;

const stopMerges = (table: TableName): string => `SYSTEM STOP MERGES ${quoteTable(table)}`;

const startMerges = (table: TableName): Step =>
  step(`SYSTEM START MERGES ${quoteTable(table)}`, `Let ${fullName(table)} merge again.`);

/** Whether a merge can change the table's rows, and not only its parts. */
const mergesChangeRows = ({ engine, definition }: Table): boolean =>
  engine !== 'MergeTree' ||
  definition.elements.some(({ ttl }) => ttl !== null) ||
  (definition.engine?.ttl ?? []).some(({ action }) => action !== 'keep');

function copyRows({ table, copy, goal }: Rebuild): string {
  const columns = storedColumns(goal)
    .map(({ name }) => quoteName(name))
    .join(', ');
  const [copied, all] = [copy, table].map((one) => `(SELECT count() FROM ${quoteTable(one)} SETTINGS final = 0)`);
  const partial =
    'drift guard: an earlier try has left some rows in the copy. Run TRUNCATE TABLE on it, then this again';
  const settings = [
    'insert_allow_materialized_columns = 1, optimize_on_insert = 0, insert_deduplicate = 0, final = 0',
    'max_partitions_per_insert_block = 0, parts_to_delay_insert = 100000, parts_to_throw_insert = 100000',
    // Of the rows with one key, the order of their inserts says which a merge keeps, and one thread reads in that order.
    `max_execution_time = 0, ${table.engine === 'MergeTree' ? 'max_insert_threads = 4' : 'max_threads = 1, max_insert_threads = 1'}`,
  ];
  // The condition lets a runner repeat this statement alone.
  return `INSERT INTO ${quoteTable(copy)} (${columns})
SELECT ${columns}
FROM ${quoteTable(table)}
WHERE ${copied} = throwIf(${copied} % greatest(1, ${all}) != 0,
    '${partial}')
SETTINGS ${settings.join(',\n    ')}`;
}

/** The statements that read and write rows. A rehearsal runs them as they are. */
export function copySteps(rebuild: Rebuild, ...hazards: Hazard[]): Step[] {
  return [
    step(copyRows(rebuild), 'Copy the rows as they are stored.', ...hazards),
    guardStep([sameRows(rebuild), mutationsFinished(rebuild.table)], 'Guard: the copy has the same rows.'),
  ];
}

/**
 * The steps of a rebuild: `opening` belongs before the consumer stops, `swap` in the place of the
 * ALTER, and `closing` at the very end. `stored` is the change as a server would spell it.
 */
export function rebuildSteps(
  change: Change,
  stored: Change,
  strategy: Strategy,
  catalog: Catalog,
): Record<'opening' | 'swap' | 'closing', ReversibleStep[]> {
  const { before: flow } = change;
  const rebuild = rebuildOf(stored);
  const { table, copy, kept, keptEarlier } = rebuild;
  const [name, retypes] = [fullName(table), retypesOf(stored)];
  const definition = definitionWith(table, alterationsOf(stored, catalog)[0]?.columns ?? []);
  const was = engineSettings(table).get(INSERT_LIMIT) ?? null;
  const reopen = (one: TableName): Step =>
    step(restoreSetting({ table: one, setting: INSERT_LIMIT, was }), `Let ${fullName(one)} take inserts again.`);
  const dropCopy = step(dropOwnTable(copy, catalog.version), 'Drop what an earlier run may have left of the copy.');
  const rename = (from: TableName, to: TableName): string =>
    `RENAME TABLE IF EXISTS ${quoteTable(from)} TO ${quoteTable(to)}`;
  const pauses = pauseSteps(pausedForRebuild(change, strategy, catalog), null, catalog);
  const hazards: Hazard[] = [
    { kind: 'copies-table', table: name, rows: table.totalRows, bytes: change.rebuild?.bytes ?? null },
    ...retypes.flatMap((column) => dependentHazards(flow, column, catalog)),
  ];
  const unmerged = step(stopMerges(copy), 'The copy has to stay row for row like the table until they are compared.');
  const hidden = `a row policy hides rows of ${name} from this user. Run the migration as a user who sees them all`;

  const opening = guardStep(
    [mutationsFinished(table), nothingLeftBehind(rebuild), hasRoom(rebuild)],
    'Guard: the table is at rest, and the disk has room for a copy.',
    { isOpening: true },
  );
  const prepare = [
    onUp(dropCopy),
    {
      up: {
        sql: createTable(copy, definition),
        notes: ['The target as it will be.', ...new Set(retypesOf(change).map(({ evidence }) => evidence))],
        hazards: [],
      },
      down: dropCopy,
    },
    // A read-only user may not ask about row policies in this way, so `verify` must not find it among the first guards.
    onUp(
      guardStep(
        [
          hasDefinition(copy, [definition], `this server has not created the copy of ${name} as it was planned`),
          { ...allRowsVisible(table), problem: hidden },
          noEditsForgotten(rebuild),
        ],
        'Guard: the copy is as planned, and this user sees every row.',
      ),
    ),
    {
      up: step(stopMerges(table), 'Keep merges, TTLs and mutations from changing the rows meanwhile.'),
      down: startMerges(table),
    },
  ];
  const swap = [
    ...pauses,
    {
      up: step(closeTo(table), 'From here on an insert fails, rather than miss the copy.', {
        kind: 'refuses-inserts',
        table: name,
      }),
      down: reopen(table),
    },
    ...[
      step(`SELECT sleep(${INSERTS_END_WITHIN})`, 'Let the inserts that have begun end.'),
      guardStep(
        [noInsertUnderWay(flow, catalog), ...retypes.flatMap((column) => valuesFit(flow, column))],
        'Guard: no more rows are on their way.',
      ),
      ...(mergesChangeRows(table) ? [unmerged] : []),
      ...copySteps(rebuild, ...hazards),
      step(closeTo(copy), 'The copy takes no insert either, until the exchange has been checked.'),
      step(dropOwnTable(keptEarlier, catalog.version), 'Only from a third run of this file on is there such a table.'),
      step(rename(kept, keptEarlier), 'A second run of this file keeps the old table of the first.'),
      step(rename(copy, kept), 'Give the copy the name under which the old table will stay.'),
      step(`EXCHANGE TABLES ${quoteTable(table)} AND ${quoteTable(kept)}`, 'Views follow the name.', {
        kind: 'keeps-old-table',
        table: name,
        keptAs: fullName(kept),
      }),
      guardStep(
        [hasNewTypes(rebuild, retypes), nothingLeftBehind(rebuild), ...viewsFollow(rebuild, catalog)],
        'Guard: nothing came in between.',
      ),
      reopen(kept),
      startMerges(kept),
      reopen(table),
    ].map(onUp),
    // Down drops columns, which waits for a mutation, so it cannot leave the merges until its end.
    { up: startMerges(table), down: startMerges(table) },
    ...pauses.flatMap(({ down }) => (down ? onUp(down) : [])).reverse(),
  ];
  // A view can be modified only while its source is there, and a run that was cut off may have left that detached.
  const closing = pauses.some((pause) => sameTable(pause.table, flow.source))
    ? [...pauses.map(({ down }) => down), reopen(table)].map((down) => ({ up: null, down }))
    : [];
  return { opening: [onUp(opening), ...prepare], swap, closing };
}
