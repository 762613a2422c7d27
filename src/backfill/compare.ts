// Compares the two sides of a portion by counts and sums of hashes, which takes one pass and no sorting.
import { hashOf } from '../check/measure/rows/same-row.js';
import { substitute } from '../check/measure/rows/substitute.js';
import { type Connection, oneRow } from '../clickhouse/connection.js';
import type { Column } from '../model/table.js';
import { storedColumns } from '../model/table.js';
import { keyParts } from '../sql/definition.js';
import { quoteTable } from '../sql/quote.js';
import { isBlankIn, typed, type Values, without } from './columns.js';
import type { Portion } from './job.js';
import { mayMove } from './recipe.js';
import { replay, replaySource, where } from './replay.js';
import { aliasOf, type Rows, replayedValues, storedRows, storedValue, unexpired } from './rows.js';

/** More columns than this in one query would pass `max_query_size`. */
const COLUMNS_A_QUERY = 100;
/** How many values a query may group, which bounds the server's memory for wide tables. */
const CELLS_A_QUERY = 20_000_000;

function chunks<T>(items: readonly T[], size: number): T[][] {
  return Array.from({ length: Math.ceil(items.length / size) }, (_, at) => items.slice(at * size, (at + 1) * size));
}

export const aliases =
  ({ recipe }: Portion): Values =>
  (column) =>
    aliasOf(recipe.table, column);

/** Stored rows have the sign -1 and the others +1, so what agrees sums to zero. One query sees both at one time. */
export const bothSides = (portion: Portion, others: Rows, columns: readonly Column[]): string =>
  `(\nSELECT -1 AS sign, * FROM (\n${storedRows(portion)(columns)}\n)\nUNION ALL\nSELECT 1 AS sign, * FROM (\n${others(columns)}\n)\n)`;

const differs = (portion: Portion, columns: readonly Column[]): string =>
  `sum(toInt64(${hashOf(typed(columns, aliases(portion)))}) * sign) != 0`;

/** A query for 0 where `others` has just `surplus` rows more than the target. */
export const countsDiffer = (portion: Portion, others: Rows, surplus: number): string =>
  `SELECT (SELECT count() FROM (${others([])})) != (SELECT count() FROM (${storedRows(portion)([])})) + ${surplus}`;

/** A query for 0 where `others` are the stored rows, but for columns that are blank in every stored row. */
export function differsBeyondBlanks(portion: Portion, others: Rows, blank: readonly Column[]): string {
  const columns = storedColumns(portion.recipe.table);
  const allBlank = blank.map((column) => isBlankIn(column, aliases(portion))).join(' AND ');
  const held = allBlank && ` OR (SELECT countIf(NOT (${allBlank})) FROM (${storedRows(portion)(blank)})) > 0`;
  const rest = without(columns, blank);
  return `SELECT sum(sign) != 0 OR ${differs(portion, rest)}${held}\nFROM ${bothSides(portion, others, rest)}`;
}

export async function isEmpty(connection: Connection, portion: Portion, others: Rows): Promise<boolean> {
  const sql = `SELECT count() = 0 AS empty FROM ${bothSides(portion, others, [])}`;
  return (await oneRow<{ empty: number }>(connection, sql)).empty === 1;
}

/** Those of the columns that hold a value in any of the rows, or in any of the first `limit`. */
export async function readHeld(
  connection: Connection,
  portion: Portion,
  rows: Rows,
  columns: readonly Column[],
  limit = 0,
) {
  const held: Column[] = [];
  for (const batch of chunks(columns, COLUMNS_A_QUERY)) {
    const tests = batch.map((column) => `countIf(NOT ${isBlankIn(column, aliases(portion))}) > 0`);
    const sql = `SELECT [${tests.join(', ')}] AS held FROM (${rows(batch)}${limit ? `\nLIMIT ${limit}` : ''})`;
    const found = await oneRow<{ held: number[] }>(connection, sql);
    held.push(...batch.filter((_, index) => found.held[index]));
  }
  return held;
}

export interface SideDifference {
  readonly rows: number;
  /** How many more rows the other side has. */
  readonly surplus: number;
  /** The replayed columns in which stored values are not among the other side's. */
  readonly differing: readonly Column[];
}

/** Where the other side has more rows, every sum differs, so the values themselves are looked up. */
async function readMissing(
  connection: Connection,
  portion: Portion,
  others: Rows,
  found: SideDifference,
  beside: readonly Column[],
) {
  const missing: Column[] = [];
  const size = Math.max(1, Math.min(COLUMNS_A_QUERY, Math.floor(CELLS_A_QUERY / found.rows)));
  for (const batch of chunks(found.differing, size)) {
    const cells = batch.map((column, index) => `(${index}, ${hashOf(typed([...beside, column], aliases(portion)))})`);
    const { indexes } = await oneRow<{ indexes: number[] }>(
      connection,
      `SELECT groupUniqArray(cell.1) AS indexes FROM (
SELECT arrayJoin([${cells.join(', ')}]) AS cell FROM ${bothSides(portion, others, [...new Set([...beside, ...batch])])}
GROUP BY cell HAVING sum(sign) < 0
)`,
    );
    missing.push(...batch.filter((_, index) => indexes.includes(index)));
  }
  return missing;
}

/** Compares each replayed column by itself, or with the columns `beside` it, which shows values that changed rows. */
export async function readDifference(
  connection: Connection,
  portion: Portion,
  others: Rows,
  beside: readonly Column[] = [],
): Promise<SideDifference> {
  const { replayed } = portion.recipe;
  let found: SideDifference = { rows: 0, surplus: 0, differing: [] };
  for (const batch of replayed.length > 0 ? chunks(replayed, COLUMNS_A_QUERY) : [[]]) {
    const { sums, rows, surplus } = await oneRow<{ rows: number; surplus: number; sums: number[] }>(
      connection,
      `SELECT toFloat64(countIf(sign < 0)) AS rows, toFloat64(sum(sign)) AS surplus,
    [${batch.map((column) => differs(portion, [...beside, column])).join(',\n    ')}] AS sums
FROM ${bothSides(portion, others, [...new Set([...beside, ...batch])])}`,
    );
    found = { rows, surplus, differing: [...found.differing, ...batch.filter((_, index) => sums[index])] };
  }
  return found.surplus > 0
    ? { ...found, differing: await readMissing(connection, portion, others, found, beside) }
    : found;
}

/** Whether no two stored rows agree in these columns. */
export async function areDistinct(connection: Connection, portion: Portion, columns: readonly Column[]) {
  const hash = hashOf(typed(columns, aliases(portion)));
  const sql = `SELECT 1 FROM (${storedRows(portion)(columns)}) GROUP BY ${hash} HAVING count() > 1 LIMIT 1`;
  return columns.length > 0 && (await connection.rows(sql)).length === 0;
}

/** The one of these columns that tells the most stored rows apart, if there is any. */
export async function readMostDistinct(connection: Connection, portion: Portion, columns: readonly Column[]) {
  const some = columns.slice(0, COLUMNS_A_QUERY);
  const counts = some.map((column) => `toFloat64(uniq(${hashOf(typed([column], aliases(portion)))}))`);
  const sql = `SELECT [${counts.join(', ')}] AS counts, count() FROM (${storedRows(portion)(some)})`;
  const found = await oneRow<{ counts: number[] }>(connection, sql);
  return some[found.counts.indexOf(Math.max(...found.counts))];
}

/** The other partitions that hold rows like the `replayed` ones, although the view no longer puts them there. */
export async function readFormerPartitions(
  connection: Connection,
  portion: Portion,
  replayed: Rows,
): Promise<string[]> {
  const { recipe, batch } = portion;
  const { table, flow } = recipe;
  const carried = recipe.carried.map(({ column }) => column);
  if (!batch.condition || !mayMove(recipe)) return [];
  const side = (sign: number, id: string, from: string, values: Values): string => {
    const like = hashOf(typed(carried, values));
    const key = keyParts(table.partitionKey).map((part) => substitute(part, table, values));
    const filter = where(
      `NOT (${substitute(batch.condition ?? '', table, values)})`,
      ...unexpired(recipe, values),
      `${like} IN (SELECT hash FROM _drift_here)`,
    );
    return `SELECT ${sign} AS _drift_sign, ${id} AS _drift_id, cityHash64(${like}, tuple(${key.join(', ')})) AS _drift_group FROM ${from}${filter}`;
  };
  const { ids } = await oneRow<{ ids: string[] }>(
    connection,
    `WITH _drift_here AS (SELECT ${hashOf(typed(carried, aliases(portion)))} AS hash FROM (${replayed(carried)}))
SELECT arraySort(groupUniqArray(id)) AS ids FROM (
SELECT max(_drift_id) AS id FROM (
${side(-1, '_partition_id', quoteTable(table), storedValue)}
UNION ALL
${side(1, "''", replay(flow, replaySource(recipe, [], null), false), replayedValues(recipe))}
)
GROUP BY _drift_group HAVING sum(_drift_sign) < 0
)`,
  );
  return ids;
}
