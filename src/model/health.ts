/** What `system.kafka_consumers` says about one Kafka table, over all its consumers. Ages are in seconds. */
export interface ConsumerState {
  readonly database: string;
  readonly name: string;
  /** `null` unless a cluster was read. */
  readonly host: string | null;
  /** A spare consumer has no partition, but is a member of its group all the same. */
  readonly isInGroup: boolean;
  /** Since the table, the server or the client started, or the group last rebalanced. */
  readonly unchangedFor: number;
  /** The exceptions since the last commit, newest first. */
  readonly errors: readonly ConsumerError[];
}

export interface ConsumerError {
  readonly age: number;
  readonly description: string;
  /** What failed: an insert, a read that gave this in place of messages, or a connection of the Kafka client. */
  readonly origin: 'insert' | 'read' | 'client';
  /** The view that threw, as `db.name`. */
  readonly view?: string | undefined;
}

/** Messages that the view admits and the target lacks. */
export interface RowGap {
  readonly count: number;
  readonly isExact: boolean;
  /** In seconds since 1970, by load time. */
  readonly firstSeen: number;
  readonly lastSeen: number;
  /** The count at each load time, roughly. */
  readonly overTime: readonly (readonly [time: number, count: number])[];
  /** The partition and offset of one that is certainly missing. */
  readonly position: readonly [partition: string, offset: string] | null;
}

/** Stored rows that differ from what the view gives today. */
export interface StaleRows {
  /** Of the rows that the window's messages give, from 0 to 1. */
  readonly share: number;
  /** Every message with a stored row was compared, and gives one row. */
  readonly isExact: boolean;
  readonly columns: readonly string[];
}

export interface StoredRows {
  readonly gap: RowGap | null;
  readonly stale: StaleRows | null;
  /** Rows may be missing unseen. The notes say why. */
  readonly mayHideGap?: boolean;
  /** The UPDATEs and DELETEs on record for the target. Read only beside a gap or stale rows; `null` where they cannot be. */
  readonly edits?: { readonly updated: readonly string[]; readonly hasDeletes: boolean } | null;
  /** What could not be judged, and why. */
  readonly notes: readonly string[];
}
