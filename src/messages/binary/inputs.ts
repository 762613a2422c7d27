// Where Avro and Protobuf records come from: a topic, a sample or a schema.
import { closeSync, openSync, readSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { DriftError } from '../../model/error.js';
import type { Shape } from '../../model/shape.js';
import type { Decoding, Parser } from '../decoders/decoder.js';
import type { Batches, Message } from '../message.js';
import type { Sample } from '../sample.js';
import { type Datum, type Schema, Undecodable } from './declared.js';
import { examplesOf } from './examples.js';
import { jsonReading, loadAsJson, loadThrough } from './load.js';
import { shapeOf } from './outline.js';
import type { BinaryTable } from './reading.js';
import { afterId, idOf } from './registry.js';
import { GIVE_REGISTRY } from './schemas.js';

async function openTable(decoding: Decoding, parser: Parser): Promise<BinaryTable & { readonly own?: Schema }> {
  const format = parser.binary?.format ?? '';
  if (parser.decoder.format === 'Avro')
    return (await import('./avro/table.js')).openAvroTable(decoding, parser, /Confluent/i.test(format));
  return (await import('./protobuf/table.js')).openProtobufTable(decoding, parser, !/Single/i.test(format));
}

export async function loadBinaryTopic(decoding: Decoding, parser: Parser, messages: Batches<Message>): Promise<void> {
  const table = await openTable(decoding, parser);
  await loadThrough(table, decoding, parser, table.split(messages));
}

const OPEN_BRACE = 0x7b;

/** A connector's converter decodes what has a registry's framing. Anything else is left to be read as JSON. */
export async function loadConnectorTopic(
  decoding: Decoding,
  parser: Parser,
  messages: Batches<Message>,
): Promise<void> {
  const { schemas } = decoding.bench;
  let balance = 0;
  const pieces = schemas.withRegistry(messages, (message, unframe) => {
    const isFramed = idOf(message.value) !== undefined;
    balance += isFramed && afterId(message.value)[0] !== OPEN_BRACE ? 1 : -1;
    return isFramed && schemas.registry ? unframe(message) : message;
  });
  await loadAsJson(decoding, parser, pieces);
  if (balance > 0 && !schemas.registry)
    throw new DriftError(`its messages are not JSON, and start with a schema registry's id: ${GIVE_REGISTRY}`);
}

/** Only the table's own format shows what its parser would do. */
function requireFormat({ binary, decoder }: Parser, format: string, what: string): void {
  if (!binary || decoder.format === format) return;
  const wanted =
    decoder.format === 'Avro'
      ? 'an Avro container with --sample, or an .avsc with --schema'
      : 'a .pb file with --sample, each message after its length, or a .proto with --schema';
  throw new DriftError(
    `${binary.table} reads ${binary.format}, and ${what} is not ${decoder.format}. Give --brokers, ${wanted}`,
  );
}

async function* avroRecords({ path }: Sample): AsyncGenerator<{ schema: Schema; records: readonly Buffer[] }> {
  const [{ readContainer }, { containerSchemas }] = await Promise.all([
    import('./avro/container.js'),
    import('./avro/table.js'),
  ]);
  const file = openSync(path, 'r');
  const readAt = (position: number, length: number): Buffer => {
    const bytes = Buffer.allocUnsafe(length);
    return bytes.subarray(0, readSync(file, bytes, 0, length, position));
  };
  try {
    yield* readContainer(readAt, containerSchemas());
  } finally {
    closeSync(file);
  }
}

async function* protobufRecords({ path }: Sample, schema: Schema): ReturnType<typeof avroRecords> {
  const { splitDelimited } = await import('./protobuf/wire.js');
  yield { schema, records: [...splitDelimited(await readFile(path))] };
}

/** `parser` is that of a typed table, and `null` where messages are taken whole. */
export async function loadBinarySample(
  decoding: Decoding,
  parser: Parser | null,
  sample: Sample,
  topic: string | undefined,
): Promise<void> {
  const { name, format } = sample;
  if (parser) requireFormat(parser, format, name);
  const table = parser?.binary ? await openTable(decoding, parser) : undefined;
  const own = table?.own;
  if (format === 'Protobuf' && !own)
    throw new DriftError(
      `--sample: ${name} is taken for Protobuf, which can be read only with the .proto of a Kafka table`,
    );
  // In a file, a record's number stands for its line.
  let line = 0;
  async function* datums(): Batches<Datum> {
    try {
      for await (const { schema, records } of own ? protobufRecords(sample, own) : avroRecords(sample))
        yield records.map((value) => ({ value, schema, topic, line: ++line }));
    } catch (error) {
      if (!(error instanceof Undecodable)) throw error;
      const advice = own ? 'Each message has to stand after its length, as a varint' : 'Save it again';
      throw new DriftError(
        `--sample: ${name} is cut off or damaged${line > 0 ? ` after record ${line}` : ''}. ${advice}`,
      );
    }
  }
  await (table && parser ? loadThrough(table, decoding, parser, datums()) : loadAsJson(decoding, parser, datums()));
}

/** Loads records that are made up from a schema, and gives the shape of their JSON. */
export async function loadExamples(
  decoding: Decoding,
  parser: Parser | null,
  schema: Schema,
  topic: string | undefined,
): Promise<Shape> {
  if (parser) requireFormat(parser, schema.format, 'the schema');
  const table = parser?.binary ? await openTable(decoding, parser) : undefined;
  const { bound } = table ? await table.readingOf(schema) : jsonReading(schema, parser);
  const values = examplesOf(bound, schema.format);
  if (values.length === 0)
    throw new DriftError('the schema allows no message, since its record always contains itself');
  async function* datums(): Batches<Datum> {
    yield values.map((value, index) => ({ value: schema.write(value), schema, topic, line: index + 1 }));
  }
  await (table && parser ? loadThrough(table, decoding, parser, datums()) : loadAsJson(decoding, parser, datums()));
  return shapeOf(bound);
}
