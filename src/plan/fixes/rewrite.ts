// The ways to make one read give another type, or give its type by other means.

import { convertedType, isCast } from '../../check/view/conversion.js';
import type { Read } from '../../check/view/reads.js';
import { type CallTerm, callsIn, type Site, stringOf } from '../../check/view/term.js';
import type { Field, Origin } from '../../check/view/value.js';
import { isWildcard } from '../../model/path.js';
import type { Select } from '../../sql/ast.js';
import { withTypedPath } from '../../sql/json-type.js';
import { quoteName, quoteString } from '../../sql/quote.js';
import {
  familyOf,
  formatType,
  isNullable,
  parseType,
  type ScalarType,
  type SqlType,
  scaleOf,
  withNullable,
} from '../../sql/types.js';
import {
  callAt,
  extractionOf,
  keysOf,
  needsBuilding,
  type Place,
  plainExtraction,
  type Writer,
} from '../infer/expression.js';
import { STRING } from '../infer/types.js';
import { type Operation, type Patch, replace, type TypeHolder, textAt } from './patch.js';
import { timeWriters } from './time-writers.js';
import { changeAt, graft } from './type-edits.js';

export function argumentSite({ site, argSpans }: CallTerm, index: number): Site | undefined {
  const span = argSpans.at(index);
  return site && span ? { ...site, start: span.start, end: span.end } : undefined;
}

/** With its table's name before it, a column's name means the column, whatever aliases there are. */
export function qualified({ from }: Select, column: string): string | undefined {
  const table = from?.alias ?? (from?.kind === 'table' ? from.name : undefined);
  return table === undefined ? undefined : `${quoteName(table)}.${column}`;
}

/** The place that an extraction reads, as its writer spelled it. */
export function placeOf({ extraction, base, extracted }: Origin): Place | undefined {
  const subject = extraction && argumentSite(extraction, 0);
  if (!subject) return undefined;
  const segments = extracted.slice(base.length);
  if (!extraction.name.startsWith('JSONExtract')) {
    return segments.some(isWildcard) ? undefined : { text: textAt(subject), keys: keysOf(segments) };
  }
  const keys = segments.flatMap((_, index) => argumentSite(extraction, index + 1) ?? []);
  return { text: textAt(subject), keys: keys.map(textAt) };
}

function typeLiteralOf({ args }: CallTerm): TypeHolder | undefined {
  const literal = args.at(-1);
  return literal?.kind === 'constant' && literal.site ? { literal: literal.site } : undefined;
}

/** What names the type of the whole extraction: the last argument of `JSONExtract`, or a Kafka table's column. */
export function holderOf({ extraction, kafkaColumn }: Origin): TypeHolder | undefined {
  if (kafkaColumn !== undefined) return { sourceColumn: kafkaColumn };
  return extraction?.name === 'JSONExtract' ? typeLiteralOf(extraction) : undefined;
}

export function retypeColumn({ column, role, typePath, jsonPath }: Read, type: SqlType): Operation[] {
  if (column === null || role !== 'stored') return [];
  return [
    {
      kind: 'retype',
      holder: { targetColumn: column },
      change: (whole) =>
        changeAt(whole ?? type, typePath, (held) => (jsonPath ? withTypedPath(held, jsonPath, type) : type)),
    },
  ];
}

/** Leaves a call's first argument in its place. */
function unwrap(call: CallTerm): Operation[] {
  const inner = argumentSite(call, 0);
  const { site } = call;
  return site && inner ? [replace({ ...site, end: inner.start }, ''), replace({ ...site, start: inner.end }, '')] : [];
}

export const isInside = (inner: Site, outer: Site): boolean =>
  inner.script === outer.script && outer.start <= inner.start && inner.end <= outer.end;

function ownType({ name, args }: CallTerm): SqlType | undefined {
  return name === 'JSONExtract' ? parseType(stringOf(args.at(-1)) ?? 'Nothing') : undefined;
}

/** The default that a call such as `toInt32OrDefault(text, -1)` names. It stands last, after any scale, zone or type. */
function ownDefaultOf(call: CallTerm): string[] {
  const site = call.name.endsWith('OrDefault') ? argumentSite(call, -1) : undefined;
  const isZone = stringOf(call.args.at(-1)) !== undefined && !isCast(call);
  const others = /Cast|Decimal|DateTime64/.test(call.name) ? 2 : 1;
  return site && call.args.length > others && !isZone ? [textAt(site)] : [];
}

/** Replaces each extraction of the field, and takes the conversions around it away. */
function rewriteExtractions(field: Field, type: SqlType, write: Writer): Operation[] | undefined {
  const conversions = field.conversions.filter(({ site }) => site);
  // With no default or blank of the view's own in between, the outermost conversion can go as a whole.
  const isPlainChain = field.origins.length === 1 && field.whenMissing !== 'chosen' && field.blanks.length === 0;
  const replacements = field.origins.map((origin) => {
    const place = placeOf(origin);
    const { extraction } = origin;
    if (!place || !extraction?.site) return undefined;
    const sameScope = ({ site }: CallTerm): boolean =>
      site?.script === extraction.site?.script && site?.select === extraction.site?.select;
    const call = (isPlainChain && conversions.findLast(sameScope)) || extraction;
    // A fallback around it relies on its NULLs, or on their absence.
    const around = conversions.filter(({ site }) => site && call.site && isInside(call.site, site));
    const givesNull = (one: CallTerm): boolean => isNullable(convertedType(one) ?? ownType(one) ?? STRING);
    const nullable = isPlainChain ? isNullable(type) : [call, ...around].some(givesNull);
    const [fallback] = around.flatMap(ownDefaultOf);
    const text = fallback
      ? `ifNull(${write(place, withNullable(type, true))}, ${fallback})`
      : write(place, withNullable(type, nullable));
    return call.site && { site: call.site, covered: conversions.slice(0, conversions.indexOf(call) + 1), text };
  });
  const made = replacements.flatMap((one) => one ?? []);
  if (made.length < replacements.length) return undefined;
  const isGone = (call: CallTerm): boolean =>
    made.some(({ site, covered }) => covered.includes(call) || (call.site && isInside(call.site, site)));
  return [
    ...made.map(({ site, text }) => replace(site, text)),
    ...conversions.filter((call) => !isGone(call)).flatMap(unwrap),
  ];
}

/** Changes one element in the type of a larger extraction. */
function rewriteElement(field: Field, type: SqlType): Patch[] {
  const [origin] = field.origins;
  // `JSONExtractKeysAndValues` names the type of the values only.
  const isOfValues = origin?.extraction?.name === 'JSONExtractKeysAndValues';
  const holder = isOfValues ? typeLiteralOf(origin.extraction) : origin && holderOf(origin);
  if (!origin || !holder || (field.origins.length > 1 && !origin.kafkaColumn)) return [];
  const inside = origin.path.slice(origin.extracted.length + Number(isOfValues));
  const unwrapped = field.conversions.flatMap(unwrap);
  const patches: Patch[] = [[{ kind: 'retype', holder, change: (whole) => graft(whole, inside, type) }, ...unwrapped]];
  const place = placeOf(origin);
  const whole = origin.extraction && ownType(origin.extraction);
  if (!needsBuilding(type) || !place || !whole || !origin.extraction?.site) return patches;
  return [[replace(origin.extraction.site, extractionOf(place, graft(whole, inside, type))), ...unwrapped], ...patches];
}

/** Changes an element of an unnamed tuple that goes into its column as it is extracted. */
function rewritePosition({ field, role, typePath }: Read, type: SqlType): Patch[] {
  const [origin, ...others] = field.origins;
  const holder = origin && holderOf(origin);
  const isWholeExtraction = origin && origin.path.length - origin.extracted.length === typePath.length;
  if (!holder || !isWholeExtraction || role !== 'stored' || others.length > 0) return [];
  return [[{ kind: 'retype', holder, change: (whole) => changeAt(whole ?? type, typePath, () => type) }]];
}

/** The ways to write an extraction of this type, the likeliest first, in place of the calls `replaced`. */
export function writersFor(type: SqlType, replaced: readonly CallTerm[] = []): Writer[] {
  const family = familyOf(type);
  if (family === 'time' || family === 'date') return timeWriters(family === 'date', replaced);
  // Parsing the text once more takes "true" as well as true.
  if (family === 'bool')
    return [
      plainExtraction,
      (place, own) => plainExtraction({ text: callAt('JSONExtractString', place), keys: [] }, own),
    ];
  if (family !== 'decimal' || type.kind !== 'scalar') return [extractionOf];
  const fromText: Writer = (place, own) =>
    `toDecimal${Number(type.args[0]) > 38 ? 256 : 128}Or${isNullable(own) ? 'Null' : 'Zero'}(${callAt('JSONExtractString', place)}, ${scaleOf(type)})`;
  return [plainExtraction, fromText];
}

/** A typed path converts the value in the first JSON type on its way, which may be a Kafka table's or a cast's. */
function rewriteTypedPath({ origins: [origin], conversions }: Field, name: string, type: SqlType): Patch[] {
  const holders = [origin && holderOf(origin), ...conversions.filter(({ site }) => site).map(typeLiteralOf)];
  const change = (json: SqlType | null): SqlType => withTypedPath(json ?? type, name, type);
  const patch = holders.flatMap((holder): Operation[] => (holder ? [{ kind: 'retype', holder, change }] : []));
  return patch.length > 0 ? [patch] : [];
}

/** The patches that make the view give `type` for this read. They leave the column as it is. */
export function rewrites(read: Read, type: SqlType): Patch[] {
  const { field, jsonPath } = read;
  if (jsonPath) return rewriteTypedPath(field, jsonPath, type);
  // `doc.price.:Int64` gives NULL for a value of any other type, whereas a cast converts it.
  const subcolumn = field.site && /^(.+)\.:(\w+|`[^`]+`)$/s.exec(textAt(field.site))?.[1];
  if (field.site && subcolumn && type.kind === 'scalar') {
    const cast = `accurateCastOrNull(${subcolumn}, ${quoteString(formatType(withNullable(type, false)))})`;
    return [[replace(field.site, cast)]];
  }
  if (field.origins.some(({ positional, path, extracted }) => positional && path.length > extracted.length))
    return rewritePosition(read, type);
  if (
    field.origins.some(
      ({ path, extracted, kafkaColumn }) => path.length > extracted.length || kafkaColumn !== undefined,
    )
  ) {
    const [origin] = field.origins;
    const isRawElement = field.isJson && origin?.kafkaColumn === undefined;
    return isRawElement ? [] : rewriteElement(field, type);
  }
  const changes = (patch: Patch): boolean =>
    patch.some((one) => one.kind !== 'replace' || one.text !== textAt(one.site));
  const outermostFirst = [
    ...field.conversions.toReversed(),
    ...field.origins.flatMap(({ extraction }) => extraction ?? []),
  ];
  const replaced = new Set(outermostFirst.filter(({ site }) => site).flatMap(callsIn));
  return writersFor(type, [...replaced])
    .map((write) => rewriteExtractions(field, type, write))
    .filter((patch): patch is Operation[] => patch !== undefined && changes(patch));
}

/** The patch that leaves the extraction alone, and makes the one conversion around it give another number. */
export function recasts({ field }: Read, type: ScalarType): Patch[] {
  const [call, ...others] = field.conversions.filter(({ site }) => site);
  const operand = call && argumentSite(call, 0);
  if (!call?.site || !operand || others.length > 0 || !['integer', 'float'].includes(familyOf(type))) return [];
  const suffix = isCast(call) ? '' : (/Or(Null|Zero)$/.exec(call.name)?.[0] ?? '');
  const keepsItsWay = !call.name.endsWith('OrDefault') && !(isCast(call) && isNullable(field.type));
  return keepsItsWay ? [[replace(call.site, `to${type.name}${suffix}(${textAt(operand)})`)]] : [];
}
