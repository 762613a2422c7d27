// How one table reads the records of one schema.
import { keyOf, type Path } from '../../model/path.js';
import type { TypedColumn } from '../envelopes.js';
import type { Batches, Message } from '../message.js';
import type { Settings } from '../parse/settings.js';
import type { BinaryFormat, Misfit, Writer } from '../writer.js';
import { type Bound, bind, type Matching } from './bind.js';
import type { Declared, Piece, Schema } from './declared.js';
import { type Outline, outlineOf } from './outline.js';
import { jsonOf } from './to-json.js';

/** What the engine needs to parse the records of one schema as the Kafka table would. */
export interface EngineInput {
  readonly format: BinaryFormat;
  readonly settings: Settings;
  fileOf(records: readonly Buffer[]): Buffer;
  /** The least records that make the parser look at the schema. */
  readonly blanks: readonly Buffer[];
  /** Whether the parser fails on the schema itself, whatever the columns are. */
  readonly refusesSchema: boolean;
  readonly misfits?: readonly Misfit[];
}

export interface Reading {
  readonly bound: Bound;
  /** What a record says, and the facts of its schema. Records with the same facts get the same object. Throws `Undecodable`. */
  decode(bytes: Buffer): { readonly json: string; readonly writer: Writer };
}

/** A Kafka table that parses Avro or Protobuf itself. */
export interface BinaryTable {
  /** Cuts a topic's messages into records. */
  split(messages: Batches<Message>): Batches<Piece>;
  readingOf(schema: Schema): Promise<Reading & { readonly input: EngineInput }>;
}

interface Paired {
  readonly bound: Bound;
  readonly outline: Outline;
  readonly writer: Writer;
}

/** Pairs a schema with columns. `type` is its root, or that under other names. */
export function pair(
  { format, label, id }: Schema,
  type: Declared,
  columns: readonly TypedColumn[],
  matching: Matching,
  root: Path = [],
): Paired {
  const { bound, lacks } = bind(type, columns, matching, root.map(keyOf));
  const outline = outlineOf(bound, root, matching);
  const { fields, misreadings, misfits, doubts } = outline;
  const record = type.kind === 'record' ? type.name : '';
  const facts = { fields, lacks, misreadings, misfits, doubts, neverFills: [], additions: [], notes: [] };
  return { bound, outline, writer: { format, label, id, record, ...facts } };
}

/** For a reader that goes by the producer's own schema. */
export function plainReading(
  schema: Schema,
  columns: readonly TypedColumn[],
  matching: Matching,
  root?: Path,
): Reading & { readonly writer: Writer } {
  const { bound, writer } = pair(schema, schema.root, columns, matching, root);
  const spell = jsonOf(bound);
  return { bound, writer, decode: (bytes) => ({ json: spell(schema.read(bytes)), writer }) };
}
