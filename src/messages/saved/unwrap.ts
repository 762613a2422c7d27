// Tells a file that wraps its messages, as a dump or an export does, from one whose messages only look like that.
import { printable } from '../../model/text.js';
import { jsonEachRow } from '../decoders/json.js';
import type { Workbench } from '../envelopes.js';
import type { Destination } from '../loader.js';
import { type Batches, firstOf, type Message } from '../message.js';
import { type Sample, TABLE } from '../sample.js';
import { consoleMessages } from './console.js';
import { delimitedParser } from './load-table.js';
import { isObject, jsonField, openRecords, type Records } from './records.js';
import { peekJson, textOf, unreadable } from './text.js';

/** What kcat, rpk and the web consoles write of a Kafka record. */
const RECORD_FIELD =
  /^(topic|partition(_?id)?|offset|ts|tstype|timestamp(_?type)?|broker|payload|content|compression|isTransactional|exceededFields|(key|value|headers)(_?(schema_?id|size|format|serde|subject|deserializeProperties))?)$/i;

interface Wrapping {
  /** The field that would hold the message. */
  readonly name: string;
  /** The other fields are those of a known tool or of the source, which a producer would hardly send. */
  readonly isRecognised: boolean;
  /** Only kcat writes these fields, so its message need not be JSON. */
  readonly isKcat?: boolean;
  /** Redpanda Console describes the value, and has the message itself under this key of it. */
  readonly member?: string;
}

function wrappingOf(
  { names, couldBeMessages }: Records,
  { messageColumn, columns, keys = [] }: Destination,
): Wrapping | null {
  const find = (pattern: RegExp): string | undefined => names.find((name) => pattern.test(name));
  const value = find(/^(payload|value)$/i) ?? find(/^content$/i);
  if (value && find(/^partition(_?id)?$/i) && find(/^offset$/i)) {
    const isKcat = names.includes('tstype');
    const isRecord = Boolean(find(/^(ts|timestamp)$/i)) && names.every((name) => RECORD_FIELD.test(name));
    const member = names.includes('partitionID') && names.includes('isTransactional') ? 'payload' : undefined;
    return { name: value, isRecognised: isKcat || isRecord, isKcat, member };
  }
  const only = names.length === 1 && !couldBeMessages ? names[0] : undefined;
  const name = [messageColumn, 'message', only].find((one) => one && names.includes(one));
  if (!name) return null;
  const others = names.filter((other) => other !== name);
  const areColumns = others.every((other) => other.startsWith('_') || columns.some((column) => column.name === other));
  return { name, isRecognised: areColumns && (!couldBeMessages || others.some((other) => !keys.includes(other))) };
}

/** The keys of the first messages in a field; `null` where none of them is a JSON object or a list of objects. */
async function keysInside(field: Batches<Message>): Promise<string[] | null> {
  const objects = (await firstOf(field)).flatMap((one) => peekJson(textOf(one))).filter(isObject);
  return objects.length > 0 ? objects.flatMap(Object.keys) : null;
}

/** With no header, the messages are in the only column, or in the one whose JSON has most of what the views read. */
async function unnamedField(records: Records, keys: readonly string[]): Promise<Batches<Message> | null> {
  let [best, most] = ['', records.names.length === 1 ? -1 : 0];
  for (const name of records.names.slice(0, 50)) {
    const inside = await keysInside(records.field(name));
    const read = keys.filter((key) => inside?.includes(key)).length;
    if (inside && read > most) [best, most] = [name, read];
  }
  return best ? records.field(best) : null;
}

async function namedField(
  sample: Sample,
  records: Records,
  destination: Destination,
): Promise<Batches<Message> | null> {
  const wrapping = wrappingOf(records, destination);
  if (!wrapping) return null;
  const { name, isRecognised, isKcat, member } = wrapping;
  const messages = (): Batches<Message> => (member ? jsonField(records.field(name), member) : records.field(name));
  const inside = await keysInside(messages());
  if (!inside && !isKcat) return null;
  const { keys = [], messageColumn, ingestions } = destination;
  const readOf = (present: readonly string[]): number => keys.filter((key) => present.includes(key)).length;
  const [readOutside, readInside] = [readOf(records.names), readOf(inside ?? [])];
  const readsJson = messageColumn !== null || ingestions[0].parser?.decoder === jsonEachRow;
  // One key in common with the wrapping, such as "ts", is chance.
  if (readsJson && readOutside > readInside && (readOutside > 1 || keys.includes(name))) return null;
  if (isRecognised) return messages();
  const isInDoubt = readOutside === 0 && (readInside > 0 || records.names.length === 1);
  if (!isInDoubt) return null;
  throw unreadable(
    sample,
    `has its JSON under "${printable(name)}", where no view looks. If an export put it there, save the messages alone, with FORMAT LineAsString or jq. If the producer does, read the topic with --brokers`,
  );
}

/** The messages that a file wraps; `null` where its lines or rows are the messages themselves. */
export async function unwrap(
  bench: Workbench,
  sample: Sample,
  destination: Destination,
): Promise<Batches<Message> | null> {
  const { readsLists, keys = [], columns } = destination;
  const readsRows = delimitedParser(destination) !== null;
  const isText = ['JSONEachRow', 'TSKV', TABLE].includes(sample.format);
  const printed = isText ? await consoleMessages(sample, readsRows) : null;
  if (printed) return printed;
  if (readsRows && sample.format === TABLE) return null;
  const records = await openRecords(bench, sample, { readsLists, keys, columns: columns.map(({ name }) => name) });
  if (!records) return null;
  const messages = await (records.hasNames ? namedField(sample, records, destination) : unnamedField(records, keys));
  return messages ?? records.whole?.() ?? null;
}
