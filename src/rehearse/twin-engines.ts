import type { Cursor } from '../sql/cursor.js';
import { quoteString } from '../sql/quote.js';
import { isToken, tokenize } from '../sql/tokens.js';

/** Engines that only ever touch the twin's own folder and memory. Every other engine gets a stand-in. */
const LOCAL_ENGINE =
  /^((|Replacing|Summing|Aggregating|Collapsing|VersionedCollapsing|Coalescing)MergeTree|Null|Memory|(|Tiny|Stripe)Log|Set|Join|Merge|Dictionary)$/;

/** Table settings that decide what a table accepts. The rest tune a server, or name its disks. */
const SHAPING_SETTING = /^(allow_|join_|flatten_nested|data_type_default_nullable|deduplicate_merge_projection_mode)/;

const FILE_QUEUE = { _path: 'LowCardinality(String)', _file: 'LowCardinality(String)', _size: 'Nullable(UInt64)' };
const ERROR_STREAM = { _raw_message: 'String', _error: 'String' };

/** The engines that consume a stream, each with its virtual columns. */
const STREAMS: Readonly<Record<string, Readonly<Record<string, string>>>> = {
  Kafka: {
    _topic: 'LowCardinality(String)',
    _key: 'String',
    _offset: 'UInt64',
    _partition: 'UInt64',
    _timestamp: 'Nullable(DateTime)',
    _timestamp_ms: 'Nullable(DateTime64(3))',
    '_headers.name': 'Array(String)',
    '_headers.value': 'Array(String)',
    ...ERROR_STREAM,
  },
  RabbitMQ: {
    _exchange_name: 'String',
    _channel_id: 'String',
    _delivery_tag: 'UInt64',
    _redelivered: 'UInt8',
    _message_id: 'String',
    _timestamp: 'UInt64',
    ...ERROR_STREAM,
  },
  NATS: { _subject: 'String', ...ERROR_STREAM },
  FileLog: { _filename: 'LowCardinality(String)', _offset: 'UInt64' },
  S3Queue: { ...FILE_QUEUE, _time: 'Nullable(DateTime)' },
  AzureQueue: { ...FILE_QUEUE, _time: 'Nullable(DateTime)' },
};

/** Name and type of each column that the engine adds by itself. */
export const virtualColumnsOf = (engine: string): [name: string, type: string][] =>
  Object.entries(STREAMS[engine] ?? {});

export const PLAIN_STORAGE = 'MergeTree ORDER BY tuple()';

/** What follows `ENGINE =` in a CREATE statement. */
export interface Storage {
  readonly engine: string;
  /** The engine with its arguments. */
  readonly call: string;
  /** With keys and settings too, as in `system.tables.engine_full`. */
  readonly full: string;
  /** What the twin has in its place. */
  readonly harmless: string;
  /** The twin's table has the same keys, rather than being a stand-in. */
  readonly keepsKeys: boolean;
}

const STORAGE_ENDS = ['AS', 'COMMENT', 'POPULATE', 'EMPTY', 'DEFINER', 'SQL'];

// The server prints keywords in upper case, which tells the clause COMMENT from a key column named comment.
const endsStorage = (cursor: Cursor): boolean => cursor.done || STORAGE_ENDS.includes(cursor.peek()?.text ?? '');

function readUntil(cursor: Cursor, stop: string): string {
  const start = cursor.start;
  while (!endsStorage(cursor) && cursor.peek()?.text !== stop) cursor.skip();
  return cursor.text({ start, end: Math.max(start, cursor.end) });
}

export const readShapingSettings = (cursor: Cursor): string[] =>
  cursor.list(() => readUntil(cursor, ',')).filter((setting) => SHAPING_SETTING.test(setting));

/** A server stores the names among these engines' arguments as strings. */
function asStored(engine: string, args: readonly string[], database: string): string[] {
  const isPositionalKafka = engine === 'Kafka' && args[0]?.startsWith("'");
  const names = isPositionalKafka ? args.length : ({ Distributed: 3, Buffer: 2 }[engine] ?? 0);
  return args.map((arg, index) => {
    if (index >= names) return arg;
    const [token, ...rest] = tokenize(arg);
    if (arg === 'currentDatabase()') return quoteString(database);
    return rest.length === 0 && (token?.kind === 'word' || token?.kind === 'name') ? quoteString(token.value) : arg;
  });
}

export function readStorage(cursor: Cursor, database: string): Storage {
  const engine = cursor.name();
  let args: string[] = [];
  const hasBrackets = cursor.take('(');
  if (hasBrackets) {
    if (!isToken(cursor.peek(), ')')) args = cursor.list(() => cursor.text(cursor.skipTo(',', ')')));
    cursor.expect(')');
  }
  const call = hasBrackets ? `${engine}(${asStored(engine, args, database).join(', ')})` : engine;
  const start = cursor.end;
  const keys = readUntil(cursor, 'SETTINGS');
  const settings = cursor.take('SETTINGS') ? readShapingSettings(cursor) : [];
  const described = { engine, call, full: call + cursor.text({ start, end: cursor.end }) };

  let plain = engine.replace(/^(Replicated|Shared)/, '');
  // The Keeper path and the replica's name come first, where they are given.
  if (plain !== engine && args[0]?.startsWith("'")) args = args.slice(2);
  // Graphite's rollup rules are in the server's config.
  if (plain === 'GraphiteMergeTree') [plain, args] = ['MergeTree', []];
  if (!LOCAL_ENGINE.test(plain))
    return { ...described, harmless: engine in STREAMS ? 'Null' : PLAIN_STORAGE, keepsKeys: false };
  const parts = [
    args.length > 0 ? `${plain}(${args.join(', ')})` : plain,
    keys,
    settings.length > 0 ? `SETTINGS ${settings.join(', ')}` : '',
  ];
  return { ...described, harmless: parts.filter(Boolean).join(' '), keepsKeys: true };
}
