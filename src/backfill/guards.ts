// What has to be so when a partition is swapped. `--execute` asks the server, and `plan --backfill` writes guards.
import {
  COLUMN_SIGNATURE,
  columnSignature,
  fingerprint,
  fingerprintInSql,
  withServerEscapes,
} from '../apply/fingerprint.js';
import { noRow, type Precondition, someRows } from '../apply/precondition.js';
import { named, systemTable } from '../catalog/cluster.js';
import { HIDES_ROWS, hasRowPolicy, planOfRead, rowsAreHidden } from '../catalog/row-policies.js';
import { CHANGES_ROWS, mutationsQuery } from '../check/measure/rows/mutations.js';
import { columnTtls } from '../check/measure/rows/ttl.js';
import type { Connection } from '../clickhouse/connection.js';
import { forwardOf } from '../model/engine.js';
import type { Catalog, Flow } from '../model/flow.js';
import { fullName, isView, sameTable, type Table, type TableName } from '../model/table.js';
import { quoteList, quoteString } from '../sql/quote.js';
import { isInPartitions } from './job.js';
import { Refusal } from './refusal.js';

/** The rules that a backfill was prepared with. Under a longer TTL it would drop rows that are alive. */
function ttlTexts(table: Table): string[] {
  const rules = table.definition.engine?.ttl.map(({ text }) => text).join(', ');
  return [...(rules ? [rules] : []), ...columnTtls(table).values()];
}

type Replayed = Pick<Flow, 'mapping' | 'storage'>;

/** Rows that were staged for another view or other columns would undo a later migration. Any of `spellings` will do. */
export function sameDefinitions(...spellings: readonly [Replayed, ...Replayed[]]): Precondition[] {
  const [{ mapping, storage }] = spellings;
  const selects = spellings.flatMap(({ mapping: { select } }) => [select, withServerEscapes(select)]);
  const columns = spellings.flatMap((flow) =>
    flow.storage.columns.map(({ name, type }) => columnSignature(name, type)),
  );
  const isSameSelect = `${fingerprintInSql('as_select', 'loose')} IN (${quoteList(selects.map((text) => fingerprint(text, 'loose')))})`;
  const hasTtls = ttlTexts(storage).map(
    (text) =>
      `multiSearchAny(create_table_query, [${quoteList([',', ')', ' SETTINGS'].map((end) => `TTL ${text}${end}`))}])`,
  );
  const view = `${fullName(mapping)} is not the view that this backfill replays`;
  return [
    ...(mapping.kind === 'view' ? [someRows('system.tables', [named(mapping), isSameSelect], view)] : []),
    noRow(
      'system.columns',
      [named(storage, 'table'), `${COLUMN_SIGNATURE} NOT IN (${quoteList(columns)})`],
      `${fullName(storage)} has a column or a type that this backfill does not know`,
    ),
    someRows('system.tables', [named(storage), ...hasTtls], `${fullName(storage)} is gone, or its TTL has changed`),
  ];
}

export const allRowsVisible = (table: TableName): Precondition =>
  noRow(
    `(${planOfRead(table)})`,
    [`match(lower(explain), '${HIDES_ROWS}')`],
    `${rowsAreHidden(table)}. Run the backfill as a user who sees them all`,
  );

/** Asks as `allRowsVisible` does, in the one way that is open to a read-only user. */
export async function requireAllRowsVisible(connection: Connection, table: TableName): Promise<void> {
  if (await hasRowPolicy(connection, table)) throw new Refusal(allRowsVisible(table).problem);
}

export const mutationsFinished = (table: TableName): Precondition =>
  noRow(
    'system.mutations',
    [named(table, 'table'), 'NOT is_done'],
    `${fullName(table)} has a mutation that has not finished (see system.mutations)`,
  );

const isNewEdit = (known: readonly string[]): string[] => [CHANGES_ROWS, `id NOT IN (${quoteList(['', ...known])})`];

export const noNewEdits = (table: TableName, known: readonly string[]): Precondition =>
  noRow(
    `(${mutationsQuery(table)})`,
    isNewEdit(known),
    `${fullName(table)} has had an UPDATE or a DELETE since this backfill was prepared`,
  );

/** A SELECT of `first_block` and `last_block` for these partitions or for all, as in the `blocks` of a batch. */
export const blocksQuery = (table: TableName, ids: readonly string[] | null): string =>
  `SELECT max(first) AS first_block, sum(last) AS last_block FROM (
SELECT min(min_block_number) AS first, max(max_block_number) AS last FROM system.parts
WHERE ${named(table, 'table')} AND ${ids ? `${isInPartitions(ids, 'partition_id')} AND ` : ''}active GROUP BY partition_id)`;

/** What follows FROM, for the edits that came after the last look and before the swap. Later ones reach the new parts. */
export const undoneEdits = (table: TableName, ids: readonly string[], known: readonly string[]): string =>
  `(SELECT * FROM (${mutationsQuery(table)}) WHERE ${isNewEdit(known).join(' AND ')})
WHERE arrayExists((p, n) -> p IN (${quoteList(['', ...ids])}) AND n < (SELECT first_block FROM (${blocksQuery(table, ids)})), partitions, numbers)`;

/** The table, and all those whose inserts reach it. */
function upstreamOf(table: TableName, { tables }: Catalog): TableName[] {
  const found = [table];
  for (const one of found) {
    const feeders = tables.flatMap((other) => {
      if (isView(other)) return sameTable(other.target, one) ? [other, other.source] : [];
      const next = forwardOf(other);
      return next && sameTable(next, one) ? [other] : [];
    });
    found.push(...feeders.filter((feeder) => !found.some((known) => sameTable(known, feeder))));
  }
  return found;
}

/** ClickHouse turns an insert away only as it starts, so one that began before the fence can still land. */
export function noRunningInserts(table: TableName, cluster: string | null, catalog: Catalog): Precondition {
  const name = (text: string): string => `[\`"]*${text.replace(/[^\p{L}\p{N}_]/gu, '.{1,4}')}[\`"]*`;
  const names = upstreamOf(table, catalog).map((one) => `(${name(one.database)}\\s*[.]\\s*|)${name(one.name)}`);
  const pattern = `(?i)(INTO\\s+(TABLE\\s+|)|UPDATE\\s+)(${names.join('|')})(\\W|$)`;
  return noRow(
    systemTable('processes', cluster),
    ["query_kind != 'Select'", `match(query, ${quoteString(pattern)})`],
    `another client is still inserting into ${fullName(table)}, or into a table that feeds it`,
  );
}
