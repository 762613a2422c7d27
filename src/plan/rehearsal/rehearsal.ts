import { copyFlow, copyTables } from '../../catalog/copy-to-sandbox.js';
import { frontsOf } from '../../catalog/writers.js';
import { exampleColumns } from '../../check/measure/examples.js';
import type { Connection } from '../../clickhouse/connection.js';
import { hasEmbeddedEngine } from '../../clickhouse/embedded.js';
import { ConnectionError, QueryError } from '../../clickhouse/errors.js';
import { openSandbox, type Sandbox } from '../../clickhouse/sandbox/sandbox.js';
import type { ModifyColumn } from '../../model/change.js';
import { DriftError } from '../../model/error.js';
import type { Catalog, Flow } from '../../model/flow.js';
import { type Direction, stepsOf } from '../../model/step.js';
import { fullName, type Table, type TableName } from '../../model/table.js';
import { escapeForRunners, quoteName, quoteString, quoteTable } from '../../sql/quote.js';
import { familyOf, formatType, isNullable, parseType, withNullable } from '../../sql/types.js';
import type { Draft } from '../draft.js';
import { modifyClause } from '../steps/columns.js';
import { withoutOtherFilters } from '../steps/limits.js';
import { copySteps, rebuildOf } from '../steps/rebuild.js';
import { createTable, definitionWith } from '../steps/rebuilt-definition.js';
import { fragileRetype } from '../steps/stored-values.js';
import { Goal } from './goal.js';

export type Outcome =
  | { readonly status: 'passed' }
  /** Nothing is known either way. */
  | { readonly status: 'skipped'; readonly reason: string }
  /** `view` is the view that threw, where one did. */
  | { readonly status: 'failed'; readonly reason: string; readonly view?: string | undefined };

const PASSED: Outcome = { status: 'passed' };

/** Gives the error where ClickHouse refuses. */
function attempt(work: Promise<unknown>): Promise<QueryError | null> {
  return work.then(
    () => null,
    (error: unknown) => {
      if (error instanceof QueryError) return error;
      throw error;
    },
  );
}

function failure(what: string, error: QueryError, flow: Flow): Outcome {
  const pushedTo = error.match(/while pushing to view (.*)/)?.[1]?.replaceAll('`', '');
  const view = [flow.mapping, ...flow.dependents.map((link) => link.view)]
    .map(fullName)
    .find((name) => pushedTo?.startsWith(name) && !/\w/.test(pushedTo.charAt(name.length)));
  return { status: 'failed', reason: `${what}${view ? ` in ${view}` : ''}: ${error.message}`, view };
}

/** A Null table has no rows, and refuses to be truncated. */
async function empty({ connection }: Sandbox, table: Table): Promise<void> {
  if (table.engine !== 'Null') await connection.execute(`TRUNCATE TABLE ${quoteTable(table)}`);
}

/** Values that the new type lets in, and that a dependent may never have met. */
function newValues({ from, type }: ModifyColumn): string[] {
  const [before, after] = [parseType(from), parseType(type)];
  return [
    `defaultValueOfTypeName(${quoteString(formatType(withNullable(after, false)))})`,
    ...(isNullable(after) && !isNullable(before) ? ['NULL'] : []),
    ...(familyOf(after) === 'string' && familyOf(before) !== 'string' ? ["'x'"] : []),
  ];
}

/** Tries changes to one flow on a sandbox of it. The engine starts when it is first needed; the caller closes it. */
export class Rehearsal {
  private sandbox: Promise<Sandbox> | undefined;
  private turn: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly catalog: Catalog,
    private readonly flow: Flow,
    private readonly signal?: AbortSignal,
  ) {}

  /** The embedded engine, where it is installed. */
  async engine(): Promise<Connection | undefined> {
    return hasEmbeddedEngine() ? (await this.open()).connection : undefined;
  }

  /** Changes one column's type, then gives the dependents the values that it newly admits. */
  tryColumn(change: ModifyColumn, isRebuilt: boolean): Promise<Outcome> {
    const { storage, target } = this.flow;
    return this.onFreshCopy(async (sandbox) => {
      const insert = (value: string): Promise<QueryError | null> =>
        attempt(sandbox.insert(`INSERT INTO ${quoteTable(target)} (${quoteName(change.name)}) SELECT ${value}`));
      for (const { view } of this.flow.dependents) {
        const select = withoutOtherFilters(view.select, change.name);
        if (select !== view.select)
          await attempt(sandbox.run(`ALTER TABLE ${quoteTable(view)} MODIFY QUERY ${select}`));
      }
      const workedBefore = !(await insert(`defaultValueOfTypeName(${quoteString(change.from)})`));
      for (const table of new Set([storage, target])) {
        // That row's value is made up, so it must not be what a conversion fails on.
        await empty(sandbox, table);
        const sql =
          isRebuilt && table === storage
            ? createTable(table, definitionWith(table, [change])).replace('TABLE IF NOT EXISTS', 'OR REPLACE TABLE')
            : `ALTER TABLE ${quoteTable(table)} ${modifyClause(table, change)}`;
        const error = await attempt(sandbox.run(sql));
        if (error) return failure('ClickHouse refuses it', error, this.flow);
      }
      for (const value of workedBefore ? newValues(change) : []) {
        const error = await insert(value);
        if (error) return failure('inserts would then throw', error, this.flow);
      }
      return PASSED;
    });
  }

  /** Runs up, down and up again. After each it compares the copy with the goal, runs the guard and lets examples in. */
  tryMigration(draft: Omit<Draft, 'outcome'>, examples: readonly string[]): Promise<Outcome> {
    const { flow } = this;
    return this.onFreshCopy(async (sandbox) => {
      // A new array of a Nested structure gets its neighbours' length only where the INSERT does not name it.
      const into = `${quoteTable(flow.source)} (${exampleColumns(flow.source)})`;
      const insert = async (): Promise<QueryError | null> =>
        examples.length === 0
          ? null
          : attempt(sandbox.insert(`INSERT INTO ${into} FORMAT JSONEachRow\n${examples.join('\n')}`));
      const goal = await Goal.read(sandbox, draft, this.catalog);
      const failedBefore = await insert();
      const stale = await goal.objection();
      if (stale) return { status: 'failed', reason: `its guard objects: ${stale}` };
      // The sandbox passes over what shapes no table, but a rebuild's copy is worth trying.
      const onRows = draft.change.rebuild ? copySteps(rebuildOf(draft.stored)).map(({ sql }) => sql) : [];
      for (const direction of ['up', 'down', 'up'] satisfies Direction[]) {
        // Whether stored values convert is asked of the real table, not of the examples.
        if (!draft.change.rebuild || fragileRetype(draft.change)) await empty(sandbox, flow.storage);
        for (const { sql } of stepsOf(draft.migration.steps, direction)) {
          const isSentAsIs = onRows.includes(sql) || /^SYSTEM (STOP|START) MERGES/.test(sql);
          const error = await attempt(
            isSentAsIs ? sandbox.connection.execute(sql) : sandbox.run(escapeForRunners(sql)),
          );
          if (error) return failure(`${direction} fails at "${sql.split('\n', 1)[0]}"`, error, flow);
        }
        const miss = (await goal.difference(direction)) ?? (await goal.objection());
        if (miss) return { status: 'failed', reason: `after ${direction}, ${miss}` };
        const error = await insert();
        // A view that throws today throws again after down, and may have a second fault that up does not mend.
        const isOld =
          failedBefore && (direction === 'down' || error?.isCausedByData || error?.type === failedBefore.type);
        if (error && !isOld) return failure(`after ${direction}, inserts throw`, error, flow);
        if (error && direction === 'up')
          return { status: 'skipped', reason: `its example messages throw before it and after it: ${error.message}` };
      }
      return PASSED;
    });
  }

  async close(): Promise<void> {
    await this.sandbox?.then(
      (sandbox) => sandbox.close(),
      () => {},
    );
  }

  private open(): Promise<Sandbox> {
    this.sandbox ??= openSandbox({ ...this.catalog, signal: this.signal }).then(async (sandbox) => {
      await sandbox.connection.execute('SET check_table_dependencies = 0, input_format_skip_unknown_fields = 1');
      return sandbox;
    });
    return this.sandbox;
  }

  /** Trials share the sandbox, so they take turns. */
  private onFreshCopy(trial: (sandbox: Sandbox) => Promise<Outcome>): Promise<Outcome> {
    const run = async (): Promise<Outcome> => {
      if (!hasEmbeddedEngine())
        return { status: 'skipped', reason: 'the embedded engine is not installed (npm install chdb)' };
      const sandbox = await this.open();
      try {
        await this.copy(sandbox);
        return await trial(sandbox);
      } catch (error) {
        // What is left is the sandbox's own limit, such as a view that reads a remote table.
        if (this.signal?.aborted || !(error instanceof DriftError) || error instanceof ConnectionError) throw error;
        return { status: 'skipped', reason: error.message };
      }
    };
    const outcome = this.turn.then(run);
    this.turn = outcome;
    return outcome;
  }

  private async copy(sandbox: Sandbox): Promise<void> {
    const { catalog, flow } = this;
    const used = await sandbox.connection.rows<TableName>(`SELECT database, name FROM system.tables
      WHERE lower(database) NOT IN ('system', 'information_schema') AND engine != 'Dictionary'`);
    for (const table of used) await sandbox.connection.execute(`DROP TABLE IF EXISTS ${quoteTable(table)}`);
    await copyFlow(sandbox, catalog, flow);
    await copyTables(sandbox, catalog, frontsOf(flow.storage, catalog));
  }
}
