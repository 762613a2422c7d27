import type { Query, Select, TableExpression } from './ast.js';
import { applyEdits } from './edit.js';
import { parseQuery } from './parse.js';
import { quoteName } from './quote.js';
import { isToken, tokenize } from './tokens.js';

type NamedTable = Extract<TableExpression, { kind: 'table' }>;

/** The query that a SELECT reads from, whether in brackets or named by a WITH of this or an outer SELECT. */
export function innerQuery(select: Select, outer: readonly Select[]): Query | undefined {
  const { from } = select;
  if (from?.kind === 'subquery') return from.query;
  if (from?.kind !== 'table' || from.database !== null) return undefined;
  // Inside a named query, however indirectly, its name means a table.
  const isAround = (query: Query): boolean =>
    query.some((one) => outer.includes(one) || (one.start <= from.start && from.end <= one.end));
  return [select, ...outer]
    .map(({ namedQueries }) => namedQueries.get(from.name))
    .find((query) => query && !isAround(query));
}

/** The leftmost table of each branch: the one whose inserts a materialized view sees. */
export function sourceTables(query: Query, outer: readonly Select[] = []): NamedTable[] {
  return query.flatMap((select) => {
    const inner = innerQuery(select, [...outer, query[0]]);
    if (inner) return sourceTables(inner, [select, ...outer, query[0]]);
    return select.from?.kind === 'table' ? [select.from] : [];
  });
}

/** The view's SELECT, reading `replacement` (a table or a bracketed query) in place of its source. */
export function replaceSource(select: string, replacement: string): string {
  const tables = [...new Set(sourceTables(parseQuery(select)))];
  const [source] = tables;
  const edits = tables
    .filter(({ database, name }) => database === source?.database && name === source.name)
    .map(({ start, end, name, alias }) => ({
      start,
      end,
      text: alias ? replacement : `${replacement} AS ${quoteName(name)}`,
    }));
  // Under an alias, `db.table.column` has to become `table.column`.
  const tokens = tokenize(select);
  tokens.forEach((token, index) => {
    const [dot, table, secondDot] = tokens.slice(index + 1, index + 4);
    const isQualified = isToken(dot, '.') && isToken(secondDot, '.') && table?.value === source?.name;
    if (isQualified && table && token.value === source?.database)
      edits.push({ start: token.start, end: table.start, text: '' });
  });
  return applyEdits(select, edits);
}
