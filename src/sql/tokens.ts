import { DriftError } from '../model/error.js';

export interface Span {
  readonly start: number;
  readonly end: number;
}

export interface Token extends Span {
  /** A `word` is bare and may be a keyword; a `name` is quoted. */
  readonly kind: 'word' | 'name' | 'string' | 'number' | 'symbol';
  readonly text: string;
  /** The text without quotes and escapes. */
  readonly value: string;
}

export class SqlSyntaxError extends DriftError {
  constructor(
    readonly problem: string,
    readonly position: number,
  ) {
    super(`${problem} at character ${position + 1}`);
  }
}

const BLANK = /\s+|(?:--|\/\/|#[ !])[^\n]*/y;
const COMMENT_MARK = /\/\*|\*\//g;
const CURLY_QUOTED = /‘[^’]*’|“[^”]*”/y;
const HEREDOC = /\$(\w*)\$([\s\S]*?)\$\1\$/y;
const NUMBER = /(?:0x[\da-f]+|\d+(?:\.\d*)?(?:e[+-]?\d+)?)(?![\w$])/iy;
const INDEX = /\d+(?![\w$])/y;
const WORD = /[\w$]+/y;
const SYMBOL = /<=>|->|::|<=|>=|!=|<>|==|\|\||[\s\S]/y;
const ESCAPES: Readonly<Record<string, string>> = {
  0: '\0',
  a: '\x07',
  b: '\b',
  e: '\x1b',
  f: '\f',
  n: '\n',
  N: '',
  r: '\r',
  t: '\t',
  v: '\v',
};

function unquote(text: string): string {
  const quote = text.charAt(0);
  return text.slice(1, -1).replace(/(?:\\x[\da-fA-F]{2})+|\\([\s\S])|(['"`])\2/g, (whole, escaped?: string) => {
    if (!whole.startsWith('\\')) return whole === quote + quote ? quote : whole;
    if (escaped === undefined) return Buffer.from(whole.replaceAll('\\x', ''), 'hex').toString();
    // ClickHouse keeps the backslash of an escape that it does not know, so that '\d' works in a pattern.
    return ESCAPES[escaped] ?? (escaped < ' ' || `\\'"\`/=`.includes(escaped) ? escaped : whole);
  });
}

function quotedEnd(sql: string, start: number): number {
  const quote = sql[start];
  for (let at = start + 1; at < sql.length; at++) {
    if (sql[at] === '\\' || (sql[at] === quote && sql[at + 1] === quote)) at++;
    else if (sql[at] === quote) return at + 1;
  }
  throw new SqlSyntaxError('a quote is never closed', start);
}

function matchAt(pattern: RegExp, sql: string, start: number): RegExpExecArray | null {
  pattern.lastIndex = start;
  return pattern.exec(sql);
}

/** Block comments nest. */
function commentEnd(sql: string, start: number): number {
  let depth = 0;
  for (let mark = matchAt(COMMENT_MARK, sql, start); mark; mark = COMMENT_MARK.exec(sql)) {
    depth += mark[0] === '/*' ? 1 : -1;
    if (depth === 0) return COMMENT_MARK.lastIndex;
  }
  throw new SqlSyntaxError('a comment is never closed', start);
}

function tokenAt(sql: string, start: number): Token {
  const token = (kind: Token['kind'], text: string, value = text): Token => {
    return { kind, text, value, start, end: start + text.length };
  };
  const first = sql.charAt(start);
  if ('\'"`'.includes(first)) {
    const text = sql.slice(start, quotedEnd(sql, start));
    return token(first === "'" ? 'string' : 'name', text, unquote(text));
  }
  const curly = first > '~' && matchAt(CURLY_QUOTED, sql, start)?.[0];
  if (curly) return token(first === '‘' ? 'string' : 'name', curly, curly.slice(1, -1));
  const heredoc = first === '$' && matchAt(HEREDOC, sql, start);
  if (heredoc) return token('string', heredoc[0], heredoc[2]);
  // In `pair.1.2` the digits are two indexes, not a fraction.
  const number = matchAt(sql[start - 1] === '.' ? INDEX : NUMBER, sql, start);
  if (number) return token('number', number[0]);
  const word = matchAt(WORD, sql, start);
  return word ? token('word', word[0]) : token('symbol', matchAt(SYMBOL, sql, start)?.[0] ?? first);
}

/** The tokens of any ClickHouse SQL, without blanks and comments. */
export function tokenize(sql: string): Token[] {
  const tokens: Token[] = [];
  for (let at = 0; at < sql.length; ) {
    const blank = matchAt(BLANK, sql, at);
    if (blank) {
      at += blank[0].length;
    } else if (sql.startsWith('/*', at)) {
      at = commentEnd(sql, at);
    } else {
      const token = tokenAt(sql, at);
      tokens.push(token);
      at = token.end;
    }
  }
  return tokens;
}

/** Whether the token is this symbol, or this keyword in any case. */
export function isToken(token: Token | undefined, text: string): boolean {
  return token?.kind === 'word' ? token.text.toUpperCase() === text : token?.kind === 'symbol' && token.text === text;
}
