import type { Options } from 'yargs';

/** An option that takes one value. */
export const single = (describe: string) =>
  ({ type: 'string', requiresArg: true, describe }) as const satisfies Options;

/** An option that may be given several times. */
export const repeatable = (describe: string) =>
  ({ ...single(`${describe} (repeatable)`), array: true, nargs: 1 }) as const;

export const flag = (describe: string) => ({ type: 'boolean', describe }) as const satisfies Options;

/** Every command takes these. */
export const DEPLOYMENT_OPTIONS = {
  url: single('http(s)://host:port or embedded:DIR [env: CLICKHOUSE_URL, CLICKHOUSE_USER, CLICKHOUSE_PASSWORD]'),
  topic: repeatable('A Kafka topic, or a target as name or db.name [default: every flow]'),
  cluster: single('Read every shard of this cluster and write ON CLUSTER [default: detected]'),
  config: single('The config file [default: drift.yaml or drift.yml]'),
} as const;

/** For the commands that can do without a server. */
export const OFFLINE_OPTIONS = {
  migrations: single('No server: replay the up migrations of this folder on the embedded engine'),
  database: single('With --migrations: the database of tables that are named without one [default: default]'),
} as const;

export const WINDOW_OPTIONS = {
  since: single('The window: 30m, 24h, 7d, a timestamp or all [default: 24h]'),
  'time-column': single("The source's column that says when a message was loaded [default: detected]"),
  'max-messages': single('The most messages to inspect for each flow, or all [default: 1000000]'),
  timeout: single('The longest to spend on a flow, such as 90s or 10m [default: 5m]'),
} as const;

/** Messages from elsewhere than the flow's source. */
export const MESSAGE_OPTIONS = {
  sample: single(
    'Take the messages of this file instead: JSON, CSV, TSV, Parquet, Avro or .pb, gzipped or not; - is stdin',
  ),
  brokers: single('Take the newest 10000 messages, or --max-messages, of the topic itself from host:port,…'),
  schema: single("Take the shape that the producer's JSON Schema, .avsc or .proto[:Message] describes"),
  'schema-registry': single('A Confluent-compatible registry, with any login in the URL [env: SCHEMA_REGISTRY_URL]'),
  'format-schemas': single("A copy of the server's format_schemas folder, for a Kafka table that reads Protobuf"),
} as const;

/** For --help: each purpose with its command line below it, where yargs would squeeze the two side by side. */
export const examples = (lines: Readonly<Record<string, string>>): [string][] =>
  Object.entries(lines).map(([purpose, line]) => [`# ${purpose}\n$0 ${line}`]);
