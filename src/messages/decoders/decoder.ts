import type { Path } from '../../model/path.js';
import type { Sink, TypedColumn, Workbench } from '../envelopes.js';
import { type Batches, inBatches, type Message, mapBatches } from '../message.js';
import type { Settings } from '../parse/settings.js';
import type { Sample } from '../sample.js';

/** How one Kafka table turns a message into rows. With no columns, rows are only turned into JSON. */
export interface Parser {
  readonly decoder: Decoder;
  /** Whether a CSV or TSV text starts with a line of names. */
  readonly hasHeader: boolean;
  readonly columns: readonly TypedColumn[];
  readonly settings: Settings;
  /** Only for a connector: where the row lies in a JSON message. */
  readonly root?: Path;
  /** Only for a Kafka table that reads Avro or Protobuf. */
  readonly binary?: BinaryOptions;
}

export interface BinaryOptions {
  /** The Kafka table's name and its `kafka_format`. */
  readonly table: string;
  readonly format: string;
  readonly skippedBytes: number;
  /** The .proto, by its name on the server or as text, and the message of it. */
  readonly proto?: { readonly message: string } & ({ readonly file: string } | { readonly text: string });
  /** Takes the .proto to have gained the producer's fields that have columns, as `plan` tells its user to see to. */
  readonly extendsProto?: boolean;
}

/** Where decoded rows go. */
export interface Decoding {
  readonly bench: Workbench;
  readonly sink: Sink;
  /** Told how many rows are in so far. */
  readonly onCount: (count: number) => void;
}

/**
 * Reads one format. Every row reaches the sink twice over: as JSON, which is what the message says, and as the columns
 * that ClickHouse's own parser makes of it, or with the reason why that parser refuses it.
 */
export interface Decoder {
  /** The format that the sandbox reads it as. */
  readonly format: string;
  /** Its name in a sentence. */
  readonly label: string;
  /** The values of `kafka_format` that mean it. */
  readonly names: RegExp;
  /** Whether `kafka_skip_broken_messages` works, as it does only for a format of rows. */
  readonly canSkipBroken: boolean;
  /** Its messages have a schema, and it takes any prefix off them by itself. */
  readonly isBinary?: boolean;
  /** Why a Kafka table with these columns cannot be imitated, as words to follow its name. */
  whyUnreadable?(columns: readonly TypedColumn[]): string | undefined;
  /** Whether a column such as `user.age` stays empty where the message has that value nested. */
  skipsNestedObjects?(settings: Settings): boolean;
  loadMessages(decoding: Decoding, parser: Parser, messages: Batches<Message>): Promise<void>;
  /** `topic` is the one that the file's rows are taken to come from. CSV and TSV files go through `saved/`. */
  loadFile?(decoding: Decoding, parser: Parser, sample: Sample, topic: string | undefined): Promise<void>;
}

/** Splits each message into rows, and loads those a batch at a time. */
export async function loadInBatches<From, Row extends Message>(
  { onCount }: Decoding,
  messages: Batches<From>,
  split: (message: From) => Row | Row[],
  load: (rows: readonly Row[]) => Promise<void>,
): Promise<void> {
  let count = 0;
  for await (const batch of inBatches(mapBatches(messages, split))) {
    await load(batch);
    count += batch.length;
    onCount(count);
  }
}
