// The statements that open a migration in both directions, and stop it unless the server is what it was planned against.
import { safeToStop } from '../../apply/consumer.js';
import {
  COLUMN_SIGNATURE,
  columnSignature,
  fingerprint,
  fingerprintInSql,
  withServerEscapes,
} from '../../apply/fingerprint.js';
import { notLocked } from '../../apply/lock.js';
import { pauseSteps } from '../../apply/pause.js';
import { guardStep, noRow, type Precondition, someRows } from '../../apply/precondition.js';
import { fitsOneQuery } from '../../apply/render.js';
import { ddlCluster, named, systemTable } from '../../catalog/cluster.js';
import type { Change, ColumnChange } from '../../model/change.js';
import { type Catalog, type Consumer, type Flow, viewOf } from '../../model/flow.js';
import { fitByHalves } from '../../model/halves.js';
import type { Step, Strategy } from '../../model/step.js';
import { findColumn, fullName, isKafka, sameTable, type TableName } from '../../model/table.js';
import { listSome } from '../../model/text.js';
import { quoteList, quoteString } from '../../sql/quote.js';
import { type Alteration, alterationsOf, typeAfterDown } from './columns.js';
import { consumerIsKnown, noOtherConsumer, noRenamedView, notAsPlanned, viewIsKnown } from './definition-guard.js';
import type { Hosts } from './definitions.js';
import { hasDefinition, statesOf } from './rebuilt-definition.js';
import { starReaderSteps } from './star-readers.js';
import { dropsView, pausedForRebuild } from './strategy.js';

/** The same change as it was written, and as servers would store it. */
type Spellings = readonly [Change, ...Change[]];

const opening = (preconditions: readonly Precondition[], note: string): Step =>
  guardStep(preconditions, `Guard: ${note}.`, { isOpening: true });

const onEachHost = (count: number, cluster: string | null): string =>
  cluster === null ? `${count}` : `${count} * (SELECT count() FROM ${systemTable('one', cluster)})`;

const exists = (table: TableName, cluster: string | null): Precondition =>
  someRows(systemTable('tables', cluster), [named(table)], `${fullName(table)} is missing`, onEachHost(1, cluster));

/** A Replicated database refuses ON CLUSTER, and without it runs a statement on more hosts than another database does. */
function databasesFit(flow: Flow, isViewDropped: boolean, { cluster, catalog }: Hosts): Precondition[] {
  const stopped = flow.intake.consumers.flatMap(({ table, view }) => [table, view ?? []].flat());
  const databasesOf = (tables: readonly TableName[]): string => quoteList(tables.map(({ database }) => database));
  const problem = 'a database of the flow is Replicated here, which this migration was not planned for';
  const told = [flow.mapping, flow.storage, ...stopped].filter((table) => ddlCluster(table, cluster, catalog) !== null);
  if (cluster !== null && told.length > 0) {
    const conditions = [`name IN (${databasesOf(told)}) AND engine = 'Replicated' AND name != ${quoteString(cluster)}`];
    return [noRow('system.databases', conditions, problem)];
  }
  if (!isViewDropped || stopped.every(({ database }) => database === flow.mapping.database)) return [];
  const violations = `SELECT max(name = ${databasesOf([flow.mapping])} AND engine = 'Replicated') AND max(engine != 'Replicated')
            FROM system.databases WHERE name IN (${databasesOf([flow.mapping, ...stopped])})`;
  return [{ problem, violations }];
}

/** The file spells the whole table out, so it would undo whatever else is different here. */
function canBeRebuilt(spellings: Spellings, catalog: Catalog): Precondition[] {
  const { storage } = spellings[0].before;
  const states = spellings.flatMap((one) => statesOf(storage, alterationsOf(one, catalog)[0]?.columns ?? []));
  return [
    hasDefinition(storage, states, notAsPlanned(storage)),
    noRow(
      'system.databases',
      [`name = ${quoteString(storage.database)} AND engine IN ('Ordinary', 'Replicated', 'Shared')`],
      `a rebuild takes ${storage.database} to be an Atomic database`,
    ),
  ];
}

function definitionGuard(spellings: Spellings, strategy: Strategy, hosts: Hosts): Step {
  const [change] = spellings;
  const { before: flow } = change;
  const { cluster, catalog } = hosts;
  const { source, target, storage, intake } = flow;
  const view = viewOf(flow);
  const isDropped = dropsView(flow, strategy, catalog);
  const isRecreated = strategy === 'recreate';
  const paused = pausedForRebuild(change, strategy, catalog);
  const neverDropped = [target, isKafka(source) && isRecreated ? [] : source, view && !isDropped ? view : []]
    .flat()
    .filter((table) => !pauseSteps(paused, cluster, catalog).some((pause) => sameTable(pause.table, table)));
  const selects = [
    ...spellings.map(({ after }) => after.mapping.select),
    ...alterationsOf(change, catalog).flatMap((alteration) => starReaderSteps(flow, alteration, hosts).ownSelects),
  ];
  const preconditions = [
    notLocked([storage, source, ...intake.consumers.map(({ table }) => table)], cluster),
    ...[...new Set(neverDropped)].map((table) => exists(table, cluster)),
    ...(view ? [viewIsKnown(view, selects, isDropped, hosts)] : []),
    ...(strategy === 'online'
      ? []
      : intake.consumers.flatMap((one) => consumerIsKnown(one, change, isRecreated, hosts))),
    ...paused.flatMap((consumer) => safeToStop(consumer, 'detach', cluster, catalog)),
    ...(change.rebuild ? canBeRebuilt(spellings, catalog) : []),
    ...(isDropped ? [noRenamedView(flow, hosts)] : []),
    ...(isDropped && !isKafka(source) ? [noOtherConsumer(flow, hosts)] : []),
    ...databasesFit(flow, isDropped, hosts),
  ];
  return opening(preconditions, 'stop before anything changes, unless the flow is what this was planned against');
}

function signaturesOf(column: ColumnChange): string[] {
  const types = column.kind === 'add' ? [column.type] : [column.from, column.type, typeAfterDown(column)];
  return types.map((type) => columnSignature(column.name, type));
}

/** `spelled` has every spelling of the changes in `batch`, and may have others. */
function columnsAreKnown(
  { table, cluster }: Alteration,
  batch: readonly ColumnChange[],
  spelled: readonly ColumnChange[],
) {
  const [from, ofTable] = [systemTable('columns', cluster), named(table, 'table')];
  const names = new Set(batch.map(({ name }) => name));
  const accepted = spelled.filter(({ name }) => names.has(name));
  const wrongType = `${COLUMN_SIGNATURE} NOT IN (${quoteList(accepted.flatMap(signaturesOf))})`;
  const touched = [ofTable, `name IN (${quoteList([...names])})`, wrongType];
  const preconditions = [noRow(from, touched, `${fullName(table)} has another type in ${listSome([...names])}`)];

  const around = batch.flatMap((column) => (column.kind === 'add' ? (column.after ?? []) : column.name));
  const needed = [...new Set(around)].filter((name) => findColumn(table, name));
  if (needed.length > 0) {
    const problem = `${fullName(table)} needs to have ${listSome(needed)}`;
    preconditions.push(
      someRows(from, [ofTable, `name IN (${quoteList(needed)})`], problem, onEachHost(needed.length, cluster)),
    );
  }
  for (const name of names) {
    const old = findColumn(table, name)?.defaultExpression;
    const fresh = accepted.flatMap(
      (one) => (one.kind === 'modify' && one.name === name && one.defaultExpression) || [],
    );
    if (!old || fresh.length === 0) continue;
    const known = quoteList([old, ...fresh].map((text) => fingerprint(withServerEscapes(text), 'loose')));
    const wrong = [
      ofTable,
      `name = ${quoteString(name)}`,
      `${fingerprintInSql('default_expression', 'loose')} NOT IN (${known})`,
    ];
    preconditions.push(noRow(from, wrong, `${name} of ${fullName(table)} has another default`));
  }
  return preconditions;
}

/** A recreated Kafka table would lose any column that only this server's copy has. */
function kafkaColumnGuard({ table }: Consumer, changes: readonly ColumnChange[], cluster: string | null): Step {
  const known = [...table.columns, ...changes].map(({ name, type }) => columnSignature(name, type));
  const wrong = [named(table, 'table'), `${COLUMN_SIGNATURE} NOT IN (${quoteList(known)})`];
  return opening(
    [noRow(systemTable('columns', cluster), wrong, notAsPlanned(table))],
    `the columns of ${fullName(table)}`,
  );
}

export function guardSteps(spellings: Spellings, strategy: Strategy, catalog: Catalog): Step[] {
  const [change] = spellings;
  const { cluster, intake, source, mapping } = change.before;
  const columns = spellings.flatMap((one) => one.columns);
  const sourceColumns = spellings.flatMap((one) => one.sourceColumns);
  const columnGuards = (alteration: Alteration): Step[] => {
    const spelled = alteration.table === source && mapping.kind === 'view' ? sourceColumns : columns;
    const note = `the columns that change in ${fullName(alteration.table)}`;
    return fitByHalves(
      alteration.columns,
      (batch) => opening(columnsAreKnown(alteration, batch, spelled), note),
      fitsOneQuery,
    );
  };
  const recreated = strategy === 'recreate' ? intake.consumers : [];
  return [
    definitionGuard(spellings, strategy, { cluster, catalog }),
    ...recreated.map((consumer) => kafkaColumnGuard(consumer, sourceColumns, cluster)),
    ...alterationsOf(change, catalog).flatMap(columnGuards),
  ];
}
