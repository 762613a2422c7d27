import { copyTables } from '../../catalog/copy-to-sandbox.js';
import { selectChains } from '../../catalog/select.js';
import { withSandbox } from '../../clickhouse/sandbox/sandbox.js';
import { Schemas } from '../../messages/binary/schemas.js';
import { ingestionsOf, readProfileSettings, withExtendedProto } from '../../messages/ingestion.js';
import { openInput } from '../../messages/inputs.js';
import { brokersOfEnvironment } from '../../messages/kafka/settings.js';
import { type Destination, type Input, Loader, withScratchFolder } from '../../messages/loader.js';
import type { MessageSource } from '../../messages/message-source.js';
import { openSchemaInput } from '../../messages/schema/schema-input.js';
import { isBinarySchema } from '../../messages/writer.js';
import { DriftError } from '../../model/error.js';
import type { Flow } from '../../model/flow.js';
import { formatPath } from '../../model/path.js';
import { objectsAt } from '../../model/shape.js';
import { type Column, sameTable, type Table } from '../../model/table.js';
import { destinationOf, keysReadBy, tablesWithLookups, withTopicsToRead } from './destination.js';
import type { Inputs, Run } from './run.js';

/** The flow with other columns in its source, which may be its consumer's own Kafka table. */
function withSource(flow: Flow, source: Table): Flow {
  const consumers = flow.intake.consumers.map((one) =>
    sameTable(one.table, source) ? { ...one, table: source } : one,
  );
  return { ...flow, source, intake: { ...flow.intake, consumers } };
}

async function openSchema(
  option: string,
  { formatSchemas }: Schemas,
  columns: readonly Column[],
  folder: string,
): Promise<Input> {
  if (!isBinarySchema(option)) return openSchemaInput(option, columns, folder);
  const { readSchemaFile, schemaFileInput } = await import('../../messages/binary/schema-file.js');
  return schemaFileInput(await readSchemaFile(option, formatSchemas));
}

/** Opens the schema and the sample or the brokers, so that a fault in one ends the run before any scan. */
export function withInputs<T>(run: Run, work: (inputs: Inputs) => Promise<T>): Promise<T> {
  const { catalog, options, limits } = run;
  return withScratchFolder(async (folder) => {
    const kafkaColumns = run.flows.flatMap(({ intake, source }) => (intake.kind === 'parsed' ? source.columns : []));
    const schemas = new Schemas(options);
    const schema =
      options.schema === undefined ? null : await openSchema(options.schema, schemas, kafkaColumns, folder);
    // A topic has a lower default than a table.
    const maxMessages = options.maxMessages === undefined ? undefined : limits.maxMessages;
    const given = await openInput({ ...options, maxMessages }, folder);
    const brokers = brokersOfEnvironment();
    let topics: Promise<Input> | undefined;
    const openTopics = async (): Promise<Input> => {
      const { openTopicInput } = await import('../../messages/kafka/topic-input.js');
      topics ??= openTopicInput(brokers ?? '', folder, { ...options, maxMessages });
      return topics;
    };
    const profile = run.isOffline ? {} : await readProfileSettings(run.connection);

    return withSandbox({ version: catalog.version, timeZone: catalog.timeZone, signal: options.signal }, (sandbox) => {
      const loader = new Loader(sandbox, folder, schemas);
      const load: Inputs['load'] = async (input, flow, signal) => {
        const named = (options.topic ?? []).filter((topic) => selectChains(catalog, [topic]).includes(flow));
        const destinationFor = (one: Flow): Destination => {
          const all = ingestionsOf(one, profile).map((own) => (one === flow ? own : withExtendedProto(own)));
          if (input.isTopic) return destinationOf(one, withTopicsToRead(one, all, named));
          const sharing = catalog.flows.filter(({ source }) => sameTable(source, one.source));
          return { ...destinationOf(one, all), keys: [...new Set(sharing.flatMap(keysReadBy))] };
        };
        // The sandbox gets empty copies of the dictionaries and tables that the flow looks things up in.
        const lookups = tablesWithLookups(flow);
        const prepare = async (): Promise<void> => {
          if (lookups.length > 0) await copyTables(sandbox, catalog, lookups);
        };
        const destination = destinationFor(flow);
        const messages = await loader.load(input, destination, { signal, prepare });
        const parseFor: MessageSource['parseFor'] = async (source) => {
          const { table, writers } = await loader.load(input, destinationFor(withSource(flow, source)), { signal });
          return { table, writers };
        };
        const root = destination.ingestions[0].parser?.root ?? [];
        const shape = messages.shape && objectsAt(messages.shape, root);
        if (messages.shape && !shape)
          throw new DriftError(`the schema has no object at ${formatPath(root)}, which the config gives as its root`);
        return { ...messages, parseFor, shape };
      };
      return work({ given, schema, load, openTopics: brokers ? openTopics : null });
    });
  });
}
