// Rewrites what a target says of its rows, such as its keys and its TTL, as SQL over the messages that give them.
import type { Column, Table } from '../../../model/table.js';
import { quoteString } from '../../../sql/quote.js';
import type { Output, ViewReading } from '../../view/read-view.js';
import { columnsIn, isRepeatable, substitute } from './substitute.js';

/** The outputs of each branch of a union. Those of one branch share their loops. */
export function outputsByBranch({ outputs }: ViewReading): Output[][] {
  const loops = new Set(outputs.map(({ enclosures }) => enclosures));
  return [...loops].map((loop) => outputs.filter(({ enclosures }) => enclosures === loop));
}

export interface RowSource {
  readonly storage: Table;
  readonly outputs: readonly Output[];
  /** SQL to stand in for a column that gets `now()`; `null` where a near value will not do. */
  readonly loadTime: string | null;
}

function columnOverSource({ name, type, defaultExpression }: Column, rows: RowSource): string | null {
  const [output, ...others] = rows.outputs.filter((one) => one.name === name);
  if (output?.stored && output.isDeterministic)
    return others.every(({ stored }) => stored === output.stored) ? output.stored : null;
  if (/^now\w*\([^()]*\)$/i.test(output?.term.sql ?? defaultExpression)) return rows.loadTime;
  if (output) return null;
  if (!defaultExpression) return `defaultValueOfTypeName(${quoteString(type)})`;
  const value = isRepeatable(defaultExpression, rows.storage) ? overSource(defaultExpression, rows) : null;
  return value && `_CAST(${value}, ${quoteString(type)})`;
}

/** `null` where a column of the expression cannot be told from the message. */
export function overSource(expression: string, rows: RowSource): string | null {
  const values = new Map(columnsIn(rows.storage, expression).map((column) => [column, columnOverSource(column, rows)]));
  if ([...values.values()].includes(null)) return null;
  return substitute(expression, rows.storage, (column) => values.get(column) ?? '');
}
