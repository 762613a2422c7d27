import { ANY_KEY, ELEMENTS, isWildcard, keyOf, type Path } from '../../model/path.js';
import { quoteString } from '../../sql/quote.js';
import {
  familyOf,
  formatType,
  isTemporal,
  type ScalarType,
  type SqlType,
  scaleOf,
  type TupleElement,
} from '../../sql/types.js';
import { STRING } from './types.js';

/** JSON text, and the keys to follow in it. Both are SQL. */
export interface Place {
  readonly text: string;
  readonly keys: readonly string[];
}

export const keysOf = (path: Path): string[] => path.map((segment) => quoteString(keyOf(segment)));

export const callAt = (name: string, { text, keys }: Place, ...more: readonly string[]): string =>
  `${name}(${[text, ...keys, ...more].join(', ')})`;

export const plainExtraction = (place: Place, type: SqlType): string =>
  callAt('JSONExtract', place, quoteString(formatType(type)));

/** Writes an extraction of a type from a place. */
export type Writer = (place: Place, type: SqlType) => string;

/** What `JSONExtract` makes of a timestamp depends on the server's settings, and before 24.7 it cannot give a date. */
export function parseTime(text: string, type: ScalarType, isMonthFirst = false): string {
  // With no digits after the point, the parser would stop at 1970.
  if (familyOf(type) === 'date')
    return `to${type.name}(${parseTime(text, { ...type, name: 'DateTime64', args: ['3', "'UTC'"] })})`;
  const zone = type.args.find((arg) => arg.startsWith("'"));
  return `parseDateTime64BestEffort${isMonthFirst ? 'US' : ''}Or${type.nullable ? 'Null' : 'Zero'}(${[text, scaleOf(type), ...(zone ? [zone] : [])].join(', ')})`;
}

/** Whether one `JSONExtract` is not enough for the type. */
export function needsBuilding(type: SqlType): boolean {
  if (type.kind === 'scalar') return isTemporal(type);
  if (type.kind === 'tuple')
    return type.elements.some(({ key, type: inner }) => key !== undefined || needsBuilding(inner));
  return needsBuilding(type.kind === 'array' ? type.element : type.value);
}

/** SQL that applies `inner` to each element of an array, or to each value of an object. */
export function overEach(place: Place, type: SqlType, depth: number, inner: (place: Place) => string): string {
  const name = `_${type.kind === 'map' ? 'entry' : 'item'}${depth > 0 ? depth + 1 : ''}`;
  if (type.kind !== 'map')
    return `arrayMap(${name} -> ${inner({ text: name, keys: [] })}, ${callAt('JSONExtractArrayRaw', place)})`;
  const pairs = `arrayMap(${name} -> (${name}.1, ${inner({ text: `${name}.2`, keys: [] })}), ${callAt('JSONExtractKeysAndValuesRaw', place)})`;
  return `CAST(${pairs}, ${quoteString(formatType(type))})`;
}

/** SQL for a named tuple, each of whose elements `inner` reads from its key. */
export function tupleOf(
  place: Place,
  type: SqlType & { kind: 'tuple' },
  inner: (place: Place, element: TupleElement) => string,
): string {
  const items = type.elements.map((element) =>
    inner({ ...place, keys: [...place.keys, quoteString(element.key ?? element.name ?? '')] }, element),
  );
  return `CAST(tuple(${items.join(', ')}), ${quoteString(formatType(type))})`;
}

/** SQL that reads the value at `place` as `type`. */
export function extractionOf(place: Place, type: SqlType, depth = 0): string {
  if (!needsBuilding(type)) return plainExtraction(place, type);
  switch (type.kind) {
    case 'scalar':
      return parseTime(callAt('JSONExtractString', place), type);
    case 'tuple':
      return tupleOf(place, type, (inner, element) => extractionOf(inner, element.type, depth));
    default:
      return overEach(place, type, depth, (inner) =>
        extractionOf(inner, type.kind === 'array' ? type.element : type.value, depth + 1),
      );
  }
}

/** The type of a column for values of `type` that lie under the lists and maps of `path`. */
export function collectedType(path: Path, type: SqlType): SqlType {
  return path.reduceRight((inner: SqlType, segment): SqlType => {
    if (segment === ELEMENTS) return { kind: 'array', element: inner };
    return segment === ANY_KEY ? { kind: 'map', key: STRING, value: inner } : inner;
  }, type);
}

/**
 * SQL for the values at `path` under `text`, as `collectedType` has them. `isEmbedded` says after how many segments
 * the way goes on inside a string; `extract` writes the last step.
 */
export function extractionAlong(
  text: string,
  path: Path,
  type: SqlType,
  isEmbedded: (length: number) => boolean,
  extract: (place: Place, type: SqlType, depth: number) => string = extractionOf,
): string {
  const walk = (place: Place, index: number, depth: number): string => {
    const segment = path[index];
    if (segment === undefined) return extract(place, type, depth);
    const here = index > 0 && isEmbedded(index) ? { text: callAt('JSONExtractString', place), keys: [] } : place;
    if (!isWildcard(segment)) return walk({ ...here, keys: [...here.keys, ...keysOf([segment])] }, index + 1, depth);
    return overEach(here, collectedType(path.slice(index), type), depth, (inner) => walk(inner, index + 1, depth + 1));
  };
  return walk({ text, keys: [] }, 0, 0);
}
