// Which flows a backfill takes, on which server, and with which partitions.
import { FlowLocked } from '../apply/lock.js';
import { requireOneServer } from '../apply/preflight.js';
import { recover } from '../apply/recover.js';
import { readCatalog } from '../catalog/catalog.js';
import { chooseChains } from '../catalog/choose.js';
import type { DeploymentOptions } from '../catalog/deployment.js';
import { describeLock, type FoundLock, readLocks } from '../catalog/locks.js';
import { type Chain, isFlow } from '../catalog/select.js';
import type { Connection } from '../clickhouse/connection.js';
import { loadDeclarations, loadReviews } from '../config/reviews.js';
import type { BackfillReport } from '../model/backfill.js';
import { DriftError } from '../model/error.js';
import type { Catalog, Flow } from '../model/flow.js';
import { fullName, sameTable, storedColumns } from '../model/table.js';
import { compareText, listSome } from '../model/text.js';
import { namesOf as columnNames } from './columns.js';
import { FENCE, fenceOf } from './fence.js';
import type { Partition } from './job.js';
import { requireGrantsFor } from './rebuild.js';
import { Refusal, reasonToRefuse } from './refusal.js';
import { surveyPartitions } from './survey.js';
import { prepareTask, readWithOrWithoutSettings, type Task, whyWritersMustStop } from './task.js';

export interface BackfillOptions extends Omit<DeploymentOptions, 'migrations' | 'database'> {
  /** The target's partition ids. Either this or `all` is required. */
  readonly partition?: readonly string[];
  readonly all?: boolean;
  /** Without it nothing is written, and the report says what would happen. */
  readonly execute?: boolean;
  /** Lets a partition gain the rows that the source has and the target lacks, deleted ones included. */
  readonly allowNewRows?: boolean;
  /** Columns of the target, and dependents as `db.name`, whose stored values may be replaced although no loss explains them. */
  readonly overwrite?: readonly string[];
  /** Leaves the rollups as they are. */
  readonly skipDependents?: boolean;
  /** The caller has halted the writers that no consumer stands for. */
  readonly writersStopped?: boolean;
  /** The source's load time. Default: detected. */
  readonly timeColumn?: string;
  /** On a cluster: one server of each shard that `url` does not reach. */
  readonly shardUrl?: readonly string[];
}

export interface Server {
  readonly connection: Connection;
  /** For cleaning up, which an interrupt must not cut. */
  readonly uninterrupted: Connection;
  readonly catalog: Catalog;
  /** Of the runs that are not known to be over. */
  readonly locks: readonly FoundLock[];
  readonly notes: readonly string[];
}

export interface Work {
  readonly task: Task;
  readonly partitions: readonly Partition[];
  readonly notes: readonly string[];
}

/** A flow on one server, with its work or the reason that it has none. */
type Assignment = { readonly chain: Chain; readonly server: Server } & (
  | { readonly work: Work; readonly refusal: null }
  | { readonly work: null; readonly refusal: string }
);

export const shardOf = ({ work }: Assignment) => work?.task.shard ?? null;

const isOf = ({ chain }: Assignment, { mapping }: Chain): boolean =>
  !!chain.mapping && !!mapping && sameTable(chain.mapping, mapping);

/** Refuses a partition or a column that no flow has. It may be one of a flow that is refused, and that says more. */
export function requireKnown(
  { partition = [], overwrite = [] }: BackfillOptions,
  assignments: readonly Assignment[],
): void {
  const works = assignments.flatMap(({ work }) => work ?? []);
  if (works.length < assignments.length) return;
  const ids = [...new Set(works.flatMap(({ partitions }) => partitions.map(({ id }) => id)))];
  const id = partition.find((one) => !ids.includes(one));
  if (id !== undefined) {
    const newest = listSome(ids.sort(compareText).reverse()) || 'none';
    throw new DriftError(`--partition: no partition has the id "${id}". The ids are: ${newest}.`);
  }
  const columns = [...new Set(works.flatMap(({ task }) => columnNames(storedColumns(task.recipe.table))))];
  const names = [...columns, ...works.flatMap(({ task }) => task.rollups.map(({ name }) => name))];
  const name = overwrite.find((one) => !names.includes(one));
  if (name !== undefined)
    throw new DriftError(`--overwrite: the target has no column or rollup "${name}". It has: ${listSome(names, 30)}.`);
}

/** Cleans up after backfills that were cut off before it reads the catalog, which lacks a consumer that is paused. */
export async function openServer(uninterrupted: Connection, options: BackfillOptions): Promise<Server> {
  const { execute, signal, onProgress, cluster } = options;
  const connection = signal ? uninterrupted.until(signal) : uninterrupted;
  if (execute) await requireOneServer(connection);
  const { cleaned, running, cutOff } = execute
    ? await recover(connection, { onProgress })
    : { cleaned: [], running: await readLocks(connection), cutOff: [] };
  const notes = [
    ...cleaned.map(
      (lock) => `Cleaned up after ${describeLock(lock)}, which was cut off. Any consumer that it paused is running.`,
    ),
    ...(execute ? [] : running).map(
      (lock) => `There is a lock for ${describeLock(lock)}, which is running, or was cut off and has to be run again.`,
    ),
  ];
  return {
    connection,
    uninterrupted,
    catalog: await readCatalog(connection, cluster, await loadDeclarations(options)),
    locks: [...running, ...cutOff],
    notes,
  };
}

async function chooseFlows({ catalog, locks }: Server, options: BackfillOptions): Promise<Chain[]> {
  // While its consumer is detached, only a lock knows which target a topic leads to.
  const topic = options.topic?.map((name) => {
    const lock = locks.find(({ topics }) => topics.includes(name));
    const flow = lock && catalog.flows.find(({ storage }) => sameTable(storage, lock.target));
    return flow && flow.intake.consumers.length === 0 ? fullName(flow.target) : name;
  });
  const chains = await chooseChains(await loadReviews(options), catalog, { ...options, topic });
  const chosen = topic?.length ? chains : chains.filter(isFlow);
  if (chosen.length === 0)
    throw new DriftError('There is no flow to backfill. "drift flows" lists what this user sees.');
  return chosen;
}

/** Throws a `Refusal` where the flow cannot be backfilled. */
async function prepareWork(
  { connection, catalog, locks }: Server,
  flow: Flow,
  options: BackfillOptions,
): Promise<Work> {
  const rival = locks.find(({ tables }) =>
    tables.some((one) => sameTable(one, flow.storage) || sameTable(one, flow.source)),
  );
  if (options.execute && rival && !rival.migration) throw new FlowLocked(rival);
  const prepared = await prepareTask(connection, catalog, flow, options.timeColumn);
  // Rollups that are skipped are only named, so they need no grant and no lock.
  const rollups = prepared.rollups.map((one) => (options.skipDependents ? { ...one, merging: null } : one));
  const task = { ...prepared, rollups };
  const obstacles = [
    task.whyUnsafe,
    !rival &&
      fenceOf(task).was === '0' &&
      `it refuses every insert, as a backfill file that stopped leaves it. Reset its setting ${FENCE}`,
    !options.writersStopped && whyWritersMustStop(task),
  ].flatMap((obstacle) => obstacle || []);
  if (options.execute) {
    if (obstacles[0]) throw new Refusal(obstacles[0]);
    await requireGrantsFor(connection, task);
  }
  options.onProgress?.(`${fullName(flow.storage)}: finding its partitions in ${fullName(flow.source)}`);
  const { recipe, result } = await readWithOrWithoutSettings(task.recipe, (one) => surveyPartitions(connection, one));
  const notes = [
    ...obstacles.map((obstacle) => `--execute would be refused: ${obstacle}.`),
    ...(recipe === task.recipe
      ? []
      : ["Compared without the view's SETTINGS, which this user may not change. --execute applies them."]),
  ];
  return { task: options.execute ? task : { ...task, recipe }, partitions: result, notes };
}

async function assignmentOf(server: Server, chain: Chain, options: BackfillOptions): Promise<Assignment> {
  if (!isFlow(chain)) return { chain, server, work: null, refusal: chain.problem };
  try {
    return { chain, server, work: await prepareWork(server, chain, options), refusal: null };
  } catch (error) {
    const refusal = reasonToRefuse(error);
    if (refusal === null) throw error;
    return { chain, server, work: null, refusal };
  }
}

/** The first server says which flows there are. Each of the others takes those of which it holds a further shard. */
export async function assign(servers: readonly Server[], options: BackfillOptions): Promise<Assignment[]> {
  const assignments: Assignment[] = [];
  for (const server of servers) {
    const chains =
      server === servers[0]
        ? await chooseFlows(server, options)
        : server.catalog.flows.filter((flow) => assignments.some((one) => isOf(one, flow) && shardOf(one)));
    for (const chain of chains) {
      const next = await assignmentOf(server, chain, options);
      const number = shardOf(next)?.number;
      if (!assignments.some((one) => isOf(one, chain) && shardOf(one)?.number === number)) assignments.push(next);
    }
  }
  if (servers.length > 1 && assignments.every(({ work }) => work && !work.task.shard))
    throw new DriftError('--shard-url is given, but no cluster of several shards was detected. Give --cluster.');
  return assignments;
}

export function shardsLeft(assignments: readonly Assignment[]): BackfillReport['shardsLeft'] {
  return assignments.flatMap((assignment) => {
    const [shard, { target }] = [shardOf(assignment), assignment.chain];
    const ofFlow = assignments.filter((one) => isOf(one, assignment.chain));
    if (!shard || !target || ofFlow[0] !== assignment) return [];
    const all = Array.from({ length: shard.count }, (_, index) => index + 1);
    const numbers = all.filter((number) => !ofFlow.some((one) => shardOf(one)?.number === number));
    return numbers.length > 0 ? { target: fullName(target), cluster: shard.cluster, numbers } : [];
  });
}
