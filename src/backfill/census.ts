// Counts what a merge would do to the paired rows, and refuses one that is not safe.

import { hashOf } from '../check/measure/rows/same-row.js';
import { type Connection, oneRow } from '../clickhouse/connection.js';
import type { Effects } from '../model/backfill.js';
import { type Column, fullName } from '../model/table.js';
import { formatCount, listSome, plural, shellCommand } from '../model/text.js';
import { parseType } from '../sql/types.js';
import { isBlankIn, isSame, namesOf, typed } from './columns.js';
import { readFormerPartitions } from './compare.js';
import type { Portion } from './job.js';
import {
  holdsDefault,
  isAmong,
  isWritten,
  type Judging,
  judgedPairs,
  resultValues,
  rulingOf,
  TAKEN,
  WITHHELD,
} from './judge.js';
import { countCutLengths } from './losses.js';
import { pairValues } from './pairs.js';
import { mayMove, type Recipe } from './recipe.js';
import { Refusal } from './refusal.js';
import { replayedRows } from './rows.js';

/** How many pairs have each outcome. */
interface Census {
  readonly lost: number;
  readonly foreign: number;
  readonly added: number;
  readonly unsure: number;
  readonly written: number;
  /** For each differing column. `intact` rows hold the same value on both sides. */
  readonly columns: readonly (readonly [
    taken: number,
    intact: number,
    mended: number,
    unexplainedValues: number,
    cutLengths: number,
    ...withheld: number[],
  ])[];
  /** For each column that is not replayed. */
  readonly others: readonly (readonly [changed: number, kept: number])[];
}

const notReplayed = ({ volatile, unfed }: Recipe): Column[] => [...volatile, ...unfed];

export function takeCensus(connection: Connection, portion: Portion, judging: Judging): Promise<Census> {
  const { recipe, overwrite } = portion;
  const [{ old, now }, result] = [pairValues(portion, judging), resultValues(portion, judging)];
  const count = (condition: string): string => `toFloat64(countIf(${condition}))`;
  const columns = judging.differing.map((column) => {
    const ruling = rulingOf(portion, column);
    const value = hashOf(typed([column], old));
    // None, one or several: where an enum stored one member for all that it lacked, there is one.
    const values = `toFloat64(uniqUpToIf(1)(${value}, ${ruling} = 'unexplained'))`;
    const cuts = countCutLengths(old(column), now(column), parseType(column.type), `${ruling} = 'mended'`);
    const intact = count(`has_old AND ${ruling} = 'same' AND NOT ${isBlankIn(column, old)}`);
    const withheld = WITHHELD.map((why) => count(`${ruling} = '${why}'`));
    return `[${[count(isAmong(ruling, TAKEN)), intact, count(`${ruling} = 'mended'`), values, cuts, ...withheld].join(', ')}]`;
  });
  const others = notReplayed(recipe).map((column) => {
    const isOwn = recipe.volatile.includes(column) ? '1' : `NOT ${holdsDefault(portion, old, column)}`;
    const changed = count(`has_old AND NOT ${isSame(old(column), result(column), column.type)}`);
    return `[${changed}, ${overwrite.includes(column.name) ? 0 : count(`has_old AND ${isOwn}`)}]`;
  });
  return oneRow<Census>(
    connection,
    `SELECT ${count('is_lost')} AS lost, ${count('is_foreign')} AS \`foreign\`, ${count('is_new')} AS added, ${count('is_unsure')} AS unsure,
    ${count(isWritten(judging))} AS written,
    [${columns.join(',\n    ')}] AS \`columns\`,
    [${others.join(',\n    ')}] AS others
FROM (\n${judgedPairs(portion, judging)}\n)`,
  );
}

export function effectsOf({ recipe }: Portion, { differing }: Judging, { added, columns, others }: Census): Effects {
  const changed = [
    ...differing.filter((_, index) => columns[index]?.[0]),
    ...notReplayed(recipe).filter((_, index) => others[index]?.[0]),
  ];
  return {
    newRows: added,
    changed: namesOf(recipe.table.columns.filter((column) => changed.includes(column))),
    kept: namesOf(notReplayed(recipe).filter((_, index) => others[index]?.[1])),
    withheld: differing.flatMap(({ name }, index) =>
      WITHHELD.flatMap((why, at) => {
        const rows = columns[index]?.[5 + at];
        return rows ? [{ column: name, why, rows }] : [];
      }),
    ),
  };
}

/** What a first census shows of whole columns, which the rulings on single values then take into account. */
export function learnFrom({ recipe, mutations }: Portion, judging: Judging, census: Census): Judging {
  const [redefined, formerEnums]: [Column[], Column[]] = [[], []];
  for (const [index, column] of judging.differing.entries()) {
    const [, intact = 0, mended = 0, values = 0, cuts = 0, , , blanked = 0, unexplained = 0] =
      census.columns[index] ?? [];
    const mayBeEnum =
      column.type.startsWith('LowCardinality') &&
      mutations.retyped.includes(column.name) &&
      recipe.readings.get(column)?.isPlain;
    if (mayBeEnum && values === 1) formerEnums.push(column);
    else if (blanked + unexplained > intact + mended || cuts > 1) redefined.push(column);
  }
  return { ...judging, redefined, formerEnums };
}

export function uncovered(recipe: Recipe, what: string): Refusal {
  const { flow } = recipe;
  const causes = [
    'messages have expired',
    flow.otherWriters.length > 0
      ? `${listSome(flow.otherWriters.map(fullName))} wrote them`
      : 'another writer added them',
    ...(recipe.replacing ? ['they were merged under a wrong key'] : []),
    ...(mayMove(recipe) && recipe.engine.ttl.length > 0 ? ['their mended time is past the TTL'] : []),
  ];
  return new Refusal(`${what} cannot be rebuilt from ${fullName(flow.source)}: ${causes.join(', or ')}`);
}

/** Throws a `Refusal` unless every stored row has a partner that can be trusted, and any new rows may come in. */
export async function requireSameRows(
  connection: Connection,
  portion: Portion,
  census: Census,
  effects: Effects,
): Promise<void> {
  const { recipe } = portion;
  const doubted = [...new Set(effects.withheld.map(({ column }) => column))];
  if (census.lost > 0) throw uncovered(recipe, `${formatCount(census.lost)} of its rows`);
  if (census.foreign > 0) {
    const carried = doubted.filter((name) => recipe.carried.some(({ column }) => column.name === name));
    throw uncovered(recipe, `some of its rows, going by ${listSome(carried)},`);
  }
  if (census.unsure > 0) {
    const blanked = effects.withheld.flatMap(({ column, why }) => (why === 'blanked' ? column : []));
    if (blanked.length > 0)
      throw new Refusal(
        `the view gives no value for ${blanked.join(', ')} in rows that hold one. Make it read the older messages too`,
      );
    const options = doubted.map((name) => shellCommand('--overwrite', name)).join(' ');
    throw new Refusal(
      doubted.length > 0
        ? `values of ${doubted.join(', ')} would change, and the other columns do not show that the rows are the same ones. If they are, ${options} replaces the stored values`
        : `the view cannot give the values of ${effects.kept.join(', ')} again, and they cannot be kept: rows that differ in them agree in everything else`,
    );
  }
  if (census.added === 0) return;
  const rows = plural(census.added, 'row');
  const former = await readFormerPartitions(connection, portion, replayedRows(portion));
  if (former.length > 0) {
    throw new Refusal(
      `it would gain ${rows} that partition ${listSome(former)} may hold already, under the key that an earlier view gave them`,
    );
  }
  if (portion.allowNewRows) return;
  const warning = portion.mutations.deletions.length > 0 ? ', and so undoes the DELETE that is on record' : '';
  throw new Refusal(
    `${fullName(recipe.flow.source)} has ${rows} that it lacks, deleted or never written. --allow-new-rows takes them in${warning}`,
  );
}
