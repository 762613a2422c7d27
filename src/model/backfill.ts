import type { FlowNames } from './finding.js';

/** Stored values that stay, although the view now gives others. */
export interface Withheld {
  readonly column: string;
  /**
   * An UPDATE on record set them, they are of another version of their row, the view gives none, no loss explains them,
   * or their row was written again after a DELETE on record.
   */
  readonly why: 'updated' | 'superseded' | 'blanked' | 'unexplained' | 'reinserted';
  readonly rows: number;
}

/** What a backfill does to the rows of a partition. */
export interface Effects {
  readonly newRows: number;
  /** The columns whose values change. */
  readonly changed: readonly string[];
  /** The columns whose stored values are taken over, because the view cannot give them again. */
  readonly kept: readonly string[];
  readonly withheld: readonly Withheld[];
}

/** What becomes of a dependent that reads a column which changes in some partition of the target. */
export interface DependentOutcome {
  readonly name: string;
  /**
   * `ready` and `undecided` come only without `execute`: an undecided one is left if the totals in doubt would change.
   * `same` ones are right as they are. `skipped` ones, with `skipDependents`, and `left` ones keep their wrong values.
   */
  readonly status: 'ready' | 'undecided' | 'rebuilt' | 'same' | 'skipped' | 'left';
  readonly reason: string | null;
}

export interface PartitionOutcome extends Effects {
  readonly id: string;
  /**
   * `ready` and `undecided` come only without `execute`: an undecided partition is still receiving rows.
   * `skipped` ones were not tried, and `failed` is the one that an error or an interrupt stopped.
   */
  readonly status: 'ready' | 'undecided' | 'rebuilt' | 'refused' | 'skipped' | 'failed';
  readonly reason: string | null;
  /** In the target, before the backfill. */
  readonly rows: number;
  /** What the view yields from the source, retried messages included. */
  readonly sourceRows: number;
  /** The other partitions that are rebuilt in one go with it, since rows move between them. */
  readonly together: readonly string[];
  readonly dependents: readonly DependentOutcome[];
  /** For how long the consumer stood still. `null` where it never did. */
  readonly pauseSeconds: number | null;
}

/** One of several shards. */
export interface Shard {
  readonly cluster: string;
  /** From 1 to `count`, or 0 where the server does not find itself in the cluster. */
  readonly number: number;
  readonly count: number;
}

/** A flow on several shards has one of these for each shard that was reached. */
export interface FlowBackfill extends FlowNames {
  readonly shard: Shard | null;
  /** Why the whole flow was left as it is. */
  readonly refusal: string | null;
  readonly partitions: readonly PartitionOutcome[];
  /** The tables that views fill from the target. Each partition says which of them it reaches. */
  readonly dependents: readonly string[];
  readonly notes: readonly string[];
}

export interface BackfillReport {
  readonly executed: boolean;
  readonly flows: readonly FlowBackfill[];
  /** The shards that no URL reached. The backfill is not complete while there are any. */
  readonly shardsLeft: readonly { readonly target: string; readonly cluster: string; readonly numbers: number[] }[];
  /** About earlier backfills that were cut off. */
  readonly notes: readonly string[];
  /** The error or the interrupt that ended the work early. */
  readonly failure: string | null;
}
