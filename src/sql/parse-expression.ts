import type { Alias, Call, Expression, Query, Star } from './ast.js';
import type { Cursor } from './cursor.js';
import { isToken } from './tokens.js';
import { readType } from './types.js';

const [OR, AND, NOT, IS, COMPARISON, CONCAT, SUM, PRODUCT, NEGATION] = [1, 2, 3, 4, 5, 6, 7, 8, 9];

const INFIX: readonly (readonly [spelling: readonly string[], name: string, precedence: number])[] = (
  [
    ['OR', 'or', OR],
    ['AND', 'and', AND],
    ['IS NOT DISTINCT FROM', 'isNotDistinctFrom', IS],
    ['IS DISTINCT FROM', 'isDistinctFrom', IS],
    ['<=>', 'isNotDistinctFrom', COMPARISON],
    ['=', 'equals', COMPARISON],
    ['==', 'equals', COMPARISON],
    ['!=', 'notEquals', COMPARISON],
    ['<>', 'notEquals', COMPARISON],
    ['<', 'less', COMPARISON],
    ['<=', 'lessOrEquals', COMPARISON],
    ['>', 'greater', COMPARISON],
    ['>=', 'greaterOrEquals', COMPARISON],
    ['LIKE', 'like', COMPARISON],
    ['ILIKE', 'ilike', COMPARISON],
    ['NOT LIKE', 'notLike', COMPARISON],
    ['NOT ILIKE', 'notILike', COMPARISON],
    ['REGEXP', 'match', COMPARISON],
    ['IN', 'in', COMPARISON],
    ['NOT IN', 'notIn', COMPARISON],
    ['GLOBAL IN', 'in', COMPARISON],
    ['GLOBAL NOT IN', 'notIn', COMPARISON],
    ['||', 'concat', CONCAT],
    ['+', 'plus', SUM],
    ['-', 'minus', SUM],
    ['*', 'multiply', PRODUCT],
    ['/', 'divide', PRODUCT],
    ['%', 'modulo', PRODUCT],
    ['MOD', 'modulo', PRODUCT],
    ['DIV', 'intDiv', PRODUCT],
  ] as const
).map(([spelling, name, precedence]) => [spelling.split(' '), name, precedence]);

const CONSTANTS = ['NULL', 'TRUE', 'FALSE', 'INF', 'NAN'];

/** Parses expressions as the server prints them: it has already turned CASE, BETWEEN and INTERVAL into calls. */
export class ExpressionParser {
  constructor(
    private readonly cursor: Cursor,
    private readonly readQuery: () => Query,
  ) {}

  /** An expression with its alias, if it has one. */
  item(): Expression {
    let inner = this.expression();
    // REPLACE prints two where its expression has one of its own.
    while (this.cursor.take('AS'))
      inner = { kind: 'alias', name: this.cursor.name(), inner, start: inner.start, end: this.cursor.end };
    return inner;
  }

  items(): Expression[] {
    return this.cursor.list(() => this.item());
  }

  private expression(): Expression {
    const left = this.binary(0);
    if (!this.cursor.take('->')) return left;
    const inside = left.kind === 'call' ? left.args : [left.kind === 'brackets' ? left.inner : left];
    const params = inside.map((param) => (param.kind === 'name' && param.parts[0]) || this.cursor.fail('bad lambda'));
    const body = this.cursor.nested(() => this.expression());
    return { kind: 'lambda', params, body, start: left.start, end: body.end };
  }

  private operator(name: string, args: readonly Expression[], start: number): Call {
    return { kind: 'call', name, args, isOperator: true, start, end: this.cursor.end };
  }

  private binary(above: number): Expression {
    const { cursor } = this;
    let left = cursor.nested(() => this.prefixed());
    for (;;) {
      if (IS > above && cursor.take('IS', 'NULL')) left = this.operator('isNull', [left], left.start);
      else if (IS > above && cursor.take('IS', 'NOT', 'NULL')) left = this.operator('isNotNull', [left], left.start);
      else {
        const infix = INFIX.find(([spelling, , precedence]) => precedence > above && cursor.take(...spelling));
        if (!infix) return left;
        const [spelling, name, precedence] = infix;
        const args = [left, this.binary(precedence)];
        if (/like$/i.test(name) && cursor.take('ESCAPE')) args.push(this.primary());
        // A long chain of conditions stays flat, as it does in ClickHouse.
        while (precedence <= AND && cursor.take(...spelling)) args.push(this.binary(precedence));
        left = this.operator(name, args, left.start);
      }
    }
  }

  private prefixed(): Expression {
    const { cursor } = this;
    const start = cursor.start;
    if (cursor.take('NOT')) return this.operator('not', [this.binary(NOT)], start);
    if (!cursor.take('-')) return this.postfixed(this.primary());
    const operand = this.binary(NEGATION);
    const isNumber = operand.kind === 'literal' && operand.type === 'number';
    return isNumber ? { ...operand, value: `-${operand.value}`, start } : this.operator('negate', [operand], start);
  }

  private postfixed(operand: Expression): Expression {
    const { cursor } = this;
    let left = operand;
    for (;;) {
      if (cursor.take('[')) {
        const index = this.item();
        cursor.expect(']');
        left = this.operator('arrayElement', [left, index], left.start);
      } else if (cursor.take('.')) {
        const { kind, value, start, end } = cursor.next();
        const element = { kind: 'literal', type: kind === 'number' ? 'number' : 'string', value, start, end } as const;
        left = this.operator('tupleElement', [left, element], left.start);
      } else if (cursor.take('::')) {
        left = this.operator('CAST', [left, this.typeLiteral()], left.start);
      } else {
        return left;
      }
    }
  }

  private typeLiteral(): Expression {
    const start = this.cursor.start;
    readType(this.cursor);
    const span = { start, end: this.cursor.end };
    return { kind: 'literal', type: 'string', value: this.cursor.text(span), ...span };
  }

  private primary(): Expression {
    const { cursor } = this;
    const start = cursor.start;
    const token = cursor.peek() ?? cursor.fail('expected an expression');
    if (token.kind === 'string' || token.kind === 'number' || CONSTANTS.some((word) => isToken(token, word))) {
      const type = token.kind === 'string' || token.kind === 'number' ? token.kind : 'other';
      return { kind: 'literal', type, value: cursor.next().value, start, end: token.end };
    }
    if (cursor.take('*')) return this.star(start, null);
    if (cursor.take('[')) return this.operator('array', this.itemsUntil(']'), start);
    if (cursor.take('(')) return this.bracketed(start);
    if (cursor.take('COLUMNS', '(')) {
      const [pattern] = this.itemsUntil(')');
      return this.star(start, pattern?.kind === 'literal' ? pattern.value : cursor.fail('expected a pattern'));
    }
    return isToken(cursor.peek(1), '(') ? this.call(start) : this.dottedName(start);
  }

  private itemsUntil(closer: string): Expression[] {
    const items = this.cursor.sees(closer) ? [] : this.items();
    this.cursor.expect(closer);
    return items;
  }

  private seesQuery(): boolean {
    return this.cursor.sees('SELECT') || this.cursor.sees('WITH');
  }

  private subquery(start: number): Expression {
    const query = this.readQuery();
    this.cursor.expect(')');
    return { kind: 'subquery', query, start, end: this.cursor.end };
  }

  private bracketed(start: number): Expression {
    if (this.seesQuery()) return this.subquery(start);
    const items = this.itemsUntil(')');
    const [inner] = items;
    if (inner && items.length === 1) return { kind: 'brackets', inner, start, end: this.cursor.end };
    return this.operator('tuple', items, start);
  }

  private call(start: number): Expression {
    const { cursor } = this;
    const name = cursor.name();
    const opening = cursor.start;
    cursor.expect('(');
    let args = this.seesQuery() ? [this.subquery(opening)] : this.itemsUntil(')');
    // The first brackets of `quantile(0.5)(x)` hold constants.
    if (cursor.take('(')) args = this.itemsUntil(')');
    if (cursor.take('RESPECT', 'NULLS') || cursor.take('IGNORE', 'NULLS') || cursor.sees('OVER')) {
      const isWindow = cursor.take('OVER');
      if (isWindow) cursor.skip();
      return { kind: 'call', name, args, isOperator: false, isWindow, start, end: cursor.end };
    }
    return { kind: 'call', name, args, isOperator: false, start, end: cursor.end };
  }

  private dottedName(start: number): Expression {
    const { cursor } = this;
    const parts = [cursor.name()];
    while (cursor.sees('.') && cursor.peek(1)?.kind !== 'number') {
      cursor.expect('.');
      if (cursor.take('*')) return this.star(start, null);
      // A JSON column's typed part is `.:Type`, and its sub-object `.^key`.
      if (cursor.take(':')) parts.push(`:${cursor.name()}`);
      else parts.push(cursor.take('^') ? `^${cursor.name()}` : cursor.name());
    }
    return { kind: 'name', parts, start, end: cursor.end };
  }

  private star(start: number, pattern: string | null): Star {
    const { cursor } = this;
    const except: string[] = [];
    const replace: Alias[] = [];
    const operands = (): Expression[] => {
      cursor.take('STRICT');
      return cursor.take('(') ? this.itemsUntil(')') : [this.item()];
    };
    for (;;) {
      if (cursor.take('EXCEPT')) {
        for (const item of operands())
          except.push(item.kind === 'name' ? item.parts.join('.') : cursor.fail('expected a name'));
      } else if (cursor.take('REPLACE')) {
        for (const item of operands()) replace.push(item.kind === 'alias' ? item : cursor.fail('expected AS'));
      } else {
        return { kind: 'star', pattern, except, replace, start, end: cursor.end };
      }
    }
  }
}
