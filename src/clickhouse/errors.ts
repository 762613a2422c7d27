import { DriftError } from '../model/error.js';

/** Errors that a value in a message causes, as against a bad query or a server in trouble. */
const DATA_ERRORS =
  /^(CANNOT_(PARSE|CONVERT|INSERT_NULL|READ_(ARRAY|MAP|ALL_DATA)|PRINT)|DECIMAL_OVERFLOW|UNKNOWN_ELEMENT_OF_ENUM|TOO_LARGE_(STRING|ARRAY)_SIZE|ILLEGAL_(DIVISION|INDEX)|BAD_ARGUMENTS|ATTEMPT_TO_READ_AFTER_EOF|FUNCTION_THROW_IF|INCORRECT_(DATA|INDEX)|SIZES_OF_ARRAYS|ARGUMENT_OUT_OF_BOUND|VALUE_IS_OUT_OF_RANGE|ZERO_ARRAY_OR_TUPLE_INDEX|UNEXPECTED_DATA_AFTER|VIOLATED_CONSTRAINT)/;

/** By code, since the client takes the first capitals in brackets for the name, even those of `Array(UUID)` or a value. */
export const DATA_ERROR_NAMES: Readonly<Record<string, string>> = {
  6: 'CANNOT_PARSE_TEXT',
  26: 'CANNOT_PARSE_QUOTED_STRING',
  27: 'CANNOT_PARSE_INPUT_ASSERTION_FAILED',
  36: 'BAD_ARGUMENTS',
  38: 'CANNOT_PARSE_DATE',
  41: 'CANNOT_PARSE_DATETIME',
  69: 'ARGUMENT_OUT_OF_BOUND',
  70: 'CANNOT_CONVERT_TYPE',
  72: 'CANNOT_PARSE_NUMBER',
  117: 'INCORRECT_DATA',
  130: 'CANNOT_READ_ARRAY_FROM_TEXT',
  131: 'TOO_LARGE_STRING_SIZE',
  153: 'ILLEGAL_DIVISION',
  349: 'CANNOT_INSERT_NULL_IN_ORDINARY_COLUMN',
  376: 'CANNOT_PARSE_UUID',
  407: 'DECIMAL_OVERFLOW',
  441: 'CANNOT_PARSE_DOMAIN_VALUE_FROM_STRING',
  467: 'CANNOT_PARSE_BOOL',
  675: 'CANNOT_PARSE_IPV4',
  676: 'CANNOT_PARSE_IPV6',
  691: 'UNKNOWN_ELEMENT_OF_ENUM',
};

const LONGEST_DESCRIPTION = 400;

/** The name at the end of ClickHouse's error text, as in `MEMORY_LIMIT_EXCEEDED`. */
function errorName(text: string): string {
  return [...text.matchAll(/\(([A-Z][A-Z\d]*(?:_[A-Z\d]+)+|READONLY|ABORTED|UNFINISHED)\)/g)].at(-1)?.[1] ?? 'UNKNOWN';
}

/** ClickHouse's error text without the message values and secrets that it quotes. */
export function describeError(text: string, name = errorName(text)): string {
  if (DATA_ERRORS.test(name)) return name;
  const description = text
    .replace(/^[\s\S]*?DB::\w*Exception: /, '')
    .replace(
      /(\.|:|,)? ?(\n|In scope|[Ww]hile (executing|processing|pushing)|Expected one of|\([A-Z_]{7,}\))[\s\S]*/,
      '',
    )
    .replace(/(failed at position \d+)[\s\S]*/, '$1')
    // From the first quote to the last, since a quoted value can hold quotes itself.
    .replace(/'[\s\S]*'|'[\s\S]*/, "'…'")
    .replace(/\/\/[^\s/]*@/g, '//');
  return `${description.slice(0, LONGEST_DESCRIPTION)} (${name})`;
}

/** ClickHouse refused a statement. The message is safe to print. */
export class QueryError extends DriftError {
  readonly #text: string;

  constructor(
    text: string,
    /** As in `MEMORY_LIMIT_EXCEEDED`. */
    readonly type: string = errorName(text),
  ) {
    super(describeError(text, type));
    this.#text = text;
  }

  get isCausedByData(): boolean {
    return DATA_ERRORS.test(this.type);
  }

  /** Looks into the server's own words, which can hold message values and secrets. */
  match(pattern: RegExp): RegExpExecArray | null {
    return pattern.exec(this.#text);
  }
}

/** ClickHouse could not be reached, or turned the user away: no other query would do better. */
export class ConnectionError extends DriftError {}

export const isDataError = (error: unknown): error is QueryError => error instanceof QueryError && error.isCausedByData;
