// Pairs the fields of a schema with a table's columns. A message is judged as JSON, by the paths that the columns'
// names spell, and the same value may be wanted in several ways: a time as a time or as its ticks, a list of records
// as it is or as a list for each field.
import { parseType, type ScalarType, type SqlType } from '../../sql/types.js';
import type { TypedColumn } from '../envelopes.js';
import {
  type Declared,
  type Enumeration,
  entryOf,
  type Field,
  lastName,
  type RecordType,
  type Scalar,
} from './declared.js';

export interface Member {
  readonly key: string;
  /** Its place among the values of its record. */
  readonly index: number;
  readonly field: Field;
  readonly bound: Bound;
  /** Its own members stand in its place, as `buyer_tier` does for `buyer.tier`. */
  readonly isInline: boolean;
  /** Some column takes it, or a part of it. */
  readonly isTaken: boolean;
}

export interface BoundRecord {
  readonly kind: 'record';
  readonly declared: RecordType;
  readonly members: readonly Member[];
  /** The Tuple that takes it. */
  readonly tuple?: (SqlType & { kind: 'tuple' }) | undefined;
  /** The oneofs that have a column to say which of their fields is set. */
  readonly choices: readonly { readonly key: string; readonly oneof: string }[];
}

export interface BoundBranch {
  /** The keys that it stands under, where the columns name the branch. */
  readonly keys: readonly string[];
  readonly bound: Bound;
}

export type Bound =
  | BoundRecord
  | { readonly kind: 'null' }
  | { readonly kind: 'leaf'; readonly declared: Scalar | Enumeration; readonly column: ScalarType | undefined }
  | { readonly kind: 'array'; readonly items: Bound }
  | { readonly kind: 'map'; readonly keys: Bound; readonly values: Bound }
  | { readonly kind: 'union'; readonly branches: readonly BoundBranch[] }
  /** A list of records under Nested columns, which take a list for each field. */
  | { readonly kind: 'spread'; readonly record: BoundRecord }
  /** One of Protobuf's messages that stand for a single value. */
  | { readonly kind: 'wrapper'; readonly inner: Bound }
  | { readonly kind: 'timestamp' }
  /** A single value that the table reads as a list. */
  | { readonly kind: 'single'; readonly inner: Bound }
  /** A record inside itself. It is bound when a message goes that deep. */
  | { readonly kind: 'again'; readonly declared: RecordType; readonly resolve: () => Bound };

/** How a table's reader finds the field for a column. */
export type Matching = 'Avro' | 'Protobuf' | 'connector';

/** A column, or an element of a tuple, by the part of its name that is still to be matched. */
interface Wanted {
  readonly rest: string;
  readonly type: SqlType;
  readonly column?: string;
}

/** What takes a value: one column, or those that each take a part of it. */
interface Slot {
  readonly type?: SqlType | undefined;
  readonly parts: readonly Wanted[];
}

const NOTHING: Slot = { parts: [] };

const asLists = (record: RecordType): RecordType => ({
  ...record,
  fields: record.fields.map((field) => ({ ...field, type: { kind: 'array', items: field.type } })),
});

class Binder {
  readonly taken = new Set<string>();
  private readonly above: RecordType[] = [];
  private readonly unbound = new Map<RecordType, Bound>();

  constructor(private readonly matching: Matching) {}

  bind(type: Declared, slot: Slot): Bound {
    const column = slot.type;
    if (this.matching === 'Protobuf' && column?.kind === 'array' && /^(scalar|enum|record)$/.test(type.kind))
      return { kind: 'single', inner: this.bind(type, { ...slot, type: column.element }) };
    switch (type.kind) {
      case 'null':
        return type;
      case 'scalar':
      case 'enum':
        return { kind: 'leaf', declared: type, column: column?.kind === 'scalar' ? column : undefined };
      case 'union':
        return this.bindUnion(type, slot);
      case 'record':
        return this.bindAsValue(type, slot) ?? this.bindOnce(type, slot);
      case 'map': {
        if (column?.kind === 'array' || slot.parts.some(({ rest }) => /^(key|value)$/i.test(rest)))
          return this.bind({ kind: 'array', items: entryOf(type) }, slot);
        const values = column?.kind === 'map' ? column.value : undefined;
        return {
          kind: 'map',
          keys: this.bind(type.keys, NOTHING),
          values: this.bind(type.values, { ...NOTHING, type: values }),
        };
      }
      case 'array':
        if (type.items.kind === 'record' && slot.parts.length > 0)
          return { kind: 'spread', record: this.bindRecord(asLists(type.items), slot.parts, '') };
        return {
          kind: 'array',
          items: this.bind(type.items, { ...NOTHING, type: column?.kind === 'array' ? column.element : undefined }),
        };
    }
  }

  /** Protobuf takes no heed of case, and takes a dot and an underscore for the same. */
  private fold(name: string): string {
    return this.matching === 'Protobuf' ? name.toLowerCase().replaceAll('.', '_') : name;
  }

  private under(parts: readonly Wanted[], name: string, separator = '.'): Wanted[] {
    return parts.flatMap((part) =>
      part.rest[name.length] === separator && this.fold(part.rest.slice(0, name.length)) === this.fold(name)
        ? { ...part, rest: part.rest.slice(name.length + 1) }
        : [],
    );
  }

  private take(wanted: Wanted | undefined): SqlType | undefined {
    if (wanted?.column !== undefined) this.taken.add(wanted.column);
    return wanted?.type;
  }

  private bindUnion({ branches }: Declared & { kind: 'union' }, slot: Slot): Bound {
    const names = (name: string): boolean => slot.parts.some(({ rest }) => `${rest}.`.startsWith(`${name}.`));
    const spellings = branches.map(({ name }) => [name, lastName(name)].find(names));
    const areNamed = this.matching === 'Avro' && spellings.some(Boolean);
    return {
      kind: 'union',
      branches: branches.map(({ name: full, type }, index) => {
        if (!areNamed || type.kind === 'null') return { keys: [], bound: this.bind(type, slot) };
        const name = spellings[index] ?? full;
        const own = this.take(slot.parts.find(({ rest }) => rest === name));
        return { keys: name.split('.'), bound: this.bind(type, { type: own, parts: this.under(slot.parts, name) }) };
      }),
    };
  }

  private bindAsValue({ name, fields: [first] }: RecordType, { type, parts }: Slot): Bound | undefined {
    const isOneValue = type ? type.kind === 'scalar' : this.matching === 'connector' && parts.length === 0;
    if (!isOneValue || !first) return undefined;
    if (name === 'google.protobuf.Timestamp') return { kind: 'timestamp' };
    const isWrapper = /^google\.protobuf\.(Double|Float|U?Int\d+|Bool|String|Bytes)Value$/.test(name);
    return isWrapper ? { kind: 'wrapper', inner: this.bind(first.type, { type, parts }) } : undefined;
  }

  private bindOnce(record: RecordType, { type, parts }: Slot): Bound {
    const elements =
      type?.kind === 'tuple' ? type.elements.map(({ name, type }) => ({ rest: name ?? '', type })) : parts;
    if (elements.length > 0 || !this.above.includes(record))
      return { ...this.bindRecord(record, elements, ''), tuple: type?.kind === 'tuple' ? type : undefined };
    const resolve = (): Bound => {
      const bound = this.unbound.get(record) ?? this.bindRecord(record, [], '');
      this.unbound.set(record, bound);
      return bound;
    };
    return { kind: 'again', declared: record, resolve };
  }

  /** `prefix` goes before each key, for a record whose members stand inline. */
  private bindRecord(declared: RecordType, parts: readonly Wanted[], prefix: string): BoundRecord {
    const byName = new Map(parts.map((part) => [this.fold(part.rest), part]));
    const names = new Set(declared.fields.map(({ name }) => this.fold(name)));
    const open = parts.filter(({ rest }) => !names.has(this.fold(rest)));
    this.above.push(declared);
    const members = declared.fields.map((field, index): Member => {
      const { name, type } = field;
      const own = byName.get(this.fold(name));
      const dotted = this.under(open, name);
      const inner = type.kind === 'array' ? type.items : type;
      const joined = this.matching === 'Protobuf' && !own ? this.under(open, name, '_') : [];
      if (inner.kind === 'record' && dotted.length === 0 && this.fits(joined, inner)) {
        const start = open.find((part) => this.under([part], name, '_').length > 0)?.rest.slice(0, name.length + 1);
        const record = this.bindRecord(inner === type ? inner : asLists(inner), joined, `${prefix}${start}`);
        const bound = inner === type ? record : ({ kind: 'spread', record } as const);
        return { key: `${prefix}${name}`, index, field, bound, isInline: true, isTaken: true };
      }
      const spelled = own ?? open.find((part) => this.under([part], name).length > 0);
      const bound = this.bind(type, { type: this.take(own), parts: dotted });
      const key = prefix + (spelled?.rest.slice(0, name.length) ?? name);
      return { key, index, field, bound, isInline: false, isTaken: spelled !== undefined };
    });
    this.above.pop();
    const choices = [...new Set(declared.fields.flatMap(({ oneof }) => oneof ?? []))].flatMap((oneof) => {
      const own = byName.get(this.fold(oneof));
      return own && this.take(own) ? [{ key: prefix + own.rest, oneof }] : [];
    });
    return { kind: 'record', declared, members, choices };
  }

  private fits(parts: readonly Wanted[], { fields }: RecordType): boolean {
    return parts.some(({ rest }) => fields.some(({ name }) => `${this.fold(rest)}_`.startsWith(`${this.fold(name)}_`)));
  }
}

export interface Binding {
  readonly bound: Bound;
  /** The columns that no field is for. */
  readonly lacks: readonly string[];
}

/** `root` has the keys under which a connector finds the row. */
export function bind(
  type: Declared,
  columns: readonly TypedColumn[],
  matching: Matching,
  root: readonly string[] = [],
): Binding {
  const binder = new Binder(matching);
  const parts = columns.map(({ name, type }) => ({
    rest: [...root, name].join('.'),
    type: parseType(type),
    column: name,
  }));
  const bound = binder.bind(type, { parts });
  return { bound, lacks: columns.flatMap(({ name }) => (binder.taken.has(name) ? [] : name)) };
}
