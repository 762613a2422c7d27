import type { Span } from './tokens.js';

/** Puts `text` in place of the span. An empty span inserts. */
export interface Edit extends Span {
  readonly text: string;
}

export const overlap = (left: Span, right: Span): boolean => left.start < right.end && right.start < left.end;

/** Applies edits that do not overlap to `sql`, or to the part of it `within`. Insertions at one place keep their order. */
export function applyEdits(sql: string, edits: readonly Edit[], within: Span = { start: 0, end: sql.length }): string {
  let result = '';
  let at = within.start;
  for (const edit of edits.toSorted((left, right) => left.start - right.start || left.end - right.end)) {
    if (edit.start < at) throw new Error(`edits overlap at character ${edit.start}`);
    result += sql.slice(at, edit.start) + edit.text;
    at = edit.end;
  }
  return result + sql.slice(at, within.end);
}
