// The profile's query. Each level opens the objects and arrays of the one above; then all values are grouped by
// (path, kind). A path is known by a hash, so that no path is spelled out for each value.
import { ANY_KEY, ELEMENTS, keyOf, type Path } from '../model/path.js';
import { KINDS, type Kind } from '../model/profile.js';
import { quoteString } from '../sql/quote.js';
import { PLACE_NAMES, type Scan, TALLY_COLUMNS, type TallyRow } from './scan.js';

/** An object whose keys are data. Its keys become `*`, all but those in `keep`. */
export interface MapSpec {
  readonly path: Path;
  readonly keep: readonly string[];
}

/** A test for messages that hold nothing of interest, and what to count about those in place of descending. */
export interface Gate {
  readonly condition: string;
  readonly counters: readonly { readonly path: Path; readonly kind: Kind; readonly condition: string }[];
}

export interface Descent {
  /** SQL for the JSON text. */
  readonly document: string;
  readonly depth: number;
  readonly maps: readonly MapSpec[];
  /** Look for no more maps. */
  readonly hasAllMaps?: boolean;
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
  readonly gate?: Gate;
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
  readonly longest: number;
  /** In a detailed profile, about where the key stands in a message. */
  readonly rank: number;
  /** The rest is filled for the root only. */
  readonly unparsed: number;
  readonly firsts: readonly [unknown, readonly number[]];
  readonly lasts: readonly [unknown, readonly number[]];
  readonly gated: readonly (readonly [slice: number, counters: readonly (number | string)[]])[];
}

/** The most (path, kind) pairs that a profile holds. */
export const MOST_GROUPS = 20_000;
/** Bounds the server's memory where every message brings keys of its own. */
const BUCKETS = 2 ** 18;
export const ROOT_ID = '0';

const ROOT = `toUInt64(${ROOT_ID})`;
const WILDCARD_SALT: Readonly<Record<string, string>> = { [ELEMENTS]: 'toUInt8(1)', [ANY_KEY]: 'toUInt8(2)' };
const childId = (parent: string, segment: string): string =>
  `cityHash64(${parent}, ${WILDCARD_SALT[segment] ?? quoteString(keyOf(segment))})`;
const idOf = (path: Path): string => path.reduce(childId, ROOT);
const isAmong = (id: string, paths: readonly Path[]): string => `${id} IN (${paths.map(idOf).join(', ')})`;
const code = (kind: Kind): number => KINDS.indexOf(kind);

const TIMESTAMP = quoteString(String.raw`^"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d{1,9})?)?(Z|[+-]\d\d(:?\d\d)?)?"$`);
const DATE = quoteString(String.raw`^"\d{4}-\d\d-\d\d"$`);
const LONG_INTEGER = quoteString(String.raw`([:,\[]-?\d{19,})([,\]}])`);

function kindOf(raw: string, isDetailed: boolean): string {
  const byFirst: readonly (readonly [string, Kind])[] = [
    ['\0', 'invalid'],
    ['n', 'null'],
    ['t', 'bool'],
    ['f', 'bool'],
    ['-', 'negative'],
    ['"', 'string'],
    ['{', 'object'],
    ['[', 'array'],
    ['g', 'gated'],
  ];
  const rough = `transform(ascii(${raw}), [${byFirst.map(([char]) => char.charCodeAt(0))}], [${byFirst.map(([, kind]) => code(kind))}], ${code('integer')})`;
  const is = (kind: Kind): string => `_drift_rough = ${code(kind)}`;
  const strings = `${is('string')} AND match(${raw}, ${TIMESTAMP}), ${code('timestamp')}, ${is('string')} AND match(${raw}, ${DATE}), ${code('date')},`;
  return `multiIf(
    ((${rough} AS _drift_rough) = ${code('integer')} OR ${is('negative')}) AND position(${raw}, '.') + position(${raw}, 'e') > 0, ${code('float')},
    ${is('integer')} AND (length(${raw}) > 19 OR length(${raw}) = 19 AND ${raw} > '9223372036854775807'), ${code('huge')},
    ${isDetailed ? strings : ''}
    _drift_rough + ((${is('object')} OR ${is('array')}) AND length(${raw}) = 2))`;
}

/** SQL for one value of a level: (id, parent's id, key, JSON text). */
function entry({ maps, embedded }: Descent, level: number, parent: string, key: string | null, raw: string): string {
  const here = maps.filter(({ path }) => path.length === level - 1);
  const kept = here.flatMap(({ path, keep }) => keep.map((segment) => [...path, segment]));
  const keyed = `cityHash64(${parent}, ${key})`;
  const isData = [
    isAmong(
      parent,
      here.map(({ path }) => path),
    ),
    ...(kept.length > 0 ? [`NOT ${isAmong(keyed, kept)}`] : []),
  ];
  const id =
    key === null
      ? childId(parent, ELEMENTS)
      : here.length > 0
        ? `if(${isData.join(' AND ')}, ${childId(parent, ANY_KEY)}, ${keyed})`
        : keyed;
  const strings = embedded.filter((path) => path.length === level);
  const text = strings.length > 0 ? `if(${isAmong(id, strings)}, ${openedString(raw)}, ${raw})` : raw;
  return `(${id}, ${parent}, ${key ?? "''"}, ${text})`;
}

function openedString(raw: string): string {
  const inner = `JSONExtractRaw(JSONExtractString(${raw}))`;
  return `multiIf(${raw} = '""', 'null', startsWith(${raw}, '"') AND ascii(${inner}) IN (91, 123), ${inner}, ${raw})`;
}

const members = (descent: Descent, level: number, parent: string, pairs: string): string =>
  `arrayMap((_drift_k, _drift_r) -> ${entry(descent, level, parent, '_drift_k', '_drift_r')}, (${pairs}).1, (${pairs}).2)`;

const elements = (descent: Descent, level: number, parent: string, raw: string): string =>
  `arrayMap(_drift_r -> ${entry(descent, level, parent, null, '_drift_r')}, JSONExtractArrayRaw(${raw}))`;

/** The select items that make level `level` from the one above. */
function nextLevel(descent: Descent, level: number): string {
  const closed = descent.closed.filter((path) => path.length === level - 1);
  const widened = (text: string): string => `replaceRegexpAll(${text}, ${LONG_INTEGER}, '\\\\1.0\\\\2')`;
  const raw = descent.mendsNumbers
    ? `if(isValidJSON(_drift_t), _drift_t, ${widened(widened('_drift_t'))})`
    : '_drift_t';
  const open = (name: string, bracket: string, children: string): string => {
    const isOpen = closed.length > 0 ? ` AND NOT ${isAmong('_drift_c.1', closed)}` : '';
    const parents = `arrayFilter(_drift_c -> startsWith(_drift_c.4, '${bracket}') AND length(_drift_c.4) > 2${isOpen}, _drift_l${level - 1})`;
    return `arrayMap((_drift_p, _drift_t) -> ${children}, (${parents} AS ${name}_in).1, ${name}_in.4) AS ${name}`;
  };
  const [objects, arrays] = [`_drift_o${level}`, `_drift_a${level}`];
  return `arrayConcat(
      arrayFlatten(${open(objects, '{', members(descent, level, '_drift_p', `JSONExtractKeysAndValuesRaw(${raw})`))}),
      arrayFlatten(${open(arrays, '[', elements(descent, level, '_drift_p', raw))})) AS _drift_l${level},
    _drift_u${level - 1} OR arrayExists(_drift_c -> empty(_drift_c), ${objects}) OR arrayExists(_drift_c -> empty(_drift_c), ${arrays}) AS _drift_u${level}`;
}

function firstLevel(scan: Scan, descent: Descent): string {
  const { document, gate, embedded, limit } = descent;
  const text = embedded.some((path) => path.length === 0) ? openedString('_drift_message') : '_drift_message';
  const counters = gate?.counters.map(({ condition }) => `toUInt8(${condition})`) ?? [];
  const messages = scan.select(
    `${scan.placeItems}, ${document} AS _drift_message, ${gate?.condition ?? '0'} AS _drift_isGated,
    if(_drift_isGated, [${['1', ...counters].join(', ')}], []) AS _drift_counters`,
    limit ? `LIMIT ${limit}` : '',
  );
  // Only a message with no key is parsed again, to tell a list from a scalar and from invalid text.
  return `SELECT ${PLACE_NAMES}, _drift_counters, 0 AS _drift_u1,
    multiIf(_drift_isGated, 'g', notEmpty(_drift_pairs), '{ }', JSONExtractRaw(if(empty(_drift_pairs), _drift_text, '')) AS _drift_other) AS _drift_root,
    arrayConcat(${members(descent, 1, ROOT, '_drift_pairs')}, ${elements(descent, 1, ROOT, "if(startsWith(_drift_other, '['), _drift_text, '')")}) AS _drift_l1
  FROM (SELECT ${PLACE_NAMES}, _drift_isGated, _drift_counters, ${gate ? `if(_drift_isGated, '', ${text})` : text} AS _drift_text,
    JSONExtractKeysAndValuesRaw(_drift_text) AS _drift_pairs FROM (${messages}))`;
}

export function descentQuery(scan: Scan, descent: Descent): string {
  const { depth, apart, isDetailed, gate } = descent;
  const levels = (count: number): string =>
    Array.from({ length: count }, (_, index) => `_drift_l${index + 1}`).join(', ');
  let query = firstLevel(scan, descent);
  for (let level = 2; level <= depth; level++) {
    query = `SELECT ${PLACE_NAMES}, _drift_counters, _drift_root, ${levels(level - 1)}, ${nextLevel(descent, level)} FROM (${query})`;
  }
  const values = `SELECT ${PLACE_NAMES}, _drift_counters, _drift_u${depth} AS _drift_unparsed,
    arrayConcat([(${ROOT}, ${ROOT}, '', _drift_root)], ${levels(depth)}) AS _drift_values FROM (${query})`;
  const isApart = `_drift_id IN (${[ROOT_ID, ...apart].join(', ')})`;
  const fraction = `if(_drift_kind = ${code('timestamp')}, length(extract(_drift_raw, '\\\\.(\\\\d+)')), length(_drift_raw))`;
  const bySlice = `SELECT if(${isApart}, _drift_id, _drift_id % ${BUCKETS} + 1) AS _drift_bucket,
      toUInt8(${kindOf('_drift_raw', isDetailed)}) AS _drift_kind, _drift_slice,
      min(_drift_id) AS _drift_least, max(_drift_id) AS _drift_most, any(_drift_parent) AS _drift_above, any(_drift_key) AS _drift_name,
      count() AS _drift_occurrences, max(${isDetailed ? fraction : 'length(_drift_raw)'}) AS _drift_longest,
      ${isDetailed ? 'sum(_drift_index)' : '0'} AS _drift_indexes, max(_drift_unparsed) AS _drift_failed, ${gate ? 'sumForEach(_drift_counters)' : 'emptyArrayUInt64()'} AS _drift_sums,
      ${scan.sliceAggregates('countIf(_drift_nth = 1)', '_drift_raw')}
    FROM (${values}) ARRAY JOIN _drift_values.1 AS _drift_id, _drift_values.2 AS _drift_parent, _drift_values.3 AS _drift_key,
      _drift_values.4 AS _drift_raw, arrayEnumerateUniq(_drift_values.1) AS _drift_nth${isDetailed ? ', arrayEnumerate(_drift_values) AS _drift_index' : ''}
    GROUP BY _drift_bucket, _drift_kind, _drift_slice`;
  const isRoot = `_drift_bucket = ${ROOT_ID}`;
  const wildcards = [ELEMENTS, ANY_KEY].map(
    (segment) => `min(_drift_least) = ${childId('any(_drift_above)', segment)}, '${segment}'`,
  );
  return `SELECT toString(min(_drift_least)) AS id, toString(max(_drift_most)) AS otherId, toString(any(_drift_above)) AS parent,
      multiIf(${wildcards.join(', ')}, '') AS wildcard, if(wildcard = '', any(_drift_name), '') AS \`key\`, _drift_kind AS kind,
      toFloat64(sum(_drift_occurrences)) AS occurrences, toFloat64(max(_drift_longest)) AS longest, max(_drift_failed) AS unparsed,
      sum(_drift_indexes) / occurrences AS \`rank\`,
      minMapIf([_drift_slice], [_drift_first], ${isRoot}) AS firsts, maxMapIf([_drift_slice], [_drift_last], ${isRoot}) AS lasts,
      groupArrayIf((toFloat64(_drift_slice), _drift_sums), notEmpty(_drift_sums)) AS gated, ${TALLY_COLUMNS}
    FROM (${bySlice}) GROUP BY _drift_bucket, _drift_kind ORDER BY ${isRoot} DESC, occurrences DESC LIMIT ${MOST_GROUPS}`;
}
