import { engineOptions } from '../catalog/engine.js';
import { writersOf } from '../catalog/writers.js';
import type { ColumnChange } from '../model/change.js';
import { DriftError } from '../model/error.js';
import { type Catalog, type Consumer, findColumn, fullName, sameTable, type Table, type View } from '../model/flow.js';
import type { Strategy } from '../model/step.js';
import { Cursor } from '../sql/cursor.js';
import { layoutSelect } from '../sql/layout.js';
import { onCluster, quoteName, quoteString, quoteTable } from '../sql/quote.js';
import { readType } from '../sql/types.js';

/** Why a migration must not drop this view, or `null`. */
export function whyUndroppable(view: View, { tables }: Catalog): string | null {
  if (view.ownsTarget) return `${fullName(view)} owns its table, so dropping it would drop the rows`;
  const [writer] = writersOf(view.source, { tables }).unpausable;
  if (writer)
    return `${fullName(writer)} also feeds ${fullName(view.source)}, and its rows would pass by a dropped view`;
  const target = tables.find((table) => sameTable(table, view.target));
  const unstored = target && view.columns.find(({ name }) => !findColumn(target, name));
  return unstored
    ? `${fullName(view)} yields ${unstored.name}, which its target lacks, so ClickHouse may refuse to create it again`
    : null;
}

/** Whether the migration drops the view and creates it again, rather than changing it in place. */
export const dropsView = (view: View, strategy: Strategy, catalog: Catalog): boolean =>
  strategy !== 'online' && !whyUndroppable(view, catalog);

/** What is missing from the server's copy of a definition, which would do something else if it were run again. */
export function whatIsLost(stored: string): string | null {
  if (stored.includes("'[HIDDEN]'")) return 'a secret that the server hides';
  return stored.includes('\ufffd') ? 'a literal that is not UTF-8' : null;
}

function replayable(view: View, select: string): string {
  const problem = whatIsLost(view.select);
  if (!problem) return layoutSelect(select);
  throw new DriftError(`${fullName(view)} holds ${problem}, so a migration cannot write it back. Change it by hand.`);
}

/** What only `create_table_query` has: DEFINER with SQL SECURITY, and the comment. */
function clausesOf(view: View): { security: string; comment: string } {
  const cursor = new Cursor(view.createQuery);
  const clauses = { security: '', comment: '' };
  while (!cursor.done) {
    const start = cursor.start;
    if (cursor.sees('DEFINER', '=') || cursor.sees('SQL', 'SECURITY')) {
      while (!cursor.take('SQL', 'SECURITY')) cursor.next();
      clauses.security = cursor.text({ start, end: cursor.next().end });
    } else if (cursor.sees('COMMENT') && cursor.peek(1)?.kind === 'string') {
      cursor.next();
      clauses.comment = cursor.next().value;
    } else {
      cursor.skip();
    }
  }
  return clauses;
}

export function createView(view: View, select: string, cluster: string | null): string {
  const { security, comment } = clausesOf(view);
  const body = replayable(view, select);
  return [
    `CREATE MATERIALIZED VIEW IF NOT EXISTS ${quoteTable(view)}${onCluster(cluster)} TO ${quoteTable(view.target)}`,
    ...(security ? [security] : []),
    // Without the brackets, older servers take COMMENT for an alias.
    comment ? `AS (${body})\nCOMMENT ${quoteString(comment)}` : `AS ${body}`,
  ].join('\n');
}

export const modifyView = (view: View, select: string, cluster: string | null): string =>
  `ALTER TABLE ${quoteTable(view)}${onCluster(cluster)} MODIFY QUERY\n${replayable(view, select)}`;

/** The Kafka table as the server stores it, with these changes to its columns. */
export function createKafkaTable(table: Table, changes: readonly ColumnChange[], cluster: string | null): string {
  const cursor = new Cursor(table.createQuery);
  cursor.skipTo('(');
  cursor.expect('(');
  const columns = cursor.list(() => {
    const name = cursor.name();
    const start = cursor.start;
    readType(cursor);
    const stored = cursor.text({ start, end: cursor.end });
    const type = changes.find((change) => change.name === name)?.type ?? stored;
    return { name, text: `${quoteName(name)} ${type} ${cursor.text(cursor.skipTo(',', ')'))}`.trimEnd() };
  });
  cursor.expect(')');
  for (const change of changes) {
    if (change.kind !== 'add') continue;
    const position = columns.findIndex(({ name }) => name === change.after) + 1;
    const column = { name: change.name, text: `${quoteName(change.name)} ${change.type}` };
    columns.splice(position || (change.after === null ? 0 : columns.length), 0, column);
  }
  return [
    `CREATE TABLE IF NOT EXISTS ${quoteTable(table)}${onCluster(cluster)}`,
    `(\n${columns.map(({ text }) => `    ${text}`).join(',\n')}\n)`,
    table.createQuery.slice(cursor.start),
  ].join('\n');
}

/** What a Kafka table's definition says that is likely to differ between environments. */
export function environmentLiterals({ table, unexpandedTopics }: Consumer): string[] {
  const { args, settings } = engineOptions(table);
  const group = settings.get('kafka_group_name') ?? args[2];
  // A lone argument is a named collection.
  const brokers = settings.get('kafka_broker_list') ?? (args.length > 1 ? args[0] : undefined);
  return [
    ...unexpandedTopics.map((topic) => `the topic ${topic}`),
    ...(group ? [`the consumer group ${group}`] : []),
    ...(brokers ? [`the brokers ${brokers}`] : []),
  ].filter((literal) => !/\{\w+\}/.test(literal));
}
