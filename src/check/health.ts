// Adds to a flow's report what no message shows: its links, its consumers, its replicas, and the locks on it.
import { describeLock, isLockOn, type LockNote, locksIn, readLocks, watchLocks } from '../catalog/locks.js';
import { isBeingRebuilt } from '../catalog/rebuilds.js';
import { compareReplicas } from '../catalog/replicas.js';
import { namesOf } from '../catalog/select.js';
import { QueryError } from '../clickhouse/errors.js';
import type { Finding, FlowReport } from '../model/finding.js';
import type { BrokenChain, Flow } from '../model/flow.js';
import type { ConsumerState } from '../model/health.js';
import { fullName, isView, sameTable, type Table } from '../model/table.js';
import { listSome } from '../model/text.js';
import { readConsumerStates } from './measure/consumers.js';
import {
  brokenChain,
  brokenLinks,
  cutOff,
  goneConsumer,
  unequalReplicas,
  unfinishedRebuild,
} from './rules/broken-flow.js';
import type { Run } from './run/run.js';

/** What is read once for all the flows of one cluster. */
interface Servers {
  readonly consumers: readonly ConsumerState[];
  /** Why `consumers` could not be read. */
  readonly hiddenBecause: string | null;
  /** The runs that held a lock when the catalog was read, or do now, and are not dead. */
  readonly running: readonly LockNote[];
  readonly dead: readonly LockNote[];
}

export const NOTHING_SEEN = {
  reason: null,
  received: 0,
  admitted: 0,
  messages: 0,
  inspected: 0,
  window: null,
  timeline: null,
  notes: [],
  hasBaseline: false,
};

const NO_ROW =
  'system.kafka_consumers has no row for it. Before ClickHouse 25.3 it shows none without GRANT SHOW TABLES ON *.*';

async function readConsumers(run: Run, cluster: string | null): Promise<Pick<Servers, 'consumers' | 'hiddenBecause'>> {
  if (!run.flows.some((flow) => flow.cluster === cluster && flow.intake.consumers.length > 0))
    return { consumers: [], hiddenBecause: null };
  try {
    return { consumers: await readConsumerStates(run.connection, cluster), hiddenBecause: null };
  } catch (error) {
    if (!(error instanceof QueryError)) throw error;
    const isDenied = error.type === 'ACCESS_DENIED' && !error.message.includes('GRANT');
    return {
      consumers: [],
      hiddenBecause: isDenied ? 'this user lacks GRANT SELECT ON system.kafka_consumers' : error.message,
    };
  }
}

async function readServers(run: Run, cluster: string | null): Promise<Servers> {
  const { connection, catalog, options } = run;
  const seen = locksIn(catalog.tables);
  // Where the other hosts cannot be read, comparing the replicas says so.
  const read = () =>
    readLocks(connection, cluster).catch((error: unknown) => {
      if (error instanceof QueryError && cluster !== null) return readLocks(connection);
      throw error;
    });
  const onWait = () => options.onProgress?.('Waiting to see whether an apply or a backfill is still running');
  const [consumers, { live, dead }] = await Promise.all([
    readConsumers(run, cluster),
    seen.length > 0 || cluster !== null ? watchLocks(read, onWait) : { live: [], dead: [] },
  ]);
  return {
    ...consumers,
    dead,
    running: [...live, ...seen.filter((lock) => !dead.some(({ run }) => run === lock.run))],
  };
}

const underWay = (lock: LockNote): string => `${describeLock(lock)} is under way. Check again when it has ended`;

/** Why a consumer that is not reported as broken is not known to be well either. */
function consumerNotes({ intake }: Flow, { consumers, hiddenBecause }: Servers, broken: readonly Finding[]): string[] {
  const notes = intake.consumers.flatMap(({ table }) => {
    const states = consumers.filter((state) => sameTable(state, table));
    if (states.length === 0) return `its consumer is not checked: ${hiddenBecause ?? NO_ROW}`;
    const isJoining = broken.length === 0 && !states.some(({ isInGroup }) => isInGroup);
    return isJoining ? `its consumer ${fullName(table)} has just started, and has yet to join its group` : [];
  });
  return [...new Set(notes)];
}

/** One shard must not pass for all. Messages from a file or a topic do not depend on which shard was asked. */
function withClusterDoubt({ inputs }: Run, report: FlowReport, { clusterProblem }: Flow): FlowReport {
  if (!clusterProblem) return report;
  const doubt = `only this server was read, and its cluster could not be detected: ${clusterProblem}. Give --cluster`;
  return inputs?.given ? withFindings(report, [], [doubt]) : unchecked(report, doubt);
}

export class Health {
  private readonly servers = new Map<string | null, Promise<Servers>>();

  /** It starts to read at once, so that what it finds is as old as the catalog, however long the flows take. */
  constructor(private readonly run: Run) {
    // A failure is met again by whoever awaits it.
    for (const { cluster } of run.isOffline ? [] : run.flows) this.on(cluster).catch(() => {});
  }

  private on(cluster: string | null): Promise<Servers> {
    const servers = this.servers.get(cluster) ?? readServers(this.run, cluster);
    this.servers.set(cluster, servers);
    return servers;
  }

  async addTo(report: FlowReport, flow: Flow): Promise<FlowReport> {
    const { run } = this;
    const { settings, baseline } = await run.reviewOf(flow.target);
    const reportsLinks = !settings.ignore.some(({ rule }) => rule === 'broken-flow');
    if (run.isOffline) return withFindings(report, reportsLinks ? brokenLinks(flow, []) : []);
    const own = withClusterDoubt(run, report, flow);
    if (!reportsLinks) return own;

    const servers = await this.on(flow.cluster);
    const [running, dead] = [servers.running, servers.dead].map((locks) => locks.find((lock) => isLockOn(flow, lock)));
    if (running?.migration) return unchecked(own, underWay(running));
    const replicas = await compareReplicas(run.connection, flow);
    const differences = unequalReplicas(flow, replicas.differences);
    if (running) {
      // It detaches the consumer now and then, which strands a view for a moment.
      const troubled = brokenLinks({ ...flow, intake: { ...flow.intake, strandedViews: [] } }, servers.consumers);
      return withFindings(
        own,
        [...troubled, ...differences],
        [...replicas.notes, `${describeLock(running)} is running`],
      );
    }
    const hadConsumers = flow.intake.consumers.length + flow.intake.strandedViews.length === 0 && baseline?.consumers;
    const links = [
      ...(isBeingRebuilt(flow.storage, run.catalog.tables) ? [unfinishedRebuild(flow)] : []),
      ...brokenLinks(flow, servers.consumers),
      ...(hadConsumers ? goneConsumer(flow.target, hadConsumers) : []),
    ];
    const broken = dead ? [cutOff(flow.target, dead)] : [...links, ...differences];
    return withFindings(own, broken, [...replicas.notes, ...consumerNotes(flow, servers, broken)]);
  }

  async reportOn(chain: BrokenChain): Promise<FlowReport> {
    const { running, dead } = this.run.isOffline
      ? { running: [], dead: [] }
      : await this.on(this.run.options.cluster ?? null);
    const [runs, died] = [running, dead].map((locks) => locks.find((lock) => isLockOn(chain, lock)));
    const report: FlowReport = { ...namesOf(chain), status: 'ok', ...NOTHING_SEEN, findings: [] };
    if (runs) return unchecked(report, underWay(runs));
    return withFindings(report, [died && chain.target ? cutOff(chain.target, died) : brokenChain(chain)]);
  }

  /** A runner that stops after a migration's drops leaves no flow to find, and no lock. Only the baseline remembers. */
  async vanishedFlows(): Promise<BrokenChain[]> {
    const { catalog, options, isOffline, reviewOf } = this.run;
    if (isOffline || options.topic?.length) return [];
    const taken = [...catalog.tables.filter(isView), ...catalog.flows, ...catalog.broken].map(({ target }) => target);
    const isUnfed = (table: Table): boolean =>
      /MergeTree$|^Distributed$/.test(table.engine) && !taken.some((target) => target && sameTable(target, table));
    const chains: BrokenChain[] = [];
    for (const target of catalog.tables.filter(isUnfed)) {
      if (isBeingRebuilt(target, catalog.tables)) {
        const problem = `no view fills ${fullName(target)}: its rebuild is running, or was cut off`;
        chains.push({ intake: { consumers: [] }, source: null, mapping: null, target, problem });
        continue;
      }
      const { baseline, settings } = await reviewOf(target);
      if (!baseline?.consumers?.length || settings.skip || settings.ignore.some(({ rule }) => rule === 'broken-flow'))
        continue;
      const problem = `no view fills ${fullName(target)}, which ${listSome(baseline.consumers)} fed when its baseline was written. If that is meant, delete the baseline`;
      chains.push({ intake: { consumers: [] }, source: null, mapping: null, target, problem });
    }
    return chains;
  }
}

const unchecked = (report: FlowReport, reason: string): FlowReport => ({
  ...report,
  status: 'unchecked',
  reason: report.reason ?? reason,
});

const withFindings = (report: FlowReport, broken: readonly Finding[], notes: readonly string[] = []): FlowReport => ({
  ...report,
  status: report.status === 'ok' && broken.length > 0 ? 'drift' : report.status,
  notes: [...report.notes, ...notes],
  findings: [...broken, ...report.findings],
});
