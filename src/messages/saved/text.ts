// A saved file is handled as Latin-1, which is a character a byte, so that a message's invalid UTF-8 comes through.
import { DriftError } from '../../model/error.js';
import type { Sample } from '../sample.js';

export const bytesOf = (text: string): Buffer => Buffer.from(text, 'latin1');

export const textOf = ({ value }: { readonly value: Buffer }): string => value.toString('latin1');

/** The characters that these bytes spell, for a name that is compared or shown. */
export const nameOf = (text: string): string => bytesOf(text).toString();

/** The known name that differs from this one by letter case at most, or else this one. */
export const spelledAs = (known: readonly string[], name: string): string =>
  known.includes(name) ? name : (known.find((one) => one.toLowerCase() === name.toLowerCase()) ?? name);

/** What a JSON text holds; `undefined` where it is not JSON. Only for a look at it, since long numbers are rounded. */
export function peekJson(text: string): unknown {
  try {
    return JSON.parse(nameOf(text));
  } catch {
    return undefined;
  }
}

export const isJson = (text: string): boolean => peekJson(text) !== undefined;

/** The bytes of a JSON string. Any other value stays as it is. */
export function unquoted(json: string): string {
  if (!json.startsWith('"')) return json;
  // A \u escape becomes its bytes first, since JSON.parse would make one character of it.
  const spelled = json.includes('\\u')
    ? json.replace(/\\\\|(?:\\u[\da-fA-F]{4})+/g, (escapes) =>
        JSON.stringify(Buffer.from(JSON.parse(`"${escapes}"`)).toString('latin1')).slice(1, -1),
      )
    : json;
  try {
    return JSON.parse(spelled);
  } catch {
    return json;
  }
}

const TSV_ESCAPES: Readonly<Record<string, string>> = { b: '\b', f: '\f', n: '\n', r: '\r', t: '\t', 0: '\0' };

/** A cell of ClickHouse's TSV without its escapes. JSON that has only its own, as TSVRaw writes it, stays as it is. */
export function unescaped(cell: string): string {
  if (!cell.includes('\\')) return cell;
  const plain = cell.replace(/\\([bfnrt0'\\=])/g, (_, letter: string) => TSV_ESCAPES[letter] ?? letter);
  return isJson(cell) && !isJson(plain) ? cell : plain;
}

export const unreadable = ({ name }: Sample, problem: string): DriftError =>
  new DriftError(`--sample: ${name} ${problem}.`);
