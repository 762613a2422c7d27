import { QueryError } from '../../clickhouse/errors.js';
import type { MessageSource } from '../../messages/message-source.js';
import type { Tally } from '../../model/tally.js';
import { quoteName } from '../../sql/quote.js';
import { type Definitions, withDefinitions } from '../view/term.js';

/** The aggregates of `TALLY_COLUMNS`, as the server sends them. */
export interface TallyRow {
  readonly slices: readonly [codes: readonly (number | string)[], counts: readonly (number | string)[]];
  readonly first: number;
  readonly last: number;
  readonly location: string;
  readonly example: string;
}

const OFFSET_BITS = 48n;

/** The inspected messages, and the way to run a query over them. */
export class Scan {
  constructor(
    readonly messages: MessageSource,
    private readonly parts: {
      readonly conditions: readonly string[];
      readonly definitions: Definitions;
      /** SQL for the code of a message's slice. */
      readonly slice: string;
      readonly showValues: boolean;
      /** The view's own SETTINGS. Shared between scans, so that a refusal is met once. */
      readonly settings: { text: string | null };
    },
  ) {}

  /** SQL for the load time in seconds. */
  get time(): string {
    const { timeColumn } = this.messages;
    return timeColumn === null ? 'toUInt32(0)' : `toUInt32(toDateTime(assumeNotNull(${quoteName(timeColumn)})))`;
  }

  /** SQL that picks the inspected messages; empty where it is all of them. */
  get condition(): string {
    return this.parts.conditions.map((condition) => `(${condition})`).join(' AND ');
  }

  /** `FROM … WHERE …` for the inspected messages. */
  get from(): string {
    const { condition, messages } = this;
    return `FROM ${messages.table}${condition && ` WHERE ${condition}`}`;
  }

  /** Whether queries run under the view's SETTINGS: it has some, and the server has not refused them. */
  get hasSettings(): boolean {
    return this.parts.settings.text !== null;
  }

  get definitions(): Definitions {
    return this.parts.definitions;
  }

  get slice(): string {
    return this.parts.slice;
  }

  get showValues(): boolean {
    return this.parts.showValues;
  }

  /** The select items for a message's time, slice and location. `PLACE_NAMES` carries them through further subqueries. */
  get placeItems(): string {
    const { locator } = this.messages;
    const number = (column: string): string => `toUInt64(assumeNotNull(${quoteName(column)}))`;
    const location = !locator
      ? 'toUInt64(0)'
      : 'line' in locator
        ? number(locator.line)
        : `bitShiftLeft(${number(locator.partition)}, ${OFFSET_BITS}) + ${number(locator.offset)}`;
    return `${this.time} AS _drift_time, toUInt64(${this.parts.slice}) AS _drift_slice, ${location} AS _drift_location`;
  }

  where(...conditions: readonly string[]): Scan {
    return new Scan(this.messages, { ...this.parts, conditions: [...this.parts.conditions, ...conditions] });
  }

  /** These messages together with those of another scan of the same table. */
  or(other: Scan): Scan {
    const each = [this, other].map(({ parts }) => `(${['1', ...parts.conditions].join(') AND (')})`);
    return new Scan(this.messages, { ...this.parts, conditions: [each.join(' OR ')] });
  }

  /** The same scan for an edited flow, whose source may have other columns and whose view has more definitions. */
  over(messages: MessageSource, definitions: Definitions): Scan {
    return new Scan(messages, { ...this.parts, definitions: new Map([...this.parts.definitions, ...definitions]) });
  }

  /** A scan over all the rows of another table, under the same view. */
  instead(table: string): Scan {
    return new Scan({ ...this.messages, table }, { ...this.parts, conditions: [] });
  }

  slicedBy(slice: string): Scan {
    return new Scan(this.messages, { ...this.parts, slice });
  }

  /** `SELECT items` over the inspected messages, with the definitions that it names. */
  select(items: string, tail = ''): string {
    return withDefinitions(`SELECT ${items} ${this.from} ${tail}`, this.parts.definitions);
  }

  /** The size of `items` with the definitions that they need. */
  sizeOf(items: string): number {
    return Buffer.byteLength(this.select(items));
  }

  /** Runs a query under the view's settings. `wrap` makes another statement of it. */
  async rows<Row>(sql: string, wrap = (query: string): string => query): Promise<Row[]> {
    const { settings } = this.parts;
    const { text } = settings;
    try {
      // A read-only user may change a setting in a subquery, but not at the top.
      return await this.messages.connection.rows<Row>(wrap(text ? `SELECT * FROM (${sql} SETTINGS ${text})` : sql));
    } catch (error) {
      if (!text || !(error instanceof QueryError) || !/READONLY|SETTING_CONSTRAINT/.test(error.type)) throw error;
      settings.text = null;
      return this.rows(sql, wrap);
    }
  }

  tallyFrom({ slices: [codes, counts], first, last, location, example }: TallyRow): Tally {
    const { locator, timeColumn } = this.messages;
    const packed = BigInt(location);
    const partition = packed >> OFFSET_BITS;
    const place =
      locator && 'line' in locator
        ? `line ${packed}`
        : `partition ${partition}, offset ${packed - (partition << OFFSET_BITS)}`;
    return {
      counts: new Map(
        codes.map((code, index) => [Number(code), Number(counts[index])] as const).filter(([, count]) => count > 0),
      ),
      first: timeColumn === null ? null : first,
      last: timeColumn === null ? null : last,
      location: locator ? place : null,
      example: this.showValues && example !== '' ? example : null,
    };
  }

  /** Aggregates for a query that groups by `_drift_slice`, among others. */
  sliceAggregates(count: string, example: string): string {
    const shown = this.showValues ? `any(substringUTF8(${example}, 1, 200))` : "''";
    return `${count} AS _drift_count, min(_drift_time) AS _drift_first, max(_drift_time) AS _drift_last,
      min(_drift_location) AS _drift_at, ${shown} AS _drift_example`;
  }
}

export const PLACE_NAMES = '_drift_time, _drift_slice, _drift_location';

/** Folds the rows of `sliceAggregates` into a `TallyRow`. */
export const TALLY_COLUMNS = `sumMap([_drift_slice], [_drift_count]) AS slices, min(_drift_first) AS \`first\`,
  max(_drift_last) AS \`last\`, toString(min(_drift_at)) AS location, any(_drift_example) AS example`;
