import { type Cursor, parseAll } from './cursor.js';
import { quoteName } from './quote.js';
import { isToken } from './tokens.js';

export interface TupleElement {
  readonly name: string | null;
  /** The key that it is read from, where that cannot be its name. */
  readonly key?: string;
  readonly type: SqlType;
}

/** A ClickHouse type. Nullable and LowCardinality are flags of the scalar that they wrap. */
export type SqlType =
  | ScalarType
  | { readonly kind: 'array'; readonly element: SqlType }
  | { readonly kind: 'map'; readonly key: SqlType; readonly value: SqlType }
  | { readonly kind: 'tuple'; readonly elements: readonly TupleElement[]; readonly nullable?: boolean };

export interface ScalarType {
  readonly kind: 'scalar';
  /** As in `DateTime64`. */
  readonly name: string;
  /** As written, as in `3` and `'UTC'`. */
  readonly args: readonly string[];
  readonly nullable: boolean;
  readonly lowCardinality: boolean;
}

export function scalar(name: string, ...args: readonly string[]): ScalarType {
  return { kind: 'scalar', name, args, nullable: false, lowCardinality: false };
}

/** Containers cannot be Nullable, nor can a Variant, so they come back as they are. */
export function withNullable(type: SqlType, nullable: boolean): SqlType {
  return type.kind === 'scalar' && type.name !== 'Variant' ? { ...type, nullable } : type;
}

export const isNullable = (type: SqlType): boolean => type.kind === 'scalar' && type.nullable;

function readElement(cursor: Cursor): TupleElement {
  const following = cursor.peek(1);
  const isNamed = following?.kind === 'word' || following?.kind === 'name';
  return { name: isNamed ? cursor.name() : null, type: readType(cursor) };
}

function readArguments(cursor: Cursor, name: string): SqlType {
  switch (name) {
    case 'Nullable': {
      const inner = readType(cursor);
      return inner.kind === 'tuple' ? { ...inner, nullable: true } : withNullable(inner, true);
    }
    case 'LowCardinality': {
      const inner = readType(cursor);
      return inner.kind === 'scalar' ? { ...inner, lowCardinality: true } : inner;
    }
    case 'Array':
      return { kind: 'array', element: readType(cursor) };
    case 'Map': {
      const key = readType(cursor);
      cursor.expect(',');
      return { kind: 'map', key, value: readType(cursor) };
    }
    case 'Tuple':
      return { kind: 'tuple', elements: cursor.sees(')') ? [] : cursor.list(() => readElement(cursor)) };
    case 'Nested':
      return { kind: 'array', element: readArguments(cursor, 'Tuple') };
    default:
      return scalar(name, ...cursor.list(() => cursor.text(cursor.skipTo(',', ')'))).filter(Boolean));
  }
}

export function readType(cursor: Cursor): SqlType {
  return cursor.nested(() => {
    if (cursor.peek()?.kind !== 'word') cursor.fail('expected a type');
    const name = cursor.name();
    if (!isToken(cursor.peek(), '(')) return scalar(name);
    cursor.expect('(');
    const type = readArguments(cursor, name);
    cursor.expect(')');
    return type;
  });
}

export const parseType = (text: string): SqlType => parseAll(text, readType);

export function formatType(type: SqlType): string {
  const wrap = (wrapper: string, applies: boolean | undefined, inner: string): string =>
    applies ? `${wrapper}(${inner})` : inner;
  switch (type.kind) {
    case 'array':
      return `Array(${formatType(type.element)})`;
    case 'map':
      return `Map(${formatType(type.key)}, ${formatType(type.value)})`;
    case 'tuple': {
      const elements = type.elements.map(
        (element) => (element.name === null ? '' : `${quoteName(element.name)} `) + formatType(element.type),
      );
      return wrap('Nullable', type.nullable, `Tuple(${elements.join(', ')})`);
    }
    case 'scalar': {
      const bare = type.args.length > 0 ? `${type.name}(${type.args.join(', ')})` : type.name;
      return wrap('LowCardinality', type.lowCardinality, wrap('Nullable', type.nullable, bare));
    }
  }
}

export type Family = 'integer' | 'float' | 'decimal' | 'bool' | 'string' | 'date' | 'time' | 'enum' | 'id' | 'other';

const FAMILIES: readonly (readonly [RegExp, Family])[] = [
  [/^U?Int\d+$/, 'integer'],
  [/^B?Float\d+$/, 'float'],
  [/^Decimal\d*$/, 'decimal'],
  [/^Bool(ean)?$/, 'bool'],
  [/^(Fixed)?String$/, 'string'],
  [/^Date(32)?$/, 'date'],
  [/^DateTime(32|64)?$/, 'time'],
  [/^Enum\d*$/, 'enum'],
  [/^(UUID|IPv[46])$/, 'id'],
];

export function familyOf(type: SqlType): Family {
  return (type.kind === 'scalar' && FAMILIES.find(([pattern]) => pattern.test(type.name))?.[1]) || 'other';
}

export const isNumeric = (type: SqlType): boolean => ['integer', 'float', 'decimal'].includes(familyOf(type));

/** `JSONExtract` stores an unknown word as 0 even where the Enum has no such member, and reading that value throws. */
export const lacksZeroMember = (type: SqlType): boolean =>
  type.kind === 'scalar' && familyOf(type) === 'enum' && !type.args.some((member) => /= *0$/.test(member));

export const isTemporal = (type: SqlType): boolean => ['date', 'time'].includes(familyOf(type));

/** The digits that a Decimal or a DateTime64 keeps after the point. */
export function scaleOf(type: ScalarType): number {
  if (type.name === 'DateTime64') return Number(type.args[0] ?? 3);
  return familyOf(type) === 'decimal' ? Number(type.args[type.name === 'Decimal' ? 1 : 0] ?? 0) : 0;
}
