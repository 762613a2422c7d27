// Counts the messages by their sort: what the view's tests find in them, and whether they give a row.
import { ROW_COLUMN } from '../../../messages/message-source.js';
import type { Flow } from '../../../model/flow.js';
import { keyOf, type Path } from '../../../model/path.js';
import { findColumn } from '../../../model/table.js';
import { countOf, SLICE_SIZES, type Tally } from '../../../model/tally.js';
import { quoteList, quoteName, quoteString } from '../../../sql/quote.js';
import { familyOf, parseType } from '../../../sql/types.js';
import { opened } from '../../view/extraction.js';
import type { ReadTree } from '../../view/read-tree.js';
import type { Document } from '../../view/value.js';
import { valuesAt } from '../json-sql.js';
import { columnsIn, substitute } from '../rows/substitute.js';
import { type Scan, TALLY_COLUMNS, type TallyRow } from '../scan.js';
import type { Window } from '../window.js';
import { epochUnitOf } from './bounds.js';
import type { RowCounter, StandIns } from './given-rows.js';
import type { Repair } from './repairs.js';
import { type Tests, wholeLabels } from './tests.js';

/** A period is cut into steps, since a change and what it replaces have to be seen to meet. */
const STEPS_A_PERIOD = 12;
const STEPS = SLICE_SIZES.period * STEPS_A_PERIOD;
export const MOST_SORTS = 1000;
const MOST_KEYS = 5000;
/** Stands in for the number of a repair that gains nothing. */
const IN_VAIN = 255;

/** What a tested path holds, as one character. */
export const FORMS = { none: '-', blank: 'e', text: 't', number: 'n', bool: 'b', object: 'o', list: 'l' } as const;
/** Starts a label that some view's filter names. */
export const NAMED = '=';
export const BLANK_LABEL = '-';

/** The first field that looks as if it names the message's kind. A value with many digits is an id. */
const KIND_FIELD = /"(?:\w+_|[a-z]+)??(?:[tT]ype|[kK]ind|event|action|op)\\?"\s*:\s*\\?"([A-Za-z_.:/ -]{1,60}\d?)\\?"/;
/** Finds keys at any depth, in text that need not parse. */
const ANY_KEY = /"([A-Za-z_$@][A-Za-z_.$@-]{0,60}\d{0,2})\\*"\s*:/;

export interface Signature {
  readonly isTaken: boolean;
  /** It is no JSON object or list. */
  readonly isUnreadable: boolean;
  /** One of `FORMS` for each tested path. */
  readonly forms: string;
  /** A digest of the value of each compared expression, then of each epoch's unit, and last of the message's kind. */
  readonly labels: readonly string[];
}

export interface Counted {
  readonly tally: Tally;
  /** The count in each step of the window. */
  readonly steps: readonly number[];
}

export interface Sort extends Signature, Counted {
  readonly id: string;
  /** The repair after which these messages give more rows. */
  readonly repair: Repair | undefined;
  /** They are encoded twice or have a key respelled, and the view would leave them out all the same. */
  readonly isUnwanted: boolean;
  /** They lie beyond a bound of the filter, or are what it excludes. */
  readonly isRuledOut: boolean;
  /** They pass the filter, and a join leaves them out. */
  readonly isUnjoined: boolean;
}

/** A sort as the baseline has it. */
export const spell = ({ isUnreadable, forms, labels }: Signature): string =>
  [isUnreadable ? '!' : `.${forms}`, ...labels].join(' ');

/** All that the queries are made from. */
export interface Sorting {
  readonly scan: Scan;
  readonly flow: Pick<Flow, 'source' | 'intake'>;
  readonly window: Window;
  readonly document: Document;
  readonly tree: ReadTree;
  readonly tests: Tests;
  /** SQL for the config's discriminator. */
  readonly kind: string | null;
  /** The constants that any view of the source compares with. */
  readonly named: readonly string[];
  readonly rows: RowCounter;
  /** For a view that joins: SQL for the rows that a message would give without the join. */
  readonly rowsBeforeJoin: string | null;
  readonly repairs: readonly Repair[];
  /** The view can leave out some elements of a message and keep others. */
  readonly picksElements: boolean;
}

function formOf(path: Path, { document, tree }: Sorting): string {
  const { none, blank, text, number, bool, object, list } = FORMS;
  const byStart = `transform(substring(_drift_raw, 1, 1), ['', 'n', '"', 't', 'f', '{', '['], [${[none, none, text, bool, bool, object, list].map(quoteString)}], '${number}')`;
  return `arrayMap(_drift_raw -> if(_drift_raw IN ('""', '[]', '{}'), '${blank}', ${byStart}), [${valuesAt(document.sql, path, tree)}[1]])[1]`;
}

/** The source's columns with every repair applied. */
function repairedColumns({ flow: { source, intake }, document, repairs, tests }: Sorting): StandIns {
  const mended = new Map<string, string>();
  for (const { column = document.column, apply } of repairs)
    mended.set(column, apply(mended.get(column) ?? quoteName(column)));
  const tested = tests.terms.flatMap(({ columns }) => [...columns].flatMap((name) => findColumn(source, name) ?? []));
  const row = mended.get(ROW_COLUMN);
  // `JSONExtract` stands in for the parser of a typed table.
  if (row && intake.kind === 'parsed')
    return new Map(
      tested.map(({ name, type }) => [name, `JSONExtract(${row}, ${quoteString(name)}, ${quoteString(type)})`]),
    );
  const derived = tested
    .filter(({ defaultExpression }) => columnsIn(source, defaultExpression).some(({ name }) => mended.has(name)))
    .map(({ name, type, defaultExpression }) => {
      const value = substitute(
        defaultExpression,
        source,
        (column) => mended.get(column.name) ?? quoteName(column.name),
      );
      return [name, `_CAST(${value}, ${quoteString(type)})`] as const;
    });
  return new Map([...mended, ...derived]);
}

/** The repairs that can be made on this source's columns. */
export function feasible(repairs: readonly Repair[], { source }: Sorting['flow'], document: Document): Repair[] {
  return repairs.filter(({ column = document.column }) => {
    const type =
      findColumn(source, column)?.type ?? (column === ROW_COLUMN || column === '_topic' ? 'String' : 'Nothing');
    return familyOf(parseType(type)) === 'string';
  });
}

/** SQL for the number of the repair that a message needs, from 1. */
function repairOf(sorting: Sorting): string {
  const { repairs, document, rows, picksElements } = sorting;
  const standIns = repairedColumns(sorting);
  if (standIns.size === 0) return '0';
  const branches = repairs.map(({ column = document.column, applies, apply }, index) => {
    const text = `ifNull(${quoteName(column)}, '')`;
    return `${applies(text)} AND ${apply(text)} != ${text}, ${index + 1}`;
  });
  const needed = `if(${picksElements ? 1 : '_drift_rows = 0'}, multiIf(${branches.join(', ')}, 0), 0) AS _drift_needed`;
  const telling = repairs.flatMap(({ cause }, index) =>
    cause === 'renamed' || cause === 'encoded-twice' ? index + 1 : [],
  );
  return `multiIf((${needed}) > 0 AND ${rows(standIns)} > _drift_rows, _drift_needed,
    _drift_rows = 0 AND _drift_needed IN (${[IN_VAIN, ...telling]}), ${IN_VAIN}, 0)`;
}

/** A row a message, with its sort. */
function sortedMessages(sorting: Sorting): string {
  const { scan, window, document, tree, tests, kind, rows, rowsBeforeJoin } = sorting;
  const subjects = wholeLabels(tests.labels).map(({ subject }) => subject.sql);
  const units = tests.epochs.map((path) => epochUnitOf(`${valuesAt(document.sql, path, tree)}[1]`));
  const labels = [...subjects, ...units, kind ?? `extract(${document.sql}, ${quoteString(KIND_FIELD.source)})`].map(
    (sql) => `substring(ifNull(toString(${sql}), ''), 1, 200)`,
  );
  const forms = tests.paths.map(({ path }) => formOf(path, sorting));
  const step = `intDiv(greatest(toInt64(${scan.time}) - ${window.start}, 0) * ${STEPS_A_PERIOD}, ${window.periodSeconds})`;
  return scan.select(`${scan.placeItems}, toUInt16(least(${step}, ${STEPS - 1})) AS _drift_step, ${rows()} AS _drift_rows,
    toUInt8(_drift_rows > 0) AS _drift_taken, toUInt8(${repairOf(sorting)}) AS _drift_repair,
    toUInt8(_drift_rows = 0 AND JSONType(${document.sql}) NOT IN ('Object', 'Array')) AS _drift_unreadable,
    toUInt8(_drift_rows = 0 AND ${tests.ruledOut}) AS _drift_ruled_out,
    toUInt8(_drift_rows = 0 AND ${rowsBeforeJoin ?? 0} > 0) AS _drift_unjoined,
    concat(${["''", "''", ...forms].join(', ')}) AS _drift_forms, CAST([${labels.join(', ')}], 'Array(String)') AS _drift_labels,
    cityHash64(_drift_taken, _drift_ruled_out, _drift_unjoined, _drift_repair, _drift_unreadable, _drift_forms, _drift_labels) AS _drift_sort, ${document.sql} AS _drift_text`);
}

interface CountedRow extends TallyRow {
  readonly steps: readonly [readonly number[], readonly (number | string)[]];
}

/** `items` for the `most` commonest groups of `from`, with the columns of a `CountedRow`. */
function countedBy(scan: Scan, groups: string, items: string, from: string, most: number): string {
  const byStep = `SELECT ${groups}, _drift_slice, _drift_step, ${scan.sliceAggregates('count()', 'toValidUTF8(_drift_text)')}
    FROM ${from} GROUP BY ${groups}, _drift_slice, _drift_step`;
  return `SELECT toString(_drift_sort) AS id, ${items}, sumMap([_drift_step], [_drift_count]) AS steps, ${TALLY_COLUMNS}
    FROM (${byStep}) GROUP BY ${groups} ORDER BY sum(_drift_count) DESC LIMIT ${most}`;
}

function countedFrom(scan: Scan, row: CountedRow): Counted {
  const steps = new Array<number>(STEPS).fill(0);
  for (const [index, step] of row.steps[0].entries()) steps[step] = Number(row.steps[1][index]);
  return { tally: scan.tallyFrom(row), steps };
}

interface SortRow extends CountedRow {
  readonly id: string;
  readonly nth: number;
  readonly taken: number;
  readonly ruledOut: number;
  readonly unjoined: number;
  readonly unreadable: number;
  readonly repair: number;
  readonly forms: string;
  readonly labels: readonly string[];
}

function sortsQuery(sorting: Sorting, nth: number): string {
  const digest = `multiIf(_drift_v IN ('', '0'), '${BLANK_LABEL}',
    concat(if(has([${quoteList(['', ...sorting.named])}], _drift_v), '${NAMED}', ''), lower(substring(hex(SHA256(_drift_v)), 1, 12))))`;
  const counted = countedBy(
    sorting.scan,
    '_drift_sort, _drift_taken, _drift_ruled_out, _drift_unjoined, _drift_repair, _drift_unreadable, _drift_forms, _drift_labels',
    `_drift_taken AS taken, _drift_ruled_out AS ruledOut, _drift_unjoined AS unjoined, _drift_repair AS repair,
      _drift_unreadable AS unreadable, _drift_forms AS forms, arrayMap(_drift_v -> ${digest}, _drift_labels) AS labels`,
    `(${sortedMessages(sorting)})`,
    MOST_SORTS,
  );
  return `SELECT ${nth} AS nth, * FROM (${counted})`;
}

/** The commonest sorts of each set of messages, in one query. No value leaves the server but an example that was asked for. */
export async function countSorts(...sortings: readonly [Sorting, ...Sorting[]]): Promise<Sort[][]> {
  const [{ scan, repairs }] = sortings;
  const rows = await scan.rows<SortRow>(`SELECT * FROM (${sortings.map(sortsQuery).join(' UNION ALL ')})`);
  const sortOf = ({ id, forms, labels, ...row }: SortRow): Sort => ({
    ...{ id, forms, labels, isTaken: row.taken > 0, isUnreadable: row.unreadable > 0, repair: repairs[row.repair - 1] },
    ...{ isUnwanted: row.repair === IN_VAIN, isRuledOut: row.ruledOut > 0, isUnjoined: row.unjoined > 0 },
    ...countedFrom(scan, row),
  });
  const commonestFirst = (left: Sort, right: Sort): number => countOf(right.tally) - countOf(left.tally);
  return sortings.map((_, index) =>
    rows
      .filter(({ nth }) => nth === index)
      .map(sortOf)
      .sort(commonestFirst),
  );
}

/** The messages of one sort that have a key. */
export interface KeyCount extends Counted {
  readonly sort: string;
  readonly key: string;
}

/** SQL for the keys that could stand in for the path's. One that holds an object can only where the view reads into one. */
function keysBeside(path: Path, tree: ReadTree): string {
  const takesObject = tree.at(path).some(({ expects }) => expects === 'object');
  const members = `JSONExtractKeysAndValuesRaw(${opened('_drift_p')})`;
  const fitting = `arrayFilter(_drift_m -> startsWith(_drift_m.2, '{') = ${Number(takesObject)}, ${members})`;
  return `arrayFlatten(arrayMap(_drift_p -> tupleElement(${fitting}, 1), ${valuesAt('_drift_text', path.slice(0, -1), tree)}))`;
}

/** Counts the keys of these sorts: those beside `path`, or with no path all that a message has. */
export async function countKeys(sorting: Sorting, sorts: readonly Sort[], path?: Path): Promise<KeyCount[]> {
  const { scan, tree } = sorting;
  const keys = path ? keysBeside(path, tree) : `extractAll(_drift_text, ${quoteString(ANY_KEY.source)})`;
  const from = `(SELECT *, arrayJoin(arrayDistinct(${keys})) AS _drift_key FROM (${sortedMessages(sorting)})
    WHERE toString(_drift_sort) IN (${quoteList(sorts.map(({ id }) => id))}))`;
  const rows = await scan.rows<CountedRow & { id: string; name: string }>(
    countedBy(scan, '_drift_sort, _drift_key', 'toValidUTF8(_drift_key) AS name', from, MOST_KEYS),
  );
  return rows.map((row) => ({ sort: row.id, key: row.name, ...countedFrom(scan, row) }));
}

export const lastKeyOf = (path: Path): string => keyOf(path.at(-1) ?? '');
