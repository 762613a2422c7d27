// Finds a member of a JSON object byte for byte, since parsing the object here would round its long numbers.
import type { Frame } from '../message.js';

/** The strings and punctuation of a JSON text. One pattern for a whole string would overflow the stack on a long one. */
function* tokensOf(text: string): Iterable<{ readonly token: string; readonly index: number }> {
  const [marks, inString] = [/["{}[\],:]/g, /"|\\./gs];
  for (let mark = marks.exec(text); mark; mark = marks.exec(text)) {
    if (mark[0] === '"') {
      inString.lastIndex = marks.lastIndex;
      let found = inString.exec(text);
      while (found && found[0] !== '"') found = inString.exec(text);
      if (!found) return;
      marks.lastIndex = inString.lastIndex;
    }
    yield { token: text.slice(mark.index, marks.lastIndex), index: mark.index };
  }
}

/** Where the value under a key stands, with the blanks around it. */
function findValue({ value }: Frame, key: string): { start: number; end: number; isNull: boolean } | null {
  // Latin-1 is a character a byte.
  const text = value.toString('latin1');
  const wanted = Buffer.from(JSON.stringify(key)).toString('latin1');
  let [depth, start, previous] = [0, -1, ''];
  for (const { token, index } of tokensOf(text)) {
    if (depth === 1 && start >= 0 && (token === ',' || token === '}'))
      return { start, end: index, isNull: text.slice(start, index).trim() === 'null' };
    if (depth === 1 && token === ':' && previous === wanted) start = index + 1;
    depth += Number(token === '{' || token === '[') - Number(token === '}' || token === ']');
    previous = token;
  }
  return null;
}

const isObject = ({ isWhole, value }: Frame): boolean => isWhole && value.toString('latin1', 0, 1) === '{';

/** The value under a key: `undefined` where it is missing, `null` where it is null. What is no object is given back. */
export function memberOf(frame: Frame, key: string): Frame | null | undefined {
  if (!isObject(frame)) return frame;
  const found = findValue(frame, key);
  if (!found) return undefined;
  if (found.isNull) return null;
  const text = frame.value.toString('latin1', found.start, found.end).replace(/^[ \t\r\n]+|[ \t\r\n]+$/g, '');
  return { ...frame, value: Buffer.from(text, 'latin1') };
}

/** The object with `{}` under this key, if it has null there. */
export function withEmptyForNull(frame: Frame, key: string): Frame {
  const found = isObject(frame) ? findValue(frame, key) : null;
  if (!found?.isNull) return frame;
  const { value } = frame;
  return {
    ...frame,
    value: Buffer.concat([value.subarray(0, found.start), Buffer.from('{}'), value.subarray(found.end)]),
  };
}
