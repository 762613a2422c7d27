import { ANY_KEY, ELEMENTS, keyOf, type Path, pathId, segmentOf } from '../../model/path.js';
import { quoteString } from '../../sql/quote.js';
import { isNullable, parseType, type SqlType, scalar } from '../../sql/types.js';
import { type CallTerm, stringOf, type Term } from './term.js';
import type { Field, Picked } from './value.js';

const STRING = scalar('String');
/** Stands for a type that is not known, so that no loss is judged by it. */
export const UNKNOWN = scalar('Dynamic');

const RESULT_TYPES: Readonly<Record<string, SqlType>> = {
  Int: scalar('Int64'),
  UInt: scalar('UInt64'),
  Float: scalar('Float64'),
  Bool: scalar('Bool'),
  String: STRING,
  Raw: STRING,
  ArrayRaw: { kind: 'array', element: STRING },
  KeysAndValuesRaw: { kind: 'map', key: STRING, value: STRING },
};

interface PathStep {
  readonly segment: string;
  /** The key or index as SQL. */
  readonly sql: string;
}

/** What one JSON function takes out of its first argument. */
interface JsonCall {
  readonly steps: readonly PathStep[];
  readonly type: SqlType;
  readonly isJson?: boolean;
  readonly isPresence?: boolean;
  readonly isLoose?: boolean;
  /** Its result cannot be matched with the JSON text, value for value. */
  readonly isUnaligned?: boolean;
}

const keyStep = (key: string): PathStep => ({ segment: segmentOf(key), sql: quoteString(key) });

function stepOf(arg: Term): PathStep {
  const key = stringOf(arg);
  if (key !== undefined) return keyStep(key);
  const overIndexes = [...arg.variables].some(
    ({ array }) => array?.kind === 'call' && /^(range|arrayEnumerate)$/.test(array.name),
  );
  return { segment: arg.kind === 'constant' || overIndexes ? ELEMENTS : ANY_KEY, sql: arg.sql };
}

const JSON_PATH_STEP = /\.(\w+)|\.?\[?"((?:[^"\\]|\\.)*)"\]?|\['((?:[^'\\]|\\.)*)'\]|\[(\d+)\]|(\[[^\]]*\])|(\.\*)/gy;

function parseJsonPath(text: string | undefined): PathStep[] | undefined {
  const matches = text?.startsWith('$') ? [...text.slice(1).matchAll(JSON_PATH_STEP)] : undefined;
  if (matches?.map(([whole]) => whole).join('') !== text?.slice(1)) return undefined;
  return matches?.map(([, bare, double, single, index, range]) => {
    const key = bare ?? (double ?? single)?.replace(/\\(.)/g, '$1');
    if (key !== undefined) return keyStep(key);
    // JSON_VALUE gives the first match of a wildcard.
    return { segment: (index ?? range) ? ELEMENTS : ANY_KEY, sql: String(Number(index ?? 0) + 1) };
  });
}

function describe({ name, args }: CallTerm): JsonCall | undefined {
  const rest = args.slice(1);
  if (/^(JSON(Has|Type|Length|Key|ExtractKeys|ArrayLength)|JSON_ARRAY_LENGTH)$/.test(name)) {
    return { steps: rest.map(stepOf), type: UNKNOWN, isPresence: true };
  }
  if (/^JSON_(VALUE|QUERY|EXISTS)$/i.test(name)) {
    const steps = parseJsonPath(stringOf(rest[0]));
    const isValue = /VALUE/i.test(name);
    return (
      steps && { steps, type: isValue ? STRING : UNKNOWN, isPresence: /EXISTS/i.test(name), isUnaligned: !isValue }
    );
  }
  const [, loose, suffix] = /^(?:JSONExtract|(simpleJSON|visitParam)(?:Extract)?)(\w*?)$/.exec(name) ?? [];
  if (suffix === undefined) return undefined;
  if (suffix === '' || suffix === 'KeysAndValues') {
    const written = stringOf(rest.at(-1));
    if (written === undefined) return undefined;
    const type = parseType(written);
    const steps = rest.slice(0, -1).map(stepOf);
    return { steps, type: suffix ? { kind: 'map', key: STRING, value: type } : type };
  }
  const type = suffix === 'Has' ? UNKNOWN : RESULT_TYPES[suffix];
  const traits = { isJson: suffix.endsWith('Raw'), isPresence: suffix === 'Has', isLoose: loose !== undefined };
  return type && { steps: rest.map(stepOf), type, ...traits };
}

export const isExtraction = (call: CallTerm): boolean => describe(call) !== undefined;

export const extractedType = (call: CallTerm): SqlType | undefined => describe(call)?.type;

/**
 * Whether the field lies `depth` levels inside the result of `JSONExtractKeysAndValues`. That function drops each pair
 * whose value does not fit its type, where the others give a default.
 */
export const isInTypedPairs = ({ origins }: Field, depth = 0): boolean =>
  origins.some(
    ({ extraction, path, extracted }) =>
      extraction?.name === 'JSONExtractKeysAndValues' && path.length === extracted.length + depth,
  );

/** SQL for the JSON text under these keys. */
export const rawUnder = (text: string, keys: readonly string[]): string =>
  keys.length > 0 ? `JSONExtractRaw(${text}, ${keys.join(', ')})` : text;

/** SQL for the JSON inside a string, or for the value itself where it is no string. */
export const opened = (raw: string): string => `if(startsWith(${raw}, '"'), JSONExtractString(${raw}), ${raw})`;

/** Where `simpleJSON*` really finds its key, by the id of the path that it names. */
export type LooseKeys = ReadonlyMap<string, Path>;

function relocate(steps: readonly PathStep[], base: Path, looseKeys: LooseKeys): readonly PathStep[] {
  const found = looseKeys.get(pathId([...base, ...steps.map(({ segment }) => segment)]));
  const stepTo = (segment: string): PathStep =>
    segment === ELEMENTS || segment === ANY_KEY ? { segment, sql: '1' } : keyStep(keyOf(segment));
  return found ? found.slice(base.length).map(stepTo) : steps;
}

/** The field that a JSON function takes out of `text`. */
export function extract(call: CallTerm, text: Field, looseKeys: LooseKeys): Field | undefined {
  const extraction = describe(call);
  if (!extraction) return undefined;
  const { type, isJson = false, isPresence = false, isLoose = false } = extraction;
  const steps = isLoose ? relocate(extraction.steps, text.origins[0]?.path ?? [], looseKeys) : extraction.steps;
  const segments = steps.map(({ segment }) => segment);
  const [only, ...fallbacks] = text.raws;
  const base =
    only !== undefined && fallbacks.length === 0 ? (text.isJson ? only : opened(only)) : `ifNull(${text.sql}, '')`;
  const picksOne = segments.some((segment) => segment === ELEMENTS || segment === ANY_KEY);
  const keys = steps.map(({ sql }) => sql);
  const pickedIn = (parent: Path): Picked[] =>
    steps.flatMap(({ segment, sql: index }, at) =>
      segment === ELEMENTS && /^-?\d+$/.test(index) && !isLoose && !extraction.isUnaligned
        ? { path: [...parent, ...segments.slice(0, at)], list: rawUnder(base, keys.slice(0, at)), index }
        : [],
    );
  return {
    kind: 'field',
    sql: call.sql,
    site: call.site,
    origins: text.origins.map((outer) => {
      const { document, path: parent, embedded, isIndexed, shadow, positional } = outer;
      const path = [...parent, ...segments];
      return {
        ...{ document, path, extraction: call, base: parent, extracted: path, isLoose, shadow, positional },
        via: outer.extraction ? outer : undefined,
        embedded: text.isJson ? embedded : [...embedded, parent],
        isIndexed: isIndexed || picksOne,
        picked: [...(outer.picked ?? []), ...pickedIn(parent)],
      };
    }),
    raws: extraction.isUnaligned ? [] : [rawUnder(base, keys)],
    ...{ type, isJson, isPresence, conversions: [], blanks: [] },
    isBare: !isLoose && !/^JSON_/i.test(call.name) && text.origins.every(({ shadow }) => !shadow),
    whenMissing: isNullable(type) ? 'null' : 'zero',
    conditions: [...text.conditions, ...call.args.slice(1).filter((arg) => arg.kind !== 'constant')],
  };
}
