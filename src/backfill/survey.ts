import { type Connection, oneRow } from '../clickhouse/connection.js';
import { compareText } from '../model/text.js';
import { quoteString, quoteTable } from '../sql/quote.js';
import { familyOf, parseType } from '../sql/types.js';
import type { Recipe } from './recipe.js';
import { LOADED, type Partition, replay, withKeys } from './rows.js';

export interface SurveyedPartition extends Partition {
  readonly storedRows: number;
  /** What the view yields from the source, with every retry and every version. */
  readonly sourceRows: number;
}

/** A block is stamped before it is written. One that is stamped this long ago is taken to have landed. */
export const SETTLE_SECONDS = 300;

interface Group {
  readonly id: string | null;
  readonly hash: string;
  readonly types: readonly string[];
  readonly values: readonly (string | null)[];
  readonly rows: number;
  readonly first: number | null;
  readonly last: number | null;
}

/** The server's time, less `SETTLE_SECONDS`. */
export async function readWatermark(connection: Connection): Promise<number> {
  return (await oneRow<{ now: number }>(connection, 'SELECT toUInt32(now()) AS now')).now - SETTLE_SECONDS;
}

const keyHash = (key: readonly string[]): string => `cityHash64(tuple(${key.join(', ') || 0}))`;

async function readGroups(connection: Connection, recipe: Recipe, from: string, id?: string, time = 'NULL') {
  const { partitionKey, unexpired } = recipe;
  const keys = partitionKey.map((_, index) => `_drift_key${index}`);
  const grouped = [...partitionKey.map((part, index) => `${part} AS ${keys[index]}`), `${id ?? 0} AS _drift_id`];
  const each = (call: string): string => `[${keys.map((key) => `${call}(${key})`).join(', ')}]`;
  return connection.rows<Group>(`SELECT ${id ? '_drift_id' : keys.length > 0 ? `partitionId(${keys.join(', ')})` : "'all'"} AS id,
  toString(${keyHash(keys)}) AS hash, ${each('toTypeName')} AS types, ${each('toString')} AS \`values\`,
  toFloat64(_drift_rows) AS rows, toUInt32(toDateTime(_drift_first)) AS first, toUInt32(toDateTime(_drift_last)) AS last
FROM (
  SELECT ${grouped.join(', ')}, count() AS _drift_rows, min(${time}) AS _drift_first, max(${time}) AS _drift_last
  FROM ${from} WHERE ${unexpired.join(' AND ') || 1} GROUP BY ${[...keys, '_drift_id'].join(', ')}
)`);
}

/** By value where the text says it exactly, which people can read and an index can use. */
function conditionOf(key: readonly string[], { types, values, hash }: Group): string | null {
  const equalities = key.map((part, index) => {
    const [family, value] = [familyOf(parseType(types[index] ?? '')), values[index] ?? null];
    if (value === null || value.includes('\ufffd') || !['integer', 'date', 'string'].includes(family)) return null;
    const operand = /^\w+(\([^()]*\))?$/.test(part) ? part : `(${part})`;
    return `${operand} = ${family === 'integer' && value.length < 19 ? value : quoteString(value)}`;
  });
  return equalities.includes(null) ? `${keyHash(key)} = ${hash}` : equalities.join(' AND ') || null;
}

/** The partitions that the target has or that the view would give it, from one pass over the source. */
export async function surveyPartitions(connection: Connection, recipe: Recipe): Promise<SurveyedPartition[]> {
  const asOf = await readWatermark(connection);
  // Only a time that the server stamps says that nothing more will be loaded before it.
  const isStamped = Boolean(recipe.loadTime?.defaultExpression) && recipe.loadTime?.type.startsWith('DateTime');
  const replayed = `(${replay(recipe, withKeys(recipe), { origin: 'place' })})`;
  const [stored, given] = await Promise.all([
    readGroups(connection, recipe, quoteTable(recipe.table), '_partition_id'),
    readGroups(connection, recipe, replayed, undefined, isStamped ? LOADED : undefined),
  ]);
  const [inTarget, inSource] = [stored, given].map((groups) => new Map(groups.map((group) => [group.hash, group])));
  return [...stored, ...given.filter(({ hash }) => !inTarget?.has(hash))]
    .flatMap((group) => {
      const { rows = 0, first = null, last = null } = inSource?.get(group.hash) ?? {};
      const partition = {
        condition: conditionOf(recipe.partitionKey, group),
        loaded: first === null || last === null ? undefined : { first, last: Math.min(last, asOf), asOf },
        storedRows: inTarget?.get(group.hash)?.rows ?? 0,
        sourceRows: rows,
      };
      // `partitionId` has no answer for a key with a NULL in it.
      return group.id === null ? [] : [{ id: group.id, ...partition }];
    })
    .sort((left, right) => compareText(left.id, right.id));
}
