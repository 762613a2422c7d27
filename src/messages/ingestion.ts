import { fieldColumns } from '../catalog/connectors.js';
import { hasTypedColumns } from '../catalog/consumer.js';
import type { Connection } from '../clickhouse/connection.js';
import { engineArguments, engineSettings } from '../model/engine.js';
import { DriftError } from '../model/error.js';
import type { Consumer, Flow } from '../model/flow.js';
import { fullName, type Table, type View } from '../model/table.js';
import type { BinaryOptions, Parser } from './decoders/decoder.js';
import { DECODERS, decoderFor } from './decoders/decoders.js';
import { jsonEachRow } from './decoders/json.js';
import type { TypedColumn } from './envelopes.js';
import type { Settings } from './parse/settings.js';
import { formatOf } from './writer.js';

/** What one Kafka table and its view do with a topic's messages, in enough detail to do the same in the sandbox. */
export interface Ingestion {
  readonly topics: readonly string[];
  /** The Kafka table's columns. */
  readonly columns: readonly TypedColumn[];
  /** The parser of typed columns; `null` where messages are taken whole, or `drift` cannot read the format. */
  readonly parser: Parser | null;
  /** Why `drift` cannot read the Kafka table's format. That matters only once messages have to go through it. */
  readonly unreadable?: DriftError;
  /** How many bytes are cut off the start of each message, such as a schema registry's prefix. */
  readonly skippedBytes: number;
  /** How a format without typed columns splits a message. */
  readonly splits: 'never' | 'objects' | 'lines';
  /** The streams view, which makes rows of the source from those of the Kafka table. */
  readonly view: View | null;
  /** Whether a row that the parser refuses stops the consumer, as against being passed over. */
  readonly stalls: boolean;
}

/** Settings that change how a value is parsed, as against those that name files or tolerate errors. */
const PARSER_SETTING =
  /^(input_format_(?!allow_errors|record_errors)|format_(csv|tsv)_|date_time_input_format$|bool_(true|false)_representation$|precise_float_parsing$)\w*$/;

const parserSettings = (settings: Iterable<readonly [string, string]>): Settings =>
  Object.fromEntries([...settings].filter(([name]) => PARSER_SETTING.test(name)));

/** What the server's profile changes about parsing, which its Kafka tables inherit. */
export async function readProfileSettings(connection: Connection): Promise<Settings> {
  const rows = await connection.rows<{ name: string; value: string }>(
    'SELECT name, value FROM system.settings WHERE changed',
  );
  return parserSettings(rows.map(({ name, value }) => [name, value]));
}

const skippedBytesOf = (table: Table): number =>
  Number(engineSettings(table).get('kafka_schema_registry_skip_bytes') ?? 0);

function protoOf(table: Table): BinaryOptions['proto'] {
  const settings = engineSettings(table);
  // Among the positional arguments, the schema comes after the format and the row delimiter.
  const schema = settings.get('kafka_schema') || settings.get('format_schema') || engineArguments(table)[5];
  const source = settings.get('format_schema_source') ?? 'file';
  const message = settings.get('format_schema_message_name') ?? '';
  if (!schema || source === 'query') return undefined;
  if (source === 'string') return { text: schema, message };
  const [, file = schema, named = message] = /^(.*):([\w.]+)$/s.exec(schema) ?? [];
  return { file: /\.\w+$/.test(file) ? file : `${file}.proto`, message: named };
}

function describeParser(
  { table }: Consumer,
  columns: readonly TypedColumn[],
  profile: Settings,
): Pick<Ingestion, 'parser' | 'unreadable'> {
  const refuse = (why: string) => ({ parser: null, unreadable: new DriftError(`${fullName(table)} ${why}`) });
  const name = formatOf(table);
  const decoder = decoderFor(name);
  if (!decoder) {
    const labels = DECODERS.map(({ label }) => label);
    return refuse(
      `reads ${name}, a format that drift cannot read. It reads ${labels.slice(0, -1).join(', ')} and ${labels.at(-1)}`,
    );
  }
  const problem = decoder.whyUnreadable?.(columns);
  if (problem) return refuse(problem);
  // The Kafka engine skips unknown fields unless the table itself says otherwise, whatever the profile says.
  const settings = {
    ...profile,
    input_format_skip_unknown_fields: '1',
    ...parserSettings(engineSettings(table)),
  };
  const binary = { table: fullName(table), format: name, skippedBytes: skippedBytesOf(table), proto: protoOf(table) };
  return {
    parser: { decoder, hasHeader: /WithNames$/i.test(name), columns, settings, ...(decoder.isBinary && { binary }) },
  };
}

function ingestionOf(consumer: Consumer, profile: Settings): Ingestion {
  const { table, topics, view } = consumer;
  const format = consumer.format ?? '';
  const columns = table.columns.filter(({ defaultKind }) => defaultKind === '' || defaultKind === 'DEFAULT');
  const splits = /^JSONAs/i.test(format) ? 'objects' : /^LineAsString$/i.test(format) ? 'lines' : 'never';
  const settings = engineSettings(table);
  const skips = Number(settings.get('kafka_skip_broken_messages')) > 0 && (decoderFor(format)?.canSkipBroken ?? true);
  const stalls = !skips && (settings.get('kafka_handle_error_mode') ?? 'default') === 'default';
  return {
    topics,
    columns,
    view,
    stalls,
    splits,
    skippedBytes: skippedBytesOf(table),
    ...(hasTypedColumns(table) ? describeParser(consumer, columns, profile) : { parser: null }),
  };
}

/** For a topic that no known Kafka table reads: each message is taken whole. */
export const wholeMessagesOf = (topics: readonly string[]): Ingestion => {
  return { topics, columns: [], parser: null, splits: 'never', skippedBytes: 0, view: null, stalls: false };
};

/** A connector's own settings cannot be seen, so it is taken to parse as leniently as any of them can be set to. */
const CONNECTOR_SETTINGS: Settings = {
  input_format_skip_unknown_fields: '1',
  input_format_import_nested_json: '1',
  date_time_input_format: 'best_effort',
};

/** The ways in which a topic's messages get into a flow's source: through each of its Kafka tables, or its connector. */
export function ingestionsOf({ intake, source }: Flow, profile: Settings): Ingestion[] {
  const { consumers, connector, kind } = intake;
  if (!connector) return consumers.map((consumer) => ingestionOf(consumer, profile));
  const whole = wholeMessagesOf(connector.topics);
  if (kind !== 'parsed') return [whole];
  const columns = fieldColumns(source);
  const settings = { ...profile, ...CONNECTOR_SETTINGS };
  const parser = { decoder: jsonEachRow, hasHeader: false, columns, settings, root: connector.root };
  return [{ ...whole, columns, parser, stalls: true }];
}

/** Throws where the Kafka table has a format that `drift` cannot read. */
export function requireReadable({ unreadable }: Ingestion): void {
  if (unreadable) throw unreadable;
}

/** The parser that a file's rows meet, which they do only where the source itself `isTyped`. */
export function parserOf(ingestion: Ingestion, isTyped: boolean): Parser | null {
  if (isTyped) requireReadable(ingestion);
  return isTyped ? ingestion.parser : null;
}

/** The same, once the table's .proto has the fields that its columns are waiting for. */
export function withExtendedProto(ingestion: Ingestion): Ingestion {
  const { parser } = ingestion;
  return parser?.binary
    ? { ...ingestion, parser: { ...parser, binary: { ...parser.binary, extendsProto: true } } }
    : ingestion;
}

export const skipsNestedObjects = ({ parser }: Ingestion): boolean =>
  parser?.decoder.skipsNestedObjects?.(parser.settings) ?? false;
