// What `apply` adds to a file that rebuilds a table: it does not copy twice, it shows progress, and it tidies up.
import { setTimeout as sleep } from 'node:timers/promises';
import { named } from '../catalog/cluster.js';
import { refusesInserts } from '../catalog/rebuilds.js';
import { readTables } from '../catalog/tables.js';
import { type Connection, oneRow } from '../clickhouse/connection.js';
import { type Progress, timeLeft } from '../model/progress.js';
import { fullName, sameTable, type TableName } from '../model/table.js';
import { formatCount, plural } from '../model/text.js';
import { quoteString, quoteTable } from '../sql/quote.js';
import { GuardError, runGuard } from './guard-error.js';
import { insist } from './insist.js';
import { dropOwnTable } from './recover.js';
import type { Ddl, Line } from './script.js';

const POLL_MS = 1000;

/** The words by which the guard after the exchange is known. It objects with them until the exchange has happened. */
export const HAS_OLD_TYPES = 'still has its old types';

/** The statements of a file that rebuild a table. */
export interface RebuildScript {
  readonly table: TableName;
  readonly copy: TableName;
  readonly kept: TableName;
  readonly insert: Line;
  readonly exchange: Line;
  /** The guard that follows the exchange. */
  readonly check: Line;
  /** All that is needed only until the names are exchanged. */
  readonly building: readonly Line[];
  /** What puts the settings and the merges of the kept table back, and those of the table itself. */
  readonly reopening: { readonly kept: readonly Ddl[]; readonly table: readonly Ddl[] };
}

/** `null` for a file that is no rebuild of `drift`'s. */
export function readRebuild(lines: readonly Line[], ddl: readonly Ddl[]): RebuildScript | null {
  const check = lines.find(({ guard }) => guard?.some(({ problem }) => problem.includes(HAS_OLD_TYPES)));
  const [exchange, rename] = ['EXCHANGE', 'RENAME'].map((verb) => ddl.findLast(({ effect }) => effect.verb === verb));
  const insert = lines.find(({ sql }) => sql.startsWith('INSERT'));
  const kept = exchange?.effect.other;
  if (!check || !kept || !rename || !insert) return null;
  const [table, copy] = [exchange.effect.table, rename.effect.table];
  const isSwitch = ({ effect }: Ddl, name: TableName): boolean =>
    sameTable(effect.table, name) && /SETTING|MERGES/.test(effect.commands.join());
  const closing = ddl.findLast((line) => line.index < insert.index && isSwitch(line, table)) ?? insert;
  const afterwards = (name: TableName): Ddl[] => ddl.filter((line) => line.index > check.index && isSwitch(line, name));
  return {
    table,
    copy,
    kept,
    insert,
    exchange,
    check,
    building: lines.filter(
      ({ index, sql }) => index <= exchange.index && (index >= closing.index || sql.includes(copy.name)),
    ),
    reopening: { kept: afterwards(kept), table: afterwards(table) },
  };
}

/** Whether the table has its new types. It throws where a write has reached only the old one. */
export async function isExchanged(connection: Connection, { check }: RebuildScript): Promise<boolean> {
  try {
    await runGuard(connection, check.sql);
    return true;
  } catch (error) {
    if (error instanceof GuardError && error.objection.includes(HAS_OLD_TYPES)) return false;
    throw error;
  }
}

/** Drops what a run that was cut off has left of its copy. Gives whether the rebuild is done, and the old table there. */
export async function tidyUp(connection: Connection, rebuild: RebuildScript) {
  const { version } = await oneRow<{ version: string }>(connection, 'SELECT version() AS version');
  const insert = quoteString(`INSERT INTO ${quoteTable(rebuild.copy)}`);
  // If that insert cannot be killed, the drop waits for it.
  await connection.execute(`KILL QUERY WHERE startsWith(query, ${insert}) ASYNC`).catch(() => {});
  await connection.execute(dropOwnTable(rebuild.copy, version));
  const isDone = await isExchanged(connection, rebuild);
  const kept = (await readTables(connection)).find((table) => sameTable(table, rebuild.kept));
  // Before the exchange the copy has that name. One that takes inserts was put there by a person, and may hold new rows.
  if (!isDone && kept && refusesInserts(kept)) await connection.execute(dropOwnTable(kept, version));
  return { isDone, isKept: isDone && kept !== undefined };
}

/** The statements to leave out, because an earlier run has rebuilt the table. It changes nothing. */
export async function doneAlready(connection: Connection, rebuild: RebuildScript): Promise<Line[]> {
  if (!(await isExchanged(connection, rebuild))) return [];
  const isKept = (await readTables(connection)).some((table) => sameTable(table, rebuild.kept));
  return [...rebuild.building, ...(isKept ? [] : rebuild.reopening.kept)];
}

/** Leaves one table under the name, which takes inserts. Gives whether that is the new one. */
export async function reopen(connection: Connection, rebuild: RebuildScript): Promise<boolean> {
  const { isDone, isKept } = await insist(() => tidyUp(connection, rebuild));
  const { kept, table } = rebuild.reopening;
  for (const { sql } of [...(isKept ? kept : []), ...table]) await insist(() => connection.execute(sql));
  return isDone;
}

/** Says how far the copy has come, until `signal` aborts. */
export async function showProgress(
  connection: Connection,
  { table, copy }: RebuildScript,
  onProgress: Progress,
  signal: AbortSignal,
): Promise<void> {
  const rowsOf = (one: TableName): string => `toFloat64(ifNull(maxIf(total_rows, ${named(one)}), 0))`;
  const query = `SELECT ${rowsOf(copy)} AS done, ${rowsOf(table)} AS total FROM system.tables WHERE database = ${quoteString(table.database)}`;
  const start = Date.now();
  while (await sleep(POLL_MS, true, { signal }).catch(() => false)) {
    // The copy itself reports any trouble with the server.
    const rows = await oneRow<{ done: number; total: number }>(connection, query).catch(() => null);
    if (!rows || signal.aborted) continue;
    const left = timeLeft(Date.now() - start, rows.done, rows.total);
    onProgress(`Copying ${fullName(table)}: ${formatCount(rows.done)} of ${plural(rows.total, 'row')}${left}`);
  }
}
