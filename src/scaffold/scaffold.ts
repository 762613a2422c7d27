import { existsSync } from 'node:fs';
import { fitsOneQuery, renderComment } from '../apply/render.js';
import { withDeployment } from '../catalog/deployment.js';
import { readUpMigrations } from '../catalog/folder/migration-files.js';
import type { Evidence } from '../check/measure/evidence.js';
import { measureFlow } from '../check/measure/flow.js';
import { judge } from '../check/rules/judge.js';
import { parseLimits, type ScanOptions } from '../check/run/scan-options.js';
import { type Sandbox, withSandbox } from '../clickhouse/sandbox/sandbox.js';
import { loadReviews } from '../config/reviews.js';
import { loadPlainMessages } from '../messages/inputs.js';
import type { MessageSource } from '../messages/message-source.js';
import { DriftError } from '../model/error.js';
import type { Catalog } from '../model/flow.js';
import type { Review } from '../model/review.js';
import type { Extraction, FlowLayout, Scaffold } from '../model/scaffold.js';
import { type Migration, type Runner, stepsOf } from '../model/step.js';
import { fullName, sameTable } from '../model/table.js';
import { formatCount } from '../model/text.js';
import { layOutMigrations, writeFiles } from '../plan/runners/write.js';
import { callPerColumn, type FirstColumn, firstColumns, singleCall } from './first-columns.js';
import { type LayoutOptions, layOutFlow } from './layout.js';
import { headingOf, newFlowMigration, tablesOf } from './migration.js';
import { rehearseNewFlow } from './rehearsal.js';

type SharedOption =
  | 'url'
  | 'user'
  | 'password'
  | 'config'
  | 'sample'
  | 'brokers'
  | 'schema'
  | 'schemaRegistry'
  | 'maxMessages'
  | 'signal'
  | 'onProgress';

interface ScaffoldOptions extends LayoutOptions, Pick<ScanOptions, SharedOption> {
  /** The folder of migrations to write into. */
  readonly out: string;
  /** Default: that of the folder's newest file, or else `golang-migrate`. */
  readonly runner?: Runner;
  /** Write the view as one `JSONExtract` into a named tuple, which parses each message once. */
  readonly singleExtract?: boolean;
}

interface Design {
  readonly extraction: Extraction;
  readonly migration: Migration;
  readonly evidence: Evidence;
}

/** Refuses a flow that the folder or the server has already. Only `--url` brings a server in. */
async function checkPlace(layout: FlowLayout, options: ScaffoldOptions): Promise<Catalog | undefined> {
  const files = existsSync(options.out) ? await readUpMigrations(options.out) : [];
  const heading = renderComment([headingOf(layout)]).trim();
  const earlier = files.find(({ text }) => text.includes(heading));
  const advice = 'Change it with "drift plan", or give this flow another --name.';
  if (earlier) throw new DriftError(`${earlier.path} creates ${fullName(layout.target)} already. ${advice}`);
  if (options.url === undefined) return undefined;
  const catalog = await withDeployment({ ...options, topic: [] }, async (deployment) => deployment.catalog);
  const taken = catalog.tables.find((table) =>
    tablesOf(layout, options.schema === undefined).some((name) => sameTable(name, table)),
  );
  if (taken) throw new DriftError(`${fullName(taken)} exists already. ${advice}`);
  return catalog;
}

/** Gives each column that loses a value its next type; `null` where there is none to give. */
function withNextTypes(columns: readonly FirstColumn[], { losses, throws }: Evidence): FirstColumn[] | null {
  const failing = new Set([...losses, ...throws].map(({ output }) => output.name));
  const next = columns.map((column): FirstColumn => {
    const [, second, ...rest] = column.types;
    return second && failing.has(column.name) ? { ...column, types: [second, ...rest] } : column;
  });
  return next.some((column, index) => column !== columns[index]) ? next : null;
}

async function design(
  sandbox: Sandbox,
  messages: MessageSource,
  layout: FlowLayout,
  review: Review,
  options: ScaffoldOptions,
): Promise<Design> {
  const tryOut = async (extraction: Extraction): Promise<Design> => {
    const migration = newFlowMigration(layout, extraction);
    if (!stepsOf(migration.steps, 'up').every(fitsOneQuery)) {
      throw new DriftError(
        `The messages have ${formatCount(extraction.columns.length)} fields, more than one statement holds. If some keys are data, list their objects under "maps" for ${fullName(layout.target)} in drift.yaml.`,
      );
    }
    const flow = await rehearseNewFlow(sandbox, layout, migration, messages);
    const whole = {
      siblings: [],
      reportsUnrouted: false,
      maxMessages: Infinity,
      showValues: false,
      detail: 'all',
    } as const;
    const { evidence } = await measureFlow(flow, messages, { ...whole, review });
    return { extraction, migration, evidence };
  };
  options.onProgress?.(`Inspecting the ${messages.description}`);
  const { evidence: bare } = await tryOut({ columns: [] });
  const root = bare.documents[0]?.profile.root;
  if (!root) throw new DriftError(`There is no message to infer columns from (${messages.description}).`);
  const taken = new Set(bare.flow.source.columns.map(({ name }) => name));
  let columns = firstColumns(root, taken, review.settings.nullable === 'auto');
  if (columns.length === 0)
    throw new DriftError(`No message has a field with a value to infer a column from (${messages.description}).`);
  for (;;) {
    options.onProgress?.(`Trying ${formatCount(columns.length)} columns on every message`);
    const trial = await tryOut(options.singleExtract ? singleCall(columns, taken) : callPerColumn(columns));
    const next = withNextTypes(columns, trial.evidence);
    if (!next) return trial;
    columns = next;
  }
}

async function refuseFramed({ connection }: Sandbox, { table }: MessageSource): Promise<void> {
  const isFramed = "startsWith(message, '\\0') AND substring(message, 6, 1) != '{'";
  const [row] = await connection.rows<{ most: number }>(
    `SELECT 2 * countIf(${isFramed}) > count() AS most FROM ${table}`,
  );
  if (row?.most)
    throw new DriftError(
      "The messages are not JSON, and start with a schema registry's id. Give their .avsc or .proto with --schema.",
    );
}

/** Writes the migration of a new flow, with columns that have been tried on every one of the given messages. */
export async function scaffold(options: ScaffoldOptions): Promise<Scaffold> {
  const layout = layOutFlow(options);
  const { schema } = options;
  if (schema !== undefined && (options.sample ?? options.brokers) !== undefined)
    throw new DriftError('Give one of --schema, --sample and --brokers: each takes the place of the others.');
  const maxMessages =
    options.maxMessages === undefined ? undefined : parseLimits({ maxMessages: options.maxMessages }).maxMessages;
  const { settings } = await (await loadReviews(options)).reviewOf(layout.target);
  const server = await checkPlace(layout, options);
  const { extraction, migration, evidence } = await withSandbox(
    { ...server, signal: options.signal },
    async (sandbox) => {
      const review = { settings, baseline: null };
      if (schema !== undefined)
        return (await import('./declared-flow.js')).designFromSchema(sandbox, layout, review, { ...options, schema });
      const messages = await loadPlainMessages(sandbox, layout.topic, { ...options, maxMessages });
      if (messages.writers?.length)
        throw new DriftError('The sample is Avro, which only a Kafka table can parse. Give its .avsc with --schema.');
      await refuseFramed(sandbox, messages);
      return design(sandbox, messages, layout, review, options);
    },
  );
  const findings = judge({ handle: layout.topic, options: [] }, evidence).map(({ finding }) => finding);
  const stalling = findings.find(({ rule }) => rule === 'view-throws');
  if (stalling)
    throw new DriftError(
      `Nothing was written, since ${stalling.message} on ${schema === undefined ? 'these messages' : 'this schema'}.`,
    );
  const files = (await layOutMigrations(options.out, [migration], options.runner)).flat();
  options.signal?.throwIfAborted();
  await writeFiles(files);
  const { inspected, notes } = evidence;
  const { columns, parsing } = extraction;
  return { ...layout, columns, parsing, inspected, findings, notes, files: files.map(({ path }) => path) };
}
