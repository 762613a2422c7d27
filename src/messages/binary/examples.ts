// Makes up records that, between them, take every field of a schema to the ends of its declared type.
import { DriftError } from '../../model/error.js';
import { formatCount } from '../../model/text.js';
import { tokenize } from '../../sql/tokens.js';
import { familyOf, type ScalarType, scaleOf } from '../../sql/types.js';
import { parseableAs } from '../schema/fit.js';
import type { BinaryFormat } from '../writer.js';
import type { Bound, BoundRecord } from './bind.js';
import { type RecordValue, type Scalar, type Value, zeroOf } from './declared.js';

const MAX_VALUES = 2_000_000;
/** 2024-01-02 03:04:05.123456789 in UTC. */
const [SECONDS, NANOS] = [1_704_164_645n, 123_456_789n];
const DAYS = Number(SECONDS / 86_400n);

const ticksAt = (digits: number): bigint => (SECONDS * 10n ** 9n + NANOS) / 10n ** BigInt(9 - digits);

function decimalBytes(units: bigint, size = Math.ceil((units.toString(2).length + 1) / 8)): string {
  return Buffer.from(
    BigInt.asUintN(8 * size, units)
      .toString(16)
      .padStart(2 * size, '0'),
    'hex',
  ).toString('latin1');
}

/** An integer that goes into a time, an enum or a flag is taken to be one, since the schema cannot say otherwise. */
function integersFor({ name }: ScalarType, column: ScalarType | undefined, format: BinaryFormat): Value[] {
  const family = column && familyOf(column);
  const bits = BigInt(name.slice(-2));
  if (family === 'time') return [format === 'Avro' && column && bits > 32n ? ticksAt(scaleOf(column)) : SECONDS];
  if (family === 'date') return [DAYS];
  if (family === 'enum')
    return [
      Number(
        tokenize(column?.args[0] ?? '')
          .slice(2)
          .map(({ value }) => value)
          .join(''),
      ),
    ];
  if (family === 'bool' || family === 'id') return [1];
  const limit = 2n ** (name.startsWith('U') ? bits : bits - 1n);
  return [5, limit - 1n, name.startsWith('U') ? 1 : -limit, 0];
}

function scalarsFor(declared: Scalar, column: ScalarType | undefined, format: BinaryFormat): Value[] {
  const { size, counts } = declared;
  const type = counts ?? declared.type;
  switch (familyOf(type)) {
    case 'bool':
      return [true, false];
    case 'integer':
      return integersFor(type, column, format);
    case 'float':
      return type.name === 'Float32' ? [Math.fround(1.234567), -1.5] : [1234567.891, -0.123456789012345];
    case 'time':
      return [ticksAt(scaleOf(type))];
    case 'date':
      return [DAYS];
    case 'decimal': {
      const most = 10n ** BigInt(type.args[0] ?? 1) - 1n;
      return [most, -most].map((units) => decimalBytes(units, size));
    }
    default: {
      if (size !== undefined) return ['x'.repeat(size)];
      const taker = familyOf(type) === 'id' ? type : column;
      // Protobuf has no decimal, so money often comes as text.
      return [(taker && parseableAs(taker)) ?? (taker && familyOf(taker) === 'decimal' ? '1' : 'x')];
    }
  }
}

class Examples {
  private made = 0;

  constructor(private readonly format: BinaryFormat) {}

  /** Empty for a record inside itself, which has to end somewhere. */
  of(bound: Bound): Value[] {
    switch (bound.kind) {
      case 'null':
        return [null];
      case 'again':
        return [];
      case 'leaf':
        return bound.declared.kind === 'enum'
          ? [...bound.declared.symbols.keys()]
          : scalarsFor(bound.declared, bound.column, this.format);
      case 'timestamp':
        return [{ values: [SECONDS, 0] }];
      case 'wrapper':
        return this.of(bound.inner).map((value) => ({ values: [value] }));
      case 'single':
        return this.of(bound.inner);
      case 'array':
        return [this.of(bound.items)];
      case 'map': {
        const [key] = this.of(bound.keys);
        const keyAt = (index: number): Value =>
          typeof key === 'string' ? `key${index}` : typeof key === 'boolean' ? key : index + 1;
        return [this.of(bound.values).map((value, index) => ({ values: [keyAt(index), value] }))];
      }
      case 'union':
        return bound.branches.flatMap((one, branch) => this.of(one.bound).map((value) => ({ branch, value })));
      case 'spread':
        // Each member has made one list, and the records take their values from those.
        return [
          this.records(
            bound.record,
            bound.record.members.map((one) => this.of(one.bound)[0] as Value[]),
          ),
        ];
      case 'record':
        return this.records(
          bound,
          bound.members.map((one) => this.of(one.bound)),
        );
    }
  }

  private records({ declared: { fields } }: BoundRecord, given: readonly Value[][]): RecordValue[] {
    if (this.format === 'Avro' && given.some(({ length }) => length === 0)) return [];
    // The fields of a oneof take turns, and any other field that can be left out is, once.
    const values = fields.map(({ oneof, number, implied }, index) => {
      const own = given[index] ?? [];
      if (!oneof) return number !== undefined && implied === undefined ? [...own, null] : own;
      return fields.flatMap((other, at) =>
        other.oneof !== oneof ? [] : at === index ? own : (given[at] ?? []).map(() => null),
      );
    });
    const count = values.reduce((most, { length }) => Math.max(most, length), 1);
    this.made += count * fields.length;
    if (this.made > MAX_VALUES)
      throw new DriftError(
        `spanning the schema takes more than ${formatCount(MAX_VALUES)} values. Shorten its longest enum`,
      );
    return Array.from({ length: count }, (_, index) => ({
      values: values.map((own, at) =>
        own.length > 0 ? (own[index % own.length] ?? null) : zeroOf(fields[at]?.type ?? { kind: 'null' }),
      ),
    }));
  }
}

export const examplesOf = (bound: Bound, format: BinaryFormat): Value[] => new Examples(format).of(bound);
