import type { ArrayJoin, Expression, Query, Select, TableExpression } from './ast.js';
import { type Cursor, parseAll } from './cursor.js';
import { ExpressionParser } from './parse-expression.js';
import { isToken, type Span } from './tokens.js';

const SET_OPERATORS = ['UNION', 'INTERSECT', 'EXCEPT'];
const JOIN_WORDS = 'GLOBAL LOCAL ALL ANY ASOF SEMI ANTI ONLY INNER LEFT RIGHT FULL OUTER CROSS PASTE NATURAL'.split(
  ' ',
);
/** Clauses whose contents say nothing about which fields are read. */
const SKIPPED_CLAUSES = ['WITH', 'WINDOW', 'QUALIFY', 'ORDER', 'LIMIT', 'OFFSET'];
const CLAUSE_ENDS = [...SKIPPED_CLAUSES, 'HAVING', 'SETTINGS', ...SET_OPERATORS, ')'];

function expressionsOf(cursor: Cursor): ExpressionParser {
  return new ExpressionParser(cursor, () => readQuery(cursor));
}

function readBracketedQuery(cursor: Cursor): Query {
  cursor.expect('(');
  const query = readQuery(cursor);
  cursor.expect(')');
  return query;
}

function readTable(cursor: Cursor): TableExpression {
  const start = cursor.start;
  const readBody = () => {
    if (cursor.sees('(')) return { kind: 'subquery', query: readBracketedQuery(cursor) } as const;
    const name = cursor.tableName();
    if (!cursor.sees('(')) return { kind: 'table', ...name } as const;
    cursor.skip();
    return { kind: 'function' } as const;
  };
  const table = { ...readBody(), start, end: cursor.end, alias: cursor.take('AS') ? cursor.name() : null };
  cursor.take('FINAL');
  if (cursor.take('SAMPLE')) {
    do cursor.next();
    while (cursor.take('/') || cursor.take('OFFSET'));
  }
  return table;
}

function readWith(cursor: Cursor): Pick<Select, 'withItems' | 'namedQueries'> {
  const withItems: Expression[] = [];
  const namedQueries = new Map<string, Query>();
  if (cursor.take('WITH')) {
    if (isToken(cursor.peek(2), 'AS')) cursor.take('RECURSIVE');
    cursor.list(() => {
      const opening = cursor.peek(isToken(cursor.peek(2), 'MATERIALIZED') ? 3 : 2);
      if (!isToken(cursor.peek(1), 'AS') || !isToken(opening, '(')) return withItems.push(expressionsOf(cursor).item());
      const name = cursor.name();
      cursor.expect('AS');
      cursor.take('MATERIALIZED');
      return namedQueries.set(name, readBracketedQuery(cursor));
    });
  }
  return { withItems, namedQueries };
}

function takeJoin(cursor: Cursor): boolean {
  if (cursor.take(',')) return true;
  let words = 0;
  while (JOIN_WORDS.some((word) => cursor.take(word))) words++;
  if (words === 0) return cursor.take('JOIN');
  cursor.expect('JOIN');
  return true;
}

function readSelect(cursor: Cursor): Select {
  const start = cursor.start;
  const parser = expressionsOf(cursor);
  const head = readWith(cursor);
  cursor.expect('SELECT');
  const isDistinct = cursor.take('DISTINCT');
  const items = parser.items();
  const arrayJoins: ArrayJoin[] = [];
  const joins: TableExpression[] = [];
  const filters: Expression[] = [];
  const otherExpressions: Expression[] = [];
  const clauses: { keyword: string; start: number }[] = [];
  let from: TableExpression | null = null;
  let settings: Span | null = null;
  for (;;) {
    const clause = { keyword: cursor.peek()?.text.toUpperCase() ?? '', start: cursor.start };
    if (cursor.take('FROM')) from = readTable(cursor);
    else if (cursor.take('ARRAY', 'JOIN')) arrayJoins.push({ isLeft: false, arrays: parser.items() });
    else if (cursor.take('LEFT', 'ARRAY', 'JOIN')) arrayJoins.push({ isLeft: true, arrays: parser.items() });
    else if (takeJoin(cursor)) joins.push(readTable(cursor));
    else if (cursor.take('PREWHERE') || cursor.take('WHERE')) filters.push(parser.item());
    else if (cursor.take('ON') || cursor.take('HAVING')) otherExpressions.push(parser.item());
    else if (cursor.take('GROUP', 'BY', 'ALL') || cursor.take('GROUP', 'BY', 'GROUPING')) cursor.skipTo(...CLAUSE_ENDS);
    else if (cursor.take('USING') || cursor.take('GROUP', 'BY')) otherExpressions.push(...parser.items());
    else if (cursor.take('SETTINGS')) settings = cursor.skipTo(...SET_OPERATORS, ')');
    else if (SKIPPED_CLAUSES.some((word) => cursor.take(word))) cursor.skipTo(...CLAUSE_ENDS);
    else break;
    clauses.push(clause);
  }
  const span = { start, end: cursor.end };
  return { ...head, ...span, isDistinct, items, from, arrayJoins, joins, filters, otherExpressions, clauses, settings };
}

function readQuery(cursor: Cursor): Query {
  const readOperand = (): Query =>
    cursor.nested(() => (cursor.sees('(') ? readBracketedQuery(cursor) : [readSelect(cursor)]));
  const selects: [Select, ...Select[]] = [...readOperand()];
  while (SET_OPERATORS.some((word) => cursor.take(word))) {
    if (!cursor.take('ALL')) cursor.take('DISTINCT');
    selects.push(...readOperand());
  }
  return selects;
}

/** Parses a view's SELECT. Every node keeps its span in `sql`. */
export const parseQuery = (sql: string): Query => parseAll(sql, readQuery);

export const parseExpression = (sql: string): Expression => parseAll(sql, (cursor) => expressionsOf(cursor).item());
