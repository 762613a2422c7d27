// How the rows of a table add up: which of them form a group, and what each column makes of a group's values.
// A view fires once for each inserted block, so its rows can be compared with a replay only after they are added up.
import { columnsIn } from '../check/measure/rows/substitute.js';
import type { Output, ViewReading } from '../check/view/read-view.js';
import { callsIn, effective, isAggregate, type Term } from '../check/view/term.js';
import { type Column, findColumn, storedColumns, type Table } from '../model/table.js';
import { keyParts } from '../sql/definition.js';
import { quoteName } from '../sql/quote.js';
import { familyOf, isNumeric, isTemporal, parseType } from '../sql/types.js';
import { namesOf, without } from './columns.js';
import { type BoundedColumn, boundedColumns } from './misfits.js';
import { Refusal } from './refusal.js';
import type { Storage } from './storage.js';

/** A column whose values an aggregate function combines. */
export interface Measure {
  readonly column: Column;
  /** As in `sum` or `quantiles(0.5, 0.9)`. */
  readonly aggregate: string;
  /** The column holds the function's states, and not its results. */
  readonly isState: boolean;
}

export interface Merging extends Storage {
  /** Expressions over the table's columns, in which the rows of a group agree. */
  readonly keys: readonly string[];
  /** A row gives the same key each time, which one from a dictionary or a join need not. */
  readonly hasSteadyKeys: boolean;
  readonly measures: readonly Measure[];
  /** The columns by which two groups are known to be made of the same rows. */
  readonly compared: readonly Column[];
  /** They say when the row was made, or are random, so no replay gives them again. */
  readonly stamps: readonly Column[];
  readonly bounded: readonly BoundedColumn[];
  /** Nothing adds up: a group is a number of equal rows. */
  readonly countsRows: boolean;
  /** A time among the keys, by which the groups of some days can be told from the rest. */
  readonly timeKey: Column | undefined;
}

const STAMP = /^(now|today|yesterday|UTCTimestamp|rand|generate|rowNumber|blockNumber)/i;
export const ADDITIVE = /^(count|sum|sumWithOverflow)(If)?$/;
/** These give one result in whatever order the rows come, but for the last digits of a float. */
const ORDERLESS = /^(count|sum|min|max|avg|uniq|groupBit|var|stddev|(quantiles?|median)Exact)/;

/** The columns that the view fills. ClickHouse discards an output that is named after a MATERIALIZED or ALIAS column. */
export const fedColumns = ({ columns }: Table, outputs: readonly Output[]): Column[] =>
  columns.filter(
    ({ name, defaultKind }) =>
      outputs.some((one) => one.name === name && !one.isDefault) &&
      defaultKind !== 'MATERIALIZED' &&
      defaultKind !== 'ALIAS',
  );

/** These columns, and those of the candidates whose default is made from them. */
export function withFollowers(table: Table, columns: readonly Column[], candidates: readonly Column[]): Column[] {
  const found = new Set(columns);
  for (const input of found)
    for (const one of candidates) if (columnsIn(table, one.defaultExpression).includes(input)) found.add(one);
  return [...found];
}

function stampsOf(table: Table, outputs: readonly Output[]): Column[] {
  const fed = fedColumns(table, outputs);
  const isStamp = (column: Column): boolean =>
    fed.includes(column)
      ? outputs.some(({ name, term }) => name === column.name && callsIn(term).some((call) => STAMP.test(call.name)))
      : (column.defaultExpression.match(/\w+(?=\()/g) ?? []).some((name) => STAMP.test(name));
  return withFollowers(table, table.columns.filter(isStamp), without(table.columns, fed));
}

/** The measure that a column's type declares. */
function declaredMeasure(column: Column): Measure | null {
  const type = parseType(column.type);
  if (type.kind !== 'scalar' || !type.name.endsWith('AggregateFunction')) return null;
  // A state's type can start with the number of its version.
  const aggregate = type.args.find((argument) => !/^\d+$/.test(argument)) ?? '';
  return { column, aggregate, isState: type.name === 'AggregateFunction' };
}

const sumOf = (column: Column): Measure => ({ column, aggregate: 'sumWithOverflow', isState: false });

function measuresOfEngine({ table, engine }: Storage, candidates: readonly Column[]): Measure[] {
  const isSumming = engine.name === 'SummingMergeTree';
  const nested = isSumming && candidates.find(({ name }) => /Map\./.test(name));
  if (nested)
    throw new Refusal(`it sums the nested column ${nested.name}, which drift cannot compare. Fill it anew by hand`);
  const listed = columnsIn(table, ...engine.args.map(({ text }) => text));
  return candidates.flatMap((column) => {
    const type = parseType(column.type);
    const isSummed = (isNumeric(type) || familyOf(type) === 'bool') && (listed.length === 0 || listed.includes(column));
    return declaredMeasure(column) ?? (isSumming && isSummed ? sumOf(column) : []);
  });
}

const hasAggregate = (term: Term): boolean => callsIn(term).some(({ name }) => isAggregate(name));

/** A plain table holds a row for each group and block, and its readers add those up as the view's function says. */
function measureOfOutput(column: Column, term: Term): Measure {
  const declared = declaredMeasure(column);
  if (declared) return declared;
  const call = effective(term);
  const [name, [first]] = call.kind === 'call' ? [call.name, call.args] : ['', []];
  if (first && /^(to(U?Int|Float)\d+|_?CAST)$/.test(name)) return measureOfOutput(column, first);
  if (ADDITIVE.test(name.replace(/^[A-Z]+$/, (upper) => upper.toLowerCase()))) return sumOf(column);
  const aggregate = /^(min|max|any|anyLast)(If)?$/.exec(name)?.[1];
  if (aggregate) return { column, aggregate, isState: false };
  throw new Refusal(`it holds a result of ${column.name} for each inserted block, and those do not add up`);
}

/** Throws a `Refusal` where the rows that these views give cannot be added up. */
export function mergingOf(storage: Storage, readings: readonly ViewReading[]): Merging {
  const { table, engine, replacing } = storage;
  const outputs = readings.flatMap((reading) => reading.outputs);
  const stamps = stampsOf(table, outputs);
  const columns = without(storedColumns(table), stamps);
  const isPlain = engine.name === 'MergeTree';
  let keys = [table.partitionKey, isPlain ? '' : table.sortingKey].flatMap(keyParts);
  const stamped = columnsIn(table, ...keys).find((one) => stamps.includes(one));
  if (stamped) throw new Refusal(`its key has ${stamped.name}, which a replay gives other values, as now() does`);

  let measures: Measure[] = [];
  if (isPlain) {
    measures = columns.flatMap((column) => {
      const output = outputs.find(({ name, term }) => name === column.name && hasAggregate(term));
      return output ? measureOfOutput(column, output.term) : [];
    });
    const totals = withFollowers(
      table,
      measures.map(({ column }) => column),
      without(columns, fedColumns(table, outputs)),
    );
    keys = without(columns, totals).map(({ name }) => quoteName(name));
    if (columnsIn(table, table.partitionKey).some((one) => totals.includes(one)))
      throw new Refusal('it is partitioned by a total, which differs from block to block');
  } else if (!replacing) measures = measuresOfEngine(storage, without(columns, columnsIn(table, ...keys)));

  // A count or a sum vouches for the rows of a group, so results that depend on the order of the rows need not agree.
  const isVouched = measures.some(({ aggregate }) => ADDITIVE.test(aggregate));
  const compared = measures.filter(({ aggregate }) => !isVouched || ORDERLESS.test(aggregate));
  const times = keys.flatMap((key) => keyColumn(table, key) ?? []).filter(({ type }) => isTemporal(parseType(type)));
  const keyNames = namesOf(columnsIn(table, ...keys));
  return {
    ...storage,
    keys: [...new Set(keys)],
    hasSteadyKeys: outputs.every(({ name, term }) => term.isDeterministic || !keyNames.includes(name)),
    measures,
    compared: replacing ? without(columns, columnsIn(table, ...keys)) : compared.map(({ column }) => column),
    stamps,
    bounded: boundedColumns(without(fedColumns(table, outputs), stamps), outputs),
    countsRows: isPlain && measures.length === 0,
    timeKey: times.find(({ inPartitionKey }) => inPartitionKey) ?? times[0],
  };
}

/** The column that a key is, where it is no expression. */
export const keyColumn = (table: Table, key: string): Column | undefined =>
  findColumn(table, key) ?? table.columns.find(({ name }) => quoteName(name) === key);
