// Puts each stored row beside the row that the view gives for it now.
//
// Rows are recognized by the columns that are the same on both sides. Rows that agree in all of those are lookalikes.
// Among lookalikes, rows that also agree in the other values go together first, and the rest go together in order.
// That last step is a guess, so `judge.ts` accepts it only where a wrong guess would do no harm.
import { hashOf, wideHashOf } from '../check/measure/rows/same-row.js';
import { locatorOf } from '../messages/source-table.js';
import type { Column } from '../model/table.js';
import { storedColumns } from '../model/table.js';
import { familyOf, isNumeric, parseType } from '../sql/types.js';
import { defaultOf, isSame, typed, type Values, without } from './columns.js';
import type { Portion } from './job.js';
import { aliasOf, onlyCopy, type Retries, replayedRows, storedRows } from './rows.js';

export interface Matching {
  /** The replayed columns that differ between the two sides. The others recognize the rows. */
  readonly differing: readonly Column[];
  /** Those of them that were blank in the stored rows, so that they cannot help to tell rows apart. */
  readonly blank: readonly Column[];
  readonly retries: Retries;
  /** No row has a lookalike, as where the target has an id. That spares sorting the rows. */
  readonly areDistinct: boolean;
  /** Every version in a ReplacingMergeTree is paired, and the pair whose `copy` is 1 has the one that wins. */
  readonly hasEveryVersion?: boolean;
}

/** The names of a pair's values. A column that does not differ has one name for both. */
export function pairValues({ recipe }: Portion, { differing }: Matching): { old: Values; now: Values } {
  const old: Values = (column) => aliasOf(recipe.table, column, 'old');
  const isShared = (column: Column): boolean => recipe.replayed.includes(column) && !differing.includes(column);
  return { old, now: (column) => (isShared(column) ? old(column) : aliasOf(recipe.table, column, 'new')) };
}

/** The lowest bits of a number survive both wrapping around and the loss of its fraction. */
function lowestBits(column: Column, sql: string): string[] {
  const type = parseType(column.type);
  if (!isNumeric(type)) return [];
  const whole = familyOf(type) === 'integer' ? sql : `toInt64(if(abs(toFloat64(${sql})) < 9e18, toFloat64(${sql}), 0))`;
  return [`toUInt8(${whole})`];
}

const isSortable = ({ type }: Column): boolean => !/\b(JSON|Object|Dynamic|Variant|AggregateFunction)\b/.test(type);

/** Both sides as one list of rows, each with the hashes that it is grouped by. */
function bothSides(
  portion: Portion,
  { differing, blank, retries, hasEveryVersion = false }: Matching,
  value: Values,
): string {
  const sides = { ...portion, hasEveryVersion };
  const { table, replayed, volatile, unfed } = portion.recipe;
  const columns = storedColumns(table);
  const identity = typed(without(replayed, differing), value);
  // What only the stored row knows: a value that no replay gives, or one that is not its column's default.
  const own = [
    ...volatile.map((column) => hashOf(typed([column], value))),
    ...unfed.map(
      (column) =>
        `if(${isSame(value(column), defaultOf(column, table, value), column.type)}, 0, ${hashOf(typed([column], value))})`,
    ),
  ];
  const noCopies = retries === 'none' ? '' : `, ${onlyCopy()}`;
  return `SELECT *, ${wideHashOf(identity)} AS lookalikes,
    ${wideHashOf([...identity, ...typed(without(differing, blank), value)])} AS equal_rows,
    ${hashOf(typed(differing, value))} AS differences,
    ${own.length > 0 ? `arraySum(x -> if(x.1 = 0, 0, cityHash64(x)), arrayZip([${own.join(', ')}], range(${own.length})))` : 'materialize(0)'} AS own
FROM (
SELECT materialize(1) AS is_stored, *${noCopies} FROM (\n${storedRows(sides)(columns)}\n)
UNION ALL
SELECT materialize(0), * FROM (\n${replayedRows(sides, retries)(columns)}\n)
)`;
}

const hasCopies = ({ retries, hasEveryVersion = false }: Matching): boolean => retries !== 'none' || hasEveryVersion;

/** SQL for whether a later version of its key takes the place of the pair's row. */
export const isOutdated = ({ hasEveryVersion }: Matching): string => (hasEveryVersion ? 'copy > 1' : '0');

const varies = (hash: string, side: string, rows: string): string =>
  `minIf(${hash}, ${side}) OVER (PARTITION BY ${rows}) != maxIf(${hash}, ${side}) OVER (PARTITION BY ${rows})`;

/** Gives the two rows of a pair the same `lookalikes`, `subgroup` and `nth`. */
function numbered(portion: Portion, matching: Matching, value: Values): string {
  const held = without(matching.differing, matching.blank);
  const copy = hasCopies(matching) ? ['_drift_copy'] : [];
  const orderBy = (parts: readonly string[]): string => (parts.length > 0 ? ` ORDER BY ${parts.join(', ')}` : '');
  const count = (side: string, rows: string): string => `countIf(${side}) OVER (PARTITION BY ${rows})`;
  const hasEqual = `row_number() OVER (PARTITION BY equal_rows, is_stored${orderBy(copy)}) <= least(${count('is_stored', 'equal_rows')}, ${count('NOT is_stored', 'equal_rows')})`;
  const order = [...copy, ...held.flatMap((one) => lowestBits(one, value(one))), ...held.filter(isSortable).map(value)];
  const rows = 'lookalikes, subgroup';
  return `SELECT *, row_number() OVER (PARTITION BY ${rows}, is_stored${orderBy(order)}) AS nth,
    ${varies('cityHash64(differences, own)', 'is_stored', 'lookalikes')}
        AND ${varies('differences', 'NOT is_stored', 'lookalikes')} AS is_crowded,
    (${varies('own', 'is_stored', rows)} OR own != 0 AND ${count('is_stored', rows)} < ${count('NOT is_stored', rows)})
        AND ${varies('differences', 'NOT is_stored', rows)} AS is_doubtful
FROM (
SELECT *, ${held.length > 0 ? `if(${hasEqual}, equal_rows, 0)` : 'equal_rows'} AS subgroup
FROM (\n${bothSides(portion, matching, value)}\n)
)`;
}

/** A replayed row without a partner is new, unless it is one more copy of a message that is accounted for. */
function isNewRow(portion: Portion, matching: Matching): string {
  const { replacing, flow } = portion.recipe;
  const isLacked = `NOT has_old AND NOT ${isOutdated(matching)}`;
  // A row that only marks its key as deleted adds nothing.
  if (replacing?.isDeleted) return `${isLacked} AND NOT ${pairValues(portion, matching).now(replacing.isDeleted)}`;
  if (matching.retries === 'none') return isLacked;
  const stored = (end: string): string => `${end}If(copy, has_old) OVER (PARTITION BY message)`;
  const isOtherStored = `${stored('max')} > 0 AND (${stored('min')} != copy OR ${stored('max')} != copy)`;
  // With no offsets, messages that are alike may be distinct, so all of them come in.
  return `NOT has_old AND NOT elsewhere AND NOT (${isOtherStored})${locatorOf(flow.source) ? ' AND copy = 1' : ''}`;
}

/**
 * A row for each pair, with its `pairValues` and these flags:
 * - `has_old`, `has_new`: which sides it has. `is_new`: the target lacks it.
 * - `has_lookalikes`: it could have been paired otherwise, with another result.
 * - `may_misplace`: a value that only the stored row has could belong to another row.
 * - `was_rewritten`: a ReplacingMergeTree holds more versions of its key than the source gives.
 */
export function pairsOf(portion: Portion, matching: Matching): string {
  const { table, replacing } = portion.recipe;
  const value: Values = (column) => aliasOf(table, column);
  const { old, now } = pairValues(portion, matching);
  const items = storedColumns(table).map((column) =>
    old(column) === now(column)
      ? `any(${value(column)}) AS ${old(column)}`
      : `anyIf(${value(column)}, is_stored) AS ${old(column)}, anyIf(${value(column)}, NOT is_stored) AS ${now(column)}`,
  );
  const copies = ['message', 'copy', 'elsewhere'].map((name) => `anyIf(_drift_${name}, NOT is_stored) AS ${name}`);
  const flags = [
    'max(is_stored) AS has_old, NOT min(is_stored) AS has_new',
    matching.areDistinct
      ? '0 AS has_lookalikes, count() > has_old + has_new AS may_misplace'
      : 'any(is_crowded) AS has_lookalikes, maxIf(is_doubtful, is_stored) AS may_misplace',
    `${replacing && !matching.hasEveryVersion ? 'anyIf(_drift_versions, is_stored) > anyIf(_drift_versions, NOT is_stored)' : 0} AS was_rewritten`,
    ...(hasCopies(matching) ? copies : []),
  ];
  return `SELECT *, ${isNewRow(portion, matching)} AS is_new
FROM (
SELECT ${[...flags, ...items].join(',\n    ')}
FROM (\n${(matching.areDistinct ? bothSides : numbered)(portion, matching, value)}\n)
GROUP BY lookalikes${matching.areDistinct ? '' : ', subgroup, nth'}
)`;
}
