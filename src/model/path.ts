import { DriftError } from './error.js';
import { printable } from './text.js';

/** The way to a value in a message. A segment is a key, `ELEMENTS` or `ANY_KEY`. */
export type Path = readonly string[];

export const ELEMENTS = '[]';
export const ANY_KEY = '*';

const LOOKS_LIKE_WILDCARD = /^\\*(\[\]|\*)$/;

export const isWildcard = (segment: string): boolean => segment === ELEMENTS || segment === ANY_KEY;

/** A real key that is spelled like a wildcard gets a backslash before it. */
export const segmentOf = (key: string): string => (LOOKS_LIKE_WILDCARD.test(key) ? `\\${key}` : key);

export const keyOf = (segment: string): string =>
  LOOKS_LIKE_WILDCARD.test(segment) && !isWildcard(segment) ? segment.slice(1) : segment;

/** A path as a key for a Map or a Set. */
export const pathId = (path: Path): string => JSON.stringify(path);

export const startsWith = (path: Path, prefix: Path): boolean =>
  prefix.length <= path.length && prefix.every((segment, index) => segment === path[index]);

export const samePath = (left: Path, right: Path): boolean => left.length === right.length && startsWith(left, right);

/** The dotted form of the command line: `customer.tier`, `items[].sku`, `"a.b".c`. It holds no control character. */
export function formatPath(path: Path): string {
  return path
    .map((segment, index) => {
      if (segment === ELEMENTS) return ELEMENTS;
      const isPlain = segment === ANY_KEY || /^[\p{L}\p{N}_@$#/+][\p{L}\p{N}_@$#/+-]*$/u.test(segment);
      return `${index > 0 ? '.' : ''}${isPlain ? segment : printable(JSON.stringify(keyOf(segment)))}`;
    })
    .join('');
}

const SEGMENT = /\.?(\[\])|(?:^|(?<!^)\.)(?:("(?:[^"\\]|\\["\\/bfnrt]|\\u[\da-fA-F]{4})*")|([^."[\]:=]+))/y;

/** Reads a dotted path from the start of `text`, and gives back what follows it, such as `:TYPE`. */
export function parsePathPrefix(text: string): { path: Path; rest: string } {
  const path: string[] = [];
  let end = 0;
  SEGMENT.lastIndex = 0;
  for (let match = SEGMENT.exec(text); match; match = SEGMENT.exec(text)) {
    const [, elements, quoted, plain = ''] = match;
    path.push(elements ?? (quoted ? segmentOf(JSON.parse(printable(quoted)) as string) : plain));
    end = SEGMENT.lastIndex;
  }
  return { path, rest: text.slice(end) };
}

export function parsePath(text: string): Path {
  const { path, rest } = parsePathPrefix(text);
  if (path.length === 0 || rest) {
    throw new DriftError(`"${text}" is not a path. Write it like customer.tier, items[].sku or "a.b".c`);
  }
  return path;
}
