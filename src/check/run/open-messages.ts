// The one place that decides where each flow's messages come from.
import { hasClause, isRollup } from '../../catalog/copies.js';
import { rowsAreHidden } from '../../catalog/row-policies.js';
import { topicsOf } from '../../catalog/select.js';
import type { MessageSource } from '../../messages/message-source.js';
import { storedMessages } from '../../messages/source-table.js';
import { DriftError, Uninspected } from '../../model/error.js';
import { type Flow, keeperOf } from '../../model/flow.js';
import { objectsAt } from '../../model/shape.js';
import { fullName, sameTable, type TableName } from '../../model/table.js';
import { chainedMessages, pathInParent } from './chained-messages.js';
import type { Run } from './run.js';

/** What a flow is judged on: real messages, those that are made up from a schema, or both. */
export type FlowMessages =
  | { readonly real: MessageSource; readonly madeUp: MessageSource | null }
  | { readonly real: null; readonly madeUp: MessageSource };

async function inWindow(run: Run, flow: Flow, keeper: TableName): Promise<MessageSource> {
  const { connection, catalog, options } = run;
  const { since } = run.limits;
  if (await run.hidesRows(keeper))
    throw new Uninspected(`${rowsAreHidden(keeper)}. Run this as a user who sees them all`);
  const window =
    'secondsAgo' in since
      ? { from: catalog.now - since.secondsAgo, description: `last ${since.text}` }
      : 'at' in since
        ? { from: since.at, description: `since ${since.text}` }
        : { from: null, description: 'all time' };
  return storedMessages(connection, flow, {
    ...window,
    isRequired: options.since !== undefined,
    timeColumn: options.timeColumn,
  });
}

type Opener = (signal: AbortSignal) => Promise<MessageSource>;

/** The flow whose messages can be run through its view to give this flow's. It is looked up for its cluster. */
function parentOf({ catalog }: Pick<Run, 'catalog'>, { intake: { parent, copiers } }: Flow): Flow | undefined {
  if (!parent || !copiers || isRollup(parent.mapping)) return undefined;
  return catalog.flows.find(
    ({ mapping }) => mapping.kind === parent.mapping.kind && sameTable(mapping, parent.mapping),
  );
}

/** Whether some message of the flow is in no table, so that `KAFKA_BROKERS` applies to it. */
export function needsTopic(run: Pick<Run, 'catalog'>, flow: Flow): boolean {
  if (flow.intake.kind === 'stored') return false;
  if (flow.keptColumns && !hasClause(flow.mapping, 'WHERE', 'PREWHERE')) return false;
  const parent = parentOf(run, flow);
  return parent ? needsTopic(run, parent) : !flow.intake.parent && topicsOf(flow).length > 0;
}

/** The way to open a flow's real messages, by the first case that applies; `null` where it has none. */
function chooseMessages(run: Run, flow: Flow): Opener | null {
  const { inputs } = run;
  const keeper = keeperOf(flow);
  const stored: Opener | null = keeper && !run.isOffline ? () => inWindow(run, flow, keeper) : null;
  if (flow.intake.parent) {
    // A sample and a topic hold what enters the chain, and not what a later table has.
    const parent = parentOf(run, flow);
    const openParent = parent && chooseMessages(run, parent);
    if (!openParent || (stored && !inputs?.given)) return stored;
    return async (signal) => chainedMessages(await openParent(signal), parent, flow);
  }
  const given = inputs?.given;
  if (given) return (signal) => inputs.load(given, flow, signal);
  const openTopics = inputs?.openTopics;
  if (openTopics && needsTopic(run, flow)) return async (signal) => inputs.load(await openTopics(), flow, signal);
  return stored;
}

export const hasMessages = (run: Run, flow: Flow): boolean => chooseMessages(run, flow) !== null;

/** The messages that are made up from `--schema`; `null` where it says nothing of the part that this flow parses. */
async function openMadeUp(run: Run, flow: Flow, signal: AbortSignal): Promise<MessageSource | null> {
  const { inputs } = run;
  if (!inputs?.schema) return null;
  if (!flow.intake.parent) return inputs.load(inputs.schema, flow, signal);
  const parent = parentOf(run, flow);
  const above = parent && (await openMadeUp(run, parent, signal));
  const path = parent && pathInParent(parent, flow);
  const shape = above?.shape && path && objectsAt(above.shape, path);
  return shape ? { ...chainedMessages(above, parent, flow, { admitsAll: true }), shape } : null;
}

function whyNoMessages(run: Run, flow: Flow): string {
  const { parent } = flow.intake;
  if (parent && !parentOf(run, flow))
    return `${fullName(flow.source)} holds no messages here, and several views or a rollup fill it, so they cannot be replayed`;
  const options = `give --brokers${parent ? ' or --sample' : ', --sample or --schema'}`;
  if (run.isOffline) return `replayed migrations hold no messages: ${options}`;
  const topic = topicsOf(flow).length === 0 ? 'give its topic in the config and set' : 'set';
  return `${fullName(flow.source)} stores no messages: ${topic} KAFKA_BROKERS, or ${options}`;
}

export async function openMessages(run: Run, flow: Flow, signal: AbortSignal): Promise<FlowMessages> {
  const madeUp = await openMadeUp(run, flow, signal);
  const open = chooseMessages(run, flow);
  const areParts = flow.intake.parent !== undefined && !flow.sameMessages?.length;
  if (open) return { real: { ...(await open(signal)), areParts }, madeUp };
  if (madeUp) return { real: null, madeUp };
  throw new DriftError(whyNoMessages(run, flow));
}
