// The messages from before the window show what was usual, as a baseline would, with no need for `accept`. Only a
// sample of them is read, and only where the window lacks a value or the view can leave a message out.
import { QueryError } from '../../clickhouse/errors.js';
import { SLICE_SIZES } from '../../model/tally.js';
import { quoteName } from '../../sql/quote.js';
import type { Scan } from './scan.js';

/** Each range starts this many hours before the window. They fall on different times of day, and days of the week. */
const HOURS_BACK = [840, 350, 165, 77, 37, 17, 7];
const MESSAGES_A_RANGE = 500;
/** Messages with one load time are read all or not at all, so a batch of this size is passed over. */
const LARGEST_BATCH = 200_000;

/** The sample. Its slices are those of the window, with periods of its own, oldest first. */
export interface Older {
  readonly received: Scan;
  /** Those that the view's filter admits. */
  readonly admitted: Scan;
  /** The sample has every message of those weeks. */
  readonly isWhole: boolean;
}

/** The oldest load times of a range, each with its number of messages. */
interface RangeRow {
  readonly times: readonly number[];
  readonly counts: readonly number[];
  readonly total: number;
}

/** The load time of each message that the sample takes from a range, and one in how many it takes. */
function spanOf({ times, counts, total }: RangeRow): { times: number[]; stride: number; isWhole: boolean } {
  let [size, batches] = [0, 0];
  for (const count of counts) {
    if (size >= MESSAGES_A_RANGE || size + count >= LARGEST_BATCH) break;
    [size, batches] = [size + count, batches + 1];
  }
  const stride = Math.max(1, Math.floor(size / MESSAGES_A_RANGE));
  const each = times
    .slice(0, batches)
    .flatMap((time, index) => new Array<number>(Math.ceil((counts[index] ?? 0) / stride)).fill(time));
  return { times: each, stride, isWhole: size === total && stride === 1 };
}

interface WindowFacts {
  /** SQL for the view's filter, and for a message's text. */
  readonly filter: string | null;
  readonly document: string;
  /** Its first load time. */
  readonly start: number;
  /** It has every row of the source. */
  readonly isAll: boolean;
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
  private async pick(): Promise<Older | null> {
    const { all, window } = this;
    const { timeColumn, locator } = all.messages;
    if (timeColumn === null || all.messages.window === null || window.isAll) return null;
    const starts = [...HOURS_BACK, 0].map((hours) => window.start - hours * 3600);
    const ranges = HOURS_BACK.map((_, index) => {
      const oldest = all
        .where(this.between(starts[index] ?? 0, starts[index + 1] ?? 0))
        .select(`${all.time} AS _drift_time`, `ORDER BY ${quoteName(timeColumn)} LIMIT ${LARGEST_BATCH}`);
      return `SELECT ${index} AS _drift_range, _drift_time FROM (${oldest})`;
    });
    const rows = await all.rows<RangeRow>(`SELECT arraySlice(_drift_batches.1, 1, ${MESSAGES_A_RANGE}) AS times,
        CAST(arraySlice(_drift_batches.2, 1, ${MESSAGES_A_RANGE}), 'Array(UInt32)') AS counts, toUInt32(arraySum(_drift_batches.2)) AS total
      FROM (SELECT sumMap([_drift_time], [toUInt64(1)]) AS _drift_batches FROM (${ranges.join(' UNION ALL ')}) GROUP BY _drift_range)`);
    const spans = rows.map(spanOf);
    const times = spans.flatMap((span) => span.times).sort((left, right) => left - right);
    if (times.length === 0) return null;

    const identity = locator
      ? Object.values(locator).map((column) => `ifNull(${quoteName(column)}, 0)`)
      : window.document;
    const picks = spans.flatMap(({ times: [first, ...rest], stride }) => {
      const thinned = stride > 1 ? ` AND cityHash64(${identity}) % ${stride} = 0` : '';
      return first === undefined ? [] : `(${this.between(first, (rest.at(-1) ?? first) + 1)}${thinned})`;
    });
    // A period starts with each span, and the other periods share the messages evenly.
    const shares = SLICE_SIZES.period - spans.length;
    const even = Array.from({ length: shares }, (_, index) => times[Math.floor((index * times.length) / shares)]);
    const edges = new Set([...spans.flatMap((span) => span.times.slice(0, 1)), ...even]);
    const period = `arrayCount(_drift_edge -> ${all.time} >= _drift_edge, [${[...edges]}]) - 1`;
    const received = all.where(picks.join(' OR ')).slicedBy(`${all.slice} + ${period}`);
    return { received, admitted: this.admittedOf(received), isWhole: spans.every(({ isWhole }) => isWhole) };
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
