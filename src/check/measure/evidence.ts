import type { MessageFacts } from '../../messages/message-source.js';
import type { Flow } from '../../model/flow.js';
import type { StoredRows } from '../../model/health.js';
import type { Review } from '../../model/review.js';
import type { ReadOptions, ViewReading } from '../view/read-view.js';
import type { DocumentEvidence, Profiled } from './document.js';
import type { Filtering } from './filter/filtering.js';
import type { UnfilledColumn } from './loss/dotted-columns.js';
import type { RootOf } from './loss/proof.js';
import type { Rejection } from './loss/rejections.js';
import type { Replayed } from './loss/replay.js';
import type { Unrouted } from './paths/unrouted.js';
import type { DoubledRows } from './rows/doubled-rows.js';
import type { DroppedRows } from './rows/dropped-rows.js';
import type { RoundedKey } from './rows/rounded-keys.js';
import type { Scan } from './scan.js';
import type { Window } from './window.js';
import type { LackingField, MisreadField } from './writers.js';

/** All that was measured about a flow on one source of messages. It is plain data, and the rules are functions of it. */
export interface Evidence extends Replayed {
  readonly flow: Flow;
  readonly review: Review;
  readonly reading: ViewReading;
  /** How `reading` was made, to read an edited view in the same way. */
  readonly readOptions: ReadOptions;
  readonly messages: MessageFacts;
  readonly window: Window;
  readonly inspected: number;
  readonly documents: readonly DocumentEvidence[];
  readonly unrouted: Unrouted | null;
  /** Missing where every message gives its rows. */
  readonly filtering?: Filtering | null;
  /** `null` where it could not be measured. */
  readonly dropped?: readonly DroppedRows[] | null;
  readonly roundedKeys?: readonly RoundedKey[];
  readonly doubled?: readonly DoubledRows[];
  readonly rejections: readonly Rejection[];
  readonly unfilled: readonly UnfilledColumn[];
  /** What the schemas of Avro and Protobuf messages show by themselves. */
  readonly misread?: readonly MisreadField[];
  readonly lacking?: readonly LackingField[];
  /** ClickHouse's name for the error that the view's filter throws. Then nothing else could be measured. */
  readonly filterError: string | null;
  readonly notes: readonly string[];
  /** What a schema says of each path, by `pathId`. */
  readonly descriptions?: ReadonlyMap<string, string>;
  /** Only `check` compares the messages with the target's rows. */
  readonly storedRows?: StoredRows | undefined;
}

/** Evidence, with the scan that can ask more of the same messages. */
export interface Measurement {
  readonly evidence: Evidence;
  readonly scan: Scan;
}

export const rootIn =
  (profiles: readonly Pick<Profiled, 'document' | 'profile'>[]): RootOf =>
  ({ sql }) =>
    profiles.find(({ document }) => document.sql === sql)?.profile.root;
