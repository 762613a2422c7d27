import type { Connection } from '../clickhouse/connection.js';
import type { Shape } from '../model/shape.js';
import type { Table } from '../model/table.js';
import { quoteString } from '../sql/quote.js';
import type { Writer } from './writer.js';

/** What some messages are, and so what they can show. The rules go by this, never by where the messages came from. */
export interface MessageFacts {
  /** For a sentence, as in `raw.orders` or `the sample`. */
  readonly name: string;
  /** For the report, as in `last 24h by _row_created` or `sample orders.ndjson`. */
  readonly description: string;
  /** The date or time column that says when each message came; `null` where they are not timed. */
  readonly timeColumn: string | null;
  /** They stand for all that the producer sends, so a path that none of them has is gone. */
  readonly isComplete: boolean;
  /** The target's rows were made from these very messages, so the two can be compared. */
  readonly hasStoredRows: boolean;
  /** The schema that they were made up from; `null` for real messages. */
  readonly shape: Shape | null;
  /** The schemas that they were written with, where they are Avro or Protobuf. */
  readonly writers?: readonly Writer[] | undefined;
}

/** A flow's messages as a table to query: a table that keeps them, a topic, a file or a schema's examples. */
export interface MessageSource extends MessageFacts {
  readonly connection: Connection;
  /** What to put after FROM: a row a message, with every column of the source that the view may name. */
  readonly table: string;
  /** A condition on `table` that picks the window; `null` takes every row. */
  readonly window: string | null;
  /** Integer columns that let a person find a message. */
  readonly locator: { readonly partition: string; readonly offset: string } | { readonly line: string } | null;
  /** An integer column that tells apart the rows which share a locator. */
  readonly serialColumn?: string;
  /** The source's columns that hold real values rather than defaults. Default: all. */
  readonly knownColumns?: ReadonlySet<string>;
  /** An earlier view cut each of them out of a larger message, so one that is empty or null was only missing there. */
  readonly areParts?: boolean;
  /** What these messages cannot show, for the flow's line in the report. */
  readonly notes?: readonly string[];
  /** Loads the messages again for a typed source with other columns, and gives what differs then. */
  readonly parseFor?: (source: Table) => Promise<Pick<MessageSource, 'table' | 'writers'>>;
  /** How a Kafka table's parser treats the messages, where they went through one. */
  readonly parsing?: {
    /** A row that it refuses stops the consumer, as against being passed over. */
    readonly stalls: boolean;
    /** It leaves a column such as `user.age` empty where the message has that value nested. */
    readonly skipsNestedObjects: boolean;
  };
}

/** The column that says why a parser refused a row. It is empty for a row that the parser took. */
export const REJECTION_COLUMN = '_drift_rejection';
/** SQL for whether a row has fields to judge, whether or not the parser took it. */
export const HAS_FIELDS = `${REJECTION_COLUMN} IN ('', 'value', 'unknown-field')`;
/** The column that names the Kafka table's columns which could not take their values. */
export const CULPRIT_COLUMN = '_drift_culprit';
export const CULPRIT_SEPARATOR = '\n';
/** SQL for those names as a list. */
export const CULPRITS = `splitByChar(${quoteString(CULPRIT_SEPARATOR)}, ${CULPRIT_COLUMN})`;
/** The column that has each row as a JSON object, where the source keeps only what it parsed out of the row. */
export const ROW_COLUMN = '_drift_object';

/** The facts alone, without the connection. */
export function factsOf({
  name,
  description,
  timeColumn,
  isComplete,
  hasStoredRows,
  shape,
  writers,
}: MessageSource): MessageFacts {
  return { name, description, timeColumn, isComplete, hasStoredRows, shape, writers };
}
