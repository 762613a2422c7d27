import { hasTypedColumns } from '../../catalog/consumer.js';
import { selectChains } from '../../catalog/select.js';
import type { Messages } from '../../measure/messages.js';
import { type Destination, Inputs } from '../../messages/inputs.js';
import { type Intake, intakeOf, plainIntake, readProfileSettings } from '../../messages/intake.js';
import { DriftError } from '../../model/error.js';
import { type Flow, findColumn, fullName, isKafka } from '../../model/flow.js';
import { ELEMENTS } from '../../model/path.js';
import { type Twin, withTwin } from '../../rehearse/twin.js';
import { copyTables } from '../../rehearse/twin-copy.js';
import { virtualColumnsOf } from '../../rehearse/twin-engines.js';
import { readView } from '../../view/read-view.js';
import type { Site } from '../site.js';
import type { Limits, ScanOptions } from './scan-options.js';

/** Gives a flow the messages of `--sample` or `--brokers`. */
export type Feed = (flow: Flow, signal: AbortSignal) => Promise<Messages>;

const LOOKS_UP = /\b(dict[A-Z]\w*|joinGet\w*)\(|\bIN \(?(SELECT|[\w`]+\.)/;

/** Narrows a flow's intakes to the topics that `--topic` names, and takes its word where a consumer shows none. */
function withTopics(intakes: readonly Intake[], flow: Flow, named: readonly string[]): Intake[] {
  const picked = intakes.map((intake) => ({
    ...intake,
    topics: intake.topics.filter((topic) => named.includes(topic)),
  }));
  const known = [picked, intakes]
    .map((all) => all.filter(({ topics }) => topics.length > 0))
    .find((all) => all.length > 0);
  if (known) return known;
  if (named.length > 0) return [{ ...(intakes[0] ?? plainIntake([])), topics: named }];
  throw new DriftError(`no Kafka table shows which topic feeds ${fullName(flow.source)}: name it with --topic`);
}

function destinationOf(flow: Flow, intakes: Destination['intakes']): Destination {
  const { source } = flow;
  const virtuals = virtualColumnsOf(source.engine).filter(([name]) => !findColumn(source, name));
  const columns = [...source.columns, ...virtuals.map(([name, type]) => ({ name, type }))];
  if (isKafka(source) && hasTypedColumns(source)) return { columns, intakes, messageColumn: null, readsLists: false };
  const { documents, reads } = readView(flow);
  const main = documents.find(({ column }) => column !== '_key') ?? documents[0];
  if (!main) throw new DriftError(`${fullName(source)} has no text column that holds messages`);
  const origins = reads.flatMap(({ field }) => field.origins).filter(({ document }) => document === main);
  return { columns, intakes, messageColumn: main.column, readsLists: origins.some(({ path }) => path[0] === ELEMENTS) };
}

async function openFeed(site: Site, twin: Twin, inputs: Inputs, options: ScanOptions): Promise<Feed> {
  const { catalog } = site;
  const profile = site.isOffline ? {} : await readProfileSettings(site.connection);
  const intakesOf = (flow: Flow): Destination['intakes'] => {
    const all = flow.consumers.map((consumer) => intakeOf(consumer, profile));
    const named = (options.topic ?? []).filter((topic) => selectChains(catalog, [topic]).includes(flow));
    const [first = plainIntake([]), ...rest] = options.brokers === undefined ? all : withTopics(all, flow, named);
    return [first, ...rest];
  };
  // The twin gets empty copies of the dictionaries and tables that the flow looks things up in.
  const prepare = async (flow: Flow): Promise<void> => {
    const relays = flow.consumers.flatMap(({ view }) => view ?? []);
    const lookers = [flow.source, flow.target, flow.view, ...relays].filter(({ createQuery }) =>
      LOOKS_UP.test(createQuery),
    );
    if (lookers.length > 0) await copyTables(twin, catalog, lookers);
  };
  return (flow, signal) =>
    inputs.load(twin, destinationOf(flow, intakesOf(flow)), { signal, prepare: () => prepare(flow) });
}

/** Opens the sample or the brokers, and one twin for all flows. A fault in either ends the run before any scan. */
export async function withFeed<T>(
  site: Site,
  options: ScanOptions,
  limits: Limits,
  work: (feed: Feed) => Promise<T>,
): Promise<T> {
  const { version, timeZone } = site.catalog;
  const maxMessages = options.maxMessages === undefined ? undefined : limits.maxMessages;
  const inputs = await Inputs.open({ ...options, maxMessages });
  try {
    return await withTwin({ version, timeZone, signal: options.signal }, async (twin) =>
      work(await openFeed(site, twin, inputs, options)),
    );
  } finally {
    await inputs.close();
  }
}
