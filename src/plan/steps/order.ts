// The order of a migration's steps. Down runs them last to first, so the second half mirrors the first.
import { pauseSteps } from '../../apply/pause.js';
import { type Change, type ColumnChange, changesView } from '../../model/change.js';
import { type Catalog, type Consumer, hasVariables, viewOf } from '../../model/flow.js';
import { type Hazard, type ReversibleStep, type Step, type Strategy, step } from '../../model/step.js';
import { fullName, type View } from '../../model/table.js';
import { formatCount } from '../../model/text.js';
import { alterationsOf, alterSteps } from './columns.js';
import { createKafkaTable, createView, drop, environmentLiterals, type Hosts, modifyView } from './definitions.js';
import { rebuildSteps } from './rebuild.js';
import { starReaderSteps } from './star-readers.js';
import { retypeGuards } from './stored-values.js';
import { dropsView } from './strategy.js';

/** A comment counts towards `max_query_size`, and a wide view needs the room. */
const MOST_EVIDENCE = 10;

const reversed = (steps: readonly ReversibleStep[]): ReversibleStep[] =>
  steps.map(({ up, down }) => ({ up: down, down: up })).reverse();

const pauses = ({ table }: Consumer): Hazard => ({ kind: 'pauses-consumer', table: fullName(table) });

const defaultsOf = ({ defaulted = [] }: Change): Hazard[] =>
  defaulted.map((column) => ({ kind: 'stores-defaults', column }));

/** Its down creates the table with these changes to its columns. */
function dropKafkaTable(consumer: Consumer, changes: readonly ColumnChange[], hosts: Hosts, ...hazards: Hazard[]) {
  const { table } = consumer;
  const literals = environmentLiterals(consumer);
  const down: Step = {
    sql: createKafkaTable(table, changes, hosts),
    hasVariables: hasVariables(table),
    notes: ['Create the Kafka table.', ...changes.slice(0, MOST_EVIDENCE).map(({ evidence }) => evidence)],
    hazards: literals.length > 0 ? [{ kind: 'names-environment', table: fullName(table), literals }] : [],
  };
  return { up: step(drop(table, hosts), 'Drop the Kafka table. Its offsets stay with the broker.', ...hazards), down };
}

function dropConsumer(consumer: Consumer, hosts: Hosts): ReversibleStep[] {
  const { view } = consumer;
  if (!view) return [];
  const up = step(drop(view, hosts), 'Stop the consumer.', pauses(consumer));
  const down = step(createView(view, view.select, hosts), 'Start the consumer.');
  return [{ up, down }, dropKafkaTable(consumer, [], hosts)];
}

/** The two ways to give a view its new SELECT: `remove` and later `create`, or `modify`. */
function viewSteps(view: View, change: Change, hosts: Hosts) {
  const { select } = change.after.mapping;
  const more = change.evidence.length - MOST_EVIDENCE;
  const evidence = [...change.evidence.slice(0, MOST_EVIDENCE), ...(more > 0 ? [`and ${formatCount(more)} more`] : [])];
  const newView = (sql: string): Step => ({
    sql,
    notes: ['The new view.', ...evidence],
    hazards: changesView(change) ? defaultsOf(change) : [],
  });
  const oldView = (sql: string): Step => step(sql, 'The view as it was.');
  const dropView = (hazard: Hazard): Step =>
    step(drop(view, hosts), 'Drop the view. The rows stay in its target.', hazard);
  return {
    without: (hazard: Hazard, steps: readonly ReversibleStep[]): ReversibleStep[] => [
      { up: dropView(hazard), down: oldView(createView(view, view.select, hosts)) },
      ...steps,
      { up: newView(createView(view, select, hosts)), down: dropView(hazard) },
    ],
    inPlace: (): ReversibleStep[] =>
      changesView(change)
        ? [{ up: newView(modifyView(view, select, hosts)), down: oldView(modifyView(view, view.select, hosts)) }]
        : [],
  };
}

/** `columns` alters the tables, and `recheck` belongs right after the consumer has stopped. */
function arrange(
  change: Change,
  strategy: Strategy,
  hosts: Hosts,
  { columns: steps, recheck }: Record<'columns' | 'recheck', readonly ReversibleStep[]>,
): ReversibleStep[] {
  const { before: flow, sourceColumns } = change;
  const { consumers } = flow.intake;
  const view = viewOf(flow);
  const edit = view && viewSteps(view, change, hosts);
  // Where only the table's own defaults change, the last step that alters it has their hazards.
  const last = changesView(change) ? undefined : steps.findLast(({ up }) => up);
  const columns = steps.map((one) =>
    one === last && one.up ? { ...one, up: { ...one.up, hazards: [...one.up.hazards, ...defaultsOf(change)] } } : one,
  );
  const inPlace = (): ReversibleStep[] => [...columns, ...(edit?.inPlace() ?? [])];
  if (strategy === 'online') return inPlace();
  const isDropped = dropsView(flow, strategy, hosts.catalog);

  const direct = consumers.find((consumer) => !consumer.view);
  if (direct && edit) {
    // The view reads the Kafka table itself, so dropping the view is what stops the consumer.
    if (strategy === 'pause') return edit.without(pauses(direct), [...recheck, ...columns]);
    const renewed = { ...direct, table: { ...direct.table, definition: change.after.source.definition } };
    const renew = (...hazards: Hazard[]): ReversibleStep[] => [
      dropKafkaTable(direct, [], hosts, ...hazards),
      ...recheck,
      ...columns,
      ...reversed([dropKafkaTable(renewed, sourceColumns, hosts, ...hazards)]),
    ];
    if (isDropped) return edit.without(pauses(direct), renew());
    // A view can be modified only while its source is there, and a run that was cut off may have left that dropped.
    const supply = { up: null, down: dropKafkaTable(renewed, sourceColumns, hosts).down };
    return [...renew(pauses(direct)), ...edit.inPlace(), supply];
  }

  const stop =
    strategy === 'pause'
      ? pauseSteps(consumers, hosts.cluster, hosts.catalog)
      : consumers.flatMap((consumer) => dropConsumer(consumer, hosts));
  const skips: Hazard = { kind: 'skips-other-writers', source: fullName(flow.source) };
  return [...stop, ...recheck, ...(edit && isDropped ? edit.without(skips, columns) : inPlace()), ...reversed(stop)];
}

/** The steps of a change, in an order that loses no message. */
export function orderSteps(change: Change, stored: Change, strategy: Strategy, catalog: Catalog): ReversibleStep[] {
  const { before: flow } = change;
  const hosts = { cluster: flow.cluster, catalog };
  const rebuild = change.rebuild && rebuildSteps(change, stored, strategy, catalog);
  const alterations = alterationsOf(change, catalog).map((alteration) => ({
    alter: alterSteps(flow, alteration, catalog),
    swap: (alteration.isRebuilt && rebuild?.swap) || [],
    ...starReaderSteps(flow, alteration, hosts),
  }));
  const columns = alterations.flatMap(({ restore, alter, narrow, swap }) => [...restore, ...alter, ...narrow, ...swap]);
  const { opening, whenStopped, closing } = retypeGuards(change);
  return [
    ...opening,
    ...(rebuild?.opening ?? []),
    ...arrange(change, strategy, hosts, { columns, recheck: whenStopped }),
    ...(rebuild?.closing ?? []),
    ...closing,
    ...alterations.flatMap(({ guard }) => guard),
  ];
}
