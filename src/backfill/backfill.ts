import { namesOf } from '../catalog/select.js';
import { readMutations } from '../check/measure/rows/mutations.js';
import { connect } from '../clickhouse/connect.js';
import type { Connection } from '../clickhouse/connection.js';
import type { BackfillReport, FlowBackfill, PartitionOutcome } from '../model/backfill.js';
import { DriftError, messageOf } from '../model/error.js';
import { fullName } from '../model/table.js';
import { compareText, listSome } from '../model/text.js';
import {
  assign,
  type BackfillOptions,
  openServer,
  requireKnown,
  type Server,
  shardsLeft,
  type Work,
} from './assignments.js';
import type { Batch, Partition, Permissions } from './job.js';
import { decideBatch, formBatches } from './moves.js';
import { outcomeOf } from './outcome.js';
import { previewBatch } from './preview.js';
import { rebuildPartitions } from './rebuild.js';
import { auditRollups } from './rollups/audit.js';
import type { Task } from './task.js';

async function previewBatches(
  { connection }: Server,
  { recipe, rollups }: Task,
  batches: readonly (readonly Partition[])[],
  permissions: Permissions,
  onProgress: BackfillOptions['onProgress'],
) {
  const mutations = await readMutations(connection, recipe.table);
  const outcomes: PartitionOutcome[] = [];
  for (const [index, partitions] of batches.entries()) {
    const ids = listSome(partitions.map(({ id }) => id));
    onProgress?.(`${fullName(recipe.table)}: comparing ${ids} (${index + 1} of ${batches.length})`);
    const preview = (batch: Batch, allowed: Permissions) =>
      previewBatch(connection, rollups, { ...allowed, recipe, batch, mutations });
    outcomes.push(...(await decideBatch(recipe, partitions, permissions, preview)));
  }
  return outcomes;
}

/** A run that changes nothing may be the repeat of one that left a rollup stale, and must not call that done. */
async function withStaleRollups(
  { connection }: Server,
  { task: { recipe, rollups }, partitions }: Work,
  outcomes: PartitionOutcome[],
  permissions: Permissions,
): Promise<PartitionOutcome[]> {
  const changes = ({ changed, newRows, dependents }: PartitionOutcome): boolean =>
    changed.length + newRows + dependents.length > 0;
  if (permissions.skipDependents || rollups.length === 0 || outcomes.some(changes)) return outcomes;
  const audited: PartitionOutcome[] = [];
  for (const outcome of outcomes) {
    const batch = ['ready', 'rebuilt'].includes(outcome.status) && partitions.find(({ id }) => id === outcome.id);
    const dependents = batch ? await auditRollups(connection, rollups, { ...permissions, recipe, batch }) : [];
    audited.push({ ...outcome, dependents });
  }
  return audited;
}

async function run(servers: readonly Server[], options: BackfillOptions): Promise<BackfillReport> {
  const {
    execute = false,
    allowNewRows = false,
    overwrite = [],
    skipDependents = false,
    partition: ids = [],
  } = options;
  const { signal, onProgress } = options;
  const permissions = { allowNewRows, overwrite, skipDependents };
  const assignments = await assign(servers, options);
  requireKnown(options, assignments);

  let failure: string | null = null;
  const outcomesOf = async (server: Server, assigned: Work): Promise<PartitionOutcome[]> => {
    const { task, partitions } = assigned;
    const asked = partitions.filter(({ id }) => options.all || ids.includes(id));
    // A partition that only the source has was most likely dropped on purpose.
    const isWanted = ({ storedRows }: Partition): boolean => storedRows > 0 || allowNewRows || !options.all;
    let outcomes: PartitionOutcome[] = [];
    const work = async (): Promise<void> => {
      const batches = await formBatches(server.connection, task.recipe, partitions, asked.filter(isWanted));
      if (!execute) outcomes = await previewBatches(server, task, batches, permissions, onProgress);
      else if (batches.length > 0)
        ({ outcomes, failure } = await rebuildPartitions(server.uninterrupted, task, batches, {
          ...permissions,
          signal,
          onProgress,
        }));
      if (failure === null) outcomes = await withStaleRollups(server, assigned, outcomes, permissions);
    };
    if (failure === null) {
      await work().catch((error: unknown) => {
        if (!execute) throw error;
        failure = messageOf(error);
      });
    }
    const others = asked
      .filter(({ id }) => !outcomes.some((one) => one.id === id))
      .map((partition) => {
        const reason = isWanted(partition) ? 'not reached' : 'only the source has it. --allow-new-rows takes it in';
        return outcomeOf(partition, 'skipped', { reason });
      });
    return [...outcomes, ...others].sort((left, right) => compareText(left.id, right.id));
  };
  const flows: FlowBackfill[] = [];
  for (const { chain, server, work, refusal } of assignments) {
    flows.push({
      ...namesOf(chain),
      shard: work?.task.shard ?? null,
      refusal,
      partitions: work ? await outcomesOf(server, work) : [],
      dependents: work?.task.rollups.map(({ name }) => name) ?? [],
      notes: work?.notes ?? [],
    });
  }
  const notes = servers.flatMap((server) => server.notes);
  return { executed: execute, flows, shardsLeft: shardsLeft(assignments), notes, failure };
}

/** Rebuilds partitions of each flow's target from its source, or without `execute` says which could be rebuilt. */
export async function backfill(options: BackfillOptions): Promise<BackfillReport> {
  if (Boolean(options.all) === Boolean(options.partition?.length)) {
    throw new DriftError(
      'Give either --partition ID or --all. "drift backfill --all" lists the partitions and changes nothing.',
    );
  }
  const opened: Connection[] = [];
  try {
    const servers: Server[] = [];
    for (const url of [options.url, ...(options.shardUrl ?? [])]) {
      const uninterrupted = await connect({ ...options, url });
      opened.push(uninterrupted);
      servers.push(await openServer(uninterrupted, options));
    }
    return await run(servers, options);
  } finally {
    await Promise.all(opened.map((connection) => connection.close()));
  }
}
