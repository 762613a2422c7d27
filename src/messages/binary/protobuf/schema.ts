import protobuf from 'protobufjs';
import { DriftError, messageOf } from '../../../model/error.js';
import { listSome } from '../../../model/text.js';
import {
  type Declared,
  type Field,
  plain,
  type RecordType,
  requireBounded,
  requireSmall,
  type Schema,
  Undecodable,
  type Value,
  zeroOf,
} from '../declared.js';
import { wellKnownFile } from './well-known.js';
import { readMessage, writeMessage } from './wire.js';

/** A .proto with all that it imports. */
export interface ProtoFiles {
  /** The name of the one that imports the others. */
  readonly main: string;
  /** By the names that they are imported as. */
  readonly texts: ReadonlyMap<string, string>;
  /** The messages at the top of the main one, in order. */
  readonly messages: readonly protobuf.Type[];
}

const MAX_FILES = 500;
const PARSING = { keepCase: true, alternateCommentMode: true };

const SCALARS: Readonly<Record<string, string>> = {
  bool: 'Bool',
  float: 'Float32',
  double: 'Float64',
  string: 'String',
  bytes: 'String',
};

const columnTypeOf = (encoding: string): string =>
  SCALARS[encoding] ?? `${/^(uint|fixed)/.test(encoding) ? 'U' : ''}Int${encoding.slice(-2)}`;

const messagesIn = ({ nestedArray }: protobuf.NamespaceBase): protobuf.Type[] =>
  nestedArray.filter((one) => one instanceof protobuf.Type);

function parsing<T>(name: string, parse: () => T): T {
  try {
    return parse();
  } catch (error) {
    throw new DriftError(`${name} is no valid .proto: ${messageOf(error)}`);
  }
}

/** Parses a file and what it imports. `find` gives the text of an import, if it is there. */
export async function parseProto(
  main: string,
  text: string,
  find: (name: string) => Promise<string | undefined>,
): Promise<ProtoFiles> {
  const root = new protobuf.Root();
  const texts = new Map([[main, text]]);
  let messages: protobuf.Type[] | undefined;
  for (const [name, own] of texts) {
    requireSmall(own);
    const parsed = parsing(name, () => protobuf.parse(own, root, PARSING));
    messages ??= messagesIn(parsed.package ? (root.lookup(parsed.package) as protobuf.Namespace) : root);
    for (const imported of [...(parsed.imports ?? []), ...(parsed.weakImports ?? [])]) {
      if (texts.has(imported)) continue;
      if (/^\/|\\|(^|\/)\.\.(\/|$)/.test(imported))
        throw new DriftError(`${name} imports "${imported}", but an import may not lead out of its folder`);
      const found = (await find(imported)) ?? (await wellKnownFile(imported));
      if (found === undefined) throw new DriftError(`${name} imports "${imported}", which is not there`);
      if (texts.set(imported, found).size > MAX_FILES)
        throw new DriftError(`${main} imports more than ${MAX_FILES} files, the most that drift reads`);
    }
  }
  parsing(main, () => root.resolveAll());
  return { main, texts, messages: messages ?? [] };
}

/** The message at a registry's indexes, if the file has one there. */
export function messageAt(
  { messages }: ProtoFiles,
  [first = 0, ...rest]: readonly number[],
): protobuf.Type | undefined {
  return rest.reduce<protobuf.Type | undefined>((outer, index) => outer && messagesIn(outer)[index], messages[first]);
}

/** The indexes of the message with this name, which may be without its package. */
export function indexesOf({ messages }: ProtoFiles, name: string): number[] | undefined {
  const places = messages.map((type, index) => ({ type, indexes: [index] }));
  for (const { type, indexes } of places) {
    if (type.fullName.endsWith(`.${name}`)) return indexes;
    places.push(...messagesIn(type).map((inner, index) => ({ type: inner, indexes: [...indexes, index] })));
  }
  return undefined;
}

export function messageNamed(files: ProtoFiles, name: string | undefined): protobuf.Type {
  const indexes = name === undefined ? [0] : indexesOf(files, name);
  const message = indexes && messageAt(files, indexes);
  if (message) return message;
  const names = listSome(files.messages.map((one) => one.name));
  throw new DriftError(`${files.main} has no message${names ? ` ${name}. It has ${names}` : ''}`);
}

const impliedValue = (field: protobuf.Field, type: Declared): Value | undefined =>
  (field.hasPresence && !field.required) || type.kind === 'record'
    ? undefined
    : (ownDefault(field, type) ?? zeroOf(type));

function ownDefault(field: protobuf.Field, type: Declared): Value | undefined {
  const own: unknown = field.options?.default === undefined ? undefined : field.typeDefault;
  if (own === undefined) return undefined;
  if (typeof zeroOf(type) === 'string') return Buffer.from(own as string | Uint8Array).toString('latin1');
  return typeof own === 'object' ? BigInt(`${own}`) : (own as Value);
}

function declare(message: protobuf.Type): RecordType {
  const known = new Map<protobuf.ReflectionObject, Declared>();
  const typeOf = ({ resolvedType: named, type, delimited }: protobuf.Field): Declared => {
    if (!named) return plain(type, columnTypeOf(type));
    if (delimited) throw new DriftError(`${named.name} is a group, which drift cannot read`);
    if (named instanceof protobuf.Type) return known.get(named) ?? visit(named);
    const symbols = new Map(Object.entries(named.valuesById).map(([number, symbol]) => [Number(number), symbol]));
    // The first symbol is the default, and an object lists its numeric keys by their size.
    const [first = 0] = Object.values(named.values);
    const name = named.fullName.slice(1);
    return { kind: 'enum', name, symbols: new Map([[first, symbols.get(first) ?? ''], ...symbols]) };
  };
  const fieldOf = (field: protobuf.Field): Field => {
    const element = typeOf(field);
    const keyType = field instanceof protobuf.MapField ? field.keyType : null;
    const list: Declared = field.repeated ? { kind: 'array', items: element } : element;
    const type: Declared = keyType
      ? { kind: 'map', keys: plain(keyType, columnTypeOf(keyType)), values: element }
      : list;
    return {
      name: field.name,
      type,
      description: field.comment ?? '',
      number: field.id,
      implied: impliedValue(field, type),
      fallback: ownDefault(field, type),
      oneof: field.options?.proto3_optional ? undefined : field.partOf?.name,
    };
  };
  const visit = (type: protobuf.Type): RecordType => {
    const fields: Field[] = [];
    const record = { kind: 'record', name: type.fullName.slice(1), fields } as const;
    known.set(type, record);
    for (const field of type.fieldsArray) if (!field.declaringField) fields.push(fieldOf(field));
    return record;
  };
  try {
    return visit(message);
  } catch (error) {
    throw error instanceof RangeError ? new DriftError('it is nested too deeply') : error;
  }
}

export interface ProtoSchema extends Schema {
  readonly root: RecordType;
}

export function protoSchemaOf(message: protobuf.Type, identity: Pick<Schema, 'id' | 'label'>): ProtoSchema {
  const root = declare(message);
  requireBounded(root);
  const refuse = (_: Field, comesAs: string): void => {
    // Of a single field that comes twice, the last one counts.
    if (comesAs !== 'a list') throw new Undecodable();
  };
  return {
    ...identity,
    format: 'Protobuf',
    root,
    text: '',
    read: (bytes) => readMessage(root, bytes, refuse),
    write: (value) => writeMessage(root, value),
  };
}
