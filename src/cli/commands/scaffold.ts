import type { Argv } from 'yargs';
import { RUNNERS } from '../../model/step.js';
import { DEPLOYMENT_OPTIONS, examples, flag, single } from '../options.js';
import { jobHooks, print } from '../terminal.js';

const OPTIONS = {
  topic: { ...single('The Kafka topic to consume'), demandOption: true },
  out: { ...single('The folder of migrations to write into'), demandOption: true },
  sample: single('Infer the columns from these messages; - is stdin'),
  brokers: single('Infer the columns from the newest messages of the topic, on these Kafka brokers'),
  schema: single('Take the columns of an Avro or Protobuf topic from this .avsc or .proto[:Message]'),
  'schema-registry': single("With --schema: the producer's schema registry [env: SCHEMA_REGISTRY_URL]"),
  'max-messages': single('With --brokers: the most messages to take, or all [default: 10000]'),
  name: single("The name of the flow's tables [default: the topic, with _ for dots and hyphens]"),
  'streams-database': single('The database of the Kafka table [default: streams]'),
  'raw-database': single('The database of the raw table [default: raw]'),
  'target-database': single('The database of the target [default: datalake]'),
  collection: single('The named collection that has the brokers [default: kafka]'),
  group: single('The consumer group [default: clickhouse-TOPIC, or clickhouse-NAME with --name]'),
  cluster: single('Write ON CLUSTER and replicated tables'),
  'single-extract': flag('Parse each message once, into a named tuple: ingestion is faster'),
  runner: { ...single("The files' layout [default: as in the folder, or else golang-migrate]"), choices: RUNNERS },
  url: single("Optional: take this server's version and time zone, and refuse names that it has"),
  config: DEPLOYMENT_OPTIONS.config,
} as const;

export const scaffoldCommand = (cli: Argv): Argv =>
  cli.command(
    'scaffold',
    'Write the migration of a new flow, with columns inferred from its messages',
    (command) =>
      command.options(OPTIONS).example(
        examples({
          'From a file': 'scaffold --topic orders --sample orders.ndjson --out migrations',
          'From a schema':
            'scaffold --topic orders --schema order.avsc --schema-registry http://registry:8081 --out migrations',
          'From the topic': 'scaffold --topic shop.orders --name orders --brokers kafka:9092 --out migrations',
        }),
      ),
    async (options) => {
      const [{ scaffold }, { formatScaffold }] = await Promise.all([
        import('../../scaffold/scaffold.js'),
        import('../../report/scaffold.js'),
      ]);
      print(formatScaffold(await scaffold({ ...options, ...jobHooks() })));
    },
  );
