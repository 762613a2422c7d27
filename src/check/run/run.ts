import pLimit from 'p-limit';
import { chooseChains } from '../../catalog/choose.js';
import { type Deployment, withDeployment } from '../../catalog/deployment.js';
import { type HidesRows, rowPoliciesOf } from '../../catalog/row-policies.js';
import { isFlow } from '../../catalog/select.js';
import { loadReviews, type Reviews } from '../../config/reviews.js';
import { brokersOfEnvironment } from '../../messages/kafka/settings.js';
import type { Input } from '../../messages/loader.js';
import type { MessageSource } from '../../messages/message-source.js';
import { DriftError } from '../../model/error.js';
import { type BrokenChain, type Flow, keeperOf, shownName } from '../../model/flow.js';
import { needsTopic } from './open-messages.js';
import { type Limits, parseLimits, type ScanOptions } from './scan-options.js';

const FLOWS_AT_A_TIME = 3;

/** The messages that a run has besides those in the server's tables. `open-messages.ts` chooses among them. */
export interface Inputs {
  /** From `--sample` or `--brokers`. */
  readonly given: Input | null;
  /** From `KAFKA_BROKERS`. It connects on the first call, so that brokers which are down fail only the flows that need them. */
  readonly openTopics: (() => Promise<Input>) | null;
  /** From `--schema`. */
  readonly schema: Input | null;
  /** Loads an input into a copy of the flow's source, in the run's sandbox. */
  load(input: Input, flow: Flow, signal: AbortSignal): Promise<MessageSource>;
}

/** What the flows of one `check`, `accept` or `plan` share. */
export interface Run extends Deployment {
  readonly options: ScanOptions;
  readonly limits: Limits;
  readonly reviewOf: Reviews['reviewOf'];
  /** The chosen flows, without those that the config skips. */
  readonly flows: readonly Flow[];
  readonly broken: readonly BrokenChain[];
  readonly hidesRows: HidesRows;
  /** Missing where every flow's messages come from its own source, so that no sandbox is needed. */
  readonly inputs?: Inputs;
}

/** Checks the options and the config first, so that a mistake in them costs no scan. */
export async function withRun<T>(options: ScanOptions, work: (run: Run) => Promise<T>): Promise<T> {
  const limits = parseLimits(options);
  const reviews = await loadReviews(options);
  return withDeployment(options, async (deployment) => {
    const chains = await chooseChains(reviews, deployment.catalog, options);
    const [flows, broken] = [chains.filter(isFlow), chains.filter((chain) => 'problem' in chain)];
    const tables = flows.flatMap((flow) => [keeperOf(flow) ?? [], flow.storage].flat());
    const hidesRows = rowPoliciesOf(
      deployment.connection,
      tables.filter(({ engine }) => engine.endsWith('MergeTree')),
    );
    const run = { ...deployment, options, limits, reviewOf: reviews.reviewOf, flows, broken, hidesRows };
    const readsTopics = brokersOfEnvironment() !== undefined && flows.some((flow) => needsTopic(run, flow));
    if ((options.sample ?? options.brokers ?? options.schema) === undefined && !readsTopics) return work(run);
    const { withInputs } = await import('./inputs.js');
    return withInputs(run, (inputs) => work({ ...run, inputs }));
  });
}

/** A server with no flow is more likely the wrong server, or a missing grant, than a clean one. */
export function requireFlows({ catalog, connection }: Run): void {
  if (catalog.flows.length + catalog.broken.length > 0) return;
  throw new DriftError(
    `No flow was found at ${connection.label}: no view or table that this user may see parses messages. Name a table that a connector fills with --topic db.name.`,
  );
}

/** Works on a few flows at a time, and tells how far it is. */
export function forEachFlow<T>({ flows, options }: Run, work: (flow: Flow) => Promise<T>): Promise<T[]> {
  let done = 0;
  return pLimit(FLOWS_AT_A_TIME).map(flows, async (flow) => {
    options.onProgress?.(`Inspecting ${shownName(flow.target).name} (${done} of ${flows.length} flows done)`);
    const result = await work(flow);
    done++;
    return result;
  });
}
