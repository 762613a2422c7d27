// Reads and writes Protobuf messages tag by tag, with protobufjs's primitives. Its own `decode` would not do: it passes
// over unknown numbers and changed wire types, which are what there is to find.
import protobuf from 'protobufjs';
import {
  type Declared,
  entryOf,
  type Field,
  MAX_VALUE_LEVELS,
  type RecordType,
  type RecordValue,
  Undecodable,
  type Value,
} from '../declared.js';

const [VARINT, BITS_64, DELIMITED, BITS_32] = [0, 1, 2, 5];

const WIRE_NAMES = new Map([
  [VARINT, 'a varint'],
  [BITS_64, '64 fixed bits'],
  [DELIMITED, 'text, a message or a list'],
  [BITS_32, '32 fixed bits'],
]);

/** Told of a field that does not come as its type says, and of how it comes instead. */
export type OnMismatch = (field: Field, comesAs: string) => void;

/** The type of what follows one tag. */
export const elementOf = (type: Declared): Declared =>
  type.kind === 'array' ? type.items : type.kind === 'map' ? entryOf(type) : type;

function wireTypeOf(type: Declared): number {
  if (type.kind === 'enum') return VARINT;
  const basic: Readonly<Record<string, number>> = protobuf.types.basic;
  return type.kind === 'scalar' ? (basic[type.encoding] ?? DELIMITED) : DELIMITED;
}

interface Layout {
  readonly index: number;
  readonly field: Field;
  readonly element: Declared;
  readonly wireType: number;
}

const layouts = new WeakMap<RecordType, Map<number | undefined, Layout>>();

function layoutOf(record: RecordType): Map<number | undefined, Layout> {
  let layout = layouts.get(record);
  if (layout) return layout;
  layout = new Map();
  for (const [index, field] of record.fields.entries()) {
    const element = elementOf(field.type);
    layout.set(field.number, { index, field, element, wireType: wireTypeOf(element) });
  }
  layouts.set(record, layout);
  return layout;
}

function exact({ low, high, unsigned }: protobuf.Long): number | bigint {
  if (high === 0) return low >>> 0;
  const bits = (BigInt(high >>> 0) << 32n) | BigInt(low >>> 0);
  return unsigned ? bits : BigInt.asIntN(64, bits);
}

const bytesOf = (reader: protobuf.Reader): Buffer => reader.bytes() as Buffer;

/** An integer of 32 bits is read as one of 64, since that is what a producer may have made of it. */
function readScalar(reader: protobuf.Reader, encoding: string): Value {
  switch (encoding) {
    case 'string':
    case 'bytes':
      return bytesOf(reader).toString('latin1');
    case 'uint32':
    case 'uint64':
      return exact(reader.uint64());
    case 'sint32':
    case 'sint64':
      return exact(reader.sint64());
    case 'fixed64':
    case 'sfixed64':
      return exact(reader[encoding]());
    case 'bool': {
      const number = exact(reader.int64());
      return number === 0 || number === 1 ? number === 1 : number;
    }
    case 'float':
    case 'double':
    case 'fixed32':
    case 'sfixed32':
      return reader[encoding]();
    default:
      return exact(reader.int64());
  }
}

const UNKNOWN_ENCODINGS = new Map([
  [VARINT, 'int64'],
  [BITS_64, 'fixed64'],
  [DELIMITED, 'bytes'],
  [BITS_32, 'fixed32'],
]);

function readRecord(record: RecordType, bytes: Buffer, onMismatch: OnMismatch, level: number): RecordValue {
  if (level > MAX_VALUE_LEVELS) throw new Undecodable();
  const layout = layoutOf(record);
  const reader = protobuf.Reader.create(bytes);
  const values: (Value | undefined)[] = [];
  let unknown: Map<number, Value> | undefined;
  const readElement = (from: protobuf.Reader, type: Declared): Value =>
    type.kind === 'record'
      ? readRecord(type, bytesOf(from), onMismatch, level + 1)
      : readScalar(from, type.kind === 'scalar' ? type.encoding : 'int64');

  while (reader.pos < reader.len) {
    const tag = reader.uint32();
    const [number, wireType] = [tag >>> 3, tag & 7];
    const encoding = UNKNOWN_ENCODINGS.get(wireType);
    if (number === 0 || !encoding) throw new Undecodable();
    const known = layout.get(number);
    if (!known) {
      unknown ??= new Map();
      unknown.set(number, readScalar(reader, encoding));
      continue;
    }
    const { index, field, element } = known;
    const isList = element !== field.type;
    if (isList) values[index] ??= [];
    const list = values[index] as Value[];
    if (wireType === known.wireType && isList) list.push(readElement(reader, element));
    else if (wireType === known.wireType) {
      if (values[index] !== undefined) onMismatch(field, 'a list');
      values[index] = readElement(reader, element);
    } else if (wireType === DELIMITED && isList) {
      const packed = protobuf.Reader.create(bytesOf(reader));
      while (packed.pos < packed.len) list.push(readElement(packed, element));
    } else {
      onMismatch(field, WIRE_NAMES.get(wireType) ?? '');
      readScalar(reader, encoding);
    }
  }
  return { values: record.fields.map(({ implied = null }, index) => values[index] ?? implied), unknown };
}

/** protobufjs throws errors of several kinds where the bytes end early or a varint never does. */
function decoding<T>(read: () => T): T {
  try {
    return read();
  } catch {
    throw new Undecodable();
  }
}

export const readMessage = (record: RecordType, bytes: Buffer, onMismatch: OnMismatch): RecordValue =>
  decoding(() => readRecord(record, bytes, onMismatch, 0));

/** Cuts up messages that each stand after their length. */
export function* splitDelimited(bytes: Buffer): Generator<Buffer> {
  const reader = protobuf.Reader.create(bytes);
  while (reader.pos < reader.len) yield decoding(() => bytesOf(reader));
}

export function joinDelimited(messages: readonly Buffer[]): Buffer {
  const writer = protobuf.Writer.create();
  for (const message of messages) writer.bytes(message);
  return Buffer.from(writer.finish());
}

/** After a registry's id: the place of the message in its file, a number a level, and how many bytes say so. */
export function readIndexes(bytes: Buffer): { indexes: number[]; length: number } {
  return decoding(() => {
    const reader = protobuf.Reader.create(bytes);
    const indexes: number[] = [];
    for (let left = reader.sint32(); left > 0; left--) indexes.push(reader.sint32());
    // No number at all is short for the first message.
    return { indexes: indexes.length > 0 ? indexes : [0], length: reader.pos };
  });
}

type ScalarWriter = Record<string, (value: unknown) => void>;

function writeElement(writer: protobuf.Writer, type: Declared, value: Value): void {
  if (type.kind === 'record') writer.bytes(writeMessage(type, value));
  else if (typeof value === 'string') writer.bytes(Buffer.from(value, 'latin1'));
  else {
    const encoding = type.kind === 'scalar' ? type.encoding : 'int32';
    // protobufjs takes the digits of a 64-bit number as text.
    (writer as unknown as ScalarWriter)[encoding]?.(/64$/.test(encoding) ? `${value}` : Number(value));
  }
}

/** As a producer writes it: a field that is at its implied value is left out. */
export function writeMessage(record: RecordType, value: Value): Buffer {
  const writer = protobuf.Writer.create();
  for (const [number = 0, { index, field, element, wireType }] of layoutOf(record)) {
    const own = (value as RecordValue | null)?.values[index] ?? null;
    if (own === null || own === field.implied) continue;
    for (const one of element === field.type ? [own] : (own as Value[]))
      writeElement(writer.uint32(((number << 3) | wireType) >>> 0), element, one);
  }
  return Buffer.from(writer.finish());
}
