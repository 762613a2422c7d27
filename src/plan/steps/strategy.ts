// Which strategies lose nothing on a flow, and which of them to take.
import { keepsOffsetsInKeeper, whyUnpausable } from '../../apply/consumer.js';
import { writersOf } from '../../catalog/writers.js';
import type { Change } from '../../model/change.js';
import { distinctBy } from '../../model/distinct.js';
import { forwardOf } from '../../model/engine.js';
import { DriftError } from '../../model/error.js';
import { type Catalog, type Consumer, type Flow, hasVariables, viewOf } from '../../model/flow.js';
import { STRATEGIES, type Strategy } from '../../model/step.js';
import { findColumn, fullName, isKafka, isView, sameTable, type Table, type View } from '../../model/table.js';
import { listSome } from '../../model/text.js';
import { mayHoldSecret } from './definitions.js';
import { fragileRetype } from './stored-values.js';

export interface StrategyChoice {
  readonly strategy: Strategy;
  readonly reason: string;
  /** The others that would be safe too. */
  readonly alternatives: readonly Strategy[];
}

/** Why a migration must not drop this view, or `null`. */
function whyUndroppable(view: View, { tables }: Catalog): string | null {
  if (view.ownsTarget) return `${fullName(view)} owns its table, so dropping it would drop the rows`;
  const [source, target] = [view.source, view.target].map((name) => tables.find((table) => sameTable(table, name)));
  if (source && !isKafka(source) && !source.engine.endsWith('MergeTree'))
    return `a row that a client inserted into the ${source.engine} table ${fullName(source)} would pass a dropped view unnoticed`;
  const [writer] = writersOf(view.source, { tables }).unpausable;
  if (writer) return `${fullName(writer)} also feeds ${fullName(view.source)}, and its rows would pass a dropped view`;
  const unstored = target && view.columns.find(({ name }) => !findColumn(target, name));
  return unstored
    ? `${fullName(view)} yields ${unstored.name}, which its target lacks, so ClickHouse may refuse to create it again`
    : null;
}

/** Whether the flow's view reads a Kafka table that other views read too, such as one for the rejected messages. */
export const sharesKafkaSource = ({ intake }: Flow): boolean =>
  intake.consumers.some(({ view, otherViews }) => !view && otherViews.length > 0);

/** Whether the migration drops the view and creates it again, rather than changing it in place. */
export function dropsView(flow: Flow, strategy: Strategy, catalog: Catalog): boolean {
  const view = viewOf(flow);
  return view !== null && strategy !== 'online' && !sharesKafkaSource(flow) && !whyUndroppable(view, catalog);
}

/** A rebuild closes its target to inserts, so it pauses each consumer that leads there and that the strategy does not stop. */
export function pausedForRebuild({ before: flow, rebuild }: Change, strategy: Strategy, catalog: Catalog): Consumer[] {
  const stopped = strategy === 'online' ? [] : flow.intake.consumers;
  const all = rebuild ? distinctBy(writersOf(flow.storage, catalog).consumers, ({ table }) => fullName(table)) : [];
  return all.filter(({ table }) => !stopped.some((one) => sameTable(one.table, table)));
}

const feedsOthers = ({ table, otherViews }: Consumer): string | null =>
  otherViews.length > 0 ? `${fullName(table)} also feeds ${listSome(otherViews.map(fullName))}` : null;

/** Why this consumer must not be stopped in any way, or `null`. */
function whyKeepRunning(consumer: Consumer, flow: Flow, catalog: Catalog): string | null {
  const { tables, replicatedDatabases = [] } = catalog;
  const isQueue = (table: Table): boolean => {
    const next = forwardOf(table);
    const isFed = tables.some((view) => isView(view) && sameTable(view.target, table));
    return next !== undefined && sameTable(next, flow.source) && isFed;
  };
  const queue = tables.find(isQueue);
  if (queue) return `${fullName(queue)} forwards rows in the background, so some would arrive after a pause`;
  const [viewIsEverywhere, consumerIsEverywhere] = [flow.mapping, consumer.table].map(({ database }) =>
    replicatedDatabases.includes(database),
  );
  if (flow.cluster === null && viewIsEverywhere && !consumerIsEverywhere)
    return `${fullName(flow.mapping)} would go on every host, and without --cluster ${fullName(consumer.table)} stops on one`;
  return whyUnpausable(consumer, catalog);
}

function whyNotPause(consumer: Consumer, view: View, catalog: Catalog): string | null {
  if (consumer.view) return null;
  // A view cannot be created on a detached table, so here the only way to pause is to drop the view.
  const others = feedsOthers(consumer);
  return others ? `${others}, so it would consume on without ${fullName(view)}` : whyUndroppable(view, catalog);
}

function whyNotRecreate(consumer: Consumer, view: View, change: Change, catalog: Catalog): string | null {
  const { table } = consumer;
  const { parent } = change.before.intake;
  if (mayHoldSecret(table)) return `${fullName(table)} holds a secret, or may, and that must not reach a file`;
  if (keepsOffsetsInKeeper(consumer, catalog))
    return `${fullName(table)} keeps its offsets in Keeper, and they would go with it`;
  if (parent) return `its source is the target of ${fullName(parent.mapping)}, which has migrations of its own`;
  // Where only a new Kafka table will do, its views all stay in place, and start together when it is back.
  if (sharesKafkaSource(change.before) && change.sourceColumns.length > 0) return null;
  const others = feedsOthers(consumer);
  if (others) return `${others}, which would miss messages if the table were recreated`;
  return whyUndroppable(view, catalog) ?? (consumer.view && whyUndroppable(consumer.view, catalog));
}

function whyNot(strategy: Strategy, change: Change, catalog: Catalog): string | null {
  const { before: flow, sourceColumns } = change;
  const { consumers } = flow.intake;
  const view = viewOf(flow);
  if (strategy !== 'recreate' && sourceColumns.length > 0 && isKafka(flow.source))
    return `the columns of ${fullName(flow.source)} change, and a Kafka table cannot be altered`;
  if (strategy === 'online') {
    const fragile = consumers.length > 0 && !change.rebuild && fragileRetype(change);
    return fragile
      ? `one value that ${fragile.type} cannot take would leave ${fragile.name} unreadable, if it came while the type changes`
      : null;
  }
  if (consumers.length === 0) return 'there is no consumer to stop';
  if (!view && strategy === 'recreate') return `no view fills ${fullName(flow.target)}`;
  const whyNotStop = (consumer: Consumer): string | null =>
    view &&
    (strategy === 'pause' ? whyNotPause(consumer, view, catalog) : whyNotRecreate(consumer, view, change, catalog));
  return consumers.map((one) => whyKeepRunning(one, flow, catalog) ?? whyNotStop(one)).find(Boolean) ?? null;
}

/** The strategy that this flow is better served by than by the first safe one, with the reason. */
function preferenceFor(flow: Flow): Pick<StrategyChoice, 'strategy' | 'reason'> | null {
  if (!viewOf(flow)) return { strategy: 'online', reason: 'there is no view to change' };
  const templated = flow.intake.consumers.find(({ table }) => hasVariables(table));
  return templated
    ? { strategy: 'pause', reason: `${fullName(templated.table)} is defined with goose's variables` }
    : null;
}

/** The change cannot be made without a risk to messages or to a secret. */
export class NoSafeStrategy extends DriftError {}

function noSafeStrategy(change: Change, catalog: Catalog): NoSafeStrategy {
  const { before: flow, sourceColumns } = change;
  if (sourceColumns.length === 0 || !isKafka(flow.source)) {
    return new NoSafeStrategy(
      `its consumer has to stop, since ${whyNot('online', change, catalog)}. But ${whyNot('pause', change, catalog)}. Put the field in a new column with --add`,
    );
  }
  const columns = listSome(sourceColumns.map(({ name, type }) => `${name} ${type}`));
  return new NoSafeStrategy(
    `${fullName(flow.source)} must be recreated with ${columns}, but ${whyNot('recreate', change, catalog)}. Recreate it by hand, then plan again`,
  );
}

/** The strategy that was asked for, or else the first that loses nothing on this flow. */
export function chooseStrategy(change: Change, catalog: Catalog, asked?: Strategy): StrategyChoice {
  const { before: flow } = change;
  const safe = STRATEGIES.filter((strategy) => !whyNot(strategy, change, catalog));
  const choose = (strategy: Strategy, reason: string): StrategyChoice => ({
    strategy,
    reason,
    alternatives: safe.filter((other) => other !== strategy),
  });
  const [first] = safe;
  if (!first) throw noSafeStrategy(change, catalog);
  if (asked && safe.includes(asked)) return choose(asked, 'asked for with --strategy');
  // One --strategy serves a plan of many flows, so it is no error that some have nothing to stop or to recreate.
  if (asked && (flow.intake.consumers.length === 0 || (!viewOf(flow) && asked === 'recreate')))
    return choose(safe.at(-1) ?? first, `${whyNot(asked, change, catalog)}, so --strategy ${asked} does not apply`);
  if (asked) {
    const problem = whyNot(asked, change, catalog);
    throw new DriftError(`--strategy ${asked} is not safe for ${fullName(flow.target)}: ${problem}. Use ${first}.`);
  }
  const preferred = preferenceFor(flow);
  if (preferred && safe.includes(preferred.strategy)) return choose(preferred.strategy, preferred.reason);
  const passedOver = STRATEGIES[STRATEGIES.indexOf(first) - 1];
  return choose(first, (passedOver && whyNot(passedOver, change, catalog)) ?? 'the default');
}
