import { named } from '../catalog/cluster.js';
import { hashOf, IN_FLIGHT_SECONDS } from '../check/measure/rows/same-row.js';
import { columnsIn, substitute } from '../check/measure/rows/substitute.js';
import { type Connection, oneRow } from '../clickhouse/connection.js';
import type { Column, TableName } from '../model/table.js';
import { compareText } from '../model/text.js';
import { keyParts } from '../sql/definition.js';
import { quoteString, quoteTable } from '../sql/quote.js';
import { familyOf, isTemporal, parseType } from '../sql/types.js';
import { typed, type Values } from './columns.js';
import { ALL_TIME, atSecond, type Batch, type Partition, type Period } from './job.js';
import { mayMove, type Recipe } from './recipe.js';
import { ORIGIN, replay, replaySource, where, within } from './replay.js';
import { replayedValues, storedValue, unexpired } from './rows.js';

interface KeyGroup {
  readonly id: string | null;
  readonly hash: string;
  readonly types: readonly string[];
  readonly values: readonly (string | null)[];
  readonly rows: number;
  /** The sum of the hashes of the rows' `witnessesOf`, where rows can move. */
  readonly digest: string;
  readonly first: number | null;
  readonly last: number | null;
}

const keyHash = (key: readonly string[]): string => `cityHash64(tuple(${key.join(', ') || 0}))`;

/** The columns that show whether a partition has exchanged rows for as many others. Without a carried time, its key does. */
function witnessesOf(recipe: Recipe): Column[] {
  const { table, replayed } = recipe;
  const carried = recipe.carried.map(({ column }) => column);
  const isTime = ({ type }: Column): boolean => isTemporal(parseType(type));
  if (carried.some(isTime)) return carried;
  // A time in the key is left out: one that only gains a fraction would have all partitions searched for moves.
  return [...carried, ...columnsIn(table, table.partitionKey).filter((key) => replayed.includes(key) && !isTime(key))];
}

/** The rows by partition key. `id` and `time` are SQL for a row's partition id and load time, where it has them. */
function readGroups(
  connection: Connection,
  recipe: Recipe,
  { from, values, id, time = 'NULL' }: { from: string; values: Values; id?: string; time?: string | undefined },
): Promise<KeyGroup[]> {
  const parts = keyParts(recipe.table.partitionKey).map((part) => substitute(part, recipe.table, values));
  const keys = parts.map((_, index) => `_drift_key${index}`);
  const grouped = [...parts.map((part, index) => `${part} AS ${keys[index]}`), `${id ?? 0} AS _drift_id`];
  const each = (call: string): string => `[${keys.map((key) => `${call}(${key})`).join(', ')}]`;
  const digest = mayMove(recipe) ? `sum(${hashOf(typed(witnessesOf(recipe), values))})` : '0';
  return connection.rows<KeyGroup>(`SELECT ${id ? '_drift_id' : keys.length > 0 ? `partitionId(${keys.join(', ')})` : "'all'"} AS id,
  toString(${keyHash(keys)}) AS hash, ${each('toTypeName')} AS types, ${each('toString')} AS \`values\`,
  toFloat64(_drift_rows) AS rows, toString(_drift_digest) AS digest, toUInt32(toDateTime(_drift_first)) AS first, toUInt32(toDateTime(_drift_last)) AS last
FROM (
  SELECT ${grouped.join(', ')}, count() AS _drift_rows, ${digest} AS _drift_digest, min(${time}) AS _drift_first, max(${time}) AS _drift_last
  FROM ${from}${where(...unexpired(recipe, values))} GROUP BY ${[...keys, '_drift_id'].join(', ')}
)`);
}

/**
 * By value, which an index can use, where the partition's id spells the values anyway. Any other key may hold values
 * of the messages, and goes by its hash.
 */
function conditionOf(key: readonly string[], { id, types, values, hash }: KeyGroup): string | null {
  const equalities = key.map((part, index) => {
    const [family, value] = [familyOf(parseType(types[index] ?? '')), values[index] ?? null];
    const isInId = value !== null && id?.includes(family === 'date' ? value.replaceAll('-', '') : value);
    if (!isInId || (family !== 'integer' && family !== 'date')) return null;
    const operand = /^\w+(\([^()]*\))?$/.test(part) ? part : `(${part})`;
    // With `=`, ClickHouse turns a month into a range of times, and the range of February 2106 holds none.
    return `${operand} IN (${family === 'integer' && value.length < 19 ? value : quoteString(value)})`;
  });
  return equalities.includes(null) ? `${keyHash(key)} = ${hash}` : equalities.join(' AND ') || null;
}

const NO_BLOCKS: Batch['blocks'] = { first: 0, last: 0 };

/** The `blocks` of each partition that has parts. */
async function readBlocks(connection: Connection, table: TableName): Promise<Map<string, Batch['blocks']>> {
  const rows = await connection.rows<{ id: string; first: number; last: number }>(
    `SELECT partition_id AS id, toFloat64(min(min_block_number)) AS first, toFloat64(max(max_block_number)) AS last
FROM system.parts WHERE ${named(table, 'table')} AND active GROUP BY id`,
  );
  return new Map(rows.map(({ id, ...blocks }) => [id, blocks]));
}

/** Whether anything has been inserted into the batch since it was surveyed. */
export async function hasNewBlocks(connection: Connection, table: TableName, { ids, blocks }: Batch) {
  const now = await readBlocks(connection, table);
  return ids.reduce((sum, id) => sum + (now.get(id) ?? NO_BLOCKS).last, 0) > blocks.last;
}

/** What the view gives. A view that adds rows up cannot say when they were loaded, so the newest are read again. */
async function readGiven(connection: Connection, recipe: Recipe, asOf: number): Promise<KeyGroup[]> {
  const { flow, loadTime, merging } = recipe;
  const values = replayedValues(recipe);
  if (!merging) {
    const from = replay(flow, replaySource(recipe, [], 'place'), true);
    return readGroups(connection, recipe, { from, values, time: loadTime && ORIGIN.loaded });
  }
  const read = (period: Period): Promise<KeyGroup[]> =>
    readGroups(connection, recipe, {
      from: replay(flow, replaySource(recipe, within(period, loadTime), null), false),
      values,
    });
  const [all, newest] = [await read(ALL_TIME), await read({ from: atSecond(asOf) })];
  return all.map((group) => (newest.some(({ hash }) => hash === group.hash) ? group : { ...group, last: 0 }));
}

/** The partitions that the target has or that the view would give it, from one pass over the source. */
export async function surveyPartitions(connection: Connection, recipe: Recipe): Promise<Partition[]> {
  const { table, loadTime, ownMessages } = recipe;
  const asOf = (await oneRow<{ now: number }>(connection, 'SELECT toUInt32(now()) AS now')).now - IN_FLIGHT_SECONDS;
  const blocks = await readBlocks(connection, table);
  const [stored, given] = await Promise.all([
    readGroups(connection, recipe, {
      from: quoteTable(table),
      values: storedValue,
      id: '_partition_id',
      time: ownMessages && loadTime ? storedValue(loadTime) : undefined,
    }),
    !ownMessages && readGiven(connection, recipe, asOf),
  ]);
  // Only a time that the server stamps says that nothing more will be loaded before it.
  const isStamped = Boolean(loadTime?.defaultExpression) && loadTime?.type.startsWith('DateTime');
  const [inTarget, inSource] = [stored, given || stored].map((groups) => new Map(groups.map((one) => [one.hash, one])));
  return [...stored, ...(given || []).filter(({ hash }) => !inTarget?.has(hash))]
    .flatMap((group) => {
      // `partitionId` has no answer for a key with a NULL in it.
      if (group.id === null) return [];
      const { rows = 0, digest = '', first = null, last = null } = inSource?.get(group.hash) ?? {};
      return {
        id: group.id,
        ids: [group.id],
        isBalanced: rows === inTarget?.get(group.hash)?.rows && digest === group.digest,
        condition: conditionOf(keyParts(table.partitionKey), group),
        loaded: isStamped && first !== null && last !== null ? { first, last: Math.min(last, asOf), asOf } : undefined,
        isLive: last === null || last >= asOf,
        blocks: blocks.get(group.id) ?? NO_BLOCKS,
        storedRows: inTarget?.get(group.hash)?.rows ?? 0,
        sourceRows: rows,
      };
    })
    .sort((left, right) => compareText(left.id, right.id));
}
