// The profile's query. Each level opens the objects and arrays of the one above; then all values are grouped by
// (path, kind). A path is known by a hash, so that no path is spelled out for each value.

import { ANY_KEY, ELEMENTS, keyOf, type Path } from '../../../model/path.js';
import { KINDS, type Kind } from '../../../model/profile.js';
import { quoteList, quoteString } from '../../../sql/quote.js';
import { PLACE_NAMES, type Scan, TALLY_COLUMNS, type TallyRow } from '../scan.js';
import { isValueKeyInSql, LONGEST_KEY } from './value-keys.js';

/** An object whose keys are data. Its keys become `*`, all but those in `keep`. */
export interface MapSpec {
  readonly path: Path;
  readonly keep: readonly string[];
}

export interface Descent {
  /** SQL for the JSON text. */
  readonly document: string;
  readonly depth: number;
  readonly maps: readonly MapSpec[];
  /** Look for no more maps. */
  readonly hasAllMaps?: boolean;
  /** Set once a key that is a value has been seen. Such keys then become `*` in any object, all but these. */
  readonly hidesValueKeys?: { readonly except: readonly string[] } | undefined;
  /** Strings that hold JSON. */
  readonly embedded: readonly Path[];
  /** Containers that are not opened. */
  readonly closed: readonly Path[];
  /** Ids that shared a bucket, and now get a group each. */
  readonly apart: readonly string[];
  /** ClickHouse prints 1e20 as an integer that it then cannot parse. This mends such text, at some cost. */
  readonly mendsNumbers: boolean;
  /** Tells timestamps and dates from other strings. */
  readonly isDetailed: boolean;
  /** Only so many messages. */
  readonly limit?: number;
}

export interface DescentRow extends TallyRow {
  readonly id: string;
  /** Differs from `id` where paths share the bucket. */
  readonly otherId: string;
  readonly parent: string;
  readonly key: string;
  readonly wildcard: string;
  readonly kind: number;
  readonly occurrences: number;
  /** The values that are not their message's first at the path. */
  readonly repeats: TallyRow['slices'];
  readonly longest: number;
  /** In a detailed profile, about where the key stands in a message. */
  readonly rank: number;
  /** For the root only: the first and the last load time in each of `slices`. */
  readonly firsts: readonly [unknown, readonly number[]];
  readonly lasts: readonly [unknown, readonly number[]];
}

/** The most (path, kind) pairs that a profile holds. */
export const MOST_GROUPS = 20_000;
/** Bounds the server's memory where every message brings keys of its own. */
const BUCKETS = 2 ** 18;
/** The `wildcard` of the root's rows. */
export const ROOT = '$';

/** Stand-ins for keys. No real key has these bytes, since they are not UTF-8. */
const MARKS = { [ELEMENTS]: "'\\xFF'", [ANY_KEY]: "'\\xFE'", [ROOT]: "'\\xFD'" };
const ROOT_ID = `cityHash64(toUInt64(0), ${MARKS[ROOT]})`;

const keySql = (segment: string): string =>
  segment === ELEMENTS || segment === ANY_KEY ? MARKS[segment] : quoteString(keyOf(segment));
const idOf = (path: Path): string =>
  path.reduce((parent, segment) => `cityHash64(${parent}, ${keySql(segment)})`, ROOT_ID);
const isAmong = (id: string, paths: readonly Path[]): string => `${id} IN (${paths.map(idOf).join(', ')})`;
const code = (kind: Kind): number => KINDS.indexOf(kind);

// A value is (its parent's id, (its key, its JSON text)).
const PARENT = '_drift_v.1';
const KEY = '(_drift_v.2).1';
const RAW = '(_drift_v.2).2';
const ID = `cityHash64(${PARENT}, ${KEY})`;

/** The JSON text of a time with at most so many digits after the point. */
export const timestampPattern = (digits: number): string =>
  String.raw`"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d${digits > 0 ? String.raw`(?:\.\d{1,${digits}})?` : ''})?(?:Z|[+-]\d\d(?::?\d\d)?)?"`;
export const DATE_PATTERN = /"\d{4}-\d\d-\d\d"/.source;
const TIMESTAMP = quoteString(`^${timestampPattern(9)}$`);
const DATE = quoteString(`^${DATE_PATTERN}$`);
const LONG_INTEGER = quoteString(/([:,[]-?\d{19,})([,\]}])/.source);

const BY_FIRST_CHARACTER: readonly (readonly [string, Kind])[] = [
  ['\0', 'invalid'],
  ['n', 'null'],
  ['t', 'bool'],
  ['f', 'bool'],
  ['-', 'negative'],
  ['"', 'string'],
  ['{', 'object'],
  ['[', 'array'],
];

/** SQL for a value's index in `KINDS`. It is plain arithmetic, because conditionals cost far more for each value. */
function kindOf(raw: string, isDetailed: boolean): string {
  const firsts = BY_FIRST_CHARACTER.map(([character]) => character.charCodeAt(0));
  const rough = `transform(ascii(${raw}), [${firsts}], [${BY_FIRST_CHARACTER.map(([, kind]) => code(kind))}], ${code('integer')})`;
  const is = (kind: Kind): string => `(_drift_rough = ${code(kind)})`;
  const turns = (from: Kind, to: Kind, when: string): string => `${code(to) - code(from)} * ${is(from)} * (${when})`;
  const isHuge = `(length(${raw}) > 19) + (length(${raw}) = 19) * (${raw} > '9223372036854775807')`;
  return [
    `(${rough} AS _drift_rough)`,
    turns('integer', 'float', `position(${raw}, '.') + position(${raw}, 'e') > 0 AS _drift_isFloat`),
    turns('negative', 'float', '_drift_isFloat'),
    turns('integer', 'huge', `(1 - _drift_isFloat) * (${isHuge})`),
    turns('object', 'emptyObject', `length(${raw}) = 2`),
    turns('array', 'emptyArray', `length(${raw}) = 2`),
    ...(isDetailed
      ? [turns('string', 'timestamp', `match(${raw}, ${TIMESTAMP})`), turns('string', 'date', `match(${raw}, ${DATE})`)]
      : []),
  ].join(' + ');
}

function openedString(raw: string): string {
  const inner = `JSONExtractRaw(JSONExtractString(${raw}))`;
  return `multiIf(${raw} = '""', 'null', startsWith(${raw}, '"') AND ascii(${inner}) IN (91, 123), ${inner}, ${raw})`;
}

const elementsOf = (raw: string): string =>
  `arrayMap(_drift_r -> (${MARKS[ELEMENTS]}, _drift_r), JSONExtractArrayRaw(${raw}))`;

/** The conditions on which a key of this level is data. */
function dataKeyConditions({ maps, hidesValueKeys }: Descent, level: number): string[] {
  const conditions: string[] = [];
  const here = maps.filter(({ path }) => path.length === level - 1);
  if (here.length > 0) {
    const kept = here.flatMap(({ path, keep }) => keep.map((segment) => [...path, segment]));
    const isInMap = isAmong(
      PARENT,
      here.map(({ path }) => path),
    );
    conditions.push(kept.length > 0 ? `${isInMap} AND NOT ${isAmong(ID, kept)}` : isInMap);
  }
  if (hidesValueKeys) {
    const { except } = hidesValueKeys;
    conditions.push(isValueKeyInSql(KEY) + (except.length > 0 ? ` AND ${KEY} NOT IN (${quoteList(except)})` : ''));
  }
  return conditions;
}

/** Folds the keys of this level that are data, and opens its strings that hold JSON. */
function adjusted(values: string, descent: Descent, level: number): string {
  const strings = descent.embedded.filter((path) => path.length === level);
  const isData = dataKeyConditions(descent, level).join(' OR ');
  const key = isData ? `if((${isData}) AND ${KEY} != ${MARKS[ELEMENTS]}, ${MARKS[ANY_KEY]}, ${KEY})` : KEY;
  const raw =
    strings.length > 0 ? `if(${isAmong(`cityHash64(${PARENT}, ${key})`, strings)}, ${openedString(RAW)}, ${RAW})` : RAW;
  return key === KEY && raw === RAW ? values : `arrayMap(_drift_v -> (${PARENT}, (${key}, ${raw})), ${values})`;
}

/** The values inside the containers of the level above, which it names once: analysis would else double with each level. */
function nextLevel(descent: Descent, level: number): string {
  const closed = descent.closed.filter((path) => path.length === level - 1);
  const isOpen = closed.length > 0 ? ` AND NOT ${isAmong(ID, closed)}` : '';
  const parents = `arrayFilter(_drift_v -> ascii(${RAW}) IN (91, 123) AND length(${RAW}) > 2${isOpen}, _drift_l${level - 1})`;
  const widened = (text: string): string => `replaceRegexpAll(${text}, ${LONG_INTEGER}, '\\\\1.0\\\\2')`;
  const raw = descent.mendsNumbers ? `if(isValidJSON(${RAW}), ${RAW}, ${widened(widened(RAW))})` : RAW;
  const only = (bracket: string): string => `if(startsWith(${RAW}, '${bracket}'), ${raw}, '')`;
  const opened = `arrayMap(_drift_v -> (${ID}, arrayConcat(JSONExtractKeysAndValuesRaw(${only('{')}), ${elementsOf(only('['))})), ${parents})`;
  // A container that could not be parsed gets one child of the kind `invalid`.
  const size = 'greatest(1, length(_drift_c.2))';
  return `arrayFlatten(arrayMap(_drift_c -> arrayZip(arrayWithConstant(${size}, _drift_c.1), arrayResize(_drift_c.2, ${size})), ${opened}))`;
}

/** A row a message, with all of its values in one array. */
function valuesQuery(scan: Scan, descent: Descent): string {
  const { document, depth, embedded, limit } = descent;
  const text = embedded.some((path) => path.length === 0) ? openedString(document) : document;
  const messages = scan.select(`${scan.placeItems}, ${text} AS _drift_text`, limit ? `LIMIT ${limit}` : '');
  const first = `arrayMap(_drift_r -> (${ROOT_ID}, _drift_r), arrayConcat(_drift_pairs, ${elementsOf("if(startsWith(_drift_other, '['), _drift_text, '')")}))`;
  const levels = Array.from({ length: depth }, (_, index) => index + 1);
  const definitions = levels.map(
    (level) => `${adjusted(level === 1 ? first : nextLevel(descent, level), descent, level)} AS _drift_l${level}`,
  );
  // Only a message with no key is parsed again, to tell a list from a scalar and from invalid text.
  const root = `(toUInt64(0), (${MARKS[ROOT]}, if(empty(_drift_pairs), _drift_other, '{ }')))`;
  return `WITH JSONExtractKeysAndValuesRaw(_drift_text) AS _drift_pairs,
      JSONExtractRaw(if(empty(_drift_pairs), _drift_text, '')) AS _drift_other, ${definitions.join(', ')}
    SELECT ${PLACE_NAMES}, arrayConcat([${root}], ${levels.map((level) => `_drift_l${level}`).join(', ')}) AS _drift_values FROM (${messages})`;
}

export function descentQuery(scan: Scan, descent: Descent): string {
  const { apart, isDetailed } = descent;
  const isApart = `_drift_id = ${ROOT_ID}${apart.length > 0 ? ` OR _drift_id IN (${apart.join(', ')})` : ''}`;
  const length = isDetailed
    ? `if(_drift_kind = ${code('timestamp')}, length(extract(_drift_raw, '\\\\.(\\\\d+)')), length(_drift_raw))`
    : 'length(_drift_raw)';
  const values = `SELECT ${PLACE_NAMES}, _drift_id, _drift_nth, ${PARENT} AS _drift_parent, ${KEY} AS _drift_key, ${RAW} AS _drift_raw,
      ${isDetailed ? '_drift_place' : '0'} AS _drift_index
    FROM (${valuesQuery(scan, descent)}) ARRAY JOIN _drift_values AS _drift_v, ${isDetailed ? 'arrayEnumerate(_drift_values) AS _drift_place,' : ''}
      arrayMap(_drift_w -> cityHash64(_drift_w.1, (_drift_w.2).1), _drift_values) AS _drift_id,
      arrayEnumerateUniq(arrayMap(_drift_w -> cityHash64(_drift_w.1, (_drift_w.2).1), _drift_values)) AS _drift_nth`;
  const bySlice = `SELECT if(${isApart}, _drift_id, _drift_id % ${BUCKETS}) AS _drift_bucket,
      toUInt8(${kindOf('_drift_raw', isDetailed)}) AS _drift_kind, _drift_slice,
      min(_drift_id) AS _drift_least, max(_drift_id) AS _drift_most, any(_drift_parent) AS _drift_above, any(_drift_key) AS _drift_name,
      count() AS _drift_occurrences, max(${length}) AS _drift_longest, sum(_drift_index) AS _drift_indexes,
      ${scan.sliceAggregates('sum(_drift_nth = 1)', '_drift_raw')}
    FROM (${values}) GROUP BY _drift_bucket, _drift_kind, _drift_slice`;
  const isRoot = `_drift_bucket = ${ROOT_ID}`;
  return `SELECT toString(min(_drift_least)) AS id, toString(max(_drift_most)) AS otherId, toString(any(_drift_above)) AS parent,
      transform(any(_drift_name), [${Object.values(MARKS)}], [${Object.keys(MARKS).map(quoteString)}], '') AS wildcard,
      if(wildcard = '', substringUTF8(any(_drift_name), 1, ${4 * LONGEST_KEY}), '') AS \`key\`, _drift_kind AS kind, toFloat64(sum(_drift_occurrences)) AS occurrences,
      sumMap([_drift_slice], [toUInt64(_drift_occurrences - _drift_count)]) AS repeats,
      toFloat64(max(_drift_longest)) AS longest, sum(_drift_indexes) / occurrences AS \`rank\`, ${TALLY_COLUMNS},
      minMapIf([_drift_slice], [_drift_first], ${isRoot}) AS firsts, maxMapIf([_drift_slice], [_drift_last], ${isRoot}) AS lasts
    FROM (${bySlice}) GROUP BY _drift_bucket, _drift_kind ORDER BY ${isRoot} DESC, occurrences DESC LIMIT ${MOST_GROUPS}`;
}
