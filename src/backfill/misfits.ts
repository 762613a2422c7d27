// Columns that are too narrow for what a view gives them. An insert wraps or cuts such a value without a word.
import { whyPinned } from '../catalog/rebuilds.js';
import type { Output } from '../check/view/read-view.js';
import { effective, type SourceColumn, type Term } from '../check/view/term.js';
import type { Column, Table } from '../model/table.js';
import { listSome } from '../model/text.js';

export interface BoundedColumn {
  readonly column: Column;
  /** What stands for a value: the number itself, a time's year, or the sum of the numbers in a list or a map. */
  readonly gauge: 'number' | 'year' | 'sum';
  /** The least difference in that which is a loss. */
  readonly least: number;
}

/** The column whose values the term hands on, or adds up. */
function handedOn(term: Term): SourceColumn | undefined {
  const one = effective(term);
  if (one.kind !== 'call') return one.kind === 'column' ? one : undefined;
  return /^(sum|min|max|any|anyLast)(If)?$/i.test(one.name) && one.args[0] ? handedOn(one.args[0]) : undefined;
}

const unwrapped = (type: string): string =>
  type.replace(/^(?:(?:Nullable|LowCardinality)\(|SimpleAggregateFunction\(\w+, )*/, '');

export const boundedColumns = (fed: readonly Column[], outputs: readonly Output[]): BoundedColumn[] =>
  fed.flatMap((column): BoundedColumn | [] => {
    const type = unwrapped(column.type);
    const [input] = outputs.flatMap(({ name, term }) => (name === column.name && handedOn(term)) || []);
    const bits = Number(/^U?Int(\d+)/.exec(type)?.[1]);
    const isWholeList = input && /^Array\((Nullable\()?U?Int/.test(type);
    // A number that wraps is off by 256 at the least.
    if (!isWholeList && /^(Array|Map|Tuple)\(.*\bU?Int(8|16|32)\b/.test(type))
      return { column, gauge: 'sum', least: 128 };
    // A view that computes may mean its fraction to be cut. And a hash of 64 bits loses nothing by the other sign.
    if (!input) return bits < 64 ? { column, gauge: 'number', least: 1 } : [];
    // A float is put into a Decimal in order to be cut.
    if (bits || [type, unwrapped(input.type)].every((one) => one.startsWith('Decimal')))
      return { column, gauge: 'number', least: 1e-6 };
    // Another time zone can make it the next year.
    if (type.startsWith('Date')) return { column, gauge: 'year', least: 2 };
    return isWholeList ? { column, gauge: 'sum', least: 1e-6 } : [];
  });

/** SQL for the float that stands for a value of any type, or NULL where none does. */
export function asNumber({ gauge }: BoundedColumn, sql: string): string {
  const text = `ifNull(toString(${sql}), '')`;
  if (gauge === 'number') return `toFloat64OrNull(${text})`;
  if (gauge === 'year') return `toFloat64OrNull(extract(${text}, '^([0-9]{4})-'))`;
  return `if(${text} = '', NULL, arraySum(arrayMap(_drift_item -> toFloat64OrZero(_drift_item), extractAll(${text}, '[-0-9.e]+'))))`;
}

/** SQL for whether a column holds something else than the number that it was given. */
export function differsFrom(one: BoundedColumn, held: string, given: string): string {
  const number = one.gauge === 'number' ? `toFloat64(${held})` : asNumber(one, held);
  return `ifNull(abs(${number} - ${given}) >= greatest(${one.least}, 1e-9 * abs(${given})), 0)`;
}

export function tooNarrow(table: Table, names: readonly string[]): string {
  const pinned = names.find((name) => whyPinned(table, name));
  const remedy = pinned
    ? `No ALTER widens ${pinned}, which ${whyPinned(table, pinned)}. Copy the rows to a table with wider types and exchange the two`
    : `Widen ${names.length === 1 ? 'it' : 'them'} with ALTER TABLE … MODIFY COLUMN`;
  return `the type of ${listSome(names)} cannot hold what its view now gives. ${remedy}`;
}
