// Gets a flow running again after its migration has failed halfway.
import { readTables } from '../catalog/tables.js';
import type { Connection } from '../clickhouse/connection.js';
import { DriftError } from '../model/error.js';
import { findColumn, fullName, isView, sameTable, type Table, type TableName } from '../model/table.js';
import { printDefinition, whatIsLost } from '../sql/definition.js';
import { onCluster, quoteTable } from '../sql/quote.js';
import { insist } from './insist.js';
import { countHosts, mayStillLand, resume, waitUntilGone } from './pause.js';
import { isExchanged, reopen } from './rebuild.js';
import type { Absence, Ddl, Line, MigrationScript } from './script.js';

/** A table's absence, with what the server had before the file ran. */
export interface KnownAbsence extends Absence {
  /** Missing where an earlier run has taken it away. */
  readonly old: Table | undefined;
  readonly hosts: number;
  /** The table that a dropped view reads, where rows can arrive in it without the view. */
  readonly bypassed: Table | undefined;
}

export interface FailedStatement {
  /** The first statement that has not run to its end. */
  readonly line: Line;
  readonly error: unknown;
  /** Whether it was sent at all. */
  readonly wasSent: boolean;
}

export interface Situation {
  readonly connection: Connection;
  readonly cluster: string | null;
  readonly script: MigrationScript;
  readonly absences: readonly KnownAbsence[];
  /** As they were before the file ran. */
  readonly tables: readonly Table[];
}

/** Attaches, and sees the table back on every host that had it. */
export function attach(
  { connection, cluster }: Situation,
  { comeback: { effect }, hosts }: KnownAbsence,
): Promise<void> {
  return resume(connection, [{ ...effect.table, hosts: Math.max(hosts, 1), ddlCluster: effect.cluster }], cluster);
}

function oldDefinition({ old, comeback }: KnownAbsence): string[] {
  if (!old || (isView(old) && old.ownsTarget)) return [];
  const name = `IF NOT EXISTS ${quoteTable(old)}${onCluster(comeback.effect.cluster)}`;
  const heading = isView(old)
    ? `CREATE MATERIALIZED VIEW ${name} TO ${quoteTable(old.target)}`
    : `CREATE TABLE ${name}`;
  const sql = printDefinition({ ...old.definition, heading });
  return whatIsLost(sql) ? [] : [sql];
}

/** Whether the columns are now such that the file's own definitions fit them, and such that the old ones do. */
async function whatFits({ connection, script, tables }: Situation, failure: FailedStatement, isInDoubt: boolean) {
  const now = await insist(() => readTables(connection));
  const keepsColumns = (name: TableName): boolean => {
    const [before, after] = [tables, now].map((all) => all.find((table) => sameTable(table, name)));
    return before?.columns.every((column) => after && findColumn(after, column.name)?.type === column.type) ?? false;
  };
  const { columnAlters } = script;
  // An ALTER whose conversion fails has changed the types all the same.
  const hasLanded = ({ index, effect: { table } }: Ddl): boolean =>
    index < failure.line.index ||
    (!keepsColumns(table) && columnAlters.filter(({ effect }) => sameTable(effect.table, table)).length === 1);
  const mayYetChange = isInDoubt && /(MODIFY|DROP) COLUMN/.test(failure.line.effect?.commands.join() ?? '');
  return {
    fitsNew: columnAlters.every(hasLanded),
    fitsOld: !mayYetChange && columnAlters.every(({ effect }) => keepsColumns(effect.table)),
  };
}

async function runFirstThatWorks(connection: Connection, [first, ...others]: readonly string[]): Promise<void> {
  if (first === undefined) return;
  try {
    await insist(() => connection.execute(first));
  } catch (error) {
    if (others.length === 0) throw error;
    await runFirstThatWorks(connection, others);
  }
}

/**
 * Brings back what the file takes away, in the file's own order, so that no consumer starts before its view is there.
 * It throws where that cannot be done safely. Messages then wait in Kafka.
 */
export async function restart(
  situation: Situation,
  failure: FailedStatement,
  onBack: (one: KnownAbsence) => Promise<void>,
) {
  const { connection, cluster, script, absences } = situation;
  const isInDoubt = failure.wasSent && mayStillLand(failure.error);
  const pending = isInDoubt ? absences.find(({ removal }) => removal.index === failure.line.index) : undefined;
  const mayYetGo = pending && !(await waitUntilGone(connection, pending.removal.effect.table, cluster));
  const doubt = new DriftError(`statement ${failure.line.index + 1} got no answer, and may yet reach the server`);
  if (mayYetGo && pending.bypassed) throw doubt;
  const { rebuild } = script;
  // A late exchange would take the rows that came since away with the old table.
  if (isInDoubt && failure.line === rebuild?.exchange && !(await isExchanged(connection, rebuild))) throw doubt;
  const hasNewTypes = !rebuild || (await reopen(connection, rebuild));

  for (const { sql } of script.cleanUp) await insist(() => connection.execute(sql));
  const { fitsNew, fitsOld } = await whatFits(situation, failure, isInDoubt);
  for (const absence of absences) {
    const { sql, effect } = absence.comeback;
    const isThere =
      absence.hosts > 0 && (await insist(() => countHosts(connection, effect.table, cluster))) >= absence.hosts;
    if (!isThere && effect.verb === 'ATTACH') {
      await attach(situation, absence);
    } else if (!isThere) {
      const definitions = [...(fitsNew && hasNewTypes ? [sql] : []), ...(fitsOld ? oldDefinition(absence) : [])];
      if (definitions.length === 0)
        throw new DriftError(`no definition of ${fullName(effect.table)} fits the columns as they are now`);
      await runFirstThatWorks(connection, definitions);
    }
    await onBack(absence);
  }
  if (mayYetGo) throw doubt;
}
