import type { Query } from './ast.js';
import { applyEdits, type Edit } from './edit.js';
import { parseQuery } from './parse.js';
import { SqlSyntaxError } from './tokens.js';

const INDENT = '    ';

/** The positions that start a line, each with its depth. */
function* lineStarts(query: Query, depth: number): Generator<readonly [number, number]> {
  for (const select of query) {
    yield [select.start, depth];
    for (const item of [...select.withItems, ...select.items]) yield [item.start, depth + 1];
    for (const clause of select.clauses) if (clause.keyword !== ',') yield [clause.start, depth];
    for (const named of select.namedQueries.values()) yield* lineStarts(named, depth + 1);
    for (const table of [select.from, ...select.joins]) {
      if (table?.kind !== 'subquery') continue;
      yield* lineStarts(table.query, depth + 1);
      yield [table.end - 1, depth];
    }
  }
}

function* selectKeywords(sql: string, query: Query): Generator<readonly [number, number]> {
  for (const [start, depth] of lineStarts(query, 0)) {
    yield [start, depth];
    const keyword = /(?<=\s)SELECT(?: DISTINCT)?\s+$/.exec(sql.slice(Math.max(0, start - 20), start));
    if (keyword) yield [start - keyword[0].length, Math.max(0, depth - 1)];
  }
}

/** A SELECT with one item and one clause a line. Only blanks between tokens change. */
export function layoutSelect(sql: string): string {
  let query: Query;
  try {
    query = parseQuery(sql);
  } catch (error) {
    if (error instanceof SqlSyntaxError) return sql;
    throw error;
  }
  const edits: Edit[] = [];
  for (const [end, depth] of new Map(selectKeywords(sql, query))) {
    let start = end;
    while (/\s/.test(sql.charAt(start - 1))) start--;
    if (start > 0) edits.push({ start, end, text: `\n${INDENT.repeat(depth)}` });
  }
  return applyEdits(sql, edits);
}
