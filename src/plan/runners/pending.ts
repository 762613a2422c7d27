import type { MigrationFile } from '../../catalog/folder/migration-files.js';
import { describeLock, isLockOn, locksIn } from '../../catalog/locks.js';
import { isBeingRebuilt } from '../../catalog/rebuilds.js';
import { DriftError } from '../../model/error.js';
import type { Catalog, Flow } from '../../model/flow.js';
import { fullName, sameTable } from '../../model/table.js';
import { progressOf } from '../steps/header-line.js';

/**
 * Refuses while the flow's newest migration in the folder is not applied, since a second one would be planned against
 * a view that the first replaces. The flow itself tells, because every runner keeps its versions in another way.
 */
export function refusePending(files: readonly MigrationFile[], flow: Flow): void {
  const index = files.findLastIndex(({ text }) => progressOf(text, flow) !== null);
  const file = files[index];
  const progress = file && progressOf(file.text, flow);
  if (!file || !progress) return;
  // A later migration, written by hand, may have changed the column again.
  const isOvertaken = files
    .slice(index + 1)
    .some(({ text }) => text.replace(/[`"]/g, '').includes(fullName(flow.storage)));
  if (progress.lacksView || (progress.lacksColumn && !isOvertaken)) {
    throw new DriftError(
      `${file.path} changes ${fullName(flow.target)} and is not applied here yet. Apply it or delete it, then plan again. ` +
        'If it was undone on purpose and has to stay, remove its "drift:v1" line.',
    );
  }
}

/** Refuses while a run has taken links of the flow away, since a plan would take them to be gone for good. */
export function refuseUnderWay({ tables }: Catalog, flow: Flow): void {
  if (isBeingRebuilt(flow.storage, tables))
    throw new DriftError(
      `Cannot plan ${fullName(flow.target)}: its rebuild is running, or was cut off and has to be run again.`,
    );
  const lock = locksIn(tables).find((one) => isLockOn(flow, one));
  const isPaused = lock?.paused.some((paused) => !tables.some((table) => sameTable(table, paused)));
  if (!lock || !(lock.migration || isPaused)) return;
  throw new DriftError(
    `Cannot plan ${fullName(flow.target)}: ${describeLock(lock)} is running, or was cut off and has to be run again.`,
  );
}
