// A new flow for an Avro or a Protobuf topic. No view can parse those, so the Kafka table does, and there is no raw table.
import { mkdir, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { Evidence } from '../check/measure/evidence.js';
import { measureSchema } from '../check/measure/schema.js';
import { virtualColumnsOf } from '../clickhouse/sandbox/engines.js';
import type { Sandbox } from '../clickhouse/sandbox/sandbox.js';
import { lastName, type Schema } from '../messages/binary/declared.js';
import { pair } from '../messages/binary/reading.js';
import { openRegistry, type Registry } from '../messages/binary/registry.js';
import { readSchemaFile, type SchemaFile, schemaFileInput } from '../messages/binary/schema-file.js';
import { Schemas } from '../messages/binary/schemas.js';
import { avro, protobuf } from '../messages/decoders/binary.js';
import { wholeMessagesOf } from '../messages/ingestion.js';
import { Loader, withScratchFolder } from '../messages/loader.js';
import { type DeclaredField, isBinarySchema } from '../messages/writer.js';
import { DriftError } from '../model/error.js';
import type { Flow } from '../model/flow.js';
import { formatPath, pathId } from '../model/path.js';
import type { Review } from '../model/review.js';
import type { Extraction, FlowLayout, Parsing } from '../model/scaffold.js';
import type { Migration } from '../model/step.js';
import { fullName } from '../model/table.js';
import { listSome } from '../model/text.js';
import { leavesAmong } from '../plan/fixes/declared.js';
import { keysOf } from '../plan/infer/expression.js';
import { namePaths } from '../plan/infer/names.js';
import { quoteName, quoteString } from '../sql/quote.js';
import { formatType, isNullable, type SqlType, withNullable } from '../sql/types.js';
import { CARRIED, newFlowMigration } from './migration.js';
import { rehearseNewFlow } from './rehearsal.js';

/** A registry's framing is a zero and an id of four bytes. */
const ID_BYTES = 5;

/** A column of such a name stalls the consumer. */
const VIRTUAL = new Set(virtualColumnsOf('Kafka').map(([name]) => name));

interface Columns {
  readonly parsed: Parsing['columns'];
  readonly stored: Extraction['columns'];
  readonly untyped: readonly DeclaredField[];
}

/** The Kafka table has dotted columns for a record, or a Tuple where its parser fills none. The target has a column a leaf. */
function columnsOf(schema: Schema, mayBeNullable: boolean): Columns {
  const { fields } = pair(schema, schema.root, [], schema.format).writer;
  const holderOf = (leaf: DeclaredField): DeclaredField =>
    leaf.path
      .map((_, index) => fields.get(pathId(leaf.path.slice(0, index + 1))))
      .find((one) => !one?.fillsDottedColumns) ?? leaf;
  const leaves = leavesAmong(fields, []);
  const typed = leaves.flatMap((leaf) => {
    const holder = holderOf(leaf);
    if (!leaf.type || !holder.type || VIRTUAL.has(holder.columnName)) return [];
    // Protobuf leaves a plain 0 out of the message, and a Nullable column would make that NULL.
    const typeOf = (type: SqlType, { isOptional }: DeclaredField): SqlType =>
      schema.format === 'Avro' && isOptional ? withNullable(type, true) : type;
    return { leaf, type: typeOf(leaf.type, leaf), holder, parsedAs: typeOf(holder.type, holder) };
  });
  const names = namePaths(
    typed.map(({ leaf }) => leaf.path),
    new Set(CARRIED),
  );
  const parsed = new Map<string, string>();
  const stored = typed.map(({ leaf, type, holder, parsedAs }, index) => {
    const column = holder.columnName;
    parsed.set(column, formatType(withNullable(parsedAs, isNullable(parsedAs) && mayBeNullable)));
    const inside = keysOf(leaf.path.slice(holder.path.length));
    const expression = inside.reduce((outer, key) => `tupleElement(${outer}, ${key})`, quoteName(column));
    // What comes out of the tuple of a nullable record may be NULL, whatever the config says.
    const nullable = inside.length > 0 || (isNullable(type) && mayBeNullable);
    const name = names[index] ?? '';
    return {
      name,
      path: leaf.path,
      type: formatType(withNullable(type, nullable)),
      expression,
      comment: leaf.description,
    };
  });
  const untyped = leaves.filter((leaf) => !typed.some((one) => one.leaf === leaf));
  return { parsed: [...parsed].map(([name, type]) => ({ name, type })), stored, untyped };
}

function messageOf(file: SchemaFile): string {
  const { root } = file.schemaFor();
  return root.kind === 'record' ? lastName(root.name) : '';
}

/** The Kafka table's settings, and what a person has to do before it can consume. */
function settingsFor(file: SchemaFile, registry: Registry | null): { settings: string[]; steps: string[] } {
  const { format, indexes = [0] } = file.schemaFor();
  if (format === 'Avro') {
    const url = registry?.publicUrl;
    const why = registry ? "The registry's login stays out of the file" : 'No --schema-registry was given';
    return {
      settings: [
        "kafka_format = 'AvroConfluent'",
        ...(url ? [`format_avro_schema_registry_url = ${quoteString(url)}`] : []),
      ],
      steps: url ? [] : [`${why}, so set format_avro_schema_registry_url in the server's default profile.`],
    };
  }
  if (indexes.length > 1)
    throw new DriftError('ClickHouse reads only a message at the top of its .proto, and not a nested one.');
  // A count and the message's index follow the id, but the first message has a lone zero.
  const prefix = ID_BYTES + (indexes[0] === 0 ? 1 : 2);
  const files = [...(file.texts?.keys() ?? [])].filter((name) => !name.startsWith('google/protobuf/'));
  const skip = `kafka_schema_registry_skip_bytes = ${prefix}`;
  return {
    settings: [
      "kafka_format = 'ProtobufSingle'",
      `kafka_schema = ${quoteString(`${file.name}:${messageOf(file)}`)}`,
      ...(registry ? [skip] : []),
    ],
    steps: [
      `Copy ${listSome(files, 20)} into the format_schemas folder of every server.`,
      ...(registry ? [] : [`If the producer uses a schema registry, give --schema-registry, which sets ${skip}.`]),
    ],
  };
}

/** Judges the flow as `check --schema` will. */
function measure(
  sandbox: Sandbox,
  flow: Flow,
  file: SchemaFile,
  { columns }: Parsing,
  review: Review,
): Promise<Evidence> {
  return withScratchFolder(async (folder) => {
    const formatSchemas = join(folder, 'format_schemas');
    for (const [name, text] of file.texts ?? []) {
      await mkdir(dirname(join(formatSchemas, name)), { recursive: true });
      await writeFile(join(formatSchemas, name), text);
    }
    const { format } = file.schemaFor();
    const proto = { file: file.name, message: messageOf(file) };
    const binary = { table: fullName(flow.source), format, skippedBytes: 0, proto };
    const parser = { decoder: format === 'Avro' ? avro : protobuf, hasHeader: false, columns, settings: {}, binary };
    const examples = await new Loader(sandbox, folder, new Schemas({ formatSchemas })).load(schemaFileInput(file), {
      columns: flow.source.columns.map(({ name, type }) => ({ name, type })),
      messageColumn: null,
      readsLists: false,
      ingestions: [{ ...wholeMessagesOf([]), columns, parser, stalls: true }],
    });
    const whole = { siblings: [], reportsUnrouted: false, maxMessages: Infinity, showValues: false };
    // The sandbox's stand-in for a Kafka table has the virtual columns as real ones, which would pass for fields.
    const source = { ...flow.source, columns: flow.source.columns.filter(({ name }) => !VIRTUAL.has(name)) };
    return (await measureSchema({ ...flow, source }, examples, { ...whole, detail: 'findings', review })).evidence;
  });
}

export async function designFromSchema(
  sandbox: Sandbox,
  layout: FlowLayout,
  review: Review,
  options: { readonly schema: string; readonly schemaRegistry?: string | undefined },
): Promise<{ extraction: Extraction; migration: Migration; evidence: Evidence }> {
  if (!isBinarySchema(options.schema))
    throw new DriftError(
      'scaffold --schema takes an .avsc or a .proto. For a topic of JSON, give --sample or --brokers.',
    );
  const registry = openRegistry(options.schemaRegistry);
  const file = await readSchemaFile(options.schema, undefined);
  const schema = file.schemaFor();
  if (schema.root.kind !== 'record')
    throw new DriftError(`ClickHouse reads only an Avro schema that is one record, and ${file.name} is not.`);
  const { parsed, stored, untyped } = columnsOf(schema, review.settings.nullable === 'auto');
  if (stored.length === 0) throw new DriftError(`${file.name} has no field that a column can hold.`);
  const { settings, steps } = settingsFor(file, registry);
  const parsing = { columns: parsed, settings, steps };
  const extraction = { columns: stored, parsing };
  const migration = newFlowMigration(layout, extraction);
  const flow = await rehearseNewFlow(sandbox, layout, migration, null);
  const evidence = await measure(sandbox, flow, file, parsing, review);
  const noteOn = (why: string, isMeant: (field: DeclaredField) => boolean): string[] => {
    const paths = untyped.filter(isMeant).map(({ path }) => formatPath(path));
    return paths.length > 0 ? [`${why} ${listSome(paths)}`] : [];
  };
  const notes = [
    ...noteOn('no column type holds', ({ columnName }) => !VIRTUAL.has(columnName)),
    ...noteOn('a Kafka table has its own', ({ columnName }) => VIRTUAL.has(columnName)),
  ];
  return { extraction, migration, evidence: { ...evidence, notes: [...evidence.notes, ...notes] } };
}
