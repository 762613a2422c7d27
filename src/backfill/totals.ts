// The backfill of a flow whose rows add up to totals. The view that made the stored totals is gone, and a wrong sum does
// not show which loss it came from. So blank totals are filled, and any other is replaced only where the user asks.
import { columnsIn, substitute } from '../check/measure/rows/substitute.js';
import { type Connection, oneRow } from '../clickhouse/connection.js';
import type { Effects } from '../model/backfill.js';
import { type Column, fullName, storedColumns } from '../model/table.js';
import { listSome, plural, shellCommand } from '../model/text.js';
import { namesOf, without } from './columns.js';
import {
  type Grouping,
  groupsOf,
  isBlankText,
  isSameTotal,
  resultOf,
  storedSide,
  totalColumns,
  totalOf,
} from './groups.js';
import { isInPartitions, type Portion } from './job.js';
import type { Merging } from './merging.js';
import { tooNarrow } from './misfits.js';
import { NO_EFFECTS } from './outcome.js';
import { Refusal } from './refusal.js';
import { replay, replaySource } from './replay.js';
import { replayedValues, storedValue } from './rows.js';

/** Each group of the stored rows is compared with the group that the view gives now. */
export interface Regroup {
  readonly kind: 'regroup';
  readonly merging: Merging;
}

/** The keys that say which stored group a replayed one stands for: those that the user has not given up. */
const trustedKeys = ({ overwrite }: Portion, { table, keys }: Merging): string[] =>
  keys.filter((key) => !columnsIn(table, key).some(({ name }) => overwrite.includes(name)));

const mayFill = ({ mutations }: Portion, { name }: Column): boolean =>
  !mutations.updates.some(({ column }) => column === name);

function groupingOf(portion: Portion, merging: Merging): Grouping {
  const { recipe, batch, overwrite } = portion;
  const values = replayedValues(recipe);
  const from = replay(recipe.flow, replaySource(recipe, [], null), false);
  const filter = [batch.condition && substitute(batch.condition, recipe.table, values)];
  // Under another key a group has other rows, so none of its stored totals holds.
  const isRekeyed = trustedKeys(portion, merging).length < merging.keys.length;
  const keeps = (column: Column, stored: string): string => {
    if (isRekeyed || overwrite.includes(column.name)) return '0';
    return mayFill(portion, column) ? `NOT ${isBlankText(stored)}` : '1';
  };
  const replayed = { name: 'new', from, values, given: storedValue, filter } as const;
  return { merging, sides: [storedSide(recipe.table, [isInPartitions(batch.ids)]), replayed], changing: [], keeps };
}

/** Conditions on a row of `groupsOf`. */
function rulingsOf(portion: Portion, merging: Merging) {
  const { overwrite, mutations } = portion;
  const isNamed = ({ name }: Column): boolean => overwrite.includes(name);
  const isBlank = (column: Column): string => isBlankText(totalOf(merging, 'stored', column));
  const differs = (column: Column): string =>
    `NOT ${isSameTotal(merging, column, ['stored', 'new'])} AND NOT (${isBlank(column)} AND ${isBlankText(totalOf(merging, 'new', column))})`;
  const isTaken = (column: Column): string =>
    isNamed(column) ? '1' : mayFill(portion, column) ? isBlank(column) : '0';
  // A SummingMergeTree has removed the groups in which every sum was lost.
  const mayReturn =
    merging.engine.name === 'SummingMergeTree' && mutations.deletions.length === 0 && merging.compared.every(isNamed);
  return {
    isLost: 'stored_rows > new_rows',
    isNew: mayReturn ? '0' : 'stored_rows < new_rows',
    changes: (column: Column): string => `${differs(column)} AND ${isTaken(column)}`,
    contradicts: (column: Column): string => `stored_rows > 0 AND ${differs(column)} AND NOT ${isTaken(column)}`,
  };
}

/** What the backfill does to the totals. Throws a `Refusal` unless they are shown to be those of the same messages. */
export async function judgeTotals(connection: Connection, portion: Portion, merging: Merging): Promise<Effects> {
  const { recipe, overwrite, allowNewRows } = portion;
  const { isLost, isNew, changes, contradicts } = rulingsOf(portion, merging);
  const columns = totalColumns(merging);
  const count = (condition: string): string => `toFloat64(countIf(${condition}))`;
  const found = await oneRow<{
    lost: number;
    added: number;
    narrow: string[];
    changing: number[];
    contradicting: number[];
  }>(
    connection,
    `SELECT ${count(isLost)} AS lost, ${count(isNew)} AS added, groupUniqArrayArray(misfits) AS narrow,
    [${columns.map(changes).map(count).join(', ')}] AS changing,
    [${merging.compared.map(contradicts).map(count).join(', ')}] AS contradicting
FROM (\n${groupsOf(groupingOf(portion, merging), trustedKeys(portion, merging))}\n)`,
  );
  const source = fullName(recipe.flow.source);
  if (found.lost > 0) {
    throw new Refusal(
      `${source} does not give ${plural(found.lost, 'group')} of its rows: messages have expired, or another writer added them. If the view now groups them otherwise, name that key column with --overwrite`,
    );
  }
  if (found.narrow.length > 0) throw new Refusal(tooNarrow(merging.table, found.narrow));
  const doubted = namesOf(merging.compared.filter((_, index) => found.contradicting[index]));
  if (doubted.length > 0) {
    const options = shellCommand(...doubted.flatMap((name) => ['--overwrite', name]));
    throw new Refusal(
      `the view now gives other totals of ${listSome(doubted)}, and a total does not show why. If ${source} still has all their messages, ${options} replaces the stored ones`,
    );
  }
  if (found.added > 0 && !allowNewRows) {
    throw new Refusal(
      `${source} gives ${plural(found.added, 'group')} of rows that it lacks, deleted or never written. --allow-new-rows takes them in`,
    );
  }
  const rekeyed = without(storedColumns(recipe.table), columns).filter(({ name }) => overwrite.includes(name));
  const changed = [...rekeyed, ...columns.filter((_, index) => found.changing[index])];
  return { ...NO_EFFECTS, newRows: found.added, changed: namesOf(changed) };
}

/** A SELECT of the rebuilt rows, with every stored column. `stopIf` gives SQL that throws under a condition. */
export function rebuiltTotals(portion: Portion, merging: Merging, stopIf: (condition: string) => string): string {
  const { isLost, isNew, contradicts } = rulingsOf(portion, merging);
  const grouping = groupingOf(portion, merging);
  const trusted = trustedKeys(portion, merging);
  const isUnsafe = [
    isLost,
    'notEmpty(misfits)',
    portion.allowNewRows ? '0' : isNew,
    ...merging.compared.map(contradicts),
  ].join(' OR ');
  const stop =
    trusted.length < merging.keys.length
      ? stopIf(`ifNull((SELECT countIf(${isUnsafe}) FROM (\n${groupsOf(grouping, trusted)}\n)), 1) > 0`)
      : stopIf(isUnsafe);
  return `SELECT ${storedColumns(merging.table)
    .map((column) => resultOf(merging, column))
    .join(', ')}
FROM (SELECT * FROM (\n${groupsOf(grouping)}\n) WHERE ${stop} + new_rows > 0)
ARRAY JOIN range(new_rows) AS copy`;
}
