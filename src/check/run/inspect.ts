import { suppliedColumns } from '../../catalog/parsing.js';
import { handleOf } from '../../catalog/select.js';
import type { MessageSource } from '../../messages/message-source.js';
import { DriftError } from '../../model/error.js';
import type { Flow } from '../../model/flow.js';
import { segmentOf } from '../../model/path.js';
import type { Review } from '../../model/review.js';
import { fullName, sameTable } from '../../model/table.js';
import type { Evidence, Measurement } from '../measure/evidence.js';
import type { MeasureOptions } from '../measure/flow.js';
import { measureFlow } from '../measure/flow.js';
import type { Detail } from '../measure/profile/profiler.js';
import { measureSchema } from '../measure/schema.js';
import { messagesFor } from '../measure/trial.js';
import type { Invocation } from '../rules/invocation.js';
import type { FlowMessages } from './open-messages.js';
import { openMessages } from './open-messages.js';
import type { Run } from './run.js';

interface InspectOptions {
  readonly by?: string | undefined;
  readonly showValues?: boolean | undefined;
  readonly detail?: Detail;
  /** For `check`, which also compares the messages with the target's rows. */
  readonly comparesRows?: boolean;
}

/**
 * What a run found out about a flow. Its own evidence is that of the real messages, or that of the schema's where
 * there are no real ones.
 */
export interface Inspection extends Measurement {
  /** Beside real messages: what those that are made up from `--schema` show. */
  readonly schema?: Measurement;
}

/** Runs `work` with a signal that aborts when the flow's time is up. */
export async function withinTimeout<T>({ limits }: Run, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
  const controller = new AbortController();
  const reason = new DriftError(
    `it timed out after ${limits.timeoutSeconds} s. Raise --timeout, or lower --max-messages`,
  );
  const timer = setTimeout(() => controller.abort(reason), limits.timeoutSeconds * 1000);
  try {
    return await work(controller.signal);
  } catch (error) {
    // Queries that ran beside the one that failed are cancelled.
    controller.abort(error);
    throw error;
  } finally {
    clearTimeout(timer);
  }
}

/** Puts aside the fields that are not this flow's to report: another flow does, or the table's writer stores them by name. */
function withFieldsOfOthers(review: Review, { mapping, target, newFieldsGoTo }: Flow): Review {
  const byName = mapping.kind === 'defaults' ? suppliedColumns(target).map(({ name }) => [segmentOf(name)]) : [];
  const ignore = (newFieldsGoTo ? [[]] : byName).map((path) => ({ rule: 'new-field', path }) as const);
  return { ...review, settings: { ...review.settings, ignore: [...review.settings.ignore, ...ignore] } };
}

async function measureOptionsFor(run: Run, flow: Flow, options: InspectOptions): Promise<MeasureOptions> {
  const siblings = await Promise.all(
    flow.siblings.map(async (link) => ({
      ...link,
      review: await run.reviewOf(link.target),
      isChecked: run.flows.some(({ mapping, newFieldsGoTo }) => sameTable(mapping, link.view) && !newFieldsGoTo),
    })),
  );
  return {
    review: withFieldsOfOthers(await run.reviewOf(flow.target), flow),
    siblings,
    reportsUnrouted:
      run.flows.find(({ source, mapping }) => sameTable(source, flow.source) && mapping.kind === 'view') === flow,
    maxMessages: run.limits.maxMessages,
    by: options.by,
    showValues: options.showValues ?? false,
    detail: options.detail ?? 'findings',
    storedRows: options.comparesRows ? { hidesRows: run.hidesRows } : undefined,
  };
}

const hasAnythingToJudge = ({ window, filterError, unrouted, rejections, filtering }: Evidence): boolean =>
  window.messages > 0 ||
  Boolean(filtering?.losses.length) ||
  filterError !== null ||
  unrouted !== null ||
  rejections.length > 0;

async function measureBoth(flow: Flow, { real, madeUp }: FlowMessages, options: MeasureOptions): Promise<Inspection> {
  if (!real) return measureSchema(flow, madeUp, options);
  if (!madeUp) return measureFlow(flow, real, options);
  const schema = await measureSchema(flow, madeUp, options);
  // The schema's review has the maps that it declares, which hold for the real messages too.
  const measured = await measureFlow(flow, real, { ...options, review: schema.evidence.review });
  if (hasAnythingToJudge(measured.evidence)) return { ...measured, schema };
  const note = `only the schema was checked: there is no message (${real.description})`;
  return { ...schema, evidence: { ...schema.evidence, notes: [note, ...schema.evidence.notes] } };
}

/** Applies one change to a flow's real messages and to its made-up ones. */
function mapMessages({ real, madeUp }: FlowMessages, change: (messages: MessageSource) => MessageSource): FlowMessages {
  return real ? { real: change(real), madeUp: madeUp && change(madeUp) } : { real, madeUp: change(madeUp) };
}

/** Opens and measures one flow's messages. Its queries, and later ones through its scans, stop when `signal` aborts. */
export async function inspectFlow(
  run: Run,
  flow: Flow,
  signal: AbortSignal,
  options: InspectOptions = {},
): Promise<Inspection> {
  const opened = await openMessages(run, flow, signal);
  const messages = mapMessages(opened, (one) => ({ ...one, connection: one.connection.until(signal) }));
  const inspection = await measureBoth(flow, messages, await measureOptionsFor(run, flow, options));
  const { evidence } = inspection;
  const elsewhere = flow.newFieldsGoTo ? [`new fields are left to ${fullName(flow.newFieldsGoTo)}`] : [];
  const notes = [...evidence.notes, ...(opened.real?.notes ?? []), ...elsewhere];
  return { ...inspection, evidence: { ...evidence, notes } };
}

/** Measures an edited flow on the messages of an earlier inspection. */
export async function inspectEdited(
  run: Run,
  { evidence, scan, schema }: Inspection,
  edited: Flow,
  detail: Detail,
): Promise<Inspection> {
  const own = await messagesFor(scan.messages, evidence.flow, edited);
  const madeUp = schema ? await messagesFor(schema.scan.messages, evidence.flow, edited) : null;
  const messages = own.shape ? { real: null, madeUp: own } : { real: own, madeUp };
  return measureBoth(edited, messages, await measureOptionsFor(run, edited, { detail }));
}

const REPEATED_OPTIONS = {
  since: '--since',
  timeColumn: '--time-column',
  sample: '--sample',
  brokers: '--brokers',
  schema: '--schema',
  schemaRegistry: '--schema-registry',
  formatSchemas: '--format-schemas',
  migrations: '--migrations',
  database: '--database',
  cluster: '--cluster',
  config: '--config',
};

/** How a suggested command names this flow and these messages. The URL is left out, since it may hold a password. */
export function invocationFor({ catalog, options }: Run, flow: Flow): Invocation {
  const given = new Map(Object.entries(options));
  // A registry's login is left out, so the command takes it from SCHEMA_REGISTRY_URL.
  if (/[@?]/.test(options.schemaRegistry ?? '')) given.delete('schemaRegistry');
  const repeated = Object.entries(REPEATED_OPTIONS).flatMap(([key, flag]) =>
    given.get(key) ? [[flag, String(given.get(key))] as const] : [],
  );
  return { handle: handleOf(flow, catalog), options: repeated };
}
