// The rows of one portion as subqueries: as they are stored, and as the view gives them now.
// They change no setting, which some servers refuse a read-only user inside a subquery too.
import { substitute } from '../check/measure/rows/substitute.js';
import { columnTtls, hasPassed } from '../check/measure/rows/ttl.js';
import type { Column, Table, TableName } from '../model/table.js';
import { keyParts } from '../sql/definition.js';
import { quoteName, quoteTable } from '../sql/quote.js';
import { castTo, defaultOf, type Values, zeroOf } from './columns.js';
import { isInPartitions, type Portion } from './job.js';
import type { Recipe } from './recipe.js';
import {
  type Condition,
  copyItems,
  isAmongSource,
  mentioned,
  ORIGIN,
  replay,
  replaySource,
  where,
  within,
} from './replay.js';
import type { Storage } from './storage.js';

/** Gives a SELECT of these columns, each under its `aliasOf`. For a ReplacingMergeTree `_drift_versions` follows. */
export type Rows = (columns: readonly Column[]) => string;

/** Ours alone, so that no alias hides a column of the user's. In a wide table it is short, for `max_query_size`. */
export function aliasOf({ columns }: Table, column: Column, prefix = '_drift'): string {
  const hint = columns.length > 100 ? '' : `_${column.name.replace(/\W/g, '').slice(0, 24)}`;
  return `${prefix}_${columns.indexOf(column)}${hint}`;
}

export const storedValue: Values = ({ name }) => quoteName(name);

/** What each column gets, over the view's outputs. */
export function replayedValues({ table, fed }: Pick<Recipe, 'table' | 'fed'>): Values {
  const values: Values = (column) =>
    fed.includes(column) ? castTo(quoteName(column.name), column) : defaultOf(column, table, values);
  return values;
}

/** Rows that the TTL is about to delete count on neither side. A rule that merges rows fails the comparison. */
export function unexpired({ table, engine }: Storage, values: Values): string[] {
  return engine.ttl.flatMap(({ action, deadline, where: only }) => {
    const isDue = hasPassed(substitute(deadline, table, values));
    return action === 'delete'
      ? `NOT (${isDue}${only ? ` AND ifNull(${substitute(only, table, values)}, 0)` : ''})`
      : [];
  });
}

/** SQL for whether a column's own TTL has passed; nothing where it has none. */
export function pastOwnTtl({ table }: Storage, values: Values): (column: Column) => string | undefined {
  const deadlines = columnTtls(table);
  return (column) => {
    const deadline = deadlines.get(column);
    return deadline && hasPassed(substitute(deadline, table, values));
  };
}

/** A value past its column's TTL is reset here, whether or not a merge has got to it, so that none comes back. */
export function withinTtl(storage: Storage, values: Values): Values {
  const { table } = storage;
  const isPast = pastOwnTtl(storage, values);
  return (column) => {
    const isDue = isPast(column);
    return isDue
      ? castTo(`if(${isDue}, ${defaultOf(column, table, values)}, ${values(column)})`, column)
      : values(column);
  };
}

export function itemsOf(storage: Storage, columns: readonly Column[], values: Values): string[] {
  const value = withinTtl(storage, values);
  return columns.map((column) => `${value(column)} AS ${aliasOf(storage.table, column)}`);
}

interface Side {
  readonly from: string;
  readonly values: Values;
  readonly filter: readonly Condition[];
  /** Sorts the versions of a key so that the newest comes last. */
  readonly age: readonly string[];
  /** Set to keep every version. It is SQL for `_drift_copy`, as in `copyItems`. */
  readonly everyVersion?: string | undefined;
}

/** The items of `copyItems` for rows whose messages are not told apart. */
export const onlyCopy = (copy = '1'): string =>
  `toUInt64(0) AS _drift_message, toUInt64(${copy}) AS _drift_copy, 0 AS _drift_elsewhere`;

function rowsOf(
  recipe: Storage,
  { from, values, filter, age, everyVersion }: Side,
  more: readonly string[] = [],
): Rows {
  const { table, replacing } = recipe;
  return (columns) => {
    const items = [...itemsOf(recipe, columns, values), ...more];
    const alive = unexpired(recipe, values);
    if (!replacing) return `SELECT ${items.join(', ') || 1}\nFROM ${from}${where(...filter, ...alive)}`;
    // FINAL would hide the rows that mark a key as deleted, and those have to stay.
    const key = [table.partitionKey, table.sortingKey].flatMap(keyParts).map((part) => substitute(part, table, values));
    const byKey = key.length > 0 ? `PARTITION BY ${key.join(', ')}` : '';
    const ranked = [
      ...items,
      `count() OVER (${byKey}) AS _drift_versions`,
      `row_number() OVER (${byKey} ORDER BY ${age.map((part) => `${part} DESC`).join(', ')}) AS _drift_rank`,
      `${alive.join(' AND ') || 1} AS _drift_alive`,
    ];
    const versions = `(\nSELECT ${ranked.join(', ')}\nFROM ${from}${where(...filter)}\n)`;
    const copies = everyVersion ? `, ${onlyCopy(everyVersion)}` : '';
    return `SELECT * EXCEPT (_drift_rank, _drift_alive)${copies} FROM ${versions}${where(!everyVersion && '_drift_rank = 1', '_drift_alive')}`;
  };
}

/** Sorts stored rows in the order in which they were inserted, as far as their merges tell it. */
export const STORED_AGE = ["toInt64(splitByChar('_', _part)[3])", '_part_offset'];

/** The rows of a table, or of one like it, that meet the filter. Of a ReplacingMergeTree, each key's winning version. */
export function rowsIn(
  storage: Storage,
  table: TableName,
  filter: readonly Condition[],
  hasEveryVersion = false,
): Rows {
  const version = storage.replacing?.version;
  const age = [...(version ? [storedValue(version)] : []), ...STORED_AGE];
  return rowsOf(storage, {
    from: quoteTable(table),
    values: storedValue,
    filter,
    age,
    everyVersion: hasEveryVersion ? '1' : undefined,
  });
}

/** The portion in the target, or in a table like it. */
export const storedRows = (
  { recipe, batch, period, hasEveryVersion }: Portion,
  table: TableName = recipe.table,
): Rows =>
  rowsIn(recipe, table, [isInPartitions(batch.ids), ...within(period, recipe.splitTime?.column)], hasEveryVersion);

/** The columns that a Kafka table has without declaring them. */
const KAFKA_VIRTUALS = Object.entries({
  _topic: 'String',
  _key: 'String',
  _offset: 'UInt64',
  _partition: 'UInt64',
  _timestamp: 'Nullable(DateTime)',
  _timestamp_ms: 'Nullable(DateTime64(3))',
  _raw_message: 'String',
  _error: 'String',
}).map(([name, type]) => ({ name, type }));

/** Where the target keeps the messages, each stored row is replayed, and gives one row in its own place. */
function replayedFromTarget(portion: Portion, messages: NonNullable<Recipe['ownMessages']>): Rows {
  const { recipe } = portion;
  const { flow, table } = recipe;
  const named = [...flow.source.columns, ...mentioned(flow, KAFKA_VIRTUALS)].map(
    ({ name, type }) => [name, type] as const,
  );
  const inputs = [...new Map(named)].map(([name, type]) => ({ name, type }));
  const kept = [...new Set(inputs.flatMap(({ name }) => messages.get(name) ?? []))];
  const items = inputs.map(({ name, type }) => {
    const column = messages.get(name);
    return `${column ? aliasOf(table, column) : zeroOf(type)} AS ${quoteName(name)}`;
  });
  const view = replay(flow, `SELECT ${items.join(', ')} FROM (${storedRows(portion)(kept)})`, false);
  const versions = recipe.replacing ? ['toUInt64(-1) AS _drift_versions'] : [];
  return (columns) =>
    `SELECT ${[...itemsOf(recipe, columns, replayedValues(recipe)), ...versions].join(', ') || 1}\nFROM ${view}`;
}

/** How far copies of a retried message are looked for: not at all, in the portion, or in the portions around it too. */
export type Retries = 'none' | 'here' | 'around';

/** The portion as the view gives it now. With `retries`, the items of `copyItems` follow the columns. */
export function replayedRows(portion: Portion, retries: Retries = 'none'): Rows {
  const { recipe, batch } = portion;
  if (recipe.ownMessages) return replayedFromTarget(portion, recipe.ownMessages);
  const values = replayedValues(recipe);
  const version = recipe.replacing?.version;
  const origin = retries !== 'none' ? 'copy' : recipe.replacing ? 'place' : null;
  const side = {
    from: replay(recipe.flow, replaySource(recipe, isAmongSource(portion), origin), origin !== null),
    values,
    filter: [batch.condition && substitute(batch.condition, recipe.table, values)],
    age: [...(version && !recipe.volatile.includes(version) ? [values(version)] : []), ORIGIN.loaded, ORIGIN.offset],
    everyVersion: portion.hasEveryVersion ? '_drift_rank' : undefined,
  };
  return rowsOf(recipe, side, retries === 'none' ? [] : copyItems(portion, retries === 'around'));
}
