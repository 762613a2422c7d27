// Integer columns that are too narrow for what a view gives them. An insert wraps or cuts such a value without a word.
import { whyPinned } from '../catalog/rebuilds.js';
import type { Output } from '../check/view/read-view.js';
import { effective, type Term } from '../check/view/term.js';
import type { Column, Table } from '../model/table.js';
import { listSome } from '../model/text.js';

export interface IntegerColumn {
  readonly column: Column;
  /** The view hands values on, or adds them up. One that computes may mean its fraction to be cut. */
  readonly isHandedOn: boolean;
}

function handsOn(term: Term): boolean {
  const one = effective(term);
  if (one.kind !== 'call') return one.kind === 'column';
  return /^(sum|min|max|any|anyLast)(If)?$/i.test(one.name) && !!one.args[0] && handsOn(one.args[0]);
}

/** A computed value of 64 bits is left out: a hash is often stored with the other sign, and loses nothing by it. */
export const integerColumns = (fed: readonly Column[], outputs: readonly Output[]): IntegerColumn[] =>
  fed.flatMap((column) => {
    const bits = /^(?:(?:Nullable|LowCardinality)\(|SimpleAggregateFunction\(\w+, )*U?Int(\d+)\)*$/.exec(
      column.type,
    )?.[1];
    const isHandedOn = outputs.some(({ name, term }) => name === column.name && handsOn(term));
    return bits && (isHandedOn || Number(bits) < 64) ? { column, isHandedOn } : [];
  });

/** SQL for a value of any type as a float, or NULL where it is no number. */
export const asNumber = (sql: string): string => `toFloat64OrNull(toString(${sql}))`;

/** SQL for whether a column holds something else than the number that it was given. */
export const differsFrom = ({ isHandedOn }: IntegerColumn, held: string, given: string): string =>
  `ifNull(abs(toFloat64(${held}) - ${given}) >= greatest(${isHandedOn ? 1e-6 : 1}, 1e-9 * abs(${given})), 0)`;

export function tooNarrow(table: Table, names: readonly string[]): string {
  const pinned = names.find((name) => whyPinned(table, name));
  const remedy = pinned
    ? `No ALTER widens ${pinned}, which ${whyPinned(table, pinned)}. Copy the rows to a table with wider types and exchange the two`
    : `Widen ${names.length === 1 ? 'it' : 'them'} with ALTER TABLE … MODIFY COLUMN`;
  return `the type of ${listSome(names)} cannot hold what its view now gives. ${remedy}`;
}
