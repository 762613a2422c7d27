// Loads Avro and Protobuf records: through the engine's parser for a table that reads their format, and else as JSON.
import { groupBy } from '../../model/distinct.js';
import { DriftError } from '../../model/error.js';
import { formatCount } from '../../model/text.js';
import { type Decoding, loadInBatches, type Parser } from '../decoders/decoder.js';
import { jsonEachRow } from '../decoders/json.js';
import { loadWhole } from '../envelopes.js';
import type { Batches, Message } from '../message.js';
import type { Writer } from '../writer.js';
import { type JsonMessage, type Piece, type Refused, type Schema, Undecodable } from './declared.js';
import { type BinaryTable, plainReading, type Reading } from './reading.js';
import { loadRefused, Replay, type Row } from './replay.js';

const MAX_WRITERS = 1000;
const ROUGH = 'so many different values are rejected that the counts of those findings are upper bounds';

/** Makes something once for each schema. */
function perSchema<T>(make: (schema: Schema) => T): (schema: Schema) => T {
  const made = new Map<Schema, T>();
  return (schema) => {
    const one = made.get(schema) ?? make(schema);
    made.set(schema, one);
    return one;
  };
}

/** The number that the rows of this writer have in their `WRITER_COLUMN`. */
function numberOf({ bench: { writers } }: Decoding, writer: Writer): number {
  const number = writers.indexOf(writer) + 1 || writers.push(writer);
  if (number <= MAX_WRITERS) return number;
  throw new DriftError(
    `its messages have more than ${formatCount(MAX_WRITERS)} schemas, the most that drift tells apart`,
  );
}

function decode(decoding: Decoding, reading: Reading, message: Message): (Row & JsonMessage) | Refused {
  try {
    const { json, writer } = reading.decode(message.value);
    return { ...message, bytes: message.value, value: Buffer.from(json, 'latin1'), writer: numberOf(decoding, writer) };
  } catch (error) {
    if (error instanceof Undecodable) return { ...message, refusal: 'malformed' };
    throw error;
  }
}

async function loadAllRefused(
  decoding: Decoding,
  columns: Parser['columns'],
  messages: readonly (Piece | JsonMessage)[],
): Promise<void> {
  for (const [refusal, alike] of groupBy(messages, (one) => one.refusal))
    if (refusal) await loadRefused(decoding, columns, alike, refusal);
}

/** Loads records as a Kafka table that reads their format would. */
export async function loadThrough(
  table: BinaryTable,
  decoding: Decoding,
  { columns }: Parser,
  pieces: Batches<Piece>,
): Promise<void> {
  const readingOf = perSchema((schema) => table.readingOf(schema));
  const replay = new Replay(decoding, columns);
  const loadBatch = async (batch: readonly Piece[]): Promise<void> => {
    for (const [schema, messages] of groupBy(batch, (piece) => piece.schema)) {
      if (!schema) continue;
      const reading = await readingOf(schema);
      const decoded = messages.map((message) => decode(decoding, reading, message));
      const rows = decoded.flatMap((row) => (row.refusal ? [] : row));
      for (const alike of groupBy(rows, (row) => row.writer).values()) await replay.load(reading.input, alike);
      await loadAllRefused(decoding, columns, decoded);
    }
    await loadAllRefused(decoding, columns, batch);
  };
  await loadInBatches(decoding, pieces, (piece) => piece, loadBatch);
  const { writers } = decoding.bench;
  if (replay.isRough)
    writers.splice(0, Infinity, ...writers.map((one) => ({ ...one, isRough: true, notes: [...one.notes, ROUGH] })));
}

/** The reading of a table that takes JSON. `parser` is `null` where it takes each message whole. */
export const jsonReading = (schema: Schema, parser: Parser | null): Reading =>
  plainReading(schema, parser?.columns ?? [], 'connector', parser?.root);

/** Loads records as the JSON that a connector makes of them. A plain message among them is JSON already. */
export async function loadAsJson(
  decoding: Decoding,
  parser: Parser | null,
  pieces: Batches<Piece | JsonMessage>,
): Promise<void> {
  const readingOf = perSchema((schema) => jsonReading(schema, parser));
  async function* messages(): Batches<Message> {
    for await (const batch of pieces) {
      const rows = batch.map((piece) => (piece.schema ? decode(decoding, readingOf(piece.schema), piece) : piece));
      await loadAllRefused(decoding, parser?.columns ?? [], rows);
      yield rows.filter(({ refusal }) => !refusal);
    }
  }
  if (parser) return jsonEachRow.loadMessages(decoding, { ...parser, decoder: jsonEachRow }, messages());
  await loadInBatches(
    decoding,
    messages(),
    (row) => row,
    (rows) => loadWhole(decoding.bench, rows, decoding.sink),
  );
}
