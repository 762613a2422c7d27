// The messages from before the window show what was usual, as a baseline would, with no need for `accept`. Only a
// sample of them is read, and only where the window lacks a value or the view can leave a message out.
import { QueryError } from '../../clickhouse/errors.js';
import { SLICE_SIZES } from '../../model/tally.js';
import { quoteName } from '../../sql/quote.js';
import type { Scan } from './scan.js';

/** Each range starts this many hours before the window. They fall on different times of day, and days of the week. */
const HOURS_BACK = [840, 350, 165, 77, 37, 17, 7];
const MESSAGES_A_RANGE = 500;
/** They are picked from a span as long as a period of the window, if that has no more rows than this. */
const ROWS_A_SPAN = 20_000;
/** Messages with one load time are read all or not at all, so a batch of this size is passed over. */
const LARGEST_BATCH = 200_000;
/** The time just before the window is read whole only up to about so many messages. */
const MOST_IN_EVE = 250_000;

/** How much of the past the sample shows. */
export interface Coverage {
  /** The sample has every message of those weeks. */
  readonly isWhole: boolean;
  /**
   * For each period, the most that its messages count for as separate looks at the topic. A span that is much shorter
   * than a period of the window may lie within one producer's burst, so it is one look.
   */
  readonly looks: readonly number[];
  /** For each period, the topic's messages a second; `null` in such a short span. */
  readonly rates: readonly (number | null)[];
}

/** The sample. Its slices are those of the window, with periods of its own, oldest first. */
export interface Older {
  readonly received: Scan;
  /** Those that the view's filter admits. */
  readonly admitted: Scan;
  readonly coverage: Coverage;
  /** Every admitted message of as long a time as the window, just before it; `null` where those may be too many. */
  readonly eve: Scan | null;
}

/** The oldest messages of a range. */
interface Span {
  readonly first: number;
  readonly last: number;
  /** The sample takes one message in so many. */
  readonly stride: number;
  /** About the load times of those. */
  readonly times: readonly number[];
  /** The range has no other messages. */
  readonly isAll: number;
}

interface WindowFacts {
  /** SQL for the view's filter, and for a message's text. */
  readonly filter: string | null;
  readonly document: string;
  /** Its first load time, and the length of its periods. */
  readonly start: number;
  readonly periodSeconds: number;
  /** It has every row of the source. */
  readonly isAll: boolean;
}

const rateOf = ({ times, stride, first, last }: Span): number => (times.length * stride) / (last - first);

/** `edges` are the times at which the periods start. */
function coverageOf(spans: readonly Span[], edges: readonly number[], { periodSeconds }: WindowFacts): Coverage {
  const periods = edges.flatMap((edge) =>
    spans.filter(({ first, last }) => edge >= first && edge <= last).map((span) => ({ ...span, edge })),
  );
  const isLong = ({ first, last }: Span): boolean => last - first >= periodSeconds / 2;
  return {
    isWhole: spans.every(({ isAll, stride }) => isAll && stride === 1),
    looks: periods.map((one) => (one.isAll || isLong(one) ? Infinity : Number(one.edge === one.first))),
    rates: periods.map((one) => (isLong(one) ? rateOf(one) : null)),
  };
}

export class History {
  private sample?: Promise<Older | null>;

  constructor(
    /** All the source's messages, with the slices of the window. */
    private readonly all: Scan,
    private readonly window: WindowFacts,
  ) {}

  /** It names the column itself, so that the server can use the table's keys. */
  private between(from: number, to: number): string {
    const column = quoteName(this.all.messages.timeColumn ?? '');
    return `${column} >= toDateTime(${Math.max(0, from)}) AND ${column} < toDateTime(${Math.max(0, to)})`;
  }

  private admittedOf(scan: Scan): Scan {
    return this.window.filter ? scan.where(this.window.filter) : scan;
  }

  /** One query, which reads the load time alone. */
  private findSpans(timeColumn: string): Promise<Span[]> {
    const { all, window } = this;
    const starts = [...HOURS_BACK, 0].map((hours) => window.start - hours * 3600);
    const ranges = HOURS_BACK.map((_, index) => {
      const oldest = all
        .where(this.between(starts[index] ?? 0, starts[index + 1] ?? 0))
        .select(`${all.time} AS _drift_time`, `ORDER BY ${quoteName(timeColumn)} LIMIT ${LARGEST_BATCH}`);
      return `SELECT ${index} AS _drift_range, _drift_time FROM (${oldest})`;
    });
    const nth = (row: number): string => `_drift_all[least(${row}, length(_drift_all))]`;
    return all.rows<Span>(`WITH arrayFilter(_drift_t -> _drift_t <= last, _drift_all) AS _drift_span
      SELECT _drift_all[1] AS first,
        toUInt32(greatest(${nth(MESSAGES_A_RANGE)}, least(first + ${window.periodSeconds}, ${nth(ROWS_A_SPAN)}))) AS last,
        toUInt32(greatest(1, intDiv(length(_drift_span), ${MESSAGES_A_RANGE}))) AS stride,
        arrayFilter((_drift_t, _drift_nth) -> _drift_nth % stride = 0, _drift_span, arrayEnumerate(_drift_span)) AS times,
        length(_drift_span) = length(_drift_all) AS isAll
      FROM (SELECT arraySort(groupArray(_drift_time)) AS _drift_all FROM (${ranges.join(' UNION ALL ')}) GROUP BY _drift_range)
      WHERE length(_drift_span) < ${LARGEST_BATCH} ORDER BY first`);
  }

  private async pick(): Promise<Older | null> {
    const { all, window } = this;
    const { timeColumn, locator } = all.messages;
    if (timeColumn === null || all.messages.window === null || window.isAll) return null;
    const spans = await this.findSpans(timeColumn);
    if (spans.length === 0) return null;

    const identity = locator
      ? Object.values(locator).map((column) => `ifNull(${quoteName(column)}, 0)`)
      : window.document;
    const picks = spans.map(({ first, last, stride }) => {
      const thinned = stride > 1 ? ` AND cityHash64(${identity}) % ${stride} = 0` : '';
      return `(${this.between(first, last + 1)}${thinned})`;
    });
    // A period starts with each span, and the other periods share the messages evenly.
    const times = spans.flatMap((span) => span.times);
    const shares = SLICE_SIZES.period - spans.length;
    const even = Array.from({ length: shares }, (_, index) => times[Math.floor((index * times.length) / shares)] ?? []);
    const edges = [...new Set([...spans.map(({ first }) => first), ...even.flat()])].sort((one, other) => one - other);
    const period = `arrayCount(_drift_edge -> ${all.time} >= _drift_edge, [${edges}]) - 1`;
    const received = all.where(picks.join(' OR ')).slicedBy(`${all.slice} + ${period}`);
    const coverage = coverageOf(spans, edges, window);
    const seconds = SLICE_SIZES.period * window.periodSeconds;
    const isSmall = spans.every((span) => span.isAll || rateOf(span) * seconds <= MOST_IN_EVE);
    const eve = isSmall ? this.admittedOf(all.where(this.between(window.start - seconds, window.start))) : null;
    return { received, admitted: this.admittedOf(received), coverage, eve };
  }

  /** `null` where there are no older messages, or the server cannot answer, as where today's view throws on them. */
  async query<T>(work: (older: Older) => Promise<T>): Promise<T | null> {
    try {
      this.sample ??= this.pick();
      const older = await this.sample;
      return older && (await work(older));
    } catch (error) {
      if (error instanceof QueryError) return null;
      throw error;
    }
  }

  /** How many of all the messages of the week before the window the filter admits. It stops counting at `most`. */
  countAdmitted(most: number): Promise<number | null> {
    const { start } = this.window;
    const week = this.admittedOf(this.all.where(this.between(start - 7 * 86_400, start)));
    return this.query(async () => (await week.rows(week.select('1 AS _drift_one', `LIMIT ${most}`))).length);
  }
}
