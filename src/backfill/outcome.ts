import type { Effects, PartitionOutcome, Withheld } from '../model/backfill.js';
import type { Partition } from './job.js';

export const NO_EFFECTS: Effects = { newRows: 0, changed: [], kept: [], withheld: [] };

/** The effects on two portions of one partition together. */
export function addEffects(left: Effects, right: Effects): Effects {
  const withheld = new Map<string, Withheld>();
  for (const one of [...left.withheld, ...right.withheld]) {
    const key = `${one.why} ${one.column}`;
    withheld.set(key, { ...one, rows: one.rows + (withheld.get(key)?.rows ?? 0) });
  }
  return {
    newRows: left.newRows + right.newRows,
    changed: [...new Set([...left.changed, ...right.changed])],
    kept: [...new Set([...left.kept, ...right.kept])],
    withheld: [...withheld.values()],
  };
}

export function outcomeOf(
  { id, storedRows, sourceRows }: Partition,
  status: PartitionOutcome['status'],
  details: Partial<PartitionOutcome> = {},
): PartitionOutcome {
  const nothing = { ...NO_EFFECTS, reason: null, together: [], dependents: [], pauseSeconds: null };
  return { id, status, rows: storedRows, sourceRows, ...nothing, ...details };
}

/** What became of a batch. */
export type BatchOutcome = Pick<PartitionOutcome, 'status'> & Partial<PartitionOutcome>;

/** An outcome for each of the batch's partitions. What is counted is given once, with the first. */
export function outcomesOf(partitions: readonly Partition[], outcome: BatchOutcome): PartitionOutcome[] {
  return partitions.map((partition, index) => {
    const together = partitions.flatMap(({ id }) => (id === partition.id ? [] : id));
    const counted = index > 0 && { newRows: 0, withheld: [], pauseSeconds: null };
    return outcomeOf(partition, outcome.status, { ...outcome, together, ...counted });
  });
}
