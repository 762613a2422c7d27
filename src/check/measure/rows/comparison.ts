// Compares a source's rows with a target's, by the columns that the view carries over unchanged.

import { everyShard } from '../../../catalog/cluster.js';
import { loadTimeOf } from '../../../catalog/load-time.js';
import type { MessageSource } from '../../../messages/message-source.js';
import { distributionOf } from '../../../model/engine.js';
import type { Flow } from '../../../model/flow.js';
import { type Column, findColumn, fullName, type Table } from '../../../model/table.js';
import { SLICE_SIZES } from '../../../model/tally.js';
import { quoteName } from '../../../sql/quote.js';
import { familyOf, isTemporal, parseType } from '../../../sql/types.js';
import { perRow } from '../../view/enclose.js';
import type { Output, ViewReading } from '../../view/read-view.js';
import { withDefinitions } from '../../view/term.js';
import type { Evidence } from '../evidence.js';
import type { Scan } from '../scan.js';
import { sparingly, type Window } from '../window.js';
import { type Carried, carriedColumns, isTopic } from './same-row.js';

/** The flow's rows cannot be compared with its messages. The message says why. */
export class Incomparable extends Error {}

const BUCKETS = 1440;

export const isKey = ({ inPartitionKey, inSortingKey }: Column): boolean => inPartitionKey || inSortingKey;

export const secondsOf = (time: string): string => `toUInt32(ifNull(toUInt32(toDateTime(${time})), 0))`;

export const keepsEveryRow = ({ engine }: Table): boolean =>
  /^((Replicated|Shared)?MergeTree|(Tiny|Stripe)?Log|Memory)$/.test(engine);

/** Throws `Incomparable` where there is no telling which rows a message should have given by now. */
export function loadTimeFor({ flow, reading }: Evidence, scan: Scan): Column {
  if (reading.aggregates) throw new Incomparable('the view makes one row of several');
  if (reading.joinsTables) throw new Incomparable('the view joins another table');
  if (!reading.isFilterExact) throw new Incomparable("the view's filter may not give the same answer twice");
  const { source, timeColumn } = flow;
  const loadTime = loadTimeOf(source, timeColumn) ?? findColumn(source, scan.messages.timeColumn ?? '');
  if (!loadTime) throw new Incomparable(`${fullName(source)} has no load time`);
  return loadTime;
}

export class Comparison {
  /** The view's outputs, for each branch of a union. */
  readonly branches: readonly (readonly Output[])[];
  /** SQL for how many rows an admitted message gives. */
  readonly rows: string;
  readonly messages: MessageSource;
  readonly window: string;
  /** Rows are counted in buckets of `time`, this many seconds long. */
  readonly bucketSeconds: number;

  private constructor(
    readonly flow: Flow,
    readonly reading: ViewReading,
    readonly scan: Scan,
    readonly carried: readonly Carried[],
    /** The carried time by which rows are counted. */
    readonly time: Carried,
    readonly loadTime: Column,
    private readonly counted: Window,
  ) {
    const fed = reading.outputs.filter(({ isDefault }) => !isDefault);
    const loops = [...new Set(fed.map(({ enclosures }) => enclosures))];
    this.branches = loops.map((loop) => fed.filter(({ enclosures }) => enclosures === loop));
    this.rows = reading.isRowForRow ? '1' : loops.map((loop) => `length(${perRow('[1]', loop)})`).join(' + ');
    this.messages = scan.messages;
    this.window = scan.messages.window ?? '1';
    const windowSeconds = counted.periodSeconds * SLICE_SIZES.period;
    this.bucketSeconds = 60 * Math.max(1, Math.round(windowSeconds / BUCKETS / 60));
  }

  /** `null` where the target need not keep every row, or the view carries no time over to count them by. */
  static of(evidence: Evidence, scan: Scan): Comparison | null {
    const { flow, reading, window } = evidence;
    const loadTime = loadTimeFor(evidence, scan);
    // Reading the text of every message again would cost as much as the rest of the check.
    const carried = carriedColumns(reading.outputs).filter(
      ({ from }) => !reading.documents.some(({ column }) => column === from),
    );
    // A key prunes the target, and cannot have been added after the rows were stored.
    const rank = ({ column }: Carried): number =>
      Number(familyOf(parseType(column.type)) === 'time') * 2 + Number(isKey(column));
    const [time] = carried.filter(isTime).sort((left, right) => rank(right) - rank(left));
    if (!time || !keepsEveryRow(flow.storage)) return null;
    return new Comparison(flow, reading, scan, carried, time, loadTime, window);
  }

  bucketOf(time: string): string {
    return `intDiv(${secondsOf(time)}, ${this.bucketSeconds})`;
  }

  /** A bracketed SELECT over the source, whether or not the view admits the rows. */
  fromSource(items: string, condition: string, tail = ''): string {
    const select = `SELECT ${items} FROM ${this.messages.table} WHERE ${condition} ${tail}`;
    return `(${withDefinitions(select, this.reading.definitions)})`;
  }

  /** The same over the rows that the view admits. */
  fromAdmitted(items: string, condition: string, tail = ''): string {
    const { filter } = this.reading;
    return this.fromSource(
      items,
      filter ? `(${condition}) AND (${sparingly(filter, this.counted.knownAdmitted)})` : condition,
      tail,
    );
  }

  /** The same for a sample, which may do without the latest rows, since a filter makes its query several times slower. */
  fromSomeAdmitted(items: string, condition: string, tail: string): string {
    const { knownAdmitted } = this.counted;
    return knownAdmitted
      ? this.fromSource(items, `(${condition}) AND ${knownAdmitted}`, tail)
      : this.fromAdmitted(items, condition, tail);
  }

  /**
   * A bracketed SELECT over the target's rows that can have come from these source rows. The `bounded` times must lie
   * between the least and the greatest that those have, which is what prunes the target.
   */
  fromTarget(items: string, scope: TargetScope, tail = ''): string {
    const { source, target, cluster, otherWriters } = this.flow;
    const { sourceRows, bounded, conditions } = scope;
    const ends = bounded.flatMap(({ sql }) => [`min(${sql})`, `max(${sql})`]);
    const between = bounded.map(({ column }, index) => {
      const name = quoteName(column.name);
      const range = `${name} BETWEEN _drift_ends.${2 * index + 1} AND _drift_ends.${2 * index + 2}`;
      return column.type.includes('Nullable') ? `(${range} OR ${name} IS NULL)` : range;
    });
    const topic = otherWriters.length > 0 && this.carried.find(({ from }) => isTopic(from));
    const ours = topic
      ? [`${quoteName(topic.column.name)} GLOBAL IN ${this.fromSource(`DISTINCT ${topic.sql}`, sourceRows)}`]
      : [];
    return `(WITH ${this.fromSource(`tuple(${ends.join(', ')})`, sourceRows)} AS _drift_ends
      SELECT ${items} FROM ${everyShard(target, cluster ?? distributionOf(source)?.cluster ?? null)}
      WHERE ${[...between, ...ours, ...conditions].join(' AND ')} ${tail})`;
  }
}

export interface TargetScope {
  /** A condition on the source. */
  readonly sourceRows: string;
  readonly bounded: readonly Carried[];
  /** More conditions on the target. */
  readonly conditions: readonly string[];
}

export const isTime = ({ column }: Carried): boolean => isTemporal(parseType(column.type));
