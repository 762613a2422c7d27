// Reads and writes Avro values with avsc's primitives. Its own `fromBuffer` would not do: it believes any length that
// damaged bytes give a list, mends invalid UTF-8, and reorders the keys of a map.
import utils, { type Tap } from 'avsc/lib/utils.js';
import {
  type Declared,
  MAX_VALUE_LEVELS,
  type RecordValue,
  type Scalar,
  Undecodable,
  type UnionValue,
  type Value,
} from '../declared.js';

/** A varint of more bytes may not fit a number. */
const EXACT_BYTES = 7;
const LONGEST_VARINT = 10;
/** Elements that take no bytes, such as nulls, are not bounded by the length of the message. */
const SPARE_ELEMENTS = 10_000;

/** Reads one value after another. Each method throws `Undecodable`. */
export class DatumReader {
  private readonly tap: Tap;
  private elementsLeft: number;

  constructor(private readonly bytes: Buffer) {
    this.tap = new utils.Tap(bytes);
    this.elementsLeft = bytes.length + SPARE_ELEMENTS;
  }

  get position(): number {
    return this.tap.pos;
  }

  read(type: Declared, level = 0): Value {
    const value = this.readAny(type, level);
    if (!this.tap.isValid()) throw new Undecodable();
    return value;
  }

  private readAny(type: Declared, level: number): Value {
    if (level > MAX_VALUE_LEVELS) throw new Undecodable();
    switch (type.kind) {
      case 'null':
        return null;
      case 'scalar':
        return this.readScalar(type);
      case 'enum':
        return this.readIndex(type.symbols.size);
      case 'record':
        return { values: type.fields.map((field) => this.read(field.type, level + 1)) };
      case 'array':
        return this.readBlocks(() => this.read(type.items, level + 1));
      case 'map':
        return this.readBlocks(() => ({ values: [this.read(type.keys), this.read(type.values, level + 1)] }));
      case 'union': {
        const branch = this.readIndex(type.branches.length);
        return { branch, value: this.read(type.branches[branch]?.type ?? { kind: 'null' }, level) };
      }
    }
  }

  private readIndex(count: number): number {
    const index = this.tap.readLong();
    if (!(index >= 0 && index < count)) throw new Undecodable();
    return index;
  }

  private readBlocks(readOne: () => Value): Value[] {
    const elements: Value[] = [];
    for (let count = this.tap.readLong(); count !== 0; count = this.tap.readLong()) {
      // A negative count is followed by the block's size in bytes.
      if (count < 0) this.tap.readLong();
      this.elementsLeft -= Math.abs(count);
      if (!(this.elementsLeft >= 0)) throw new Undecodable();
      for (let left = Math.abs(count); left > 0; left--) elements.push(readOne());
    }
    return elements;
  }

  private readScalar({ encoding, size }: Scalar): Value {
    const { tap } = this;
    if (encoding === 'boolean')
      return this.bytes[tap.pos] === 0 || this.bytes[tap.pos] === 1 ? tap.readBoolean() : fail();
    if (encoding === 'float') return tap.readFloat();
    if (encoding === 'double') return tap.readDouble();
    const start = tap.pos;
    if (encoding === 'int' || encoding === 'long') {
      const number = tap.readLong();
      if (encoding === 'int') return number === (number | 0) ? number : fail();
      if (tap.pos - start <= EXACT_BYTES) return number;
      if (tap.pos - start > LONGEST_VARINT) fail();
      tap.pos = start;
      return tap.unpackLongBytes().readBigInt64LE();
    }
    const length = size ?? this.readIndex(this.bytes.length);
    tap.pos += length;
    return this.bytes.toString('latin1', tap.pos - length, tap.pos);
  }
}

function fail(): never {
  throw new Undecodable();
}

/** The one value that these bytes hold. */
export function readDatum(type: Declared, bytes: Buffer): Value {
  const reader = new DatumReader(bytes);
  const value = reader.read(type);
  return reader.position === bytes.length ? value : fail();
}

function writeScalar(tap: Tap, { encoding }: Scalar, value: Value): void {
  if (typeof value === 'string') {
    const bytes = Buffer.from(value, 'latin1');
    if (encoding === 'fixed') tap.writeFixed(bytes);
    else tap.writeBytes(bytes);
  } else if (typeof value === 'boolean') tap.writeBoolean(value);
  else if (encoding === 'float') tap.writeFloat(Number(value));
  else if (encoding === 'double') tap.writeDouble(Number(value));
  else {
    const bytes = Buffer.alloc(8);
    bytes.writeBigInt64LE(BigInt(value as number | bigint));
    tap.packLongBytes(bytes);
  }
}

function write(tap: Tap, type: Declared, value: Value): void {
  if (type.kind === 'scalar') writeScalar(tap, type, value);
  else if (type.kind === 'enum') tap.writeLong(Number(value));
  else if (type.kind === 'record') {
    for (const [index, field] of type.fields.entries())
      write(tap, field.type, (value as RecordValue).values[index] ?? null);
  } else if (type.kind === 'union') {
    const { branch, value: inner } = value as UnionValue;
    tap.writeLong(branch);
    write(tap, type.branches[branch]?.type ?? { kind: 'null' }, inner);
  } else if (type.kind !== 'null') {
    const elements = value as readonly Value[];
    if (elements.length > 0) tap.writeLong(elements.length);
    for (const element of elements) {
      if (type.kind === 'map') write(tap, type.keys, (element as RecordValue).values[0] ?? '');
      if (type.kind === 'map') write(tap, type.values, (element as RecordValue).values[1] ?? null);
      else write(tap, type.items, element);
    }
    tap.writeLong(0);
  }
}

export function writeDatum(type: Declared, value: Value): Buffer {
  // A write past the end only counts its bytes, so the first pass gives the size.
  const counter = new utils.Tap(Buffer.alloc(0));
  write(counter, type, value);
  const tap = new utils.Tap(Buffer.alloc(counter.pos));
  write(tap, type, value);
  return tap.buf;
}
