// Parses and prints a CREATE statement that a server has printed. A server prints keywords in upper case and quotes
// the name of every column, which is what tells the clause TTL from a column named ttl.
import type { Engine, EngineOption, TableDefinition, TableElement, TtlRule } from '../model/table.js';
import { Cursor } from './cursor.js';
import { quoteName } from './quote.js';

const ENGINE_ENDS = ['AS', 'COMMENT', 'POPULATE', 'EMPTY', 'DEFINER', 'SQL'];
const RULE_ENDS = ['SETTINGS', ...ENGINE_ENDS];
const TYPE_ENDS = ['DEFAULT', 'MATERIALIZED', 'ALIAS', 'EPHEMERAL', 'EXPRESSION', 'COMMENT', 'CODEC', 'STATISTICS'];

const isAt = (cursor: Cursor, ...texts: readonly string[]): boolean => texts.includes(cursor.peek()?.text ?? '');

/** The text up to the first of these that stands outside brackets, or to the end. */
function readUntil(cursor: Cursor, ...stops: readonly string[]): string {
  const start = cursor.start;
  while (!cursor.done && !isAt(cursor, ...stops)) cursor.skip();
  return cursor.text({ start, end: Math.max(start, cursor.end) });
}

function readOption(cursor: Cursor): EngineOption {
  const start = cursor.start;
  const isNamed = cursor.peek(1)?.text === '=';
  const name = isNamed ? cursor.next().value : null;
  if (isNamed) cursor.next();
  const first = cursor.peek();
  const written = readUntil(cursor, ',', ')', ...ENGINE_ENDS);
  return {
    name,
    value: first?.text === written ? first.value : written,
    text: cursor.text({ start, end: cursor.end }),
  };
}

/** The `name = value` pairs after SETTINGS. */
export const readSettings = (cursor: Cursor): EngineOption[] => cursor.list(() => readOption(cursor));

function readTtlRule(cursor: Cursor): TtlRule {
  const start = cursor.start;
  const deadline = readUntil(cursor, ',', 'DELETE', 'WHERE', 'GROUP', 'TO', 'RECOMPRESS', ...RULE_ENDS);
  const keepsRows = isAt(cursor, 'TO', 'RECOMPRESS');
  readUntil(cursor, ',', 'WHERE', 'GROUP', ...RULE_ENDS);
  const merges = isAt(cursor, 'GROUP');
  // The commas after GROUP BY part its keys and its assignments.
  if (merges) readUntil(cursor, 'WHERE', ...RULE_ENDS);
  const where = cursor.take('WHERE') ? readUntil(cursor, ',', ...RULE_ENDS) : null;
  const action = keepsRows ? 'keep' : merges ? 'merge' : 'delete';
  return { deadline, action, where, text: cursor.text({ start, end: cursor.end }) };
}

/** Reads what follows `ENGINE =`. */
export function readEngine(cursor: Cursor): Engine {
  const name = cursor.name();
  let args: EngineOption[] = [];
  if (cursor.take('(')) {
    if (!cursor.sees(')')) args = readSettings(cursor);
    cursor.expect(')');
  }
  const keys = readUntil(cursor, 'TTL', ...RULE_ENDS);
  const ttl = cursor.take('TTL') ? cursor.list(() => readTtlRule(cursor)) : [];
  return { name, args, keys, ttl, settings: cursor.take('SETTINGS') ? readSettings(cursor) : [] };
}

function readElement(cursor: Cursor): TableElement {
  const first = cursor.next();
  if (first.kind === 'word') {
    const name = cursor.name();
    return { kind: first.text.toLowerCase(), name, type: '', clauses: readUntil(cursor, ',', ')'), ttl: null };
  }
  const type = readUntil(cursor, ',', ')', 'TTL', 'SETTINGS', ...TYPE_ENDS);
  const start = cursor.start;
  readUntil(cursor, ',', ')', 'TTL');
  const ttl = cursor.take('TTL') ? readUntil(cursor, ',', ')', 'SETTINGS') : null;
  readUntil(cursor, ',', ')');
  const clauses = cursor.text({ start, end: Math.max(start, cursor.end) });
  return { kind: 'column', name: first.value, type, clauses, ttl };
}

function readSecurity(cursor: Cursor): string {
  if (!isAt(cursor, 'DEFINER', 'SQL')) return '';
  const start = cursor.start;
  while (!cursor.take('SQL', 'SECURITY')) cursor.next();
  return cursor.text({ start, end: cursor.next().end });
}

function readComment(cursor: Cursor): string {
  while (readUntil(cursor, 'COMMENT') || !cursor.done) {
    if (cursor.take('COMMENT') && cursor.peek()?.kind === 'string') return cursor.next().value;
  }
  return '';
}

export function parseDefinition(createQuery: string): TableDefinition {
  const cursor = new Cursor(createQuery);
  const heading = readUntil(cursor, '(', 'ENGINE', 'DEFINER', 'SQL', 'AS');
  let elements: TableElement[] = [];
  if (cursor.take('(')) {
    elements = cursor.list(() => readElement(cursor));
    cursor.expect(')');
  }
  const engine = cursor.take('ENGINE', '=') ? readEngine(cursor) : null;
  const security = readSecurity(cursor);
  const rest = createQuery.slice(cursor.start);
  return { heading, elements, engine, security, rest, comment: readComment(cursor) };
}

const joinWords = (parts: readonly (string | null | false)[]): string => parts.filter(Boolean).join(' ');

const textOf = (parts: readonly { readonly text: string }[]): string => parts.map(({ text }) => text).join(', ');

export const printEngine = ({ name, args, keys, ttl, settings }: Engine): string =>
  joinWords([
    args.length > 0 ? `${name}(${textOf(args)})` : name,
    keys,
    ttl.length > 0 && `TTL ${textOf(ttl)}`,
    settings.length > 0 && `SETTINGS ${textOf(settings)}`,
  ]);

const printElement = ({ kind, name, type, clauses }: TableElement): string =>
  joinWords([kind !== 'column' && kind.toUpperCase(), kind === 'primary' ? name : quoteName(name), type, clauses]);

/** The statement, with each element on a line of its own. */
export function printDefinition({ heading, elements, engine, security, rest }: TableDefinition): string {
  const list = elements.length > 0 && `(\n${elements.map((one) => `    ${printElement(one)}`).join(',\n')}\n)`;
  const tail = joinWords([engine && `ENGINE = ${printEngine(engine)}`, security, rest]);
  return [heading, list, tail].filter(Boolean).join('\n');
}

/** What is missing from the server's copy of a definition, which would do something else if it were run again. */
export function whatIsLost(stored: string): string | null {
  if (stored.includes("'[HIDDEN]'")) return 'a secret that the server hides';
  return stored.includes('\ufffd') ? 'a literal that is not UTF-8' : null;
}

/** The expressions of a partition or sorting key. */
export function keyParts(key: string): string[] {
  const cursor = new Cursor(key);
  cursor.take('TUPLE');
  const bracketed = cursor.sees('(') ? cursor.skip() : null;
  const inside = new Cursor(bracketed && cursor.done ? key.slice(bracketed.start + 1, bracketed.end - 1) : key);
  return inside.done ? [] : inside.list(() => inside.text(inside.skipTo(',')).replace(/ DESC$/, ''));
}
