// Columns that are computed from other columns of their row, as a bucket is from an id. They follow a mended input.
import { columnsIn } from '../check/measure/rows/substitute.js';
import type { Output } from '../check/view/read-view.js';
import { effective, stringOf, type Term } from '../check/view/term.js';
import type { Column, Table } from '../model/table.js';
import { quoteName } from '../sql/quote.js';
import { familyOf, parseType } from '../sql/types.js';

/** Whether the column is known to hold the kind of value that the term gives, so that it can stand in for it. */
function standsIn(column: Column, term: Term): boolean {
  if (term.kind !== 'call') return false;
  const named = /^(JSONExtract|_?CAST)$/.test(term.name) ? (stringOf(term.args.at(-1)) ?? '') : term.name;
  const family = familyOf(parseType(column.type));
  if (family === 'integer') return /^(JSONExtract|to|Nullable\()?U?Int(\d|$)/.test(named);
  return family === 'time' && /^((to|parse|Nullable\()?DateTime|fromUnixTimestamp64)/.test(named);
}

function isMadeOf(part: Term, input: Term): boolean {
  const term = effective(part);
  if (term.sql === input.sql || term.kind === 'constant') return true;
  return term.kind === 'call' && term.args.every((argument) => isMadeOf(argument, input));
}

function fromView({ term }: Output, others: readonly Output[]): string | undefined {
  for (const { column, term: given } of others) {
    const input = effective(given);
    const isInput = column && term.sql !== input.sql && term.sql.includes(input.sql);
    if (isInput && standsIn(column, input) && isMadeOf(term, input))
      return term.sql.replaceAll(input.sql, () => quoteName(column.name));
  }
  return undefined;
}

/** For those of the `replayed` columns that are made from others of them: the expression, over the table's columns. */
export function derivationsOf(
  table: Table,
  { fed, replayed }: Record<'fed' | 'replayed', readonly Column[]>,
  outputs: readonly Output[],
): Map<Column, string> {
  const isFed = ({ name, isDefault }: Output): boolean => !isDefault && fed.some((one) => one.name === name);
  // The branches of a union may each compute a column in their own way.
  const items = outputs.filter(
    (one) => isFed(one) && outputs.every((other) => other === one || other.name !== one.name),
  );
  const derivationOf = (column: Column): string | undefined => {
    if (!fed.includes(column)) return column.defaultExpression;
    const item = items.find(({ name }) => name === column.name);
    return item && fromView(item, items);
  };
  return new Map(
    replayed.flatMap((column) => {
      const sql = derivationOf(column);
      // A long part of a term goes by a name that only the view's own queries define.
      if (!sql || sql.includes('_drift_d')) return [];
      const inputs = columnsIn(table, sql);
      return inputs.length > 0 && inputs.every((one) => replayed.includes(one)) ? [[column, sql] as const] : [];
    }),
  );
}
