import { outcomeOf, previewPartitions, reasonToRefuse, rebuildPartitions } from '../backfill/flow.js';
import { AlreadyRunning, type Marker, readMarkers, recover } from '../backfill/marker.js';
import { isReadOnly, withoutSettings } from '../backfill/preview.js';
import { type Recipe, recipeOf } from '../backfill/recipe.js';
import { type Placement, readPlacement } from '../backfill/shards.js';
import { type SurveyedPartition, surveyPartitions } from '../backfill/survey.js';
import { type Writers, writersOf } from '../backfill/writers.js';
import { readCatalog } from '../catalog/catalog.js';
import { type Chain, isFlow, namesOf, selectChains } from '../catalog/select.js';
import type { Connection } from '../clickhouse/connection.js';
import { loadReviews } from '../config/reviews.js';
import type { BackfillReport, FlowBackfill, PartitionOutcome } from '../model/backfill.js';
import { DriftError, messageOf } from '../model/error.js';
import { type Catalog, fullName } from '../model/flow.js';
import { compareText, listSome } from '../model/text.js';
import { whyUnpausable } from '../plan/consumer.js';
import { warnOfStrayEntries } from './choose.js';
import { type Site, type SiteOptions, withSite } from './site.js';

export interface BackfillOptions extends Omit<SiteOptions, 'migrations' | 'database'> {
  /** The target's partition ids. Either this or `all` is required. */
  readonly partition?: readonly string[];
  readonly all?: boolean;
  /** Without it nothing is written, and the report says what would happen. */
  readonly execute?: boolean;
  /** Lets a partition gain the rows that the source has and the target lacks. */
  readonly allowNewRows?: boolean;
  /** The caller has halted the writers that no consumer stands for. */
  readonly writersStopped?: boolean;
  /** The source's load time. Default: detected. */
  readonly timeColumn?: string;
}

interface Task extends Placement {
  readonly recipe: Recipe;
  readonly writers: Writers;
  readonly caveat?: string;
  readonly partitions: readonly SurveyedPartition[];
}

function whyWritersMustStop({ unpausable }: Writers): string | null {
  if (unpausable.length === 0) return null;
  return `drift has no consumer to pause for ${listSome(unpausable.map(fullName))}. Halt what writes there, then give --writers-stopped`;
}

/** The work for one flow, or why there can be none. */
async function prepare(chain: Chain, { connection, catalog }: Site, options: BackfillOptions): Promise<Task | string> {
  if (!isFlow(chain)) return chain.problem;
  try {
    const recipe = recipeOf(chain, options.timeColumn);
    const writers = writersOf(chain, catalog);
    const placement = await readPlacement(connection, recipe, catalog);
    const obstacle =
      writers.consumers.map(whyUnpausable).find(Boolean) ??
      (options.execute && !options.writersStopped ? whyWritersMustStop(writers) : null);
    if (obstacle) return obstacle;
    options.onProgress?.(`${fullName(recipe.table)}: finding its partitions in ${fullName(chain.source)}`);
    return { recipe, writers, ...placement, partitions: await surveyPartitions(connection, recipe) };
  } catch (error) {
    const bare = !options.execute && isReadOnly(error) && withoutSettings(chain);
    if (bare && bare.view.select !== chain.view.select) {
      const task = await prepare(bare, { connection, catalog }, options);
      const caveat = "Compared without the view's SETTINGS, which this user may not change. --execute applies them.";
      return typeof task === 'string' ? task : { ...task, caveat };
    }
    const reason = reasonToRefuse(error);
    if (reason === null) throw error;
    return reason;
  }
}

function requireKnown(ids: readonly string[], tasks: readonly (Task | string)[]): void {
  if (tasks.some((task) => typeof task === 'string') && tasks.length === 1) return;
  const known = new Set(tasks.flatMap((task) => (typeof task === 'string' ? [] : task.partitions.map(({ id }) => id))));
  const unknown = ids.find((id) => !known.has(id));
  if (unknown === undefined) return;
  const newest = listSome([...known].sort(compareText).reverse()) || 'none';
  throw new DriftError(`--partition: no partition has the id "${unknown}". The ids are: ${newest}.`);
}

/** While its consumer is detached, only a marker knows which target a topic leads to. */
function throughMarkers(topics: readonly string[] | undefined, markers: readonly Marker[], catalog: Catalog) {
  return topics?.map((topic) => {
    const paused = markers.find((marker) => marker.topics.includes(topic));
    const flow = paused && catalog.flows.find(({ storage }) => fullName(storage) === fullName(paused.target));
    return flow && flow.consumers.length === 0 ? fullName(flow.target) : topic;
  });
}

async function chooseChains(catalog: Catalog, markers: readonly Marker[], options: BackfillOptions): Promise<Chain[]> {
  const config = await loadReviews(options);
  warnOfStrayEntries(config, catalog, options);
  const chains = selectChains(catalog, throughMarkers(options.topic, markers, catalog));
  if (options.topic?.length) return chains;
  const reviews = await Promise.all(catalog.flows.map(({ target }) => config.reviewOf(target)));
  const flows = catalog.flows.filter((_, index) => !reviews[index]?.settings.skip);
  if (flows.length === 0)
    throw new DriftError('There is no flow to backfill. "drift flows" lists what this user sees.');
  return flows;
}

/** Cleans up after backfills that were cut off. A preview only says that they are there. */
async function afterEarlierRuns({ connection, catalog }: Site, options: BackfillOptions) {
  if (!options.execute) {
    const markers = await readMarkers(connection);
    const notes = markers.map(
      ({ target }) =>
        `A backfill of ${fullName(target)} is running, or was cut off. --execute cleans up after one that was.`,
    );
    return { catalog, markers, notes };
  }
  const { dead, live } = await recover(connection, catalog.version, () =>
    options.onProgress?.('waiting to see whether an earlier backfill is still running'),
  );
  const notes = dead.map(
    ({ target }) =>
      `Cleaned up after a backfill of ${fullName(target)} that was cut off. Any consumer that it paused is running.`,
  );
  // Read again, since a consumer may have been detached the first time.
  return { catalog: await readCatalog(connection, options.cluster), markers: live, notes };
}

async function run(site: Site, uninterrupted: Connection, options: BackfillOptions): Promise<BackfillReport> {
  const { execute = false, allowNewRows = false, partition: ids = [], signal, onProgress } = options;
  const { catalog, markers, notes } = await afterEarlierRuns(site, options);
  const chains = await chooseChains(catalog, markers, options);
  const rival = markers.find(({ target, source }) =>
    chains
      .filter(isFlow)
      .some((flow) => fullName(flow.storage) === fullName(target) || fullName(flow.source) === fullName(source)),
  );
  if (execute && rival) throw new AlreadyRunning(rival.target);
  const tasks: (Task | string)[] = [];
  for (const chain of chains) tasks.push(await prepare(chain, { ...site, catalog }, options));
  requireKnown(ids, tasks);

  let failure: string | null = null;
  const work = async (task: Task): Promise<PartitionOutcome[]> => {
    const asked = task.partitions.filter(({ id }) => options.all || ids.includes(id));
    // A partition that only the source has was most likely dropped on purpose.
    const wanted = asked.filter(({ storedRows }) => storedRows > 0 || allowNewRows || !options.all);
    let outcomes: PartitionOutcome[] = [];
    if (!execute) outcomes = await previewPartitions(site.connection, task.recipe, wanted, options);
    else if (failure === null && wanted.length > 0) {
      const shared = { ...task, connection: uninterrupted, signal, version: catalog.version, allowNewRows };
      ({ outcomes, failure } = await rebuildPartitions(shared, wanted, onProgress).catch((error: unknown) => ({
        outcomes: [],
        failure: messageOf(error),
      })));
    }
    return asked.map((partition) => {
      const reason = wanted.includes(partition)
        ? 'not reached'
        : 'only the source has it. --allow-new-rows takes it in';
      return outcomes.find(({ id }) => id === partition.id) ?? outcomeOf(partition, 'skipped', { reason });
    });
  };
  const flows: FlowBackfill[] = [];
  for (const [index, chain] of chains.entries()) {
    const task = tasks[index] ?? '';
    if (typeof task === 'string') {
      flows.push({ ...namesOf(chain), refusal: task, partitions: [], dependents: [], notes: [] });
      continue;
    }
    const toStop = execute || options.writersStopped ? null : whyWritersMustStop(task.writers);
    flows.push({
      ...namesOf(chain),
      refusal: null,
      partitions: await work(task),
      dependents: task.recipe.flow.dependents.map(({ view, target }) => fullName(view.ownsTarget ? view : target)),
      notes: [task.note, task.caveat, toStop && `${toStop}.`].flatMap((note) => note ?? []),
    });
  }
  return { executed: execute, flows, notes, failure };
}

/** Rebuilds partitions of each flow's target from its source, or without `execute` says which could be rebuilt. */
export async function backfill(options: BackfillOptions): Promise<BackfillReport> {
  if (Boolean(options.all) === Boolean(options.partition?.length)) {
    throw new DriftError(
      'Give either --partition ID or --all. "drift backfill --all" lists the partitions and changes nothing.',
    );
  }
  const { signal, ...rest } = options;
  // Cleaning up needs a connection that an interrupt does not cut.
  return withSite(rest, ({ connection, catalog }) =>
    run({ connection: signal ? connection.until(signal) : connection, catalog }, connection, options),
  );
}
