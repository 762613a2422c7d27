// Preconditions on views and Kafka tables. Each counts what is there and wrong, so it is met before its migration,
// after it, and at every point between.

import { commitsEveryBatch, safeToStop } from '../../apply/consumer.js';
import { fingerprint, fingerprintInSql, withServerEscapes } from '../../apply/fingerprint.js';
import { noRow, type Precondition } from '../../apply/precondition.js';
import { named, systemTable } from '../../catalog/cluster.js';
import { IN_LOCAL_DATABASE } from '../../catalog/tables.js';
import type { Change } from '../../model/change.js';
import { type Consumer, type Flow, hasVariables } from '../../model/flow.js';
import { fullName, sameTable, type TableName, type View } from '../../model/table.js';
import { printEngine } from '../../sql/definition.js';
import { quoteString } from '../../sql/quote.js';
import type { Hosts } from './definitions.js';

const HEADING = '^[^(]*';
const SECURITY = 'DEFINER = [^ ]+|SQL SECURITY [A-Z]+';

const definitions = (cluster: string | null): string => `definitions AS (
    SELECT database, name, engine, arrayZip(dependencies_database, dependencies_table) AS readers,
        replaceAll(extract(create_table_query, ${quoteString(HEADING)}), '\`', '') AS heading,
        extract(create_table_query, ${quoteString(SECURITY)}) AS security,
        if(engine = 'Kafka', engine_full, as_select) AS body,
        ${fingerprintInSql('body', 'exact')} AS exact,
        ${fingerprintInSql('body', 'loose')} AS loose
    FROM ${systemTable('tables', cluster)}
    WHERE engine IN ('Kafka', 'MaterializedView') AND ${IN_LOCAL_DATABASE})`;

const noDefinition = (conditions: readonly string[], problem: string, { cluster }: Hosts): Precondition => ({
  ...noRow('definitions', conditions, problem),
  uses: definitions(cluster),
});

const pair = ({ database, name }: TableName): string => `(${quoteString(database)}, ${quoteString(name)})`;
const pairs = (tables: readonly TableName[]): string => `[${tables.map(pair).join(', ')}]`;
const writesTo = (table: TableName): string => `endsWith(heading, ${quoteString(` TO ${fullName(table)} `)})`;

export const notAsPlanned = (table: TableName): string =>
  `${fullName(table)} is not what this migration was planned against`;

/** The view is missing, or has the SELECT that it had when this was planned, or one of the others. */
export function viewIsKnown(view: View, others: readonly string[], isRecreated: boolean, hosts: Hosts): Precondition {
  const { heading, security } = view.definition;
  const release = quoteString(`${hosts.catalog.version.split('.', 2).join('.')}.`);
  const changed = others.filter((text) => text !== view.select);
  // Releases differ in the brackets that they print, so brackets count only on the release that this was planned on.
  const known = [
    `exact = '${fingerprint(view.select, 'exact')}'`,
    `loose = '${fingerprint(view.select, 'loose')}' AND NOT startsWith(version(), ${release})`,
    ...new Set(changed.map((text) => `loose = '${fingerprint(withServerEscapes(text), 'loose')}'`)),
  ];
  const wrong = [
    `heading != ${quoteString(`${heading} `.replace(/\(.*/s, '').replaceAll('`', ''))}`,
    ...(isRecreated ? [`security != ${quoteString(new RegExp(SECURITY).exec(security)?.[0] ?? '')}`] : []),
  ];
  const condition = `(${wrong.join(' OR ')} OR\n                NOT (${known.join(' OR ')}))`;
  return noDefinition([named(view), condition], notAsPlanned(view), hosts);
}

/** ON CLUSTER would create the table on a host that never had it, and fails to attach it there. */
function onAllHostsOrNone(table: TableName, cluster: string): Precondition {
  return {
    problem: `only some hosts of ${cluster} have ${fullName(table)}, so it takes --strategy online`,
    violations: `SELECT count() % (SELECT count() FROM ${systemTable('one', cluster)}) FROM ${systemTable('tables', cluster)} WHERE ${named(table)}`,
  };
}

/** The consumer is safe to stop. One that is recreated is also what the file would create. */
export function consumerIsKnown(
  consumer: Consumer,
  { before: flow, after }: Change,
  isRecreated: boolean,
  hosts: Hosts,
): Precondition[] {
  const { table, view, otherViews } = consumer;
  const { cluster, catalog } = hosts;
  // The migration may give the table another setting.
  const engines = [table, ...(sameTable(table, after.source) ? [after.source] : [])].map(({ definition: { engine } }) =>
    fingerprint(engine ? printEngine(engine) : '', 'loose'),
  );
  const never = (condition: string, problem: string): Precondition =>
    noDefinition([named(table), condition], problem, hosts);
  // A view that stops before its table leaves any other view to consume alone.
  const stopsViewFirst = otherViews.length === 0 && (isRecreated || !view || commitsEveryBatch(consumer, catalog));
  const onlyReader = never(
    `NOT hasAll(${pairs([view ?? flow.mapping])}, readers)`,
    `${fullName(table)} feeds another view here, which would lose messages`,
  );
  const sameEngine = never(
    [...new Set(engines)].map((known) => `loose != '${known}'`).join(' AND '),
    notAsPlanned(table),
  );
  return [
    ...(isRecreated && !hasVariables(table) ? [sameEngine] : []),
    ...(stopsViewFirst ? [onlyReader] : []),
    ...(isRecreated && view ? [viewIsKnown(view, [], true, hosts)] : []),
    ...safeToStop(consumer, isRecreated ? 'drop' : 'detach', cluster, catalog),
    ...(cluster !== null && (isRecreated || view) ? [onAllHostsOrNone(table, cluster)] : []),
  ];
}

/** A consumer that the migration does not stop would keep writing while the view is away. */
export function noOtherConsumer({ source, intake }: Flow, hosts: Hosts): Precondition {
  const writers = `SELECT groupArray((database, name)) FROM definitions WHERE ${writesTo(source)}`;
  const unknown = `NOT has(${pairs(intake.consumers.map(({ table }) => table))}, (database, name))`;
  const problem = `${fullName(source)} has another consumer here, which this migration does not stop`;
  return noDefinition(["engine = 'Kafka'", unknown, `hasAny(readers, (${writers}))`], problem, hosts);
}

/** The view may be missing after a failure. If it only has another name here, creating it would double every row. */
export function noRenamedView({ mapping: view, target, otherWriters }: Flow, hosts: Hosts): Precondition {
  const conditions = [
    writesTo(target),
    `NOT has(${pairs([view, ...otherWriters])}, (database, name))`,
    `(SELECT count() FROM definitions WHERE ${named(view)}) = 0`,
  ];
  return noDefinition(conditions, `another view than ${fullName(view)} feeds ${fullName(target)} here`, hosts);
}
