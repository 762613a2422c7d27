import type { MutationRecord } from '../check/measure/rows/mutations.js';
import { quoteList, quoteString } from '../sql/quote.js';
import type { Recipe } from './recipe.js';

/** The partitions that are rebuilt in one go: one, or several between which rows move. */
export interface Batch {
  readonly ids: readonly string[];
  /** True for its rows, over the target's columns. `null` where the target has one partition. */
  readonly condition: string | null;
  /** In seconds: its messages were loaded from `first` to `last`, or else after `asOf`. */
  readonly loaded?: { readonly first: number; readonly last: number; readonly asOf: number } | undefined;
  /** The block numbers that its parts cover. An insert raises the last, and a swap the first too. See moves.ts for several. */
  readonly blocks: { readonly first: number; readonly last: number };
  /** Rows have come lately, or there is no load time to tell. */
  readonly isLive: boolean;
  readonly storedRows: number;
  /** What the view yields from the source, with every retry and every version. */
  readonly sourceRows: number;
}

export interface Partition extends Batch {
  readonly id: string;
  /** The source gives it as many rows as it has, and with the same carried values, so none comes or goes. */
  readonly isBalanced: boolean;
  /** The user asked for it, as against one that only exchanges rows with such a partition. */
  readonly isAsked?: boolean;
}

/** SQL for whether a partition id is one of these. */
export const isInPartitions = (ids: readonly string[], id = '_partition_id'): string =>
  ids.length === 1 ? `${id} = ${quoteString(ids[0] ?? '')}` : `${id} IN (${quoteList(ids)})`;

/** What the user lets a backfill do beyond filling blanks and mending losses. */
export interface Permissions {
  readonly allowNewRows: boolean;
  /** The names of the columns, and of the dependents, whose stored values may be replaced in any way. */
  readonly overwrite: readonly string[];
  readonly skipDependents: boolean;
}

/** The backfill of one batch. */
export interface Job extends Permissions {
  readonly recipe: Recipe;
  readonly batch: Batch;
  /** Of the target. */
  readonly mutations: MutationRecord;
}

/** Bounds on the recipe's `splitTime`, as SQL: `from` is included and `before` is not. */
export interface Period {
  readonly from?: string | undefined;
  readonly before?: string | undefined;
}

export const ALL_TIME: Period = {};

/** The rows that are staged in one go. */
export interface Portion extends Job {
  readonly period: Period;
  /** Of a ReplacingMergeTree, every version of a key counts as a row, and not only the one that wins. */
  readonly hasEveryVersion?: boolean;
}

export const atSecond = (seconds: number): string => `toDateTime(${Math.max(0, seconds)})`;
