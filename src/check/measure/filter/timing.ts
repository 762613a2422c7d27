// Tells a change in the producer from chance and from the ordinary ups and downs of a topic. A series is a count for
// each step of the window.
import { contrast, SUSPICIOUS } from '../drops.js';
import { CHANCE } from '../paths/renames.js';

export type Series = readonly number[];

/** A sort that was rarer than this among its like was a stray, and not one that the view left out on purpose. */
const STRAY_SHARE = 0.01;
/** A sort has ended once it comes at less than this share of its usual rate. */
const ENDED_RATE = 0.05;

/** Where so many messages were due, it is no chance that none came. */
export const MISSED = 10;

export const sumOf = (series: Series, from = 0, to?: number): number =>
  series.slice(from, to).reduce((sum, count) => sum + count, 0);

export const addSeries = ([first = [], ...rest]: readonly Series[]): Series =>
  first.map((count, step) => rest.reduce((sum, other) => sum + (other[step] ?? 0), count));

/** By how much two shares of `whole`, before and from `step`, explain `part` better than one does. */
function evidenceOfSplit(part: Series, whole: Series, step: number): number {
  const countsIn = (from: number, to?: number) => ({ all: sumOf(whole, from, to), missing: sumOf(part, from, to) });
  return contrast(countsIn(0, step), countsIn(step));
}

const isBeyondChance = (evidence: number): boolean => evidence > -Math.log(CHANCE);

const shareIn = (part: Series, whole: Series, from: number, to?: number): number =>
  sumOf(part, from, to) / sumOf(whole, from, to);

/** The step at which the share of `part` among it and `others` went up, if it did beyond chance. `hasDoubled` is of its odds. */
export function riseOf(
  part: Series,
  others: Series,
): { step: number; wasStray: boolean; hasDoubled: boolean } | undefined {
  const whole = addSeries([part, others]);
  const rises = [...part.keys()]
    .filter((step) => (part[step] ?? 0) > 0 && shareIn(part, whole, step) > shareIn(part, whole, 0, step))
    .map((step) => ({ step, evidence: evidenceOfSplit(part, whole, step) }))
    .filter(({ evidence }) => isBeyondChance(evidence))
    .sort((left, right) => right.evidence - left.evidence)
    .map(({ step }) => {
      const [before, since] = [shareIn(part, whole, 0, step), shareIn(part, whole, step)];
      const hasDoubled = since * (1 - before) >= 2 * before * (1 - since);
      return { step, wasStray: before <= STRAY_SHARE && 10 * before < since, hasDoubled };
    });
  // A gradual rollout is at its steepest long after it began.
  return rises.find(({ wasStray }) => wasStray) ?? rises[0];
}

/** Whether the first of `part` comes later among `all` than chance would have it, but for a suspicious fluke. */
export const comesLate = (part: Series, all: Series): boolean =>
  (sumOf(all, part.findIndex(Boolean)) / sumOf(all)) ** sumOf(part) < SUSPICIOUS;

/** Messages a step, over the steps in which the topic had any. */
function rateOf(series: Series, all: Series, from: number, to?: number): number {
  return sumOf(series, from, to) / Math.max(1, all.slice(from, to).filter(Boolean).length);
}

/** Whether `fresh` came at the cost of `old`, as against on top of it. */
export function displaces(fresh: Series, old: Series, all: Series, step: number): boolean {
  const end = fresh.findLastIndex(Boolean) + 1;
  return rateOf(old, all, step, end) <= rateOf(old, all, 0, step) - rateOf(fresh, all, step, end) / 2;
}

/** Whether `old` ended as `fresh` began, and neither was there at the other end of the window. */
export function succeeds(fresh: Series, old: Series, all: Series): boolean {
  const begin = fresh.findIndex(Boolean);
  const usual = rateOf(old, all, 0, begin);
  const end = old.findLastIndex((count) => count > ENDED_RATE * usual) + 1;
  if (usual === 0 || sumOf(fresh, end) === 0) return false;
  if (!isBeyondChance(evidenceOfSplit(fresh, all, begin)) || !isBeyondChance(evidenceOfSplit(old, all, end)))
    return false;
  // After a gap, few of the old sort may have been due in it. In an overlap, a rollout keeps the sum of the two level.
  if (end <= begin + 1) return sumOf(all, end, begin) * shareIn(old, all, 0, end) < MISSED;
  return displaces(fresh.slice(0, end), old, all, begin);
}

/** Whether `part` has never stayed away for long enough to be missed, and then come back. */
export function hasStayed(part: Series, all: Series): boolean {
  const [begin, end] = [part.findIndex(Boolean), part.findLastIndex(Boolean) + 1];
  const share = shareIn(part, all, begin, end);
  let overdue = 0;
  for (let step = begin; step < end; step++) {
    overdue = part[step] ? 0 : overdue + share * (all[step] ?? 0);
    if (overdue >= MISSED) return false;
  }
  return true;
}
