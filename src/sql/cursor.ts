import { isToken, type Span, SqlSyntaxError, type Token, tokenize } from './tokens.js';

const MAX_NESTING = 400;

/** Walks the tokens of a statement. Keywords are given in upper case. */
export class Cursor {
  private readonly tokens: readonly Token[];
  private index = 0;
  private nesting = 0;

  constructor(readonly sql: string) {
    this.tokens = tokenize(sql);
  }

  get done(): boolean {
    return this.index >= this.tokens.length;
  }

  /** Where the next token starts. */
  get start(): number {
    return this.peek()?.start ?? this.sql.length;
  }

  /** Where the last token that was taken ends. */
  get end(): number {
    return this.peek(-1)?.end ?? 0;
  }

  peek(ahead = 0): Token | undefined {
    return this.tokens[this.index + ahead];
  }

  sees(...texts: readonly string[]): boolean {
    return texts.every((text, ahead) => isToken(this.peek(ahead), text));
  }

  /** Takes these tokens if they come next. */
  take(...texts: readonly string[]): boolean {
    const seen = this.sees(...texts);
    if (seen) this.index += texts.length;
    return seen;
  }

  expect(...texts: readonly string[]): void {
    if (!this.take(...texts)) this.fail(`expected ${texts.join(' ')}`);
  }

  next(): Token {
    const token = this.peek() ?? this.fail('the text ends early');
    this.index++;
    return token;
  }

  name(): string {
    const kind = this.peek()?.kind;
    return kind === 'word' || kind === 'name' ? this.next().value : this.fail('expected a name');
  }

  /** `name` or `database.name`. */
  tableName(): { database: string | null; name: string } {
    const first = this.name();
    return this.take('.') ? { database: first, name: this.name() } : { database: null, name: first };
  }

  /** One or more, with commas between them. */
  list<T>(item: () => T): T[] {
    const items = [item()];
    while (this.take(',')) items.push(item());
    return items;
  }

  /** Takes one token, or a whole bracketed group. */
  skip(): Span {
    const start = this.start;
    let depth = 0;
    do {
      const token = this.next();
      if (isToken(token, '(') || isToken(token, '[')) depth++;
      if (isToken(token, ')') || isToken(token, ']')) depth--;
    } while (depth > 0);
    return { start, end: this.end };
  }

  /** Skips to the first of these that stands outside brackets, or to the end. */
  skipTo(...stops: readonly string[]): Span {
    const start = this.start;
    while (!this.done && !stops.some((stop) => this.sees(stop))) this.skip();
    return { start, end: Math.max(start, this.end) };
  }

  /** Runs one level of a recursive parser, and refuses input that would exhaust the stack. */
  nested<T>(parse: () => T): T {
    if (++this.nesting > MAX_NESTING) this.fail(`more than ${MAX_NESTING} levels of nesting`);
    const result = parse();
    this.nesting--;
    return result;
  }

  text(span: Span): string {
    return this.sql.slice(span.start, span.end);
  }

  fail(problem: string): never {
    throw new SqlSyntaxError(problem, this.start);
  }
}

/** Parses the whole of `sql`, and refuses anything left over. */
export function parseAll<T>(sql: string, parse: (cursor: Cursor) => T): T {
  const cursor = new Cursor(sql);
  const result = parse(cursor);
  if (!cursor.done) cursor.fail('unexpected text');
  return result;
}
