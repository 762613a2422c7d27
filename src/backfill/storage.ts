import { elementsOf, engineOptions } from '../catalog/engine.js';
import { type Column, findColumn, type Table } from '../model/flow.js';
import { Cursor } from '../sql/cursor.js';
import { quoteName } from '../sql/quote.js';

/** How a target keeps its rows. */
export interface Storage {
  /** For a staging table: the target's engine without replication, and its keys, TTL and settings as it spells them. */
  readonly stagingEngine: string;
  /** Set for a ReplacingMergeTree, which holds one row a sorting key. */
  readonly replacing: { readonly version: string | undefined; readonly isDeleted: string | undefined } | null;
  /** A condition for each TTL rule that deletes rows, true for the rows that it has yet to delete. */
  readonly unexpired: readonly string[];
  /** For each column with a TTL of its own, the condition on which it is reset. */
  readonly expiring: ReadonlyMap<Column, string>;
}

/** The server prints keywords in upper case, which tells a clause from a column of the same name. */
function readUntil(cursor: Cursor, ...keywords: readonly string[]): string {
  const start = cursor.start;
  while (!cursor.done && !keywords.includes(cursor.peek()?.text ?? '')) cursor.skip();
  return cursor.text({ start, end: Math.max(start, cursor.end) });
}

/** ClickHouse takes a TTL of zero for none. */
const isDue = (time: string): string => `toDateTime(${time}) BETWEEN toDateTime(1) AND now()`;

function readColumnTtls(table: Table): [Column, string][] {
  return elementsOf(table).flatMap(({ kind, name, body }): [Column, string][] => {
    const column = kind === 'column' && body && findColumn(table, name);
    return column ? [[column, isDue(readUntil(new Cursor(body.slice('TTL'.length)), 'SETTINGS'))]] : [];
  });
}

function readTtl(cursor: Cursor): string[] {
  const conditions: string[] = [];
  do {
    const time = readUntil(cursor, ',', 'SETTINGS', 'DELETE', 'WHERE', 'TO', 'RECOMPRESS', 'GROUP');
    // The commas after GROUP BY are its own, and such a rule merges rows, which the comparison then refuses.
    if (cursor.sees('GROUP')) break;
    const deletes = !cursor.sees('TO') && !cursor.sees('RECOMPRESS');
    cursor.take('DELETE');
    const only = cursor.take('WHERE');
    const rest = readUntil(cursor, ',', 'SETTINGS');
    if (deletes) conditions.push(`NOT ifNull(${isDue(time)}${only ? ` AND (${rest})` : ''}, 0)`);
  } while (cursor.take(','));
  return conditions;
}

/** `null` for an engine that sums, collapses or has no partitions. */
export function storageOf(table: Table): Storage | null {
  const plain = table.engine.replace(/^(Replicated|Shared)/, '');
  if (plain !== 'MergeTree' && plain !== 'ReplacingMergeTree') return null;
  // Unlike the Keeper path and the replica's name, the engine's own arguments are columns.
  const own = engineOptions(table).args.filter((arg) => table.columns.some(({ name }) => name === arg));
  const cursor = new Cursor(table.engineFull);
  cursor.name();
  if (cursor.sees('(')) cursor.skip();
  const clauses = table.engineFull.slice(cursor.start);
  readUntil(cursor, 'TTL');
  return {
    stagingEngine: `${plain}${own.length > 0 ? `(${own.map(quoteName).join(', ')})` : ''} ${clauses}`,
    replacing: plain === 'MergeTree' ? null : { version: own[0], isDeleted: own[1] },
    unexpired: cursor.take('TTL') ? readTtl(cursor) : [],
    expiring: new Map(readColumnTtls(table)),
  };
}

/** The expressions of a partition or sorting key. */
export function keyParts(key: string): string[] {
  const cursor = new Cursor(key);
  cursor.take('TUPLE');
  const bracketed = cursor.sees('(') ? cursor.skip() : null;
  const inside = new Cursor(bracketed && cursor.done ? key.slice(bracketed.start + 1, bracketed.end - 1) : key);
  return inside.done ? [] : inside.list(() => inside.text(inside.skipTo(',')).replace(/ DESC$/, ''));
}
