// Lines as kafka-console-consumer and `kcat -K` print them: the message last, after its time, place, headers or key.
import { type Batches, type Message, mapBatches } from '../message.js';
import { readHead, type Sample, TABLE, textLines } from '../sample.js';
import { isChatter } from './chatter.js';
import { bytesOf, isJson, textOf, unescaped, unreadable } from './text.js';

const LABELLED = /^((CreateTime|LogAppendTime|Partition|Offset):-?\d+|NO_TIMESTAMP|NO_HEADERS)\t/;
/** Only the headers and the key have no label. */
const KEYED = /^(?!\t+[[{]+$)([^\t]*\t){1,2}(\[?\{[^\t]*|null)$/;
const PREFIXED = /^[^\0\s{["][^{\t]*\{".*\}$/;
/** A key that is JSON itself, and then a separator other than a tab. */
const AFTER_JSON_KEY = /^(\{.*?\}|"[^"]*") ?[-:|=>#~]+ ?\{"/;
const TOMBSTONE = /[-:|=>#~] ?(null|NULL)?$/;

const isPrefixed = (line: string): boolean =>
  PREFIXED.test(line) || (AFTER_JSON_KEY.test(line) && line.endsWith('}') && !line.includes('\t') && !isJson(line));

const tabsIn = (line: string): number => line.split('\t').length - 1;

/** What follows the first `fields` tabs of each line. A line without them goes on with a pretty-printed message. */
async function* valuesAfter(sample: Sample, fields: number): Batches<Message> {
  const prefix = new RegExp(`^(?!\\t+["{}[\\]])(?:[^\\t]*\\t){${fields}}`);
  let open: { readonly line?: number; readonly parts: string[] } | undefined;
  const close = (): Message[] => {
    const text = open?.parts.join('\n') ?? 'null';
    // A tombstone is printed as null or as nothing, and gives no row.
    return text === 'null' || text === '' ? [] : [{ line: open?.line, value: bytesOf(text) }];
  };
  yield* mapBatches(textLines(sample), (frame) => {
    const text = textOf(frame);
    const start = (fields === 1 && /^\t\{"/.test(text) ? ['\t'] : prefix.exec(text))?.[0]?.length;
    if (open && start === undefined && /^[\s}\]"]/.test(text)) {
      open.parts.push(text);
      return [];
    }
    const closed = close();
    open = { line: frame.line, parts: [text.slice(start ?? 0)] };
    return closed;
  });
  yield close();
}

/** The messages of such a dump; `null` where the file is none. A table's own TSV rows count only by their labels. */
export async function consoleMessages(sample: Sample, readsRows: boolean): Promise<Batches<Message> | null> {
  const head = (await readHead(sample.path)).split(/\r?\n/);
  // The last line of a long file's head is cut off.
  const lines = head.filter(
    (line, index) => line.trim() && !isChatter(line) && (index === 0 || index < head.length - 1),
  );
  const [top = ''] = lines;
  const fieldsOf = (pattern: RegExp): number => Math.min(...lines.filter((line) => pattern.test(line)).map(tabsIn));
  if (LABELLED.test(top)) {
    // The tabs of a TSV message cannot be told from those around a key.
    if (readsRows && tabsIn(top.replace(/^(\w+:-?\d+\t)+/, '')) > 0)
      throw unreadable(
        sample,
        "is the console consumer's output, whose tabs cannot be told from the rows' own. Print the values alone",
      );
    return valuesAfter(sample, fieldsOf(LABELLED));
  }
  if (readsRows) return null;
  if (sample.format !== 'TSKV' && isPrefixed(top) && lines.every((line) => isPrefixed(line) || TOMBSTONE.test(line)))
    throw unreadable(
      sample,
      'has text before the JSON of each line, which may be a key or part of the message. Print the values alone, or with a tab after the key',
    );

  const isKeyed = KEYED.test(top) && lines.some((line) => /\t\[?\{/.test(line));
  const isEscaped = (line: string): boolean => {
    const value = line.slice(line.lastIndexOf('\t') + 1);
    return !isJson(value) && isJson(unescaped(value));
  };
  if (/\.(nd)?jsonl?\b/i.test(sample.name) || !lines.some(isEscaped))
    return isKeyed ? valuesAfter(sample, fieldsOf(KEYED)) : null;
  if ((sample.format === TABLE && !isKeyed) || /\.(tsv|tab)\b/i.test(sample.name)) return null;
  if (sample.format === 'TSKV') return null;
  throw unreadable(
    sample,
    "has lines that are JSON only once TSV's backslashes are taken out. Name it .tsv if ClickHouse exported it, or .json if the producer sends that",
  );
}
