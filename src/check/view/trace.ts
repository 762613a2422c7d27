import { ANY_KEY, ELEMENTS, segmentOf } from '../../model/path.js';
import { quoteName, quoteString } from '../../sql/quote.js';
import { familyOf, isNullable, isNumeric, isTemporal, parseType, type SqlType, scalar } from '../../sql/types.js';
import { choose, convert, convertedType, passThrough } from './conversion.js';
import { extract, isExtraction, isInTypedPairs, type LooseKeys, rawUnder, UNKNOWN } from './extraction.js';
import { type CallTerm, callsIn, effective, type SourceColumn, stringOf, type Term, type Variable } from './term.js';
import { computed, type Document, descend, type Field, isWholeMessage, type Origin, type Value } from './value.js';

export interface TraceOptions {
  /** Where the source parses messages into typed columns: the column that has each row as JSON, to compare them with. */
  readonly rowColumn?: string | undefined;
  readonly looseKeys?: LooseKeys;
  /** Where an alias has the name of the message column, read that name as the column, which its writer meant. */
  readonly unshadow?: boolean;
}

/** Arrays walked side by side, each with the name of its element. */
export type Bindings = readonly (readonly [variable: string, array: string])[];

export const isJsonType = (type: SqlType): boolean => type.kind === 'scalar' && /^(JSON|Object)$/.test(type.name);

/** SQL for the JSON texts of a container's elements or values. */
export const rawElements = (raw: string, type: SqlType): string =>
  type.kind === 'map' ? `tupleElement(JSONExtractKeysAndValuesRaw(${raw}), 2)` : `JSONExtractArrayRaw(${raw})`;

const REORDERS = /^array(Filter|Sort|ReverseSort|Reverse|Slice|Distinct|Compact|PopFront|PopBack)$/;

function fieldAt(
  sql: string,
  origins: readonly Origin[],
  raws: readonly string[],
  type: SqlType,
  isJson: boolean,
): Field {
  const whenMissing = isNullable(type) ? 'null' : 'zero';
  return {
    kind: 'field',
    sql,
    site: null,
    origins,
    raws,
    type,
    isJson,
    isBare: true,
    whenMissing,
    conversions: [],
    blanks: [],
    conditions: [],
  };
}

function wholeDocument(sql: string, document: Document, type: SqlType): Field {
  const origin = { document, path: [], extraction: null, base: [], extracted: [], embedded: [] };
  return fieldAt(sql, [origin], [document.sql], type, true);
}

/** Finds out which terms stand for values of the message. */
export class Tracer {
  /** Whether some JSON function reads a name that an alias shadows. */
  sawShadow = false;
  private readonly values = new Map<Term, Value>();
  private readonly documents = new Map<string, Document>();

  constructor(private readonly options: TraceOptions) {}

  valueOf(term: Term): Value {
    const known = this.values.get(term) ?? this.trace(term) ?? computed(term);
    this.values.set(term, known);
    return known;
  }

  document(sql: string, column: string): Document {
    const known = this.documents.get(sql) ?? { sql, column };
    this.documents.set(sql, known);
    return known;
  }

  /** The arrays to walk for these variables: each one's own, and beside a typed array the JSON text of its elements. */
  bindingsOf(variables: readonly Variable[]): Bindings {
    return variables.flatMap(({ sql, array }): Bindings => {
      if (!array) return [];
      const value = this.valueOf(array);
      const [raw] = value.kind === 'field' && value.type.kind !== 'scalar' && !value.isJson ? value.raws : [];
      const own = [sql, array.sql] as const;
      if (raw === undefined || value.kind !== 'field') return [own];
      const raws = isInTypedPairs(value)
        ? `arrayMap(_drift_pair -> JSONExtractRaw(${raw}, _drift_pair.1), ${array.sql})`
        : `arrayResize(${rawElements(raw, value.type)}, length(${array.sql}))`;
      return [own, [`${sql}_raw`, raws]];
    });
  }

  private trace(term: Term): Value | undefined {
    switch (term.kind) {
      case 'column':
        return this.column(term);
      case 'shadowed':
        return this.valueOf(term.alias);
      case 'variable':
        return term.array ? this.element(term, this.valueOf(term.array)) : undefined;
      case 'call':
        return this.call(term);
      default:
        return undefined;
    }
  }

  private column({ name, type: written, sql }: SourceColumn): Value | undefined {
    const { rowColumn } = this.options;
    const type = parseType(written || (name === '_key' ? 'String' : 'Nothing'));
    if (rowColumn && written) {
      const document = this.document(quoteName(rowColumn), rowColumn);
      const spellings = name.includes('.') ? [name.split('.'), [name]] : [[name]];
      const origins = spellings.map((keys) => {
        const path = keys.map(segmentOf);
        return { document, path, extraction: null, base: [], extracted: path, embedded: [], kafkaColumn: name };
      });
      // One text for both spellings, so that the elements of an array can be paired with it.
      const texts = spellings.map((keys) => rawUnder(document.sql, keys.map(quoteString)));
      const raws = [texts.reduce((nested, flat) => `if(${flat} = '', ${nested}, ${flat})`)];
      return { ...fieldAt(sql, origins, raws, type, false), isBare: false };
    }
    if (isJsonType(type)) return wholeDocument(sql, this.document(`toJSONString(${sql})`, name), type);
    if (familyOf(type) !== 'string') return undefined;
    return wholeDocument(sql, this.document(isNullable(type) ? `ifNull(${sql}, '')` : sql, name), type);
  }

  private element({ sql }: Variable, container: Value): Value | undefined {
    if (container.kind !== 'field' || container.type.kind === 'scalar' || container.type.kind === 'tuple')
      return undefined;
    const { type } = container;
    const own = type.kind === 'map' ? `tupleElement(${sql}, 2)` : sql;
    const raws = container.isJson ? [own] : container.raws.slice(0, 1).map(() => `${sql}_raw`);
    const inner = descend(container, [type.kind === 'map' ? ANY_KEY : ELEMENTS], (raw) => raw);
    const field = { ...inner, sql: own, raws, type: type.kind === 'map' ? type.value : type.element };
    if (type.kind === 'array') return field;
    const key: Value = { kind: 'computed', sql: `tupleElement(${sql}, 1)`, term: null, conditions: [] };
    return { kind: 'tuple', sql, items: [key, field], conditions: [] };
  }

  /** The first argument of a JSON function, as text of the message. */
  private text(term: Term): Field | undefined {
    if (term.kind === 'shadowed') {
      const meant = this.valueOf(term.column);
      const actual = this.valueOf(term.alias);
      if (meant.kind === 'field' && isWholeMessage(meant) && !isWholeMessage(actual)) {
        this.sawShadow = true;
        if (this.options.unshadow) return descend(meant, [], (raw) => raw, { shadow: term.site });
      }
    }
    const value = this.valueOf(term);
    if (value.kind === 'field') return familyOf(value.type) === 'string' || isJsonType(value.type) ? value : undefined;
    // An expression that prepares the whole message, by cutting off a prefix say, is a document of its own.
    const [column, ...otherColumns] = term.columns;
    const isPrepared = column && otherColumns.length === 0 && term.variables.size === 0 && term.isReplayable;
    if (!isPrepared || this.options.rowColumn || callsIn(term).some(isExtraction)) return undefined;
    return wholeDocument(term.sql, this.document(`ifNull(${term.sql}, '')`, column), scalar('String'));
  }

  private call(call: CallTerm): Value | undefined {
    const { name, args, sql } = call;
    const [first, second] = args.map(effective);
    if (!first || !args[0]) return undefined;
    if (isExtraction(call)) {
      const text = this.text(args[0]);
      return text && extract(call, text, this.options.looseKeys ?? new Map());
    }
    if (name === 'tuple') return { kind: 'tuple', sql, items: args.map((arg) => this.valueOf(arg)), conditions: [] };
    if (name === 'arrayMap' && first.kind === 'lambda') {
      return { kind: 'list', sql, variables: first.params, element: this.valueOf(first.body), conditions: [] };
    }
    if (REORDERS.test(name) || name === 'arrayFirst' || name === 'arrayLast') {
      return this.subset(call, first.kind === 'lambda' ? second : first);
    }
    const subject = this.valueOf(first);
    if (/^(tupleElement|arrayElement|subcolumn)$/.test(name)) {
      const member = args
        .slice(1, name === 'subcolumn' ? undefined : 2)
        .reduce<Value | undefined>((holder, key) => holder && this.member(holder, key, call), subject);
      return member?.kind === 'field' ? { ...member, sql, site: call.site } : member;
    }
    if (name === 'toJSONString' && subject.kind === 'field' && isJsonType(subject.type)) {
      return { ...subject, sql, type: scalar('String'), isJson: true };
    }
    const type = convertedType(call);
    if (type) return this.converted(call, first, type);
    return (
      (subject.kind === 'field' && passThrough(subject, call)) ||
      choose(
        call,
        args.map((arg) => this.valueOf(arg)),
      )
    );
  }

  private converted(call: CallTerm, operand: Term, type: SqlType): Value | undefined {
    const value = this.valueOf(operand);
    if (value.kind === 'field') return convert(value, call, type);
    if (value.kind === 'tuple' && type.kind === 'tuple')
      return { ...value, sql: call.sql, names: type.elements.map(({ name }) => name) };
    if (value.kind !== 'computed') return type.kind === 'scalar' ? undefined : { ...value, sql: call.sql };
    const [dividend, divisor] = operand.kind === 'call' && /^(divide|intDiv)$/.test(operand.name) ? operand.args : [];
    const epoch =
      dividend && divisor?.kind === 'constant' && /^1(000)+\.?0*$/.test(divisor.value) ? this.valueOf(dividend) : null;
    if (epoch?.kind !== 'field' || !isNumeric(epoch.type) || !isTemporal(type)) return undefined;
    return convert({ ...epoch, isScaled: true }, call, type);
  }

  /** Some of an array's elements, or all of them in another order. */
  private subset(call: CallTerm, array: Term | undefined): Value | undefined {
    const value = array && this.valueOf(array);
    if (value?.kind !== 'field' || value.type.kind !== 'array') return undefined;
    const conditions = [...value.conditions, ...call.args.filter((arg) => arg.kind === 'lambda')];
    const subset = descend({ ...value, sql: call.sql, raws: [], conditions, isBare: false }, [], (raw) => raw);
    const origins = subset.origins.map((origin) => ({ ...origin, isIndexed: true }));
    if (REORDERS.test(call.name)) return { ...subset, origins, drawnFrom: value.drawnFrom ?? value };
    const element = descend({ ...subset, origins }, [ELEMENTS], (raw) => raw);
    return { ...element, type: value.type.element, raws: value.isJson ? [call.sql] : [] };
  }

  private member(holder: Value, key: Term, call: CallTerm): Value | undefined {
    const name = stringOf(key);
    const index = key.kind === 'constant' && key.type === 'number' ? Number(key.value) : undefined;
    if (holder.kind === 'tuple') return holder.items[index ? index - 1 : (holder.names?.indexOf(name ?? '') ?? -1)];
    if (holder.kind !== 'field') return undefined;
    const { type } = holder;
    const into = (segment: string, step: string, inner: SqlType, more: Partial<Origin> = {}): Field => {
      const field = descend(holder, [segment], (raw) => rawUnder(raw, [step]), more);
      return { ...field, type: inner, whenMissing: isNullable(inner) ? 'null' : 'zero' };
    };
    if (type.kind === 'tuple') {
      const position = index ?? type.elements.findIndex((element) => element.name === name) + 1;
      const element = type.elements[position - 1];
      if (!element) return undefined;
      if (element.name !== null)
        return into(segmentOf(element.name), quoteString(element.name), element.type, {
          projection: { call, from: holder.origins[0]?.path ?? [] },
        });
      const field = into(ELEMENTS, String(position), element.type, { positional: holder.origins[0]?.path });
      return { ...field, origins: field.origins.map((origin) => ({ ...origin, isIndexed: true })) };
    }
    if (type.kind === 'array' && call.name === 'arrayElement') {
      const field = into(ELEMENTS, key.sql, type.element);
      const raws = holder.isJson ? [call.sql] : field.raws;
      const [list] = index === undefined ? [] : holder.raws;
      const origins = field.origins.map((origin) => {
        const picked = list === undefined ? [] : [{ path: origin.path.slice(0, -1), list, index: key.sql }];
        return { ...origin, isIndexed: true, picked: [...(origin.picked ?? []), ...picked] };
      });
      return { ...field, raws, origins, conditions: [...field.conditions, key] };
    }
    if (name === undefined) return undefined;
    if (type.kind === 'map' && call.name === 'arrayElement') return into(segmentOf(name), key.sql, type.value);
    if (call.name !== 'subcolumn' || !(isJsonType(type) || type === UNKNOWN)) return undefined;
    if (name.startsWith(':Array(JSON')) return { ...holder, raws: [], isBare: false, isPresence: false, type: UNKNOWN };
    if (name.startsWith(':')) return { ...holder, type: parseType(name.slice(1)), whenMissing: 'null' };
    const bare = name.replace(/^\^/, '');
    return { ...into(segmentOf(bare), quoteString(bare), UNKNOWN), isJson: false, isBare: false, whenMissing: 'null' };
  }
}
