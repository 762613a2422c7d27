// The view, run again on some rows of its source.
import { hashOf, messageKey, RETRY_SECONDS, typedColumn } from '../check/measure/rows/same-row.js';
import { locatorOf } from '../messages/source-table.js';
import type { Flow } from '../model/flow.js';
import { type Column, findColumn } from '../model/table.js';
import type { Query, Select } from '../sql/ast.js';
import { applyEdits, type Edit } from '../sql/edit.js';
import { parseQuery } from '../sql/parse.js';
import { quoteName, quoteTable } from '../sql/quote.js';
import { innerQuery, replaceSource } from '../sql/source.js';
import { tokenize } from '../sql/tokens.js';
import { isNullable, parseType } from '../sql/types.js';
import { castTo } from './columns.js';
import { atSecond, isInPartitions, type Period, type Portion } from './job.js';
import type { Recipe } from './recipe.js';

/** A tuple that goes through the view with each row, and says which row of the source it came from. */
const TAG = '_drift_origin';
export const ORIGIN = { loaded: `${TAG}.1`, offset: `${TAG}.2`, message: `${TAG}.3`, copy: `${TAG}.4` };

export type Condition = string | null | undefined | false;

const allOf = (conditions: readonly Condition[]): string => conditions.filter(Boolean).join(' AND ');

export const where = (...conditions: readonly Condition[]): string =>
  allOf(conditions) && `\nWHERE ${allOf(conditions)}`;

/** A row with no time counts as recent. */
export function within(
  { from, before }: Period,
  time: Column | undefined,
  sql = time && quoteName(time.name),
): Condition[] {
  if (!time) return [];
  const orNull = !before && isNullable(parseType(time.type)) ? ` OR isNull(${sql})` : '';
  return [from && `(${sql} >= ${from}${orNull})`, before && `${sql} < ${before}`];
}

/** Lets the source's index skip what was loaded more than `margin` seconds before or after the partition's rows. */
function nearPartition({ recipe: { loadTime }, batch: { loaded } }: Portion, margin: number): Condition {
  if (!loadTime || !loaded) return null;
  const [name, { first, last, asOf }] = [quoteName(loadTime.name), loaded];
  const between = `${name} >= ${atSecond(first - margin)} AND ${name} < ${atSecond(last + 1 + margin)}`;
  return `(${between} OR ${within({ from: atSecond(asOf - margin) }, loadTime)[0]})`;
}

/** Conditions on the source that the portion's messages meet. */
export function isAmongSource(portion: Portion): Condition[] {
  const { splitTime: split, flow } = portion.recipe;
  if (!split) return [nearPartition(portion, 0)];
  const from = quoteName(split.from);
  const time = findColumn(flow.source, split.from)?.type === split.column.type ? from : castTo(from, split.column);
  return [nearPartition(portion, 0), ...within(portion.period, split.column, time)];
}

/** Those of these columns that the view's SELECT names. */
export function mentioned<One extends Pick<Column, 'name'>>(
  { mapping }: Pick<Flow, 'mapping'>,
  columns: readonly One[],
): One[] {
  const words = new Set(tokenize(mapping.select).map(({ value }) => value));
  return columns.filter(({ name }) => words.has(name));
}

/** A topic that is created again repeats its offsets, so here the text of the message counts too. */
function messageHash({ flow: { source }, loadTime }: Recipe): string {
  const texts = source.columns.filter(({ type, defaultKind }) => !defaultKind && /String|JSON/.test(type));
  return hashOf([...new Set([...messageKey(source, loadTime), ...texts])].map(typedColumn));
}

const loadTimeSql = ({ loadTime }: Recipe): string => (loadTime ? quoteName(loadTime.name) : '0');

/** A SELECT of the source's rows. An `origin` of `place` is the load time and the offset, and reads no message. */
export function replaySource(
  recipe: Recipe,
  conditions: readonly Condition[],
  origin: 'place' | 'copy' | null,
): string {
  const { source } = recipe.flow;
  // `*` leaves out the columns that the source computes.
  const computed = mentioned(recipe.flow, source.columns).filter(
    ({ defaultKind }) => defaultKind === 'MATERIALIZED' || defaultKind === 'ALIAS',
  );
  const offset = locatorOf(source)?.offset;
  const copy = source.engine.endsWith('MergeTree') ? 'cityHash64(_part, _part_offset)' : 'rowNumberInAllBlocks()';
  const parts = [
    loadTimeSql(recipe),
    offset ? quoteName(offset) : 0,
    ...(origin === 'copy' ? [messageHash(recipe), copy] : []),
  ];
  const items = [
    '*',
    ...computed.map(({ name }) => quoteName(name)),
    ...(origin ? [`(${parts.join(', ')}) AS ${TAG}`] : []),
  ];
  return `SELECT ${items.join(', ')} FROM ${quoteTable(source)}${where(...conditions)}`;
}

/** Adds the tag to the items of every SELECT between the source and the view's output. */
function passTag(query: Query, outer: readonly Select[] = []): Edit[] {
  return query.flatMap((select) => {
    const inner = innerQuery(select, outer);
    const end = select.items.at(-1)?.end ?? select.end;
    const hasStar = select.items.some((item) => item.kind === 'star' && item.pattern === null);
    const below = inner ? passTag(inner, [select, ...outer, query[0]]) : [];
    return hasStar ? below : [...below, { start: end, end, text: `, ${TAG}` }];
  });
}

/** The view's SELECT in brackets, reading the SELECT `source` in place of its own source. */
export function replay({ mapping: { select } }: Pick<Flow, 'mapping'>, source: string, hasOrigin: boolean): string {
  const edits = new Map(hasOrigin ? passTag(parseQuery(select)).map((edit) => [edit.start, edit]) : []);
  return `(\n${replaceSource(applyEdits(select, [...edits.values()]), `(${source})`)}\n)`;
}

/** A SELECT of the copies, as message and load time, that have a later copy or one that is stored outside the portion. */
function accountedElsewhere(portion: Portion): string {
  const { recipe, batch, period } = portion;
  const { flow, table, carried, splitTime } = recipe;
  const [source, message] = [quoteTable(flow.source), messageHash(recipe)];
  const ofPortion = `${message} IN (SELECT ${message} FROM ${source}${where(...isAmongSource(portion))})`;
  const copies = `FROM ${source}${where(nearPartition(portion, RETRY_SECONDS), ofPortion)}`;
  const given = hashOf(
    carried.map(({ column, from }) => ({ sql: castTo(quoteName(from), column), type: column.type })),
  );
  const stored = hashOf(carried.map(({ column }) => typedColumn(column)));
  const isHere = allOf([isInPartitions(batch.ids), ...within(period, splitTime?.column)]);
  const isStoredElsewhere =
    carried.length === 0
      ? '0'
      : `${given} IN (SELECT ${stored} FROM ${quoteTable(table)} WHERE NOT (${isHere}) AND ${stored} IN (SELECT ${given} ${copies}))`;
  return `SELECT _drift_message, arrayJoin(arrayFilter(t -> t < arrayMax(_drift_loads) OR arrayExists(s -> s != t, _drift_stored), _drift_loads))
FROM (
SELECT ${message} AS _drift_message, groupArray(${loadTimeSql(recipe)}) AS _drift_loads,
    groupArrayIf(${loadTimeSql(recipe)}, ${isStoredElsewhere}) AS _drift_stored
${copies}
GROUP BY _drift_message HAVING count() > 1
)`;
}

/** For each replayed row: its message, which copy it is (1 is the latest), and whether another portion answers for it. */
export const copyItems = (portion: Portion, looksAround: boolean): string[] => [
  `${ORIGIN.message} AS _drift_message`,
  `dense_rank() OVER (PARTITION BY ${ORIGIN.message} ORDER BY ${ORIGIN.loaded} DESC, ${ORIGIN.copy}) AS _drift_copy`,
  `${looksAround ? `(${ORIGIN.message}, ${ORIGIN.loaded}) IN (\n${accountedElsewhere(portion)}\n)` : 0} AS _drift_elsewhere`,
];
