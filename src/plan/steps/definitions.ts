// The statements that define views and Kafka tables.
import { ddlCluster } from '../../catalog/cluster.js';
import type { ColumnChange } from '../../model/change.js';
import { engineArguments, engineSettings } from '../../model/engine.js';
import { DriftError } from '../../model/error.js';
import { type Catalog, type Consumer, hasVariables, isOlderThan } from '../../model/flow.js';
import { type EngineOption, fullName, isKafka, type Table, type TableName, type View } from '../../model/table.js';
import { printDefinition, whatIsLost } from '../../sql/definition.js';
import { layoutSelect } from '../../sql/layout.js';
import { onCluster, quoteString, quoteTable } from '../../sql/quote.js';

/** Where DDL runs: on a cluster or on one server. */
export interface Hosts {
  readonly cluster: string | null;
  readonly catalog: Catalog;
}

const nameOn = (table: TableName, { cluster, catalog }: Hosts): string =>
  quoteTable(table) + onCluster(ddlCluster(table, cluster, catalog));

/** SYNC, because without it rows keep arriving after the statement has returned. */
export const drop = (table: Table, hosts: Hosts): string =>
  `DROP ${isKafka(table) ? 'TABLE' : 'VIEW'} IF EXISTS ${nameOn(table, hosts)} SYNC`;

function replayable(view: View, select: string): string {
  const problem = whatIsLost(view.select);
  if (!problem) return layoutSelect(select);
  throw new DriftError(`${fullName(view)} holds ${problem}, so a migration cannot write it back. Change it by hand.`);
}

export function createView(view: View, select: string, hosts: Hosts): string {
  const { security, comment } = view.definition;
  const body = replayable(view, select);
  return [
    `CREATE MATERIALIZED VIEW IF NOT EXISTS ${nameOn(view, hosts)} TO ${quoteTable(view.target)}`,
    ...(security ? [security] : []),
    // Without the brackets, older servers take COMMENT for an alias.
    comment ? `AS (${body})\nCOMMENT ${quoteString(comment)}` : `AS ${body}`,
  ].join('\n');
}

export function modifyView(view: View, select: string, hosts: Hosts): string {
  const [head, body] = [`ALTER TABLE ${nameOn(view, hosts)} MODIFY QUERY`, replayable(view, select)];
  // Older servers refuse it without this setting. The brackets keep the setting out of the view.
  return isOlderThan(hosts.catalog, 24)
    ? `${head}\n(${body})\nSETTINGS allow_experimental_alter_materialized_view_structure = 1`
    : `${head}\n${body}`;
}

/** The Kafka table as the server stores it, with these changes to its columns. */
export function createKafkaTable(table: Table, changes: readonly ColumnChange[], hosts: Hosts): string {
  const elements = table.definition.elements.map((element) => ({
    ...element,
    type: changes.find(({ name }) => name === element.name)?.type ?? element.type,
  }));
  for (const change of changes) {
    if (change.kind !== 'add') continue;
    const position = elements.findIndex(({ name }) => name === change.after) + 1;
    const column = { kind: 'column', name: change.name, type: change.type, clauses: '', ttl: null };
    elements.splice(position || (change.after === null ? 0 : elements.length), 0, column);
  }
  const heading = `CREATE TABLE IF NOT EXISTS ${nameOn(table, hosts)}`;
  return printDefinition({ ...table.definition, heading, elements });
}

/** What a Kafka table's definition says that is likely to differ between environments. */
export function environmentLiterals({ table, unexpandedTopics }: Consumer): string[] {
  if (hasVariables(table)) return [];
  const [args, settings] = [engineArguments(table), engineSettings(table)];
  const group = settings.get('kafka_group_name') ?? args[2];
  // A lone argument is a named collection.
  const brokers = settings.get('kafka_broker_list') ?? (args.length > 1 ? args[0] : undefined);
  return [
    ...unexpandedTopics.map((topic) => `the topic ${topic}`),
    ...(group ? [`the consumer group ${group}`] : []),
    ...(brokers ? [`the brokers ${brokers}`] : []),
  ].filter((literal) => !/\{\w+\}/.test(literal));
}

/** The settings whose text is known to be no secret. Any other setting may be written only as a number or a switch. */
const PUBLIC_SETTING =
  /^(kafka_(broker_list|topic_list|group_name|format|schema|client_id|row_delimiter|handle_error_mode|security_protocol|sasl_mechanism|compression_codec|replica_name)|(input_)?format_\w+|date_time_\w+|bool_\w+)$/;
const SECRET_SETTING = /password|secret|token|credential|jaas|(ssl|private|access|api)[._]key/i;

/** An address with a login, or a URL with a path or a query, any of which can hold a token. */
const SECRET_ADDRESS = /:[^\s/]*@|:\/\/[^\s,]*[@?#]|:\/\/[^\s,/]*\/[^\s,]/;

/** Whether a Kafka table's definition may hold a secret. The server hides some, and prints others in clear. */
export function mayHoldSecret({ definition: { engine } }: Table): boolean {
  const isPublic = ({ name, value, text }: EngineOption): boolean => {
    if (value.includes('[HIDDEN]') || SECRET_ADDRESS.test(value) || SECRET_SETTING.test(name ?? '')) return false;
    return name === null || PUBLIC_SETTING.test(name) || /= ('?(true|false|\d)'?|-?[\d.]+)$/i.test(text);
  };
  return ![...(engine?.args ?? []), ...(engine?.settings ?? [])].every(
    (one) => one.text.includes('${') || isPublic(one),
  );
}
