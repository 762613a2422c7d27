// Judges the sandbox's copy of a flow while a migration is rehearsed on it.
import { columnSignature, fingerprint, withServerEscapes } from '../../apply/fingerprint.js';
import { objectionOf } from '../../apply/precondition.js';
import { readTables } from '../../catalog/tables.js';
import { MACRO_STAND_IN } from '../../clickhouse/sandbox/harmless-statement.js';
import type { Sandbox } from '../../clickhouse/sandbox/sandbox.js';
import type { Change, ColumnChange } from '../../model/change.js';
import type { Catalog, Flow } from '../../model/flow.js';
import { type Direction, type Step, stepsOf } from '../../model/step.js';
import { fullName, isView, sameTable, type Table, type TableName } from '../../model/table.js';
import { listSome } from '../../model/text.js';
import type { Draft } from '../draft.js';
import { alterationsOf, typeAfterDown } from '../steps/columns.js';
import { guardSteps } from '../steps/guard.js';
import { retypeGuards } from '../steps/stored-values.js';

/** The same change for the copy, which is on one host and has stand-ins for engines and macros. */
function onCopy(change: Change, copies: readonly Table[]): Change {
  const copyOf = <Named extends TableName>(table: Named): Named => ({
    ...table,
    ...copies.find((copy) => sameTable(copy, table)),
  });
  const { storageCluster: _, ...flow } = change.before;
  const consumers = flow.intake.consumers.map((one) => ({
    ...one,
    table: copyOf(one.table),
    view: one.view && copyOf(one.view),
  }));
  const before: Flow = {
    ...flow,
    cluster: null,
    mapping: copyOf(flow.mapping),
    storage: copyOf(flow.storage),
    intake: { ...flow.intake, consumers },
  };
  const select = change.after.mapping.select.replaceAll('getMacro(', MACRO_STAND_IN);
  return { ...change, before, after: { ...change.after, mapping: { ...change.after.mapping, select } } };
}

/** A table as lines that can be compared: a view's SELECT, or the columns with these changes made or undone. */
function describe(table: Table, changes: readonly ColumnChange[] = [], direction: Direction = 'up'): string[] {
  if (isView(table)) return [fingerprint(withServerEscapes(table.select), 'loose')];
  const types = new Map(table.columns.map(({ name, type }) => [name, type]));
  for (const change of changes) {
    if (direction === 'up') types.set(change.name, change.type);
    else if (change.kind === 'modify') types.set(change.name, typeAfterDown(change));
  }
  return [...types].map(([name, type]) => columnSignature(name, type));
}

export class Goal {
  private constructor(
    private readonly sandbox: Sandbox,
    /** Every table of the copy, before the migration. */
    private readonly tables: readonly Table[],
    /** As the engine spells it. */
    private readonly change: Change,
    private readonly changesOf: (table: Table) => readonly ColumnChange[],
    private readonly guard: readonly Step[],
  ) {}

  /** Call it on a fresh copy. */
  static async read(sandbox: Sandbox, draft: Omit<Draft, 'outcome'>, catalog: Catalog): Promise<Goal> {
    const tables = await readTables(sandbox.connection);
    const [written, stored] = [onCopy(draft.change, tables), onCopy(draft.stored, tables)];
    const { opening, closing } = retypeGuards(written);
    const guard = [
      ...guardSteps([written, stored], draft.migration.strategy, catalog),
      ...stepsOf([...opening, ...closing], 'up'),
    ];
    const alterations = [
      ...alterationsOf(stored, catalog),
      { table: stored.before.source, columns: stored.sourceColumns },
    ];
    const changesOf = (table: Table) => alterations.find((one) => sameTable(one.table, table))?.columns ?? [];
    return new Goal(sandbox, tables, stored, changesOf, guard);
  }

  /** What the migration's guard objects to now. It has to pass at every stage, or the file could not be run again. */
  async objection(): Promise<string | null> {
    for (const { sql } of this.guard) {
      try {
        await this.sandbox.connection.execute(sql);
      } catch (error) {
        const objection = objectionOf(sql, error);
        if (objection === null) throw error;
        return objection;
      }
    }
    return null;
  }

  /** How the copy differs from what this direction should have left, or `null`. */
  async difference(direction: Direction): Promise<string | null> {
    const found = await readTables(this.sandbox.connection);
    const { before, after, sourceColumns } = this.change;
    for (const table of this.tables) {
      const actual = found.find((one) => sameTable(one, table));
      if (!actual) return `${fullName(table)} is missing`;
      const isNewView = direction === 'up' && isView(table) && sameTable(table, before.mapping);
      // Down gives a Kafka table its old types too, since it holds no rows.
      const isRenewed =
        direction === 'down' &&
        sourceColumns.length > 0 &&
        before.source.engine === 'Kafka' &&
        sameTable(table, before.source);
      const goal = isNewView ? { ...table, select: after.mapping.select } : table;
      const [wanted, there] = [
        new Set(describe(goal, isRenewed ? [] : this.changesOf(table), direction)),
        new Set(describe(actual)),
      ];
      const wrong = [...wanted, ...there].filter((line) => !wanted.has(line) || !there.has(line));
      if (wrong.length > 0) return `${fullName(table)} is not as planned${isView(table) ? '' : `: ${listSome(wrong)}`}`;
    }
    return null;
  }
}
