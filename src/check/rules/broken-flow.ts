// This rule needs no message, so it also speaks for a flow whose messages could not be measured.

import { describeLock, type LockNote } from '../../catalog/locks.js';
import type { ReplicaDifference } from '../../catalog/replicas.js';
import type { Finding } from '../../model/finding.js';
import { type BrokenChain, type Flow, shownName } from '../../model/flow.js';
import type { ConsumerState } from '../../model/health.js';
import { advice } from '../../model/remedy.js';
import { fullName, sameTable, type TableName } from '../../model/table.js';
import { listSome } from '../../model/text.js';

/** A stalled consumer tries again every few seconds, so an older failure is over. */
const RECENT_SECONDS = 300;
/** A consumer that was recreated waits for its predecessor's session to end, which takes 45 s by default. */
const JOINING_SECONDS = 120;
/** A client that cannot reach its brokers complains all the time; one that waits for a new topic, once. */
const PERSISTENT_ERRORS = 5;

const RELINK =
  'Create or attach the missing link. A migration or a backfill that was cut off does so when it is run again.';

type Words = Pick<Finding, 'message' | 'detail' | 'fix'>;

function finding(id: string, words: Words): Finding {
  const untimed = { count: 0, countExact: true, firstSeen: null, lastSeen: null, example: null, location: null };
  return { id, rule: 'broken-flow', severity: 'error', path: null, column: null, ...untimed, ...words, accept: null };
}

const idOf = (target: TableName, ...parts: readonly string[]): string =>
  [fullName(shownName(target)), 'broken-flow', ...parts].join(':');

/** `views` are those that the consumer's rows pass through, since any other name in an exception may be from a message. */
function troubleOf(state: ConsumerState, views: readonly string[]): Words | null {
  const consumer = `the consumer ${fullName(state)}${state.host ? ` on ${state.host}` : ''}`;
  const recent = state.errors.filter(({ age }) => age <= RECENT_SECONDS);
  const failure = recent.find(({ origin }) => origin === 'insert');
  if (failure) {
    const where = failure.view && views.includes(failure.view) ? ` in ${failure.view}` : '';
    return {
      message: `${consumer} is stalled`,
      detail: `it has committed nothing since this exception${where}: ${failure.description}`,
      fix: advice('Mend what throws, and it resumes by itself. system.kafka_consumers has the full exception.'),
    };
  }
  const reads = recent.filter(({ origin }) => origin === 'read');
  if (state.isInGroup && reads.length >= PERSISTENT_ERRORS) {
    return {
      message: `${consumer} cannot read its partitions`,
      detail: `it has committed nothing since this error: ${reads[0]?.description}`,
      fix: advice('Check that it may read the topic, and that the releases fit: Kafka 4 needs ClickHouse 25.3.'),
    };
  }
  if (state.isInGroup || (state.unchangedFor < JOINING_SECONDS && recent.length < PERSISTENT_ERRORS)) return null;
  return {
    message: `${consumer} has no partition assigned`,
    detail: state.errors[0] ? `its last error: ${state.errors[0].description}` : null,
    fix: advice('Check that the server reaches the brokers, that the topic exists, and that its group may read it.'),
  };
}

export function brokenChain({ target, mapping, intake, problem }: BrokenChain): Finding {
  const subject = target ?? mapping ?? intake.consumers[0]?.table;
  return finding(subject ? idOf(subject) : ':broken-flow', {
    message: problem,
    detail: null,
    fix: advice(RELINK),
  });
}

function viewsOf(flow: Flow): TableName[] {
  const { mapping, siblings, dependents, intake } = flow;
  const ofConsumers = intake.consumers.flatMap(({ view, otherViews }) => [view ?? [], otherViews].flat());
  const own = [mapping, ...[...siblings, ...dependents].map(({ view }) => view), ...ofConsumers];
  return intake.parent ? [...own, ...viewsOf(intake.parent)] : own;
}

export function brokenLinks(flow: Flow, states: readonly ConsumerState[]): Finding[] {
  const { target, intake } = flow;
  const stranded = intake.strandedViews.map((view) => {
    const message = `${fullName(view)} reads ${fullName(view.source)}, which is missing or detached`;
    return finding(idOf(target, fullName(view)), {
      message,
      detail: 'so no message comes that way',
      fix: advice(RELINK),
    });
  });
  const troubled = intake.consumers.flatMap(({ table }) => {
    const own = states.filter((state) => sameTable(table, state));
    // The hosts of a cluster tend to share a trouble, so one speaks for all.
    const trouble = own.map((state) => troubleOf(state, viewsOf(flow).map(fullName))).find(Boolean);
    return trouble ? [finding(idOf(target, fullName(table)), trouble)] : [];
  });
  return [...stranded, ...troubled];
}

export function cutOff(target: TableName, lock: LockNote): Finding {
  const again = lock.migration ? `Run "drift apply" on that file again, or on its down` : 'Run the same backfill again';
  return finding(idOf(target, 'cut-off'), {
    message: `${describeLock(lock)} was cut off`,
    detail: 'so the consumer may be stopped, with its messages waiting in Kafka',
    fix: advice(`${again}. That also removes its lock.`),
  });
}

/** A runner takes no lock, so only the table shows that its rebuild has not ended. */
export const unfinishedRebuild = ({ target, storage }: Flow): Finding =>
  finding(idOf(target, 'rebuild'), {
    message: `the rebuild of ${fullName(storage)} is running, or was cut off`,
    detail: 'until it ends, the table may refuse every insert',
    fix: advice('If the migration is not running, run it again, or its down.'),
  });

/** `consumers` are the Kafka tables that the baseline has on record, none of which is there now. */
export function goneConsumer(target: TableName, consumers: readonly string[]): Finding[] {
  const words = {
    message: `no consumer feeds this flow, and ${listSome(consumers)} did when its baseline was written`,
    detail: 'a migration that a runner left halfway has that effect',
    fix: advice('Run the migration again, or its down. If the consumer is gone on purpose, run "drift accept".'),
  };
  return consumers.length > 0 ? [finding(idOf(target, 'consumer'), words)] : [];
}

export function unequalReplicas({ target }: Flow, differences: readonly ReplicaDifference[]): Finding[] {
  const fix = advice(
    'Finish the migration that reached only some hosts. system.distributed_ddl_queue shows what is waiting.',
  );
  return differences.map(({ table, message }) =>
    finding(idOf(target, 'replicas', fullName(table)), { message, detail: null, fix }),
  );
}
