// The types that an Avro or a Protobuf schema declares, and their values, in one form for both.
import { DriftError } from '../../model/error.js';
import { formatCount } from '../../model/text.js';
import { type ScalarType, scalar } from '../../sql/types.js';
import type { Message } from '../message.js';
import type { BinaryFormat, Misfit, Misreading, ProtoAddition } from '../writer.js';

export interface Scalar {
  readonly kind: 'scalar';
  /** The format's own name for it, as in `long` or `sint32`. */
  readonly encoding: string;
  /** The column type that holds it exactly, which says what the value means. */
  readonly type: ScalarType;
  /** The bytes of an Avro `fixed`. */
  readonly size?: number;
  /** The time that a plain integer counts, where only its producer's own annotation says so. */
  readonly counts?: ScalarType | undefined;
}

export interface Enumeration {
  readonly kind: 'enum';
  readonly name: string;
  readonly symbols: ReadonlyMap<number, string>;
}

export interface Field {
  readonly name: string;
  readonly type: Declared;
  readonly description: string;
  /** The rest is only for Protobuf. */
  readonly number?: number;
  /** What it is where a message leaves it out. Missing for a field that then has no value. */
  readonly implied?: Value;
  /** The default that proto2 lets it name. A column takes that for no value, unless it is Nullable. */
  readonly fallback?: Value | undefined;
  readonly oneof?: string | undefined;
  readonly misreading?: Omit<Misreading, 'path'>;
  readonly misfit?: Omit<Misfit, 'path'> | undefined;
  readonly addition?: Omit<ProtoAddition, 'path'>;
}

/** It may contain itself. */
export interface RecordType {
  readonly kind: 'record';
  /** With its namespace or package. */
  readonly name: string;
  readonly fields: readonly Field[];
}

export interface Branch {
  readonly name: string;
  readonly type: Declared;
}

export type Declared =
  | Scalar
  | Enumeration
  | RecordType
  | { readonly kind: 'null' }
  | { readonly kind: 'array'; readonly items: Declared }
  | { readonly kind: 'map'; readonly keys: Declared; readonly values: Declared }
  | { readonly kind: 'union'; readonly branches: readonly Branch[] };

/** A record, by the order of its fields. The entry of a map is one too, of a key and a value. */
export interface RecordValue {
  readonly values: readonly Value[];
  /** The Protobuf fields that the schema lacks, by number. */
  readonly unknown?: ReadonlyMap<number, Value> | undefined;
}

export interface UnionValue {
  readonly branch: number;
  readonly value: Value;
}

/** Text and bytes are strings of a character a byte, so that any bytes come through. An enum is its number. */
export type Value = null | boolean | number | bigint | string | RecordValue | UnionValue | readonly Value[];

/** The schema that a producer writes with. */
export interface Schema {
  readonly format: BinaryFormat;
  readonly root: Declared;
  /** As `Writer` has them. */
  readonly label: string | null;
  readonly id: number;
  /** As it was registered or saved. */
  readonly text: string;
  /** It uses types that other schemas define. */
  readonly hasReferences?: boolean;
  /** Throws `Undecodable`. */
  read(bytes: Buffer): Value;
  write(value: Value): Buffer;
}

/** The bytes are no message of the schema. */
export class Undecodable extends Error {}

/** Why a message gives no row, whatever the table's columns are. */
export type Refusal = 'malformed' | 'malformed-unframed' | 'malformed-id' | 'malformed-prefix' | 'malformed-empty';

/** One record of a message, without its framing. */
export interface Datum extends Message {
  readonly schema: Schema;
  readonly refusal?: undefined;
}

export interface Refused extends Message {
  readonly refusal: Refusal;
  readonly schema?: undefined;
}

/** A message that is JSON already. */
export interface JsonMessage extends Message {
  readonly schema?: undefined;
  readonly refusal?: undefined;
}

export type Piece = Datum | Refused;

export const MAX_SCHEMA_BYTES = 2 * 1024 * 1024;
const MAX_FIELDS = 10_000;
const MAX_LEVELS = 64;
/** Of a value, which a type that contains itself does not bound. */
export const MAX_VALUE_LEVELS = 200;

/** A type's name without its namespace or package. */
export const lastName = (name: string): string => name.slice(name.lastIndexOf('.') + 1);

export const plain = (encoding: string, name: string, ...args: readonly string[]): Scalar => ({
  kind: 'scalar',
  encoding,
  type: scalar(name, ...args),
});

export const entryOf = ({ keys, values }: Declared & { kind: 'map' }): RecordType => ({
  kind: 'record',
  name: 'Entry',
  fields: [
    { name: 'key', type: keys, description: '', number: 1, implied: zeroOf(keys) },
    { name: 'value', type: values, description: '', number: 2, implied: zeroOf(values) },
  ],
});

/** The least value of a type. A record has none. */
export function zeroOf(type: Declared): Value {
  if (type.kind === 'array' || type.kind === 'map') return [];
  if (type.kind === 'enum') return [...type.symbols.keys()][0] ?? 0;
  if (type.kind !== 'scalar') return null;
  if (/^(string|bytes|fixed)$/.test(type.encoding)) return '\0'.repeat(type.size ?? 0);
  return type.type.name === 'Bool' ? false : 0;
}

export function partsOf(type: Declared): readonly Declared[] {
  if (type.kind === 'record') return type.fields.map((field) => field.type);
  if (type.kind === 'union') return type.branches.map((branch) => branch.type);
  return type.kind === 'array' ? [type.items] : type.kind === 'map' ? [type.values] : [];
}

/** A few named types that each use the next one twice spell out to millions of fields, so those are what is counted. */
export function requireBounded(root: Declared): void {
  let fields = 0;
  const visit = (type: Declared, above: readonly Declared[]): void => {
    if (above.includes(type)) return;
    fields += type.kind === 'record' ? type.fields.length : 0;
    if (fields > MAX_FIELDS)
      throw new DriftError(`it has more than ${formatCount(MAX_FIELDS)} fields in all, the most that drift reads`);
    if (above.length > MAX_LEVELS)
      throw new DriftError(`it is nested more than ${MAX_LEVELS} levels deep, the most that drift reads`);
    for (const part of partsOf(type)) visit(part, [...above, type]);
  };
  visit(root, []);
}

export function requireSmall(text: string): void {
  if (text.length > MAX_SCHEMA_BYTES)
    throw new DriftError(`it is longer than ${MAX_SCHEMA_BYTES / 2 ** 20} MiB, the most that drift reads`);
}
