// Chooses how a portion is staged, by looking at its rows. It only reads, so a preview makes the same choice as a run.
import { findUnmet, type Precondition } from '../apply/precondition.js';
import { columnsIn } from '../check/measure/rows/substitute.js';
import { type Connection, oneRow } from '../clickhouse/connection.js';
import { locatorOf } from '../messages/source-table.js';
import type { Effects } from '../model/backfill.js';
import type { Column } from '../model/table.js';
import { formatCount, plural } from '../model/text.js';
import { keyParts } from '../sql/definition.js';
import { effectsOf, learnFrom, requireSameRows, takeCensus, uncovered } from './census.js';
import { namesOf, without } from './columns.js';
import { areDistinct, differsBeyondBlanks, readDifference, readHeld, readMostDistinct } from './compare.js';
import type { Portion } from './job.js';
import type { Judging } from './judge.js';
import { NO_EFFECTS } from './outcome.js';
import type { Recipe } from './recipe.js';
import { Refusal } from './refusal.js';
import { type Rows, replayedRows, storedRows } from './rows.js';
import { judgeTotals, type Regroup } from './totals.js';

/** The view's rows are staged as they are. They differ from the stored rows only in columns that are blank there. */
export interface Fill {
  readonly kind: 'fill';
  readonly blank: readonly Column[];
}

/** Each stored row is paired with the view's, and takes from it what improves it. This costs several times as much. */
export interface Merge extends Judging {
  readonly kind: 'merge';
}

export type Method = Fill | Merge | Regroup;

export interface MethodChoice {
  readonly method: Method;
  readonly effects: Effects;
  /** How many more rows are staged than stored, where that is not the number of new rows. */
  readonly surplus?: number;
}

/** Most columns show a value within this many rows, which spares reading the rest of them. */
const FIRST_ROWS = 10_000;

/** The replayed columns that are blank in every stored row. */
export async function readBlank(connection: Connection, portion: Portion): Promise<Column[]> {
  const [stored, { replayed, replacing }] = [storedRows(portion), portion.recipe];
  const seen = replacing ? [] : await readHeld(connection, portion, stored, replayed, FIRST_ROWS);
  const others = without(replayed, seen);
  return without(others, await readHeld(connection, portion, stored, others));
}

/** The fill to try, or `null` where the rows have to be paired in any case. */
export function fillOf({ recipe, mutations }: Portion, blank: readonly Column[]): Fill | null {
  if (recipe.replacing || recipe.volatile.length > 0) return null;
  return { kind: 'fill', blank: blank.filter(({ name }) => !mutations.updates.some(({ column }) => column === name)) };
}

export const onlyFills = (portion: Portion, rows: Rows, { blank }: Fill): Precondition => ({
  problem: 'the staged rows are not the stored rows with blanks filled (drift backfill says why)',
  violations: differsBeyondBlanks(portion, rows, blank),
});

/** What the fill does, or `null` where `rows` change more than blanks. */
export async function tryFill(
  connection: Connection,
  portion: Portion,
  rows: Rows,
  fill: Fill,
): Promise<Effects | null> {
  if (await findUnmet(connection, [onlyFills(portion, rows, fill)])) return null;
  return { ...NO_EFFECTS, changed: namesOf(await readHeld(connection, portion, rows, fill.blank)) };
}

/** Whether the rows of a flow can be told from the copies of their messages. A ReplacingMergeTree drops those itself. */
export const mayHaveRetries = ({ replacing, ownMessages }: Recipe): boolean => !replacing && !ownMessages;

const among = ({ replayed }: Recipe, ...lists: (readonly Column[])[]): Column[] =>
  replayed.filter((column) => lists.some((list) => list.includes(column)));

/** Pairs the rows that a reader sees: of a ReplacingMergeTree, the version of each key that wins. */
async function mergeRows(connection: Connection, portion: Portion, blank: readonly Column[]): Promise<MethodChoice> {
  const { recipe } = portion;
  const { rows, surplus, differing } = await readDifference(connection, portion, replayedRows(portion));
  if (surplus < 0) throw uncovered(recipe, `at least ${formatCount(-surplus)} of its ${plural(rows, 'row')}`);
  let judging: Judging = {
    // Among more rows, a column can hold as many blanks as before by chance.
    differing: among(recipe, differing, surplus > 0 ? blank : []),
    blank,
    retries: surplus > 0 && mayHaveRetries(recipe) ? 'here' : 'none',
    areDistinct: surplus === 0 && (await areDistinct(connection, portion, without(recipe.replayed, differing))),
    redefined: [],
    formerEnums: [],
  };
  let census = await takeCensus(connection, portion, judging);
  const revise = async (better: Judging): Promise<void> => {
    judging = better;
    census = await takeCensus(connection, portion, better);
  };

  // A column can hold the same values as before, but in other rows. Beside an id that shows.
  const id =
    census.lost > 0 && (await readMostDistinct(connection, portion, without(recipe.replayed, judging.differing)));
  if (id) {
    const moved = await readDifference(connection, portion, replayedRows(portion), [id]);
    await revise({ ...judging, differing: among(recipe, judging.differing, moved.differing), areDistinct: false });
  }
  if (census.added > 0 && judging.retries === 'here' && locatorOf(recipe.flow.source))
    await revise({ ...judging, retries: 'around' });
  const learned = learnFrom(portion, judging, census);
  if (learned.redefined.length + learned.formerEnums.length > 0) await revise(learned);

  const effects = effectsOf(portion, judging, census);
  await requireSameRows(connection, portion, census, effects);
  return { method: { kind: 'merge', ...judging }, effects };
}

/**
 * A wrong key makes versions of unrelated rows, and a wrong version lets the older one win, so the winners on the two
 * sides may come from different messages. Where a message accounts for every stored version, the view's winners are the
 * right rows. `null` where that is not shown.
 */
async function mergeVersions(
  connection: Connection,
  portion: Portion,
  blank: readonly Column[],
): Promise<MethodChoice | null> {
  const { recipe, mutations } = portion;
  const { table, replacing } = recipe;
  const every = { ...portion, hasEveryVersion: true };
  const { surplus, differing } = await readDifference(connection, every, replayedRows(every));
  if (surplus < 0) return null;
  const keys = among(recipe, columnsIn(table, ...[table.partitionKey, table.sortingKey].flatMap(keyParts)));
  const marks = among(
    recipe,
    [replacing?.version, replacing?.isDeleted].flatMap((column) => column ?? []),
  );
  let judging: Judging = {
    differing: among(recipe, differing, blank),
    blank,
    retries: 'none',
    areDistinct: false,
    hasEveryVersion: true,
    redefined: [],
    formerEnums: [],
  };
  let census = await takeCensus(connection, portion, judging);
  if (census.lost > 0) {
    // A key that has wrapped may hold only values that other rows have too.
    const retyped = keys.filter(({ name }) => mutations.retyped.includes(name));
    judging = { ...judging, differing: among(recipe, judging.differing, retyped.length > 0 ? retyped : keys) };
    census = await takeCensus(connection, portion, judging);
  }
  const learned = learnFrom(portion, judging, census);
  if (learned.redefined.length + learned.formerEnums.length > 0) {
    judging = learned;
    census = await takeCensus(connection, portion, judging);
  }
  const effects = effectsOf(portion, judging, census);
  const isInDoubt = effects.withheld.some(({ column }) => namesOf([...keys, ...marks]).includes(column));
  // Without a version from the messages, an older row that a client wrote again would look outdated.
  const isMisfiled =
    marks.some((one) => one === replacing?.version) || keys.some(({ name }) => effects.changed.includes(name));
  if (census.lost + census.foreign + census.unsure > 0 || isInDoubt || !isMisfiled) return null;
  await requireSameRows(connection, portion, census, effects);
  const stored = `SELECT toFloat64(count()) AS rows FROM (${storedRows(portion)([])})`;
  const { rows } = await oneRow<{ rows: number }>(connection, stored);
  return { method: { kind: 'merge', ...judging }, effects, surplus: census.written - rows };
}

/** Throws a `Refusal` where no merge is safe. */
export async function chooseMerge(
  connection: Connection,
  portion: Portion,
  blank: readonly Column[],
): Promise<MethodChoice> {
  const { replacing, ownMessages } = portion.recipe;
  if (!replacing || ownMessages) return mergeRows(connection, portion, blank);
  let choice: MethodChoice;
  try {
    choice = await mergeRows(connection, portion, blank);
  } catch (error) {
    const other = error instanceof Refusal && (await mergeVersions(connection, portion, blank));
    if (other) return other;
    throw error;
  }
  const isSettled = choice.effects.newRows === 0 && choice.effects.withheld.length === 0;
  return isSettled ? choice : ((await mergeVersions(connection, portion, blank)) ?? choice);
}

/** The cheapest method that is safe. Throws a `Refusal` where there is none. */
export async function chooseMethod(connection: Connection, portion: Portion): Promise<MethodChoice> {
  const { merging } = portion.recipe;
  if (merging)
    return { method: { kind: 'regroup', merging }, effects: await judgeTotals(connection, portion, merging) };
  const blank = await readBlank(connection, portion);
  const fill = fillOf(portion, blank);
  const effects = fill && (await tryFill(connection, portion, replayedRows(portion), fill));
  return fill && effects ? { method: fill, effects } : chooseMerge(connection, portion, blank);
}
