// The UPDATEs and DELETEs that a server has on record for a table. Their text can hold values, so it is never shown.
import { named, systemTable } from '../../../catalog/cluster.js';
import { isKeptCopyOf } from '../../../catalog/rebuilds.js';
import type { Connection } from '../../../clickhouse/connection.js';
import type { TableName } from '../../../model/table.js';
import { Cursor } from '../../../sql/cursor.js';
import { quoteString } from '../../../sql/quote.js';

export interface Update {
  readonly column: string;
  /** Its WHERE, or `null` where the record does not say which rows it changed. */
  readonly where: string | null;
  /** The expression that it set the column to, where that is known. */
  readonly value?: string;
  /** It applied to the parts below this block number: by partition id, or under `''` for all partitions. */
  readonly blocks: Readonly<Record<string, number>>;
}

interface Deletion extends Pick<Update, 'where' | 'blocks'> {
  /** When it was given, in seconds since 1970. */
  readonly time: number;
}

export interface MutationRecord {
  /** As `mutationsQuery` gives them. */
  readonly ids: readonly string[];
  readonly updates: readonly Update[];
  readonly deletions: readonly Deletion[];
  /** The columns whose type was changed. */
  readonly retyped: readonly string[];
}

/** A lightweight DELETE is an update of this column. */
const DELETED_MARK = '_row_exists';

/** Matches the commands that change what rows say. A change of type does not, nor does building an index. */
export const CHANGES_ROWS = "match(command, '^[(]*(UPDATE|DELETE|CLEAR COLUMN|DROP COLUMN.* IN PARTITION)')";

/** SQL for a command that ends in the name of a column, which the SQL `name` gives. */
const commandOn = (words: string, name: string): string =>
  `concat('${words} \`', replaceRegexpAll(${name}, '[\`\\\\\\\\]', '\\\\\\\\\\\\0'), '\`')`;

/**
 * A row for each command, with its `id`. A lightweight UPDATE is no mutation: it leaves a patch part, whose columns
 * are spelled here as a command. Patch parts merge, so they go by the newest update that they hold.
 *
 * A rebuild leaves the record with the old table, so that is read too. Its commands count as older than every block,
 * and since the new table numbers its own from the start again, an id includes the time.
 */
export function mutationsQuery(table: TableName, cluster: string | null = null): string {
  const isOwn = `table = ${quoteString(table.name)}`;
  const isAbout = `(${named(table, 'table')} OR ${isKeptCopyOf(table)})`;
  return `SELECT concat(mutation_id, ' at ', toString(create_time, 'UTC')) AS id, command, create_time AS time,
    if(${isOwn}, block_numbers.partition_id, ['']) AS partitions, if(${isOwn}, block_numbers.number, [0]) AS numbers
FROM ${systemTable('mutations', cluster)} WHERE ${isAbout}
UNION ALL
SELECT concat('patch_', toString(max(data_version))), ${commandOn('CLEAR COLUMN', 'column')}, now(),
    [''], [toInt64(if(${isOwn}, max(data_version), 0))]
FROM ${systemTable('parts_columns', cluster)}
WHERE ${isAbout} AND active AND startsWith(partition_id, 'patch-') AND NOT match(column, '^_(part|block)(_|$)')
GROUP BY table, partition_id, column`;
}

/** The changes of type that rebuilds have made, as the commands that an ALTER would have left. */
const rebuiltColumnsQuery = (table: TableName): string =>
  `SELECT '', ${commandOn('MODIFY COLUMN', 'name')}, now(), [''], [toInt64(0)] FROM system.columns
WHERE ${named(table, 'table')} OR ${isKeptCopyOf(table)} GROUP BY name HAVING uniqExact(type) > 1`;

interface MutationCommand {
  readonly id: string;
  readonly command: string;
  readonly second: number;
  readonly blocks: readonly (readonly [partition: string, block: string])[];
}

function readColumnName(cursor: Cursor): string {
  cursor.take('IF', 'EXISTS');
  const parts = [cursor.name()];
  while (cursor.take('.')) parts.push(cursor.name());
  return parts.join('.');
}

function readWhere(cursor: Cursor): string | null {
  cursor.skipTo('WHERE');
  return cursor.take('WHERE') ? cursor.sql.slice(cursor.start) : null;
}

function readUpdate(cursor: Cursor, blocks: Update['blocks']): Update[] {
  const assignments = cursor.list(() => {
    const column = readColumnName(cursor);
    cursor.expect('=');
    return { column, value: cursor.text(cursor.skipTo(',', 'WHERE')) };
  });
  const where = readWhere(cursor);
  return assignments.map((assignment) => ({ ...assignment, where, blocks }));
}

/** `commands` come oldest first, so that an update follows its column through a rename and ends with its drop. */
function recordOf(commands: readonly MutationCommand[]): MutationRecord {
  let updates: Update[] = [];
  const deletions: Deletion[] = [];
  const retyped: string[] = [];
  for (const { command, second: time, blocks: pairs } of commands) {
    const blocks = Object.fromEntries(pairs.map(([partition, block]) => [partition, Number(block)]));
    // Newer releases put each command in brackets.
    const cursor = new Cursor(command.replace(/^\((.*)\)$/s, '$1'));
    if (cursor.take('UPDATE')) updates.push(...readUpdate(cursor, blocks));
    else if (cursor.take('DELETE')) deletions.push({ where: readWhere(cursor), blocks, time });
    else if (cursor.take('CLEAR', 'COLUMN')) updates.push({ column: readColumnName(cursor), where: null, blocks });
    else if (cursor.take('MODIFY', 'COLUMN')) retyped.push(readColumnName(cursor));
    else if (cursor.take('DROP', 'COLUMN')) {
      const column = readColumnName(cursor);
      // Older releases record the clearing of a column in one partition this way.
      updates = cursor.done
        ? updates.filter((one) => one.column !== column)
        : [...updates, { column, where: null, blocks }];
    } else if (cursor.take('RENAME', 'COLUMN')) {
      const from = readColumnName(cursor);
      cursor.expect('TO');
      const to = readColumnName(cursor);
      if (retyped.includes(from)) retyped.push(to);
      // A WHERE may still name the column as it was called.
      updates = updates.map((one) => ({
        ...one,
        column: one.column === from ? to : one.column,
        where: one.where?.includes(from) ? null : one.where,
      }));
    }
    for (const { column, where } of updates) if (column === DELETED_MARK) deletions.push({ where, blocks, time });
    updates = updates.filter(({ column }) => column !== DELETED_MARK);
  }
  return {
    ids: [...new Set(commands.map(({ id }) => id))],
    updates,
    deletions,
    retyped,
  };
}

export async function readMutations(
  connection: Pick<Connection, 'rows'>,
  table: TableName,
  cluster: string | null = null,
): Promise<MutationRecord> {
  const sql = `SELECT id, command, toUInt32(time) AS second, arrayMap((p, n) -> [p, toString(n)], partitions, numbers) AS blocks
FROM (${mutationsQuery(table, cluster)}
UNION ALL
${rebuiltColumnsQuery(table)}) ORDER BY time, length(id), id`;
  return recordOf(await connection.rows<MutationCommand>(sql));
}
