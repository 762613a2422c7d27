// Where and how a new path is read, following the idiom of what the view reads nearest to it.

import type { DocumentEvidence } from '../../check/measure/document.js';
import type { Evidence } from '../../check/measure/evidence.js';
import type { Read } from '../../check/view/reads.js';
import type { CallTerm } from '../../check/view/term.js';
import { isJsonType } from '../../check/view/trace.js';
import { chainOf, type Origin } from '../../check/view/value.js';
import { isWildcard, keyOf, type Path, samePath, startsWith } from '../../model/path.js';
import { findColumn } from '../../model/table.js';
import type { Select } from '../../sql/ast.js';
import { quoteName } from '../../sql/quote.js';
import { familyOf, isNullable, isTemporal, parseType, type SqlType, withNullable } from '../../sql/types.js';
import {
  callAt,
  collectedType,
  extractionAlong,
  extractionOf,
  keysOf,
  needsBuilding,
  type Place,
  parseTime,
  type Writer,
} from '../infer/expression.js';
import { mapScalars, STRING } from '../infer/types.js';
import { Declarations, parsedFormatOf } from './declared.js';
import { type Operation, type Patch, type TypeHolder, textAt } from './patch.js';
import { argumentSite, holderOf, qualified } from './rewrite.js';
import type { SharedParents } from './shared-parents.js';
import { changeAt, graft } from './type-edits.js';

/** A way to read a path into a column of its own. */
export interface Placement {
  readonly select: Select;
  /** The part of the path that lies under what the SELECT has at hand. Its wildcards make the column a container. */
  readonly rest: Path;
  /** The name that the column must have, because a connector fills it by name. */
  readonly name?: string;
  /** `writer` takes the place of the view's idiom, where the path is read from text. */
  readonly write: (type: SqlType, writer?: Writer) => { readonly sql: string; readonly more: readonly Operation[] };
}

const TYPED_FUNCTIONS: Readonly<Record<string, string>> = {
  String: 'String',
  Int64: 'Int',
  UInt64: 'UInt',
  Float64: 'Float',
};

const asText = (type: SqlType, isMeant: (leaf: SqlType) => boolean): SqlType =>
  mapScalars(type, (leaf) => (isMeant(leaf) ? { ...STRING, nullable: isNullable(leaf) } : leaf));

/** A format on its own reads a time by the server's settings, so there a time is text. */
export const withTimesAsText = (type: SqlType): SqlType => asText(type, (leaf) => familyOf(leaf) === 'time');

/** So does `JSONExtract`, which before 24.7 cannot give a date either. */
const withTemporalsAsText = (type: SqlType): SqlType => asText(type, isTemporal);

const isNamedTuple = (type: SqlType): boolean =>
  type.kind === 'tuple' && type.elements.every(({ name }) => name !== null);

export class Placer {
  private readonly selects: readonly Select[];
  private readonly origins: readonly (readonly [Origin, Read])[];
  /** The function that most of the view's extractions use. */
  private readonly idiom: string;
  readonly declared: Declarations;

  constructor(
    private readonly evidence: Evidence,
    private readonly within: DocumentEvidence,
    /** Given where the new columns are too many for each to spell out its whole path. */
    private readonly parents?: SharedParents,
  ) {
    const { reads, branches } = evidence.reading;
    this.declared = new Declarations(evidence);
    this.selects = branches[0]?.levels.map(({ select }) => select) ?? [];
    this.origins = reads.flatMap((read) =>
      read.field.origins.flatMap((origin) => (origin.document === within.document ? [[origin, read] as const] : [])),
    );
    const names = this.origins.flatMap(
      ([{ extraction }, { role }]) =>
        (role === 'stored' && extraction?.name.replace(/(String|U?Int|Float|Bool)$/, 'Typed')) || [],
    );
    this.idiom =
      ['JSONExtractRaw', 'JSONExtractTyped'].find(
        (name) => 2 * names.filter((one) => one === name).length > names.length,
      ) ?? 'JSONExtract';
  }

  /** Adds the path to a named tuple that a column stores, where its parent is one. */
  extension(path: Path): { read: Read; patchFor: (type: SqlType) => Patch } | undefined {
    const [origin, read] =
      this.origins.find(
        ([own, { role, type, field }]) =>
          role === 'stored' &&
          isNamedTuple(type) &&
          isNamedTuple(field.type) &&
          field.conversions.every(({ site }) => !site) &&
          samePath(own.path, path.slice(0, -1)),
      ) ?? [];
    const holder = origin && holderOf(origin);
    if (!holder || !read?.column || read.field.origins.length > 1 || isWildcard(path.at(-1) ?? '')) return undefined;
    const inside = path.slice(origin.extracted.length);
    if (needsBuilding(graft(read.type, path.slice(-1), STRING)) && !needsBuilding(read.type)) return undefined;
    const inColumn = (type: SqlType): Operation => ({
      kind: 'retype',
      holder: { targetColumn: read.column ?? '' },
      change: (whole) => changeAt(whole ?? type, read.typePath, (tuple) => graft(tuple, path.slice(-1), type)),
    });
    const patchFor = (wanted: SqlType): Patch => {
      const type = this.parsedAs(path, wanted);
      return [{ kind: 'retype', holder, change: (whole) => graft(whole, inside, type) }, inColumn(type)];
    };
    return { read, patchFor };
  }

  /** The type in which a typed table or an extraction is to take what becomes a column of this type. */
  private parsedAs(path: Path, type: SqlType): SqlType {
    const format = parsedFormatOf(this.evidence.flow);
    if (!format) return withTemporalsAsText(type);
    // Protobuf leaves a plain 0 out of the message, and a Nullable column would make that NULL.
    const own = this.declared.at(path)?.type;
    return format === 'Protobuf' && own ? withNullable(type, isNullable(own)) : type;
  }

  place(path: Path): Placement | undefined {
    if (this.evidence.flow.mapping.kind === 'by-name') return this.byName(path);
    return this.inTuple(path) ?? (this.evidence.readOptions.rowColumn ? this.inKafkaTable(path) : this.inText(path));
  }

  /** The first argument of a call, where a new select item can name it too. */
  private subjectOf(call: CallTerm | null | undefined): { text: string; select: Select } | undefined {
    const site = call && argumentSite(call, 0);
    const isAtHand = call?.args[0] && [...call.args[0].variables].every(({ isJoined }) => isJoined);
    if (!site?.select || !isAtHand || !this.selects.includes(site.select)) return undefined;
    const text =
      call.args[0]?.kind === 'column' ? this.columnIn(site.select, call.args[0].name, textAt(site)) : textAt(site);
    return text === undefined ? undefined : { text, select: site.select };
  }

  /** How a new item names a column: outside its own definition, an alias of the same name would hide it. */
  private columnIn(select: Select, name: string, written: string): string | undefined {
    const level = this.evidence.reading.branches[0]?.levels.find((one) => one.select === select);
    return level?.aliases.has(name) && written === quoteName(name) ? qualified(select, written) : written;
  }

  /** The view extracts a tuple once and takes its columns out of that. */
  private inTuple(path: Path): Placement | undefined {
    const candidates = this.origins.flatMap(([origin]) => {
      const [holder, subject] = [holderOf(origin), this.subjectOf(origin.projection?.call)];
      const from = origin.projection?.from ?? [];
      const isUsable = holder && subject && startsWith(path, from) && !path.slice(from.length).some(isWildcard);
      return isUsable && !this.crossesString(path, from.length) ? [{ holder, subject, from, origin }] : [];
    });
    const [nearest] = candidates.sort((left, right) => right.from.length - left.from.length);
    // An element that is taken whole, as text say, has no room for more.
    const isClosed = (length: number): boolean =>
      this.within.tree
        .at(path.slice(0, length))
        .some(({ reads }) => reads.some(({ field }) => field.type.kind === 'scalar' && !field.isPresence));
    if (!nearest || path.some((_, index) => index >= nearest.from.length && isClosed(index + 1))) return undefined;
    return this.throughType(
      nearest.holder,
      nearest.subject,
      path.slice(nearest.origin.extracted.length),
      path.slice(nearest.from.length),
      path,
    );
  }

  private throughType(
    holder: TypeHolder,
    subject: { text: string; select: Select },
    inside: Path,
    members: Path,
    path: Path,
  ): Placement | undefined {
    if (needsBuilding(graft(null, members, STRING))) return undefined;
    const element = keysOf(members).reduce((inner, key) => `tupleElement(${inner}, ${key})`, subject.text);
    const write: Placement['write'] = (type) => {
      const parsed = this.parsedAs(path, type);
      const isTime = type.kind === 'scalar' && isTemporal(type) && !isTemporal(parsed);
      const more: Operation[] = [{ kind: 'retype', holder, change: (whole) => graft(whole, inside, parsed) }];
      return { sql: isTime ? parseTime(element, type) : element, more };
    };
    return { select: subject.select, rest: [], write };
  }

  /** A connector fills a column that is named as the key, or a dotted one from a nested object. */
  private byName(path: Path): Placement | undefined {
    const [select] = this.selects;
    const name = path.map(keyOf).join('.');
    const { columns } = this.evidence.flow.target;
    if (!select || path.some(isWildcard) || columns.some((column) => `${name}.`.startsWith(`${column.name}.`)))
      return undefined;
    const write: Placement['write'] = (type) => ({
      sql: quoteName(name),
      more: [{ kind: 'retype', holder: { sourceColumn: name }, change: () => type }],
    });
    return { select, rest: [], name, write };
  }

  /** A typed Kafka table gets a column for the top key, or a dotted one beside its dotted neighbours. */
  private inKafkaTable(path: Path): Placement | undefined {
    const { columns } = this.evidence.flow.source;
    const [first] = path;
    const select = this.selects.at(-1);
    if (first === undefined || !select || path.some(isWildcard)) return undefined;
    const isDotted = columns.some(({ name }) => name.startsWith(`${keyOf(first)}.`));
    const isBinary = parsedFormatOf(this.evidence.flow) !== undefined;
    const length = isBinary ? this.dottedLength(path) : isDotted ? path.length : 1;
    const start = path.slice(0, length);
    const name = (isBinary && this.declared.at(start)?.columnName) || start.map(keyOf).join('.');
    const existing = findColumn(this.evidence.flow.source, name);
    if (existing && length === path.length)
      return { select, rest: [], write: () => ({ sql: quoteName(name), more: [] }) };
    if (existing && !isNamedTuple(parseType(existing.type))) return this.inText(path);
    return this.throughType(
      { sourceColumn: name },
      { text: quoteName(name), select },
      path.slice(length),
      path.slice(length),
      path,
    );
  }

  /** A Tuple stalls the consumer once its record gains a field, so a record gets dotted columns wherever it can. */
  private dottedLength(path: Path): number {
    const { columns } = this.evidence.flow.source;
    const goesOn = (start: Path): boolean => {
      const name = start.map(keyOf).join('.');
      if (columns.some((column) => column.name === name)) return false;
      return this.declared.fillsDottedColumns(start) || columns.some((column) => column.name.startsWith(`${name}.`));
    };
    return path.findIndex((_, index) => index === path.length - 1 || !goesOn(path.slice(0, index + 1))) + 1;
  }

  private crossesString(path: Path, after: number): boolean {
    return path.some(
      (_, length) => length > after && this.within.tree.at(path.slice(0, length)).some(({ isEmbedded }) => isEmbedded),
    );
  }

  private inText(path: Path): Placement | undefined {
    const { document, tree } = this.within;
    const anchors = this.origins
      .flatMap(([origin]) => chainOf(origin))
      .flatMap((origin) => {
        const subject =
          startsWith(path, origin.base) &&
          !origin.shadow &&
          !origin.via?.isIndexed &&
          this.subjectOf(origin.extraction);
        return subject ? [{ ...subject, base: origin.base }] : [];
      });
    const innermost = this.selects.at(-1);
    const source = findColumn(this.evidence.flow.source, document.column);
    const named = innermost && source && this.columnIn(innermost, source.name, quoteName(source.name));
    const own = innermost &&
      named && {
        text: isJsonType(parseType(source.type)) ? `toJSONString(${named})` : named,
        select: innermost,
        base: [],
      };
    const anchor = anchors.sort((left, right) => right.base.length - left.base.length)[0] ?? own;
    if (!anchor) return undefined;
    const rest = path.slice(anchor.base.length);
    const isEmbedded = (length: number): boolean =>
      tree.at(path.slice(0, anchor.base.length + length)).some((one) => one.isEmbedded);
    const write: Placement['write'] = (type, writer) => {
      // A Nullable argument makes the result Nullable, which no container can be.
      const isPlain = isNullable(collectedType(rest, type));
      const mayBeNull =
        (source && isNullable(parseType(source.type))) ||
        this.origins.some(([{ via }]) => via && /Nullable/.test(via.extraction?.sql ?? ''));
      const start = {
        ...anchor,
        text: mayBeNull && (!isPlain || this.parents) ? `ifNull(${anchor.text}, '')` : anchor.text,
      };
      const { text, length, aliases } = this.parents?.nearest(start, path, this.within) ?? {
        text: start.text,
        length: 0,
        aliases: [],
      };
      const extract = (place: Place, leaf: SqlType, depth: number): string =>
        writer?.(place, leaf) ?? this.extract(place, leaf, depth);
      return {
        sql: extractionAlong(text, rest.slice(length), type, (after) => isEmbedded(length + after), extract),
        more: aliases,
      };
    };
    return { select: anchor.select, rest, write };
  }

  private extract(place: Place, type: SqlType, depth: number): string {
    // The cast of JSON text into a Nullable number cannot throw.
    if (this.idiom === 'JSONExtractRaw' && depth === 0 && isNullable(type) && familyOf(type) === 'integer')
      return callAt('JSONExtractRaw', place);
    const suffix =
      this.idiom === 'JSONExtractTyped' && type.kind === 'scalar' && !type.nullable
        ? TYPED_FUNCTIONS[type.name]
        : undefined;
    return suffix ? callAt(`JSONExtract${suffix}`, place) : extractionOf(place, type, depth);
  }
}
