// The schemas of a run. The libraries that parse them are loaded only when a message needs one.
import pLimit from 'p-limit';
import { DriftError } from '../../model/error.js';
import { formatCount, listSome } from '../../model/text.js';
import type { Batches, Message } from '../message.js';
import { type JsonMessage, type Piece, type Schema, Undecodable } from './declared.js';
import type { SchemaOptions } from './options.js';
import { afterId, idOf, openRegistry, type Registered, type Registry } from './registry.js';

export const GIVE_REGISTRY = 'give --schema-registry URL, or set SCHEMA_REGISTRY_URL';

const MAX_IDS = 1000;
const REQUESTS_AT_A_TIME = 8;

/** Takes what follows a registry's id. The schema is `null` for JSON, which needs none to be read. */
type Opener = (bytes: Buffer) => { readonly schema: Schema | null; readonly body: Buffer };

/** Says which schema a problem is with. */
export function about<T>(name: string, parse: () => T): T {
  try {
    return parse();
  } catch (error) {
    throw error instanceof DriftError ? new DriftError(`${name} cannot be read: ${error.message}`) : error;
  }
}

async function openerFor({ id, type, text, references, label }: Registered): Promise<Opener> {
  const name = `the registry's schema (${label})`;
  if (type === 'JSON') return (body) => ({ schema: null, body });
  if (type === 'AVRO') {
    const { parseAvro } = await import('./avro/schema.js');
    const schema = about(name, () => parseAvro(text, [...references.values()], { id, label }));
    return (body) => ({ schema, body });
  }
  const [{ messageAt, parseProto, protoSchemaOf }, { readIndexes }] = await Promise.all([
    import('./protobuf/schema.js'),
    import('./protobuf/wire.js'),
  ]);
  const files = await parseProto(name, text, async (file) => references.get(file));
  const schemas = new Map<object, Schema>();
  return (bytes) => {
    const { indexes, length } = readIndexes(bytes);
    const message = messageAt(files, indexes);
    if (!message) throw new Undecodable();
    const schema = schemas.get(message) ?? about(name, () => protoSchemaOf(message, { id, label }));
    schemas.set(message, schema);
    return { schema, body: bytes.subarray(length) };
  };
}

/** Gives a framed message its schema, and takes the framing off. One that holds JSON comes back as a plain message. */
export type Unframe = (message: Message) => Piece | JsonMessage;

export class Schemas {
  readonly registry: Registry | null;
  readonly formatSchemas: string | undefined;
  private readonly openers = new Map<number, Promise<Opener | null>>();
  private readonly limit = pLimit(REQUESTS_AT_A_TIME);

  constructor({ schemaRegistry, formatSchemas, signal }: SchemaOptions) {
    this.registry = openRegistry(schemaRegistry, signal);
    this.formatSchemas = formatSchemas;
  }

  /** Maps each message, once the registry has been asked for the ids of its batch. */
  async *withRegistry<Item>(
    messages: Batches<Message>,
    convert: (message: Message, unframe: Unframe) => Item | Item[],
  ): Batches<Item> {
    const known = new Map<number, Opener | null>();
    const unframe: Unframe = (message) => {
      const id = idOf(message.value);
      const open = id === undefined ? undefined : known.get(id);
      if (!open) return { ...message, refusal: id === undefined ? 'malformed-unframed' : 'malformed-id' };
      try {
        const { schema, body } = open(afterId(message.value));
        return schema ? { ...message, value: body, schema } : { ...message, value: body };
      } catch (error) {
        if (error instanceof Undecodable) return { ...message, refusal: 'malformed' };
        throw error;
      }
    };
    for await (const batch of messages) {
      if (this.registry) await this.learn(this.registry, batch, known);
      yield batch.flatMap((message) => convert(message, unframe));
    }
    // A few unknown ids are bad messages. Only unknown ones are the wrong registry.
    if (known.size > 0 && ![...known.values()].some(Boolean)) {
      throw new DriftError(
        `${this.registry?.label} has none of the messages' schema ids (${listSome([...known.keys()].map(String))}). Check that it is the producer's registry`,
      );
    }
  }

  private async learn(registry: Registry, batch: readonly Message[], known: Map<number, Opener | null>): Promise<void> {
    // No registry gives out the id 0. Another vendor's longer prefix reads as that.
    const ids = [...new Set(batch.map(({ value }) => idOf(value) ?? 0))].filter((id) => id > 0 && !known.has(id));
    if (known.size + ids.length > MAX_IDS)
      throw new DriftError(
        `its messages have more than ${formatCount(MAX_IDS)} schema ids, the most that drift asks a registry for`,
      );
    let hasFailed = false;
    await this.limit.map(ids, async (id) => {
      if (hasFailed) return;
      const opener = this.openers.get(id) ?? registry.schema(id).then((found) => found && openerFor(found));
      this.openers.set(id, opener);
      try {
        known.set(id, await opener);
      } catch (error) {
        hasFailed = true;
        throw error;
      }
    });
  }
}
