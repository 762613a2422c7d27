// Adds up the rows of several sides, such as the stored rows and a replay, and puts each group's totals side by side.
import { hashOf, wideHashOf } from '../check/measure/rows/same-row.js';
import { columnsIn, substitute } from '../check/measure/rows/substitute.js';
import type { Column, TableName } from '../model/table.js';
import { storedColumns } from '../model/table.js';
import { quoteString, quoteTable } from '../sql/quote.js';
import { castTo, typed, type Values, without } from './columns.js';
import { keyColumn, type Merging } from './merging.js';
import { asNumber, type BoundedColumn, differsFrom } from './misfits.js';
import { type Condition, where } from './replay.js';
import { aliasOf, itemsOf, pastOwnTtl, STORED_AGE, storedValue, unexpired } from './rows.js';
import { partitionIdOf } from './storage.js';

/** What the table holds, what its view gave before the backfill, and what it gives after it. */
export type SideName = 'stored' | 'old' | 'new';

export interface GroupSide {
  readonly name: SideName;
  readonly from: string;
  readonly values: Values;
  /** For `Merging.bounded`: what the view gives, before it is converted to the column's type. */
  readonly given?: Values | undefined;
  readonly filter: readonly Condition[];
}

export const storedSide = (table: TableName, filter: readonly Condition[]): GroupSide => ({
  name: 'stored',
  from: quoteTable(table),
  values: storedValue,
  filter,
});

export interface Grouping {
  readonly merging: Merging;
  readonly sides: readonly GroupSide[];
  /** The columns that can differ between the old and the new side. */
  readonly changing: readonly Column[];
  /** SQL for whether the result keeps a column's stored value, given that value as text. */
  readonly keeps: (column: Column, stored: string) => string;
}

/** SQL for the number that stands for a row's group. */
export const groupKeyOf = ({ table }: Merging, values: Values, keys: readonly string[]): string =>
  wideHashOf(
    keys.map((key) => ({ sql: substitute(key, table, values), type: keyColumn(table, key)?.type ?? 'UInt64' })),
  );

/** SQL for the number of a row's day, or zero where the table has no time among its keys. */
export const dayOf = ({ timeKey }: Merging, values: Values): string =>
  timeKey ? `ifNull(toUInt16(toDate(${values(timeKey)})), 0)` : '0';

const measureOf = ({ measures }: Merging, column: Column) => measures.find((one) => one.column === column);

/** SQL for what the engine makes of a group's values in this column. */
function mergeOf({ merging, changing }: Grouping, column: Column, value: Values): string {
  const { aggregate = 'any', isState = false } = measureOf(merging, column) ?? {};
  if (isState) return castTo(`${aggregate.replace(/^\w+/, '$&MergeState')}(${value(column)})`, column);
  if (merging.replacing) {
    // A replay does not know which of two equal versions came last, but it takes the same one on both sides.
    const { version } = merging.replacing;
    const steady = hashOf(typed(without(merging.compared, changing), value));
    const order = [version && !merging.stamps.includes(version) ? value(version) : 0, 'age', steady];
    return `argMax(tuple(${value(column)}), (${order.join(', ')})).1`;
  }
  if (aggregate === 'anyLast') return `argMax(${value(column)}, age)`;
  if (aggregate === 'any') return `argMin(tuple(${value(column)}), age).1`;
  return castTo(`${aggregate}(${value(column)})`, column);
}

function textOf(merging: Merging, column: Column, merged: string): string {
  const { aggregate = '', isState = false } = measureOf(merging, column) ?? {};
  const result = isState ? `finalizeAggregation(${merged})` : merged;
  return `ifNull(toString(${/^group(Uniq)?Array/.test(aggregate) ? `arraySort(${result})` : result}), '')`;
}

/** SQL for whether a value's text is what an empty group, or a column that nothing fed, would have. */
export const isBlankText = (text: string): string =>
  `(${text} IN ('', '0', 'false', 'nan', '[]', '{}') OR match(${text}, '^1970-01-01( 00:00:00[.0]*)?$'))`;

/** SQL for a column's total on one side of a group, as text. It is empty where that side has no such group. */
export const totalOf = ({ table }: Merging, side: SideName, column: Column): string => aliasOf(table, column, side);

/** SQL for a column's value in the row that takes the group's place. */
export const resultOf = ({ table }: Merging, column: Column): string => aliasOf(table, column, 'result');

/** The last digits of a sum of floats depend on the order in which they were added. */
export function isSameTotal(merging: Merging, column: Column, [left, right]: readonly [SideName, SideName]): string {
  const [one, other] = [left, right].map((side) => totalOf(merging, side, column));
  const { aggregate = '' } = measureOf(merging, column) ?? {};
  if (!/^(avg|var|stddev)/.test(aggregate) && !(aggregate.startsWith('sum') && column.type.includes('Float')))
    return `${one} = ${other}`;
  const [x, y] = [one, other].map((text) => `toFloat64OrNull(${text})`);
  const tolerance = /^(Nullable\()?Float32/.test(column.type) ? 1e-4 : 1e-10;
  return `(${one} = ${other} OR ifNull(abs(${x} - ${y}) <= ${tolerance} * greatest(abs(${x}), abs(${y}), 1), 0))`;
}

/** SQL for whether two sides agree on a group, going by these columns. */
export function isSameGroup(
  merging: Merging,
  columns: readonly Column[],
  sides: readonly [SideName, SideName],
): string {
  const totals = columns.map((column) => isSameTotal(merging, column, sides));
  return `(${sides[0]}_rows = ${sides[1]}_rows AND (${sides[0]}_rows = 0 OR ${totals.join(' AND ') || 1}))`;
}

/** The columns that have a `totalOf`: all but the stamps and the keys. */
export function totalColumns({ table, keys, stamps }: Merging): Column[] {
  return without(storedColumns(table), stamps, columnsIn(table, ...keys));
}

/** SQL for how many rows a group comes to. A SummingMergeTree removes one whose sums are all zero. */
function rowsOfGroup({ countsRows, engine, measures }: Merging, merged: Values): string {
  if (countsRows) return 'count()';
  const dropsZeros =
    engine.name === 'SummingMergeTree' && measures.every(({ column }) => !column.type.includes('Aggregate'));
  const sums = dropsZeros ? measures.map(({ column }) => `ifNull(${merged(column)} != 0, 0)`) : [];
  return `toUInt64(${sums.join(' OR ') || 1})`;
}

/** SQL for the names of the columns that cannot hold a group's values, or their sum. */
function misfitsOf(merging: Merging, value: Values, merged: Values): string {
  const names = merging.bounded.map((one) => {
    const { column } = one;
    const isSum = one.gauge === 'number' && measureOf(merging, column)?.aggregate.startsWith('sum');
    const ofRows = `max(${differsFrom(one, value(column), givenOf(merging, one))})`;
    const ofSum = isSum ? ` OR ${differsFrom(one, merged(column), `sum(toFloat64(${value(column)}))`)}` : '';
    return `if(${ofRows}${ofSum}, ${quoteString(column.name)}, '')`;
  });
  return `arrayFilter(misfit -> misfit != '', [${["''", ...names].join(', ')}])`;
}

/** SQL for what a side's view gives a column, as text. It is empty where the column's own TTL has reset the value. */
function givenWithinTtl(merging: Merging, { given, values }: GroupSide, { column }: BoundedColumn): string {
  if (!given) return "''";
  const isDue = pastOwnTtl(merging, values)(column);
  return isDue ? `if(${isDue}, '', ${given(column)})` : given(column);
}

const givenOf = ({ table }: Merging, { column }: BoundedColumn): string => aliasOf(table, column, 'given');

/**
 * A row for each group by these keys, with its `totalOf` and `resultOf` each column, and:
 * - `group_key`, `partition_id`, `day`, and `steady_key` for its keys without the changing ones
 * - `misfits`, the columns that would not hold its stored or its new values as one row
 * - `stored_rows`, `old_rows` and `new_rows`, for the sides that are given
 */
export function groupsOf(grouping: Grouping, keys = grouping.merging.keys): string {
  const { merging, sides, changing, keeps } = grouping;
  const { table } = merging;
  const columns = storedColumns(table);
  const value: Values = (column) => aliasOf(table, column);
  const merged: Values = (column) => aliasOf(table, column, 'merged');
  const rows = sides.map((side) => {
    const { name, from, values, filter } = side;
    const age = name === 'stored' ? STORED_AGE : ['toInt64(0)', 'toUInt64(0)'];
    const items = [
      `materialize('${name}') AS _drift_side`,
      `(${age.join(', ')}) AS _drift_age`,
      ...itemsOf(merging, columns, values),
      ...merging.bounded.map(
        (one) => `${asNumber(one, givenWithinTtl(merging, side, one))} AS ${givenOf(merging, one)}`,
      ),
    ];
    return `SELECT ${items.join(', ')}\nFROM ${from}${where(...filter, ...unexpired(merging, values))}`;
  });
  const steady = keys.filter((key) => !columnsIn(table, key).some((column) => changing.includes(column)));
  const bySide = [
    `_drift_side AS side, ${groupKeyOf(merging, value, keys)} AS group_key, ${rowsOfGroup(merging, merged)} AS side_rows`,
    `any(${partitionIdOf(table, value)}) AS side_partition, any(${dayOf(merging, value)}) AS side_day`,
    `any(${groupKeyOf(merging, value, steady)}) AS side_steady_key, ${misfitsOf(merging, value, merged)} AS side_misfits`,
    ...columns.map((column) => `${mergeOf(grouping, column, value)} AS ${merged(column)}`),
  ];
  const text = (column: Column): string => textOf(merging, column, merged(column));
  const rank = (column: Column): string =>
    `multiIf(side = 'new', 2, side = 'old', 0, ${keeps(column, text(column))}, 3, 1)`;
  const byGroup = [
    'group_key, any(side_partition) AS partition_id, any(side_day) AS day, any(side_steady_key) AS steady_key',
    "arrayDistinct(arrayFlatten(groupArrayIf(side_misfits, side != 'old'))) AS misfits",
    ...[...new Set(sides.map(({ name }) => name))].flatMap((name) => [
      `sumIf(side_rows, side = '${name}') AS ${name}_rows`,
      ...totalColumns(merging).map(
        (column) => `anyIf(${text(column)}, side = '${name}') AS ${totalOf(merging, name, column)}`,
      ),
    ]),
    ...columns.map((column) => `argMax(tuple(${merged(column)}), ${rank(column)}).1 AS ${resultOf(merging, column)}`),
  ];
  return `SELECT ${byGroup.join(',\n    ')}
FROM (
SELECT ${bySide.join(',\n    ')}
FROM (SELECT *, _drift_age AS age FROM (\n${rows.join('\nUNION ALL\n')}\n))
GROUP BY side, group_key
)
GROUP BY group_key`;
}
