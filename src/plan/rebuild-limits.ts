// Where a rebuild is refused: on what it could lose rows, or would not fit.
import { whyUnpausable } from '../apply/consumer.js';
import type { Deployment } from '../catalog/deployment.js';
import { whyUnrebuildable } from '../catalog/rebuilds.js';
import { writersOf } from '../catalog/writers.js';
import { oneRow } from '../clickhouse/connection.js';
import { QueryError } from '../clickhouse/errors.js';
import type { Change } from '../model/change.js';
import { engineArguments } from '../model/engine.js';
import { DriftError } from '../model/error.js';
import type { Catalog } from '../model/flow.js';
import { fullName, type Table, type TableName } from '../model/table.js';
import { formatBytes } from '../model/text.js';
import { printDefinition, whatIsLost } from '../sql/definition.js';
import { rebuildOf } from './steps/rebuild.js';
import { bytesOf, ROOM_FACTOR, roomFor } from './steps/rebuild-guards.js';

/** Whether this is a Merge table that would read the other one. A pattern that cannot be tried here is taken to. */
function wouldRead(reader: Table, { database, name }: TableName): boolean {
  const [databases = '', pattern = ''] = engineArguments(reader);
  if (reader.engine !== 'Merge' || (databases !== database && !databases.startsWith('REGEXP'))) return false;
  try {
    return new RegExp(pattern).test(name);
  } catch {
    return true;
  }
}

function whyRefused(change: Change, catalog: Catalog): string | null {
  const { table, copy, kept } = rebuildOf(change);
  const lost = whatIsLost(printDefinition(table.definition));
  const reader = catalog.tables.find((one) => wouldRead(one, copy) || wouldRead(one, kept));
  const reasons = [
    whyUnrebuildable(change.before, catalog),
    lost && `${fullName(table)} holds ${lost}, so a migration cannot write it back`,
    reader && `the Merge table ${fullName(reader)} would read the old table too, and give every row twice`,
    ...writersOf(table, catalog).consumers.map((consumer) => {
      const risk = whyUnpausable(consumer, catalog);
      return risk && `the consumer has to stop, but ${risk}`;
    }),
  ];
  return reasons.find(Boolean) ?? null;
}

/** `null` where this user may not see it. The migration's guard asks again. */
async function readSpace({ connection }: Deployment, table: Table): Promise<{ bytes: number; room: number } | null> {
  try {
    return await oneRow(connection, `SELECT (${bytesOf(table)}) AS bytes, (${roomFor(table)}) AS room`);
  } catch (error) {
    if (error instanceof QueryError && error.type === 'ACCESS_DENIED') return null;
    throw error;
  }
}

/** The change as one that rebuilds its target. It throws where that is not safe. */
export async function asRebuild(deployment: Deployment, change: Change): Promise<Change> {
  const { storage } = change.before;
  const reason = whyRefused(change, deployment.catalog);
  if (reason) throw new DriftError(`--rebuild is refused: ${reason}. Put the field in a sibling column with --add.`);
  const space = deployment.isOffline ? null : await readSpace(deployment, storage);
  if (space && space.room < ROOM_FACTOR * space.bytes) {
    throw new DriftError(
      `--rebuild is refused: a copy of ${fullName(storage)} takes up to ${formatBytes(ROOM_FACTOR * space.bytes)} of disk space, and ${formatBytes(space.room)} is free.`,
    );
  }
  return { ...change, rebuild: { bytes: space && Math.ceil(ROOM_FACTOR * space.bytes) } };
}
