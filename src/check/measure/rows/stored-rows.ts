import { type HidesRows, rowsAreHidden } from '../../../catalog/row-policies.js';
import { isDataError, QueryError } from '../../../clickhouse/errors.js';
import type { RowGap, StoredRows } from '../../../model/health.js';
import { fullName } from '../../../model/table.js';
import { listSome } from '../../../model/text.js';
import { quoteName } from '../../../sql/quote.js';
import type { Evidence } from '../evidence.js';
import type { Scan } from '../scan.js';
import { Comparison, Incomparable, keepsEveryRow } from './comparison.js';
import { expiryOf } from './expiry.js';
import { measureKeyGap } from './key-gap.js';
import { readMutations } from './mutations.js';
import { countRows, guessPruning, hasLanded, type RowCounts } from './row-counts.js';
import { measureRowGap } from './row-gap.js';
import { measureStaleRows } from './stale-rows.js';

const BOTH = 'row-gap and needs-backfill are';

/** One query where the counts agree. Where they do not, late events, the TTL and retries are ruled out in turn. */
async function findGap(
  comparison: Comparison,
  notes: string[],
): Promise<{ gap: RowGap | null; counts: RowCounts; isPartial: boolean }> {
  const quick = await countRows(comparison, hasLanded(comparison.loadTime), guessPruning(comparison));
  if (quick.short.length === 0) return { gap: null, counts: quick, isPartial: false };
  const target = fullName(comparison.flow.target);
  // A value that differs from element to element gives the message no one deadline.
  const outputs = comparison.reading.outputs.map((one) =>
    one.term.variables.size > 0 ? { ...one, stored: null } : one,
  );
  const expiry = expiryOf({ storage: comparison.flow.storage, outputs, loadTime: quoteName(comparison.loadTime.name) });
  const isDue = `${hasLanded(comparison.loadTime)} AND NOT (${expiry ?? 1})`;
  const counts = expiry === '0' && quick.pruning.length === 0 ? quick : await countRows(comparison, isDue, []);
  if (expiry === null) notes.push(`row-gap is not checked: ${target} lacks rows, which its TTL may have removed`);
  else if (expiry !== '0' && counts.expectedInShort < quick.expectedInShort)
    notes.push(`row-gap leaves out the messages that are past the TTL of ${target}`);
  if (counts.short.length === 0) return { gap: null, counts, isPartial: expiry === null };
  const { gap, isPartial } = await measureRowGap(comparison, counts, isDue);
  if (isPartial)
    notes.push('row-gap followed only the oldest messages in doubt; a shorter --since covers the newer ones');
  return { gap, counts, isPartial };
}

/** `null` where this user may not see the record. */
async function readEdits({ flow }: Evidence, { messages }: Scan): Promise<StoredRows['edits']> {
  try {
    const cluster = flow.cluster ?? flow.storageCluster ?? null;
    const { updates, deletions } = await readMutations(messages.connection, flow.storage, cluster);
    return { updated: updates.map(({ column }) => column), hasDeletes: deletions.length > 0 };
  } catch (error) {
    if (error instanceof QueryError) return null;
    throw error;
  }
}

/** Compares the window's messages with the rows that the target holds. What cannot be judged becomes a note. */
export async function measureStoredRows(evidence: Evidence, scan: Scan, hidesRows: HidesRows): Promise<StoredRows> {
  const { flow } = evidence;
  const notes: string[] = [];
  const orNote = async <T>(rules: string, work: () => Promise<T>): Promise<T | null> => {
    try {
      return await work();
    } catch (error) {
      if (!(error instanceof QueryError || error instanceof Incomparable)) throw error;
      const why = isDataError(error) ? `the view throws (${error.type})` : error.message;
      notes.push(`${rules} not checked: ${why}`);
      return null;
    }
  };
  const found = await orNote(BOTH, async () => {
    if (await hidesRows(flow.storage)) throw new Incomparable(rowsAreHidden(flow.storage));
    const comparison = Comparison.of(evidence, scan);
    if (comparison) return { comparison, ...(await findGap(comparison, notes)) };
    const gap = await measureKeyGap(evidence, scan);
    notes.push(
      keepsEveryRow(flow.storage)
        ? 'the view carries no time column over, so older rows can hide a row-gap, and needs-backfill is not checked'
        : `needs-backfill is not checked: ${fullName(flow.storage)} is a ${flow.storage.engine} table`,
    );
    return { comparison, gap, counts: null, isPartial: keepsEveryRow(flow.storage) };
  });
  if (!found) return { gap: null, stale: null, notes, mayHideGap: true };
  if (flow.otherWriters.length > 0)
    notes.push(`rows from ${listSome(flow.otherWriters.map(fullName))} can hide a row-gap`);
  const { comparison, gap, counts } = found;
  const stale = comparison && counts && (await orNote('needs-backfill is', () => measureStaleRows(comparison, counts)));
  const mayHideGap = found.isPartial || flow.otherWriters.length > 0;
  return {
    gap,
    stale,
    notes,
    ...(mayHideGap && { mayHideGap }),
    ...(gap || stale ? { edits: await readEdits(evidence, scan) } : {}),
  };
}
