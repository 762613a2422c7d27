// Finds a table's header among what people and programs put around it: titles above, and a row of types or dashes below.
import type { Grid, Row } from './rows.js';
import { nameOf } from './text.js';

export interface Header extends Row {
  /** The first line that can hold data. */
  readonly dataLine: number;
}

/** A number, a date or time, a truth value, NULL, JSON, an address or a UUID. */
const VALUE = /^([-+]?\d[\d\s.,:/TZ+-]*|true|false|\\N|[[{].*[\]}]|\S+@\S+|\w+:\/\/.*|[\da-f]{8}-[\da-f-]{27})$/is;
const TYPE =
  /^((Nullable|LowCardinality|Array|Map|Tuple|Enum|Decimal|FixedString|DateTime|JSON|Variant|varchar)\d*\(.*\)|(U?Int|Float|Date|DateTime|IPv)\d*|String|Bool(ean)?|UUID|JSON|Dynamic|integer|bigint|double|number|text|timestamp)$/i;
const LONGEST_NAME = 500;
const LABEL = /^(#|sep=)|:$/;

const filled = ({ cells }: Row): string[] => cells.filter(Boolean);

const usedWidth = ({ cells }: Row): number => cells.findLastIndex(Boolean) + 1;

export const isSameRow = (one: Row, other: Row): boolean =>
  one.cells.length === other.cells.length && one.cells.every((cell, index) => cell === other.cells[index]);

/** `known` are names that the header is likely to have. `null` where the first rows are data. */
export function findHeader({ first, width: cellCount }: Grid, known: readonly string[]): Header | null {
  const width = Math.max(0, ...first.filter(({ cells }) => cells.length === cellCount).map(usedWidth));
  const knownIn = (row: Row): number => filled(row).filter((cell) => known.includes(nameOf(cell))).length;
  const fillsTable = (row: Row): boolean => usedWidth(row) >= width && 2 * filled(row).length >= width;
  const hasValues = (row: Row): boolean => filled(row).some((cell) => cell.length > LONGEST_NAME || VALUE.test(cell));
  // A name does not come again in its own column, as a value does.
  const recurs = (row: Row): boolean =>
    first.some(
      (other) =>
        other.line > row.line &&
        !isSameRow(row, other) &&
        row.cells.some((cell, index) => cell && cell === other.cells[index]),
    );
  const hasNames = (row: Row): boolean =>
    2 * knownIn(row) > filled(row).length || (!hasValues(row) && (knownIn(row) > 0 || !recurs(row)));

  const rows = first.filter((row) => fillsTable(row) && (knownIn(row) > 0 || !LABEL.test(row.cells[0] ?? '')));
  const [top] = rows;
  // A title can be as wide as a narrow table, and then only the names tell it from the header.
  const named = rows
    .slice(0, 5)
    .find((row) => knownIn(row) > 0 && 2 * knownIn(row) >= filled(row).length && hasNames(row));
  const header = top && knownIn(top) === 0 && named ? named : top;
  if (!header || !hasNames(header)) return null;
  // One word above rows of text may be the name of a single column, whose cells have the separator in them.
  const [above] = first;
  const isUnderWord = above?.line === header.line - 1 && above.cells.length === 1 && /^\w+$/.test(above.cells[0] ?? '');
  if (isUnderWord && knownIn(header) === 0 && !first.some(hasValues)) return null;
  const next = first.find(({ line }) => line > header.line);
  // Everyday words alone may be data.
  const isTypes =
    next !== undefined &&
    filled(next).length >= filled(header).length &&
    filled(next).every((cell) => TYPE.test(cell)) &&
    filled(next).some((cell) => !/^(date|text|string|number)$/.test(cell));
  const isRule = next?.cells.every((cell) => /^-{2}[-+]*$/.test(cell));
  return { ...header, dataLine: (next && (isTypes || isRule) ? next.line : header.line) + 1 };
}
