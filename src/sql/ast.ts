import type { Span } from './tokens.js';

interface Literal extends Span {
  readonly kind: 'literal';
  readonly type: 'string' | 'number' | 'other';
  readonly value: string;
}

export interface Name extends Span {
  readonly kind: 'name';
  readonly parts: readonly string[];
}

/** A function call. An operator is a call of the function that it stands for: `a + b` is `plus`. */
export interface Call extends Span {
  readonly kind: 'call';
  readonly name: string;
  readonly args: readonly Expression[];
  readonly isOperator: boolean;
  readonly isWindow?: boolean;
}

export interface Lambda extends Span {
  readonly kind: 'lambda';
  readonly params: readonly string[];
  readonly body: Expression;
}

export interface Alias extends Span {
  readonly kind: 'alias';
  readonly name: string;
  readonly inner: Expression;
}

interface Brackets extends Span {
  readonly kind: 'brackets';
  readonly inner: Expression;
}

/** `*`, `t.*` or `COLUMNS('pattern')`. */
export interface Star extends Span {
  readonly kind: 'star';
  readonly pattern: string | null;
  readonly except: readonly string[];
  readonly replace: readonly Alias[];
}

interface Subquery extends Span {
  readonly kind: 'subquery';
  readonly query: Query;
}

export type Expression = Literal | Name | Call | Lambda | Alias | Brackets | Star | Subquery;

export type TableExpression = Span & { readonly alias: string | null } & (
    | { readonly kind: 'table'; readonly database: string | null; readonly name: string }
    | { readonly kind: 'subquery'; readonly query: Query }
    | { readonly kind: 'function' }
  );

export interface ArrayJoin {
  readonly isLeft: boolean;
  readonly arrays: readonly Expression[];
}

export interface Select extends Span {
  readonly withItems: readonly Expression[];
  readonly namedQueries: ReadonlyMap<string, Query>;
  readonly isDistinct: boolean;
  readonly items: readonly Expression[];
  readonly from: TableExpression | null;
  readonly arrayJoins: readonly ArrayJoin[];
  readonly joins: readonly TableExpression[];
  /** PREWHERE and WHERE. */
  readonly filters: readonly Expression[];
  /** The expressions of ON, GROUP BY and HAVING. */
  readonly otherExpressions: readonly Expression[];
  /** Where each clause after the items starts, by its first keyword. */
  readonly clauses: readonly { readonly keyword: string; readonly start: number }[];
  /** What follows SETTINGS. */
  readonly settings: Span | null;
}

/** One SELECT, or several joined by UNION, INTERSECT or EXCEPT. */
export type Query = readonly [Select, ...Select[]];

/** The expressions directly inside one, not looking into subqueries. */
function childrenOf(expression: Expression): readonly Expression[] {
  switch (expression.kind) {
    case 'call':
      return expression.args;
    case 'lambda':
      return [expression.body];
    case 'alias':
    case 'brackets':
      return [expression.inner];
    case 'star':
      return expression.replace;
    default:
      return [];
  }
}

/** An expression and everything inside it, outermost first. */
export function descendantsOf(expression: Expression): Expression[] {
  const found = [expression];
  for (const node of found) for (const child of childrenOf(node)) found.push(child);
  return found;
}

export function withoutAlias(expression: Expression): Expression {
  return expression.kind === 'alias' ? expression.inner : expression;
}
