import { DriftError } from '../model/error.js';

/** A message, or one row of it, with what is known of where it came from. */
export interface Message {
  readonly value: Buffer;
  /** In a sample. */
  readonly line?: number;
  readonly topic?: string;
  readonly partition?: number;
  readonly offset?: bigint;
  /** Milliseconds since 1970. */
  readonly timestamp?: number;
  readonly key?: Buffer | null;
  readonly headers?: readonly (readonly [name: string, value: Buffer])[];
  /** For Avro and Protobuf: its number for `WRITER_COLUMN`. */
  readonly writer?: number;
}

/** A piece that a framer has cut out of a text. */
export interface Frame extends Message {
  /** Its quotes and brackets are closed, so a parser that reads it does not run on into the next one. */
  readonly isWhole: boolean;
  /** The line of names that a CSV or TSV row stands under, a character a byte. */
  readonly header?: string;
}

export type Batches<Item> = AsyncIterable<readonly Item[]>;

export const LF = 0x0a;
export const CR = 0x0d;
export const QUOTE = 0x22;
export const BACKSLASH = 0x5c;

export const MAX_MESSAGE_BYTES = 32 * 1024 * 1024;

/** Cuts a stream of bytes into frames, and keeps no more than the one that is open. */
export abstract class Framer {
  protected line = 1;
  /** The line on which the open frame starts; 0 between frames. */
  protected startLine = 0;
  private chunk: Buffer = Buffer.alloc(0);
  private start = 0;
  private earlier: Buffer[] = [];
  private earlierBytes = 0;
  private frames: Frame[] = [];

  /** The frames that this chunk completes. */
  push(chunk: Buffer): Frame[] {
    this.chunk = chunk;
    this.start = 0;
    this.scan(chunk);
    if (this.startLine > 0) this.keep(chunk.length);
    return this.frames.splice(0);
  }

  /** The frame that the end of the text completes, if one is open. */
  end(): Frame[] {
    this.start = 0;
    if (this.startLine > 0) this.close(0);
    return this.frames.splice(0);
  }

  protected abstract scan(chunk: Buffer): void;

  protected abstract finish(value: Buffer): Pick<Frame, 'value' | 'isWhole'>;

  protected open(at: number): void {
    this.start = at;
    this.startLine = this.line;
  }

  protected close(at: number): void {
    const last = this.keep(at);
    const { value, isWhole } = this.finish(this.earlier.length === 1 ? last : Buffer.concat(this.earlier));
    this.frames.push({ value, isWhole, line: this.startLine });
    this.earlier = [];
    this.earlierBytes = 0;
    this.startLine = 0;
  }

  private keep(end: number): Buffer {
    const piece = this.chunk.subarray(this.start, end);
    this.earlier.push(piece);
    this.earlierBytes += piece.length;
    if (this.earlierBytes > MAX_MESSAGE_BYTES) {
      throw new DriftError(
        `The message that starts on line ${this.startLine} is longer than ${MAX_MESSAGE_BYTES / 2 ** 20} MiB, the most that drift reads. Look there for a quote or a bracket that is never closed, or put each message on a line of its own.`,
      );
    }
    return piece;
  }
}

export const framesOf = (framer: Framer, text: Buffer): Frame[] => [...framer.push(text), ...framer.end()];

/** Makes a frame a row of the message that it was cut from. */
export const within =
  (message: Message, header?: string) =>
  ({ value, isWhole }: Frame): Frame => ({ ...message, value, isWhole, header });

export async function* mapBatches<From, To>(batches: Batches<From>, map: (item: From) => To | To[]): Batches<To> {
  for await (const batch of batches) yield batch.flatMap(map);
}

/** The first few items, by which a file's layout is judged. */
export async function firstOf<Item>(batches: Batches<Item>, count = 100): Promise<Item[]> {
  const items: Item[] = [];
  for await (const batch of batches) if (items.push(...batch.slice(0, count - items.length)) === count) break;
  return items;
}

const BATCH_BYTES = 8 * 1024 * 1024;
const BATCH_MESSAGES = 20_000;

/** Regroups messages into batches that are worth a statement, and small enough to hold. */
export async function* inBatches<Item extends Message>(pieces: Batches<Item>): Batches<Item> {
  let batch: Item[] = [];
  let bytes = 0;
  for await (const piece of pieces) {
    for (const item of piece) {
      batch.push(item);
      bytes += item.value.length;
      if (bytes < BATCH_BYTES && batch.length < BATCH_MESSAGES) continue;
      yield batch;
      batch = [];
      bytes = 0;
    }
  }
  if (batch.length > 0) yield batch;
}
