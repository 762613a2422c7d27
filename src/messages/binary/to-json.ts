// Writes a value as the JSON that says what the producer meant. The text has a character a byte.

import { tokenize } from '../../sql/tokens.js';
import { familyOf, isNumeric, type ScalarType, scaleOf } from '../../sql/types.js';
import type { Bound, BoundRecord } from './bind.js';
import type { Enumeration, RecordValue, Scalar, UnionValue, Value } from './declared.js';

type Spell = (value: Value) => string;

const DAY_MS = 86_400_000;
/** The years 0 to 9999, which ISO 8601 has four digits for. */
const [FIRST_MS, LAST_MS] = [-62_167_219_200_000, 253_402_300_799_999];
/** With more digits than this, the JSON functions would round a number, so it goes in quotes. */
const EXACT_DIGITS = 15;

const quoted: Spell = (value) => JSON.stringify(value);
const hexOf = (value: Value): string => Buffer.from(value as string, 'latin1').toString('hex');

function spellFloat(number: number): string {
  if (!Number.isFinite(number)) return `"${number}"`;
  const text = `${number}`;
  return /[.e]/.test(text) ? text : `${text}.0`;
}

/** The fewest digits that give the same 32-bit float, which is how ClickHouse prints one. */
function shortest(float: number): number {
  for (let digits = 1; digits < 9; digits++) {
    const rounded = Number(float.toPrecision(digits));
    if (Math.fround(rounded) === float) return rounded;
  }
  return Number(float.toPrecision(9));
}

function spellTime(ticks: bigint, digits: number): string {
  const unit = 10n ** BigInt(digits);
  const fraction = ((ticks % unit) + unit) % unit;
  const ms = Number((ticks - fraction) / unit) * 1000;
  if (ms < FIRST_MS || ms > LAST_MS) return `${ticks}`;
  return `"${new Date(ms).toISOString().slice(0, 20)}${`${fraction}`.padStart(digits, '0')}Z"`;
}

function spellDay(days: number): string {
  const ms = days * DAY_MS;
  return ms < FIRST_MS || ms > LAST_MS ? `${days}` : `"${new Date(ms).toISOString().slice(0, 10)}"`;
}

function spellDecimal(value: Value, scale: number): string {
  const hex = hexOf(value);
  const units = BigInt.asIntN(4 * hex.length, BigInt(`0x0${hex}`));
  const digits = `${units < 0n ? -units : units}`.padStart(scale + 1, '0');
  const text = `${units < 0n ? '-' : ''}${scale > 0 ? `${digits.slice(0, -scale)}.${digits.slice(-scale)}` : digits}`;
  return digits.length > EXACT_DIGITS ? `"${text}"` : text;
}

/** Whether a column makes something of raw bytes that cannot be told from the schema, such as a number. */
export const isOpaque = ({ encoding, type }: Scalar, column: ScalarType | undefined): boolean =>
  /^(bytes|fixed)$/.test(encoding) &&
  familyOf(type) === 'string' &&
  column !== undefined &&
  familyOf(column) !== 'string';

function spellScalar(declared: Scalar, column: ScalarType | undefined): Spell {
  const { type, encoding } = declared;
  const asTicks = column !== undefined && isNumeric(column);
  if (isOpaque(declared, column)) return () => 'null';
  switch (familyOf(type)) {
    case 'time':
      return asTicks ? String : (value) => spellTime(BigInt(value as number), scaleOf(type));
    case 'date':
      return asTicks ? String : (value) => spellDay(value as number);
    case 'decimal':
      return (value) => spellDecimal(value, scaleOf(type));
    case 'float':
      return type.name === 'Float32' && column?.name !== 'Float64'
        ? (value) => spellFloat(shortest(value as number))
        : (value) => spellFloat(value as number);
    case 'id':
      return encoding === 'fixed'
        ? (value) => `"${hexOf(value).replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-')}"`
        : quoted;
    case 'string':
      // A FixedString is padded with zeros, so those at its end cannot be told from padding.
      return column?.name === 'FixedString' ? (value) => quoted((value as string).replace(/(?<!\0)\0+$/, '')) : quoted;
    default:
      return String;
  }
}

export const membersOfEnum = (column: ScalarType | undefined): (string | undefined)[] | null =>
  column && familyOf(column) === 'enum' ? column.args.map((arg) => tokenize(arg)[0]?.value) : null;

/** A column of numbers takes a symbol's number, and so does an Enum whose members go by other names. */
function spellEnum({ symbols }: Enumeration, column: ScalarType | undefined): Spell {
  const members = membersOfEnum(column);
  const names = [...symbols.values()];
  if (column && (isNumeric(column) || (members && !names.some((name) => members.includes(name))))) return String;
  return (value) => JSON.stringify(symbols.get(Number(value))) ?? `${value}`;
}

/** A list of records as a record of lists. */
function transposed(records: readonly (RecordValue | null)[], { declared }: BoundRecord): RecordValue {
  const unknown = new Map(records.flatMap((record) => [...(record?.unknown ?? [])]));
  return { values: declared.fields.map((_, index) => records.map((one) => one?.values[index] ?? null)), unknown };
}

/** The members of an object, without its braces. */
function spellMembers(bound: Bound): Spell {
  if (bound.kind === 'spread') {
    const spell = spellMembers(bound.record);
    return (value) => spell(transposed(value as RecordValue[], bound.record));
  }
  const { members, choices, declared } = bound as BoundRecord;
  const parts = members.map(({ key, index, field, bound: inner, isInline }): ((record: RecordValue) => string) => {
    const [start, spell] = isInline ? ['', spellMembers(inner)] : [`${JSON.stringify(key)}:`, jsonOf(inner)];
    const fallback = inner.kind === 'leaf' && inner.column && !inner.column.nullable ? field.fallback : undefined;
    return ({ values }) => {
      const value = values[index] ?? fallback ?? null;
      return value === null ? '' : start + spell(value);
    };
  });
  for (const { key, oneof } of choices) {
    parts.push(({ values }) => {
      const chosen = declared.fields.find((field, index) => field.oneof === oneof && values[index] !== null);
      return `${JSON.stringify(key)}:${chosen?.number ?? 0}`;
    });
  }
  return (value) => {
    const record = value as RecordValue;
    let text = '';
    for (const part of parts) {
      const member = part(record);
      if (member) text = text ? `${text},${member}` : member;
    }
    for (const [number, one] of record.unknown ?? [])
      text += `${text && ','}"#${number}":${typeof one === 'string' ? quoted(one) : one}`;
    return text;
  };
}

function spellPresent(bound: Bound): Spell {
  switch (bound.kind) {
    case 'null':
      return () => 'null';
    case 'leaf':
      return bound.declared.kind === 'enum'
        ? spellEnum(bound.declared, bound.column)
        : spellScalar(bound.declared, bound.column);
    case 'record':
    case 'spread': {
      const members = spellMembers(bound);
      return (value) => `{${members(value)}}`;
    }
    case 'array': {
      const item = jsonOf(bound.items);
      return (value) => `[${(value as Value[]).map(item)}]`;
    }
    case 'single': {
      const item = jsonOf(bound.inner);
      return (value) => `[${item(value)}]`;
    }
    case 'map': {
      const item = jsonOf(bound.values);
      return (value) =>
        `{${(value as RecordValue[]).map(({ values: [key, one = null] }) => `${quoted(`${key}`)}:${item(one)}`)}}`;
    }
    case 'union': {
      const branches = bound.branches.map(({ keys, bound: inner }): Spell => {
        const [start, end, spell] = [keys.map((key) => `{"${key}":`).join(''), '}'.repeat(keys.length), jsonOf(inner)];
        return (value) => start + spell(value) + end;
      });
      return (value) => branches[(value as UnionValue).branch]?.((value as UnionValue).value) ?? 'null';
    }
    case 'wrapper': {
      const inner = jsonOf(bound.inner);
      return (value) => inner((value as RecordValue).values[0] ?? null);
    }
    case 'timestamp':
      return (value) => {
        const [seconds = 0n, nanos = 0n] = (value as RecordValue).values.map((one) => BigInt(one as number));
        return spellTime(seconds * 1_000_000_000n + nanos, 9);
      };
    case 'again':
      return (value) => jsonOf(bound.resolve())(value);
  }
}

const spellers = new WeakMap<Bound, Spell>();

/** The function that writes the values of this type. */
export function jsonOf(bound: Bound): Spell {
  const known = spellers.get(bound);
  if (known) return known;
  const present = spellPresent(bound);
  const spell: Spell = (value) => (value === null ? 'null' : present(value));
  spellers.set(bound, spell);
  return spell;
}
