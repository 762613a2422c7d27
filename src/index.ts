// The library. Whatever is exported here is kept in every later release.
import { type CheckOptions, checkFlows } from './check/check.js';
import { type PublishedReport, publish } from './report/json.js';

export type { BackfillOptions } from './backfill/assignments.js';
export { backfill } from './backfill/backfill.js';
export type { CheckOptions } from './check/check.js';
export type { BackfillReport, FlowBackfill, PartitionOutcome, Shard } from './model/backfill.js';
export type { RuleId, Severity } from './model/finding.js';
export type { Path } from './model/path.js';
export type { FlowPlan, Plan, WrittenMigration } from './model/plan.js';
export type { Hazard, Runner, Strategy } from './model/step.js';
export { type PlanOptions, plan } from './plan/plan.js';
export type {
  PublishedFinding as Finding,
  PublishedFlow as FlowReport,
  PublishedReport as Report,
} from './report/json.js';

/** Compares each flow's messages with its view and its target. A flow that cannot be checked is `unchecked`, not an error. */
export const check = async (options: CheckOptions = {}): Promise<PublishedReport> => publish(await checkFlows(options));
