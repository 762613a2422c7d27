import { DriftError } from '../../../model/error.js';
import type { Decoding, Parser } from '../../decoders/decoder.js';
import type { Batches, Message } from '../../message.js';
import { type Piece, type Schema, Undecodable } from '../declared.js';
import { type BinaryTable, plainReading } from '../reading.js';
import { about, GIVE_REGISTRY, type Schemas } from '../schemas.js';
import { readContainer, writeContainer } from './container.js';
import { parseAvro } from './schema.js';

/** Parses each text once. A later one gets a higher id, as it would in a registry. */
export function containerSchemas(): (text: string) => Schema {
  const known = new Map<string, Schema>();
  return (text) => {
    const identity = { id: known.size, label: null };
    const schema = known.get(text) ?? about('the schema of an Avro container', () => parseAvro(text, [], identity));
    known.set(text, schema);
    return schema;
  };
}

/** In the format `Avro`, each message is a whole container. */
async function* splitContainers(messages: Batches<Message>): Batches<Piece> {
  const schemaOf = containerSchemas();
  const split = (message: Message): Piece[] => {
    try {
      const blocks = readContainer((at, length) => message.value.subarray(at, at + length), schemaOf);
      return [...blocks].flatMap(({ schema, records }) => records.map((value) => ({ ...message, value, schema })));
    } catch (error) {
      if (error instanceof Undecodable) return [{ ...message, refusal: 'malformed' }];
      throw error;
    }
  };
  for await (const batch of messages)
    yield batch.flatMap((message) => (message.value.length > 0 ? split(message) : []));
}

function splitFramed(schemas: Schemas, table: string, messages: Batches<Message>): Batches<Piece> {
  if (!schemas.registry)
    throw new DriftError(`${table} reads AvroConfluent, whose schemas are in a schema registry: ${GIVE_REGISTRY}`);
  return schemas.withRegistry(messages, (message, unframe): Piece | Piece[] => {
    if (message.value.length === 0) return [];
    const piece = unframe(message);
    if (piece.refusal) return piece;
    return piece.schema && piece.schema.format === 'Avro' ? piece : { ...message, refusal: 'malformed' };
  });
}

export function openAvroTable(
  { bench: { schemas } }: Decoding,
  { columns, settings, binary }: Parser,
  isFramed: boolean,
): BinaryTable {
  return {
    split: (messages) => (isFramed ? splitFramed(schemas, binary?.table ?? '', messages) : splitContainers(messages)),
    async readingOf(schema) {
      const reading = plainReading(schema, columns, 'Avro');
      const input = {
        format: 'Avro',
        settings,
        fileOf: (records: readonly Buffer[]) => writeContainer(schema, records),
        blanks: [],
        refusesSchema: schema.root.kind !== 'record' || Boolean(schema.hasReferences),
        misfits: reading.writer.misfits,
      } as const;
      return { ...reading, input };
    },
  };
}
