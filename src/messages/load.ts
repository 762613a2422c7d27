import { DriftError } from '../model/error.js';
import { type Decoder, type Decoding, loadInBatches, type Parser } from './decoders/decoder.js';
import { decoderFor } from './decoders/decoders.js';
import { jsonEachRow, jsonRowsOf } from './decoders/json.js';
import { loadWhole } from './envelopes.js';
import { type Ingestion, parserOf } from './ingestion.js';
import type { Destination } from './loader.js';
import { type Batches, framesOf, type Message, mapBatches } from './message.js';
import type { MessageTable } from './message-table.js';
import { RowFramer } from './parse/row-framer.js';
import { jsonMessages, type Sample, TABLE } from './sample.js';
import { loadTable } from './saved/load-table.js';
import { unwrap } from './saved/unwrap.js';

interface Load extends Omit<Decoding, 'sink'> {
  readonly table: MessageTable;
  readonly ingestion: Ingestion;
}

function splitWhole(message: Message, { splits }: Ingestion): Message | Message[] {
  if (splits === 'never') return message;
  if (splits === 'objects') return jsonRowsOf(message);
  const lines = framesOf(new RowFramer({ delimiter: '\n', quotes: '' }), message.value);
  return lines.map(({ value }) => ({ ...message, value }));
}

const loadUnparsed = (
  decoding: Decoding,
  messages: Batches<Message>,
  split: (message: Message) => Message | Message[],
): Promise<void> => loadInBatches(decoding, messages, split, (rows) => loadWhole(decoding.bench, rows, decoding.sink));

/** ClickHouse makes no row of a message that is no longer than the prefix. */
async function* withoutPrefix(messages: Batches<Message>, bytes: number): Batches<Message> {
  for await (const batch of messages)
    yield batch.flatMap((one) => (one.value.length > bytes ? { ...one, value: one.value.subarray(bytes) } : []));
}

/** Loads a topic's messages as the Kafka table and its streams view would. */
export async function loadTopic({ table, ingestion, ...load }: Load, messages: Batches<Message>): Promise<void> {
  const { parser } = ingestion;
  const decoding = { ...load, sink: table.sink({ ...ingestion, isParsed: parser !== null, isSample: false }) };
  const bodies = parser?.binary ? messages : withoutPrefix(messages, ingestion.skippedBytes);
  if (parser?.root) return (await import('./binary/inputs.js')).loadConnectorTopic(decoding, parser, bodies);
  if (parser) return parser.decoder.loadMessages(decoding, parser, bodies);
  return loadUnparsed(decoding, bodies, (message) => splitWhole(message, ingestion));
}

/** A sample is read in its own format, which need not be the one that the Kafka table reads. */
function parserFor(decoder: Decoder, table: Parser | null): Parser {
  if (table?.decoder === decoder) return table;
  return { decoder, hasHeader: true, columns: table?.columns ?? [], settings: table?.settings ?? {} };
}

/** Loads a sample: through the Kafka table's parser where that has typed columns, and else as JSON messages. */
export async function loadSample(
  { table, ingestion, ...load }: Load,
  sample: Sample,
  destination: Destination,
): Promise<void> {
  const isTyped = destination.messageColumn === null;
  const parser = parserOf(ingestion, isTyped);
  const decoding = { ...load, sink: table.sink({ ...ingestion, isParsed: isTyped, isSample: true }) };
  const [topic] = ingestion.topics;
  if (parser?.binary || decoderFor(sample.format)?.isBinary)
    return (await import('./binary/inputs.js')).loadBinarySample(decoding, parser, sample, topic);
  // JSON needs no decoding to be a message, so it keeps every byte.
  const loadJson = (messages: Batches<Message>): Promise<void> =>
    loadUnparsed(decoding, messages, ({ value, line }) => splitWhole({ value, line, topic }, ingestion));

  const wrapped = sample.isMadeUp ? null : await unwrap(load.bench, sample, destination);
  if (wrapped && !parser) return loadJson(wrapped);
  if (wrapped && parser) {
    const messages = mapBatches(withoutPrefix(wrapped, ingestion.skippedBytes), (one) => ({ ...one, topic }));
    return parser.decoder.loadMessages(decoding, parser, messages);
  }
  if (sample.format === TABLE) return loadTable(decoding, sample, destination);
  const decoder = decoderFor(sample.format);
  if (!decoder?.loadFile)
    throw new DriftError(
      `--sample: ${sample.name} is ${sample.format}, which drift cannot read. Export it with FORMAT JSONEachRow.`,
    );
  if (!isTyped && decoder === jsonEachRow) return loadJson(jsonMessages(sample, destination.readsLists));
  return decoder.loadFile(decoding, parserFor(decoder, parser), sample, topic);
}
