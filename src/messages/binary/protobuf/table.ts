import { mkdir, mkdtemp, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { listSome } from '../../../model/text.js';
import { applyEdits } from '../../../sql/edit.js';
import type { BinaryOptions, Decoding, Parser } from '../../decoders/decoder.js';
import type { Message } from '../../message.js';
import type { Misreading, Writer } from '../../writer.js';
import { bind } from '../bind.js';
import { type Field, type Piece, type RecordType, type Schema, Undecodable } from '../declared.js';
import { type BinaryTable, type EngineInput, pair, type Reading } from '../reading.js';
import { afterId, idOf } from '../registry.js';
import type { Unframe } from '../schemas.js';
import { jsonOf } from '../to-json.js';
import { align, findDefinition, type Insertion, mendProto, nameOfType } from './align.js';
import { readTableProto, type TableProto } from './files.js';
import { joinDelimited, readIndexes, readMessage, splitDelimited } from './wire.js';

/** A tag of less than this has the number 0, which no field has. So a message that starts with one has a prefix. */
const LEAST_TAG = 8;

const NO_REGISTRY =
  'no registry says what the producer means, so a field that it has removed, or reused with the same wire type, is not seen';

/** The length of a registry's framing; 0 where the message has none. */
function framingOf(bytes: Buffer): number {
  return idOf(bytes) ? bytes.length - afterId(bytes).length + readIndexes(afterId(bytes)).length : 0;
}

interface Splitting {
  readonly own: Schema;
  readonly skippedBytes: number;
  readonly isDelimited: boolean;
  readonly hasRegistry: boolean;
}

function split(
  message: Message,
  unframe: Unframe,
  { own, skippedBytes, isDelimited, hasRegistry }: Splitting,
): Piece[] {
  const { value } = message;
  if (value.length === 0) return isDelimited ? [] : [{ ...message, refusal: 'malformed-empty' }];
  const framing = framingOf(value);
  const isBare = (value[0] ?? 0) >= LEAST_TAG;
  if (framing > 0 ? framing !== skippedBytes : isBare && skippedBytes > 0)
    return [{ ...message, refusal: 'malformed-prefix' }];
  const piece: ReturnType<Unframe> =
    framing > 0 && hasRegistry ? unframe(message) : { ...message, value: value.subarray(skippedBytes), schema: own };
  if (piece.refusal) return [piece];
  const { schema } = piece;
  if (schema?.format !== 'Protobuf') return [{ ...message, refusal: 'malformed' }];
  if (isDelimited) return [...splitDelimited(piece.value)].map((one) => ({ ...message, value: one, schema }));
  return [
    piece.value.length > 0 ? { ...message, value: piece.value, schema } : { ...message, refusal: 'malformed-empty' },
  ];
}

/** Writes the table's files for the engine, which caches a .proto by its path. It gives the main one's path. */
async function writeProto(table: TableProto, insertions: readonly Insertion[], parent: string): Promise<string> {
  const folder = await mkdtemp(join(parent, 'proto-'));
  const places = insertions.map(({ message, text }) => ({ ...findDefinition(table, message), text }));
  // The engine cuts the setting at a colon, and wants this ending.
  const main = join(folder, '_drift_main.proto');
  for (const [name, text] of table.files.texts) {
    const edits = places.flatMap(({ file, at = 0, text }) => (file === name ? { start: at, end: at, text } : []));
    const path = name === table.files.main ? main : join(folder, name);
    await mkdir(dirname(path), { recursive: true });
    await writeFile(path, applyEdits(text, edits));
  }
  return main;
}

/** With only the table's own .proto to go by, each message shows by its tags where the producer's differs. */
function readingByTags(table: TableProto, { columns }: Parser, neverFills: readonly string[]): Reading {
  const { schema, files } = table;
  const { bound, outline, writer: base } = pair(schema, schema.root, columns, 'Protobuf');
  const spell = jsonOf(bound);
  const plain: Writer = { ...base, neverFills, notes: [NO_REGISTRY] };
  const variants = new Map<string, Writer>();
  const misreadingsOf = ([field, comesAs]: [Field, string]): Misreading[] =>
    (outline.paths.get(field) ?? []).map((path) => ({
      path,
      rule: 'type-mismatch',
      why: `number ${field.number} has changed its wire type: it comes as ${comesAs}, and ${files.main} reads it as ${nameOfType(field.type)}`,
      fix: mendProto(table),
    }));
  return {
    bound,
    decode(bytes) {
      const mismatches = new Map<Field, string>();
      const json = spell(readMessage(schema.root, bytes, (field, comesAs) => mismatches.set(field, comesAs)));
      if (mismatches.size === 0) return { json, writer: plain };
      // The key or the value of a map's entry has no path of its own.
      if (![...mismatches.keys()].every((field) => outline.paths.has(field))) throw new Undecodable();
      const misreadings = [...mismatches].flatMap(misreadingsOf);
      const key = JSON.stringify(misreadings);
      const writer = variants.get(key) ?? { ...plain, misreadings };
      variants.set(key, writer);
      return { json, writer };
    },
  };
}

/** The reading by the producer's schema, and the fields that the engine's copy of the table's .proto is to gain. */
function readingBySchema(
  schema: Schema,
  table: TableProto,
  { columns, binary }: Parser,
  unfillable: readonly string[],
): Reading & { insertions: Insertion[] } {
  const { root, insertions, renamed } = align(schema.root as RecordType, table);
  const { bound, outline, writer: base } = pair(schema, root, columns, 'Protobuf');
  const awaited = outline.additions.filter(({ isTaken }) => isTaken);
  const unread = awaited.map(
    ({ path, place, text }): Misreading => ({
      path,
      rule: 'value-loss',
      why: `it has a column, but ${place} has no such field`,
      fix: `Add "${text}" to that message ${table.reload}.`,
    }),
  );
  const { main } = table.files;
  const writer: Writer = {
    ...base,
    misreadings: [...base.misreadings, ...(binary?.extendsProto ? [] : unread)],
    additions: outline.additions.map(({ path, place, text }) => ({ path, place, text })),
    neverFills: unfillable.filter((name) => base.lacks.includes(name)),
    notes:
      renamed.length > 0
        ? [
            `a number has another name for the producer than in ${main}, which is taken for a rename and not a reuse: ${listSome(renamed)}`,
          ]
        : [],
  };
  const spell = jsonOf(bound);
  const wanted = binary?.extendsProto ? new Set(awaited.map(({ field }) => field.addition)) : new Set();
  return {
    bound,
    decode: (bytes) => ({ json: spell(schema.read(bytes)), writer }),
    insertions: [...insertions].flatMap(([addition, insertion]) => (wanted.has(addition) ? insertion : [])),
  };
}

export async function openProtobufTable(
  { bench }: Decoding,
  parser: Parser,
  isDelimited: boolean,
): Promise<BinaryTable & { readonly own: Schema }> {
  const { schemas } = bench;
  const options = parser.binary as BinaryOptions;
  const table = await readTableProto(options, schemas.formatSchemas);
  const own = table.schema;
  const { lacks } = bind(own.root, parser.columns, 'Protobuf');
  const inputWith = async (insertions: readonly Insertion[]): Promise<EngineInput> => ({
    format: 'Protobuf',
    settings: {
      ...parser.settings,
      format_schema: `${await writeProto(table, insertions, bench.folder)}:${options.proto?.message}`,
    },
    fileOf: joinDelimited,
    blanks: [Buffer.alloc(0)],
    refusesSchema: false,
  });
  const asItIs = await inputWith([]);
  const splitting = { own, skippedBytes: options.skippedBytes, isDelimited, hasRegistry: schemas.registry !== null };
  return {
    own,
    split: (messages) =>
      schemas.withRegistry(messages, (message, unframe): Piece[] => {
        try {
          return split(message, unframe, splitting);
        } catch (error) {
          if (error instanceof Undecodable) return [{ ...message, refusal: 'malformed' }];
          throw error;
        }
      }),
    async readingOf(schema) {
      if (schema === own) return { ...readingByTags(table, parser, lacks), input: asItIs };
      const { insertions, ...reading } = readingBySchema(schema, table, parser, lacks);
      return { ...reading, input: insertions.length > 0 ? await inputWith(insertions) : asItIs };
    },
  };
}
