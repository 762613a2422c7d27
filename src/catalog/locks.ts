// Reads the locks that `apply` and `backfill` keep on the server. A lock is a small table. Its comment says what to put
// right after a crash, since a detached table shows nowhere else, and it gains a row each second while its run lives.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Connection } from '../clickhouse/connection.js';
import { DriftError } from '../model/error.js';
import type { BrokenChain, Catalog, Flow } from '../model/flow.js';
import { fullName, sameTable, type Table, type TableName } from '../model/table.js';
import { systemTable } from './cluster.js';
import { IN_LOCAL_DATABASE } from './tables.js';

export const HEARTBEAT_MS = 1000;
const DEAD_AFTER_MS = 8000;

/** Starts the name of each table that a backfill makes for itself. */
export const BACKFILL_PREFIX = '_drift_backfill_';

/** The guards of the first release know a backfill's lock by this name too. */
const LOCK_NAME = '^_drift_(backfill|migration)_[0-9a-f]+_lock$';

/** A condition on `system.tables`. */
export const IS_LOCK = `match(name, '${LOCK_NAME}') AND ${IN_LOCAL_DATABASE}`;

/** Tells servers apart and outlasts a restart. The embedded engine's is all zeros. */
export const SERVER_ID = 'toString(serverUUID())';

export interface PausedTable extends TableName {
  /** How many hosts had it before the pause. */
  readonly hosts: number;
  /** For its ON CLUSTER. */
  readonly ddlCluster: string | null;
}

/** A table's setting that a run changes for a while. */
export interface ChangedSetting {
  readonly table: TableName;
  readonly setting: string;
  /** `null` where the table had no value of its own. */
  readonly was: string | null;
  /** For its ON CLUSTER, since each replica has settings of its own. */
  readonly ddlCluster?: string | null;
}

/** A lock's comment, as JSON. It holds names and no SQL, since whoever finds it acts on it. */
export interface LockNote {
  readonly version: 2;
  readonly run: string;
  /** `null` in a lock of the first release. */
  readonly server: string | null;
  /** `null` for a backfill. `id` is the same for a migration's up and its down. */
  readonly migration: { readonly id: string; readonly file: string } | null;
  readonly target: TableName;
  /** Every table that the run needs to itself. Two locks that share one exclude each other. */
  readonly tables: readonly TableName[];
  /** Those of the consumers, which no table shows during a pause. */
  readonly topics: readonly string[];
  readonly cluster: string | null;
  /** What a backfill detaches, in the order to attach it. */
  readonly paused: readonly PausedTable[];
  readonly settings: readonly ChangedSetting[];
}

export interface FoundLock extends LockNote {
  readonly table: TableName;
  readonly heartbeats: number;
  /** It was taken on the connected server. */
  readonly isHere: boolean;
}

interface FirstNote extends Pick<LockNote, 'run' | 'target' | 'topics' | 'cluster'> {
  readonly source: TableName;
  readonly paused: readonly TableName[];
}

function parseNote(table: TableName, comment: string): LockNote {
  if (comment.startsWith('{"version":2,')) return JSON.parse(comment) as LockNote;
  if (!comment.startsWith('{"version":1,'))
    throw new DriftError(`${fullName(table)} is the lock of another release of drift. Finish its work with that one.`);
  const { source, paused, ...note } = JSON.parse(comment) as FirstNote;
  return {
    ...note,
    version: 2,
    server: null,
    migration: null,
    tables: [note.target, source, ...paused],
    paused: paused.map((one) => ({ ...one, hosts: 1, ddlCluster: note.cluster })),
    settings: [],
  };
}

/** The locks among the tables of a catalog. One that this release cannot read stops only the commands that write. */
export const locksIn = (tables: readonly Table[]): LockNote[] =>
  tables
    .filter(({ name, definition }) => new RegExp(LOCK_NAME).test(name) && /^\{"version":[12],/.test(definition.comment))
    .map((table) => parseNote(table, table.definition.comment));

export const sharesTable = (lock: LockNote, tables: readonly (TableName | null)[]): boolean =>
  tables.some((table) => table && lock.tables.some((locked) => sameTable(locked, table)));

export const isLockOn = ({ source, mapping, target, intake }: Flow | BrokenChain, lock: LockNote): boolean =>
  sharesTable(lock, [source, mapping, target, ...intake.consumers.map(({ table }) => table)]);

/** A migration that has dropped its view leaves no flow to be found, so its lock stands for one. */
export function chainsUnderLock(
  tables: readonly Table[],
  { flows, broken }: Pick<Catalog, 'flows' | 'broken'>,
): BrokenChain[] {
  const found = [...flows.map(({ storage }) => storage), ...broken.flatMap(({ target }) => target ?? [])];
  return locksIn(tables)
    .filter((lock) => lock.migration && !found.some((table) => sameTable(table, lock.target)))
    .map((lock) => {
      const problem = `no view fills ${fullName(lock.target)}: ${describeLock(lock)} is running, or was cut off`;
      return { intake: { consumers: [] }, source: null, mapping: null, target: lock.target, problem };
    });
}

/** The locks on this server, or on every host of the cluster. It only reads. */
export async function readLocks(connection: Connection, cluster: string | null = null): Promise<FoundLock[]> {
  // A Replicated database has the table on every host, and its rows on one. A lock that is being dropped can lack its comment.
  const rows = await connection.rows<TableName & { comment: string; heartbeats: number; here: string }>(
    `SELECT database, name, comment, toFloat64(max(total_rows)) AS heartbeats, (SELECT ${SERVER_ID}) AS here
FROM ${systemTable('tables', cluster)} WHERE ${IS_LOCK} AND comment != ''
GROUP BY database, name, comment ORDER BY database, name`,
  );
  return rows.map(({ comment, heartbeats, here, ...table }) => {
    const note = parseNote(table, comment);
    return { ...note, table, heartbeats, isHere: note.server === null ? cluster === null : note.server === here };
  });
}

/** Watches the locks that `read` gives, until each has shown life or has been silent for too long. */
export async function watchLocks(
  read: () => Promise<FoundLock[]>,
  onWait?: () => void,
): Promise<{ live: FoundLock[]; dead: FoundLock[] }> {
  const first = await read();
  const isSilent = (lock: FoundLock): boolean =>
    first.some(({ run, heartbeats }) => run === lock.run && heartbeats === lock.heartbeats);
  let locks = first;
  for (const end = Date.now() + DEAD_AFTER_MS; locks.some(isSilent) && Date.now() < end; locks = await read()) {
    onWait?.();
    await sleep(HEARTBEAT_MS / 2);
  }
  return { live: locks.filter((lock) => !isSilent(lock)), dead: locks.filter(isSilent) };
}

/** As in `the backfill of lake.x`. */
export const describeLock = ({ migration, target }: LockNote): string =>
  migration ? `the migration ${migration.file}` : `the backfill of ${fullName(target)}`;
