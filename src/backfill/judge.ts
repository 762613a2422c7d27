// Decides, for each value of each pair of rows, whether the stored one stays or the view's takes its place.
import { columnsIn, isRepeatable, substitute } from '../check/measure/rows/substitute.js';
import type { Column } from '../model/table.js';
import { storedColumns } from '../model/table.js';
import { familyOf, isNumeric, parseType } from '../sql/types.js';
import { castTo, defaultOf, hasConstantDefault, isBlankIn, isSame, type Values, without } from './columns.js';
import { atSecond, type Portion } from './job.js';
import { lossExplains } from './losses.js';
import { isOutdated, type Matching, pairsOf, pairValues } from './pairs.js';
import { aliasOf } from './rows.js';

/** The view's value is taken. */
export const TAKEN = ['filled', 'mended', 'overwritten'] as const;
/** The stored value stays, although the view gives another. */
export const WITHHELD = ['updated', 'superseded', 'blanked', 'unexplained', 'reinserted'] as const;
export type Ruling = 'same' | (typeof TAKEN)[number] | (typeof WITHHELD)[number];

export interface Judging extends Matching {
  /**
   * The view contradicts most of the values in these columns, so it now means something else by them. A value that
   * looks like a loss does so by chance, and a zero is a value like any other.
   */
  readonly redefined: readonly Column[];
  /** These were enums, and stored every unknown member as one of their own. */
  readonly formerEnums: readonly Column[];
}

/** The conditions of very many mutations would not fit into a query. */
const LONGEST_CONDITIONS = 20_000;

export const rulingOf = ({ recipe }: Portion, column: Column): string => aliasOf(recipe.table, column, 'ruling');

export const isAmong = (ruling: string, rulings: readonly Ruling[]): string =>
  `${ruling} IN (${rulings.map((one) => `'${one}'`).join(', ')})`;

/** SQL for whether an UPDATE on record may have set this column in the stored row. */
function wasUpdated(portion: Portion, judging: Judging, column: Column): string {
  const { recipe, mutations, batch } = portion;
  const { old } = pairValues(portion, judging);
  const steady = without(recipe.replayed, judging.differing).filter(
    ({ name }) => !mutations.retyped.includes(name) && !mutations.updates.some((update) => update.column === name),
  );
  const conditions = mutations.updates
    .filter((update) => update.column === column.name)
    .map(({ where, blocks, value }) => {
      // Its WHERE picks the same rows today only if no swap, and nothing else, has changed the values that it tests.
      const cameLater = batch.ids.every((id) => (blocks[id] ?? blocks[''] ?? 0) > batch.blocks.first);
      const isUsable =
        where &&
        cameLater &&
        isRepeatable(where, recipe.table) &&
        without(columnsIn(recipe.table, where), steady).length === 0;
      if (isUsable) return `ifNull(${substitute(where, recipe.table, old)}, 0) != 0`;
      // Whichever rows it picked, they still hold the constant that it set.
      const isConstant =
        value &&
        !mutations.retyped.includes(column.name) &&
        isRepeatable(value, recipe.table) &&
        columnsIn(recipe.table, value).length === 0;
      return isConstant ? isSame(old(column), castTo(value, column), column.type) : '1';
    });
  return conditions.includes('1') || conditions.join().length > LONGEST_CONDITIONS
    ? '1'
    : conditions.join(' OR ') || '0';
}

/** SQL for whether a DELETE on record removed the view's row, so that the stored one is somebody's replacement. */
function wasReinserted(portion: Portion, judging: Judging): string {
  const { recipe, mutations, batch } = portion;
  const { old, now } = pairValues(portion, judging);
  // A WHERE was written for the types of its day.
  const testable = recipe.replayed.filter(({ name }) => !mutations.retyped.includes(name));
  const conditions = mutations.deletions.flatMap(({ where, blocks, time }) => {
    const isHere = ['', ...batch.ids].some((id) => id in blocks);
    if (!where || !isHere || !isRepeatable(where, recipe.table)) return [];
    if (without(columnsIn(recipe.table, where), testable).length > 0) return [];
    const cameBefore = recipe.splitTime ? ` AND ${old(recipe.splitTime.column)} < ${atSecond(time)}` : '';
    return `ifNull((${substitute(where, recipe.table, now)})${cameBefore}, 0) != 0`;
  });
  // The newest are the likeliest to matter, where not all fit into a query.
  let room = LONGEST_CONDITIONS;
  const fitting = conditions.reverse().filter(({ length }) => {
    room -= length;
    return room >= 0;
  });
  return fitting.join(' OR ') || '0';
}

/** SQL for whether the value is one that the view puts in where a message gives none. */
function isStandIn({ recipe }: Portion, column: Column, values: Values): string {
  const tests = (recipe.standIns.get(column) ?? []).map((standIn) =>
    standIn.kind === 'constant'
      ? `toString(${values(column)}) = toString(${standIn.sql})`
      : `toDateTime(${values(column)}) = toDateTime(${values(standIn.column)})`,
  );
  return tests.length > 0 ? `ifNull(${tests.join(' OR ')}, 0)` : '0';
}

function isLoss(portion: Portion, judging: Judging, column: Column): string {
  const { old, now } = pairValues(portion, judging);
  const reading = portion.recipe.readings.get(column);
  if (!reading || judging.redefined.includes(column) || judging.blank.includes(column)) return '0';
  if (judging.formerEnums.includes(column)) return '1';
  return lossExplains(old(column), now(column), parseType(column.type), reading);
}

/** What a widened integer may have been before. A hash such as `sipHash64` gives another value for each. */
const FORMER_INTEGERS = ['UInt8', 'UInt16', 'UInt32'];

/** SQL for whether the stored value was computed from an input as it was, and the view's is from the rebuilt one. */
function followsInputs(portion: Portion, judging: Judging, column: Column): string {
  const { table, derivations } = portion.recipe;
  const sql = derivations.get(column) ?? '';
  const inputs = columnsIn(table, sql);
  const widened = inputs.filter(
    ({ name, type }) => portion.mutations.retyped.includes(name) && familyOf(parseType(type)) === 'integer',
  );
  if (widened.length === 0 && !inputs.some((input) => judging.differing.includes(input))) return '0';
  const { old, now } = pairValues(portion, judging);
  const result = resultValues(portion, judging);
  const holds = (value: string, values: Values): string =>
    isSame(value, castTo(substitute(sql, table, values), column), column.type);
  const narrowed =
    (type: string): Values =>
    (input) =>
      widened.includes(input) ? `to${type}(${old(input)})` : old(input);
  const pasts = [old, ...(widened.length > 0 && /hash/i.test(sql) ? FORMER_INTEGERS.map(narrowed) : [])];
  const wasComputed = pasts.map((values) => holds(old(column), values)).join(' OR ');
  return `(${wasComputed}) AND ${holds(now(column), (input) => castTo(result(input), input))}`;
}

/** SQL for whether the stored row of a ReplacingMergeTree is another version than the view's. */
function isOtherVersion(portion: Portion, judging: Judging): string {
  const { old, now } = pairValues(portion, judging);
  const { version, isDeleted } = portion.recipe.replacing ?? {};
  const marks = [version, isDeleted].flatMap((column) =>
    column && judging.differing.includes(column) && !portion.overwrite.includes(column.name)
      ? `${old(column)} != ${now(column)} AND NOT ${column === version ? isLoss(portion, judging, column) : 0}`
      : [],
  );
  return ['was_rewritten', ...marks].join(' OR ');
}

function rulingSql(portion: Portion, judging: Judging, column: Column, hasReinserted: boolean): string {
  const { table } = portion.recipe;
  const { old, now } = pairValues(portion, judging);
  const isUnset = (values: Values): string =>
    hasConstantDefault(column, table)
      ? `(${isBlankIn(column, values)} OR ${isSame(values(column), defaultOf(column, table, values), column.type)})`
      : isBlankIn(column, values);
  const zeroIsValue =
    judging.redefined.includes(column) &&
    (/^(U?Int|B?Float|Decimal|Bool|Enum)/.test(column.type) || hasConstantDefault(column, table));
  const wasStandIn = judging.redefined.includes(column) ? '0' : isStandIn(portion, column, old);
  // Beside a stand-in such as -1, a zero is a value.
  const isGiven = isNumeric(parseType(column.type)) ? `isNotNull(${now(column)})` : `NOT ${isBlankIn(column, now)}`;
  const rules: (readonly [condition: string, ruling: Ruling])[] = [
    [`NOT has_old OR NOT has_new OR ${isSame(old(column), now(column), column.type)}`, 'same'],
    [portion.overwrite.includes(column.name) ? '1' : '0', 'overwritten'],
    [wasUpdated(portion, judging, column), 'updated'],
    [portion.recipe.replacing ? 'is_other_version' : '0', 'superseded'],
    [hasReinserted && !judging.blank.includes(column) ? 'was_reinserted' : '0', 'reinserted'],
    [followsInputs(portion, judging, column), 'mended'],
    [wasStandIn === '0' ? '0' : `${wasStandIn} AND ${isGiven}`, 'filled'],
    [`${isUnset(old)} AND ${isBlankIn(column, now)}`, 'same'],
    [zeroIsValue ? '0' : isUnset(old), 'filled'],
    [isBlankIn(column, now), 'blanked'],
    [isStandIn(portion, column, now), 'blanked'],
    [isLoss(portion, judging, column), 'mended'],
  ];
  const cases = rules.flatMap(([condition, ruling]) => (condition === '0' ? [] : `${condition}, '${ruling}'`));
  return `multiIf(${cases.join(',\n        ')}, 'unexplained')`;
}

/** SQL for whether an unfed column of the stored row holds just its default. */
export const holdsDefault = ({ recipe }: Portion, old: Values, column: Column): string =>
  isSame(old(column), defaultOf(column, recipe.table, old), column.type);

/** SQL for each column's value in the rebuilt row. */
export function resultValues(portion: Portion, judging: Judging): Values {
  const { recipe, overwrite, mutations } = portion;
  const { old, now } = pairValues(portion, judging);
  const result: Values = (column) => {
    const isNamed = overwrite.includes(column.name);
    if (judging.differing.includes(column))
      return `if(NOT has_old OR ${isAmong(rulingOf(portion, column), TAKEN)}, ${now(column)}, ${old(column)})`;
    if (recipe.replayed.includes(column)) return old(column);
    if (recipe.volatile.includes(column)) return isNamed ? now(column) : `if(has_old, ${old(column)}, ${now(column)})`;
    // A default that is made from other columns follows them.
    const computed = defaultOf(column, recipe.table, (input) => castTo(result(input), input));
    const follows = mutations.updates.some((one) => one.column === column.name)
      ? '0'
      : holdsDefault(portion, old, column);
    return isNamed ? computed : `if(NOT has_old OR ${follows}, ${computed}, ${old(column)})`;
  };
  return result;
}

/**
 * The pairs, with the `rulingOf` each differing column and these flags:
 * - `is_lost`: the source does not give this stored row. `is_foreign`: its partner came from another message.
 * - `is_unsure`: it may have the wrong partner, and would then mix the values of two messages.
 */
export function judgedPairs(portion: Portion, judging: Judging): string {
  const { differing } = judging;
  const carried = differing.filter((one) => portion.recipe.carried.some(({ column }) => column === one));
  const inAny = (columns: readonly Column[], rulings: readonly Ruling[]): string =>
    columns.map((column) => isAmong(rulingOf(portion, column), rulings)).join(' OR ') || '0';
  const reinserted = wasReinserted(portion, judging);
  const items = [
    `${isOtherVersion(portion, judging)} AS is_other_version`,
    ...(reinserted === '0' ? [] : [`${reinserted} AS was_reinserted`]),
    ...differing.map(
      (column) => `${rulingSql(portion, judging, column, reinserted !== '0')} AS ${rulingOf(portion, column)}`,
    ),
  ];
  // Where a message gives several rows, one that contradicts the stored row may be another of them.
  const contradicts = inAny(without(differing, judging.redefined), ['unexplained']);
  const mayBeSibling = portion.recipe.isRowForRow
    ? ''
    : ` OR (${contradicts}) AND (${inAny(differing, ['filled', 'mended'])})`;
  return `SELECT *, NOT has_new AS is_lost, ${inAny(carried, ['superseded', 'blanked', 'unexplained'])} AS is_foreign,
    has_new AND (may_misplace OR (has_lookalikes OR ${isOutdated(judging)}) AND (${inAny(differing, WITHHELD)})${mayBeSibling}) AS is_unsure
FROM (
SELECT *, ${items.join(',\n    ')}
FROM (\n${pairsOf(portion, judging)}\n)
)`;
}

/** SQL for whether a pair gives a rebuilt row. */
export const isWritten = (judging: Judging): string => `(has_old AND NOT ${isOutdated(judging)} OR is_new)`;

/** A SELECT of the rebuilt rows, with every stored column. `stopIf` gives SQL that throws under a condition. */
export function rebuiltRows(portion: Portion, judging: Judging, stopIf: (condition: string) => string): string {
  const isUnsafe = `is_lost OR is_foreign OR is_unsure${portion.allowNewRows ? '' : ' OR is_new'}`;
  return `SELECT ${storedColumns(portion.recipe.table).map(resultValues(portion, judging)).join(',\n    ')}
FROM (\n${judgedPairs(portion, judging)}\n)
WHERE ${stopIf(isUnsafe)} + ${isWritten(judging)} > 0`;
}
