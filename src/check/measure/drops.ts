// Tells a value that stops coming from one that was always optional. docs/rules.md has the thresholds.
import { countOf, filterTally, NO_MESSAGES, seriesOf, type Tally } from '../../model/tally.js';
import type { Coverage } from './history.js';
import { CHANCE } from './paths/renames.js';

/** The messages that could have had a value, and those among them that lack it. */
export interface Gaps {
  readonly expected: Tally;
  readonly missing: Tally;
  /** The same for a sample of the messages from before the window, where there are any. */
  readonly older?: (Pick<Gaps, 'expected' | 'missing'> & Coverage) | undefined;
}

/** What chance would give this seldom is no finding yet, but is not called verified either. */
export const SUSPICIOUS = 1e-4;

const LEAST_BEFORE = 100;
/** Nearly all messages have a value that at most this share lacks. */
const RARELY = 0.05;
const CLEARLY_MORE = 5;
const COMMON = 0.1;
/** How many values must have failed to come before a common one counts as gone. */
const LEAST_OVERDUE = 50;
/** From so many, it is at least in doubt. */
const LEAST_DUE = 5;
/** A sample of older messages can miss gaps that are rarer than this. */
const LEAST_SHARE = 0.01;

/** The counts of one period, or of several. */
interface Counts {
  readonly all: number;
  readonly missing: number;
  /** Where its messages count for fewer separate looks than there are of them. */
  readonly looks?: number | undefined;
}

const shareOf = ({ all, missing }: Counts): number => (all > 0 ? missing / all : 0);

const total = (periods: readonly Counts[]): Counts => ({
  all: periods.reduce((sum, { all }) => sum + all, 0),
  missing: periods.reduce((sum, { missing }) => sum + missing, 0),
});

function periodsOf({ expected, missing }: Gaps): Counts[] {
  const gaps = seriesOf(missing);
  return seriesOf(expected).map((all, index) => ({ all, missing: Math.min(all, gaps[index] ?? 0) }));
}

/** The periods before the window, from when the value was first sent. */
function olderPeriodsOf({ older }: Gaps): Counts[] {
  const periods = (older ? periodsOf(older) : [])
    .map((counts, index) => ({ ...counts, looks: older?.looks[index] }))
    .filter(({ all }) => all > 0);
  const first = periods.findIndex(({ all, missing }) => missing < all);
  // The period in which it began also has messages from before that.
  return first < 0 ? [] : periods.slice(first > 0 && first < periods.length - 1 ? first + 1 : first);
}

function logLikelihood({ all, missing }: Counts): number {
  const term = (count: number): number => (count > 0 ? count * Math.log(count / all) : 0);
  return term(missing) + term(all - missing);
}

/** The logarithm of how much likelier two different shares make these counts than one share does. */
export const contrast = (one: Counts, other: Counts): number =>
  logLikelihood(one) + logLikelihood(other) - logLikelihood(total([one, other]));

const isBeyondChance = (one: Counts, other: Counts): boolean => contrast(one, other) > -Math.log(CHANCE);

/** Whether these periods would have shown what makes up such a share of the messages, even if it comes in bursts. */
export function wouldHaveShown(share: number, periods: readonly Pick<Counts, 'all' | 'looks'>[]): boolean {
  return (1 - share) ** periods.reduce((sum, { all, looks = all }) => sum + Math.min(all, looks), 0) < SUSPICIOUS;
}

/** The messages in the periods before the first gap. */
function unbrokenRun(periods: readonly Counts[]): number {
  const firstGap = periods.findIndex(({ missing }) => missing > 0);
  return total(periods.slice(0, Math.max(0, firstGap))).all;
}

/** Whether the gaps all come after a run of messages that is too long for chance. */
function beganLate(periods: readonly Counts[]): boolean {
  const [unbroken, whole] = [unbrokenRun(periods), total(periods)];
  return unbroken >= LEAST_BEFORE && (1 - unbroken / whole.all) ** whole.missing < CHANCE;
}

/** How often the value came back after a period in which it was clearly scarcer. */
function comebacksIn(periods: readonly Counts[]): number {
  let [count, isScarce] = [0, false];
  const peak = Math.max(...periods.filter(({ missing }) => missing >= 10).map(shareOf), 4 * RARELY);
  for (const period of periods.filter(({ all }) => all >= 10)) {
    if (shareOf(period) >= peak / 2) isScarce = true;
    else if (isScarce && shareOf(period) <= RARELY) [count, isScarce] = [count + 1, false];
  }
  return count;
}

/** The periods in which a value that nearly all messages had before is missing from clearly more. */
function sharpestRise(periods: readonly Counts[], leastShare: number): readonly [from: number, to: number] | null {
  let [best, sharpest]: [readonly [number, number] | null, number] = [null, -Math.log(CHANCE)];
  for (let from = 1; from < periods.length; from++) {
    const before = total(periods.slice(0, from));
    if (before.all < LEAST_BEFORE || shareOf(before) > RARELY) continue;
    for (let to = from + 1; to <= periods.length; to++) {
      const during = total(periods.slice(from, to));
      const isClear = shareOf(during) >= Math.max(leastShare, CLEARLY_MORE * shareOf(before));
      if (isClear && contrast(before, during) > sharpest) [best, sharpest] = [[from, to], contrast(before, during)];
    }
  }
  return best;
}

/** How often the value was in no message of a period in which it was due, and then came again. */
function absencesIn(periods: readonly Counts[]): number {
  const before = periods.slice(0, periods.findLastIndex(({ all, missing }) => missing < all) + 1);
  const usual = 1 - shareOf(total(before));
  const isAbsent = before.map(({ all, missing }) => missing === all && usual * all >= 10);
  return isAbsent.filter((absent, period) => absent && !isAbsent[period - 1]).length;
}

/** The period from which a common value is in no message, if it has never stayed away before. */
function goneSince(periods: readonly Counts[], leastBefore = LEAST_BEFORE): number | null {
  const from = periods.findLastIndex(({ all, missing }) => missing < all) + 1;
  const [before, since] = [total(periods.slice(0, from)), total(periods.slice(from))];
  const usual = 1 - shareOf(before);
  const isGone = before.all >= leastBefore && usual >= COMMON && usual * since.all >= LEAST_OVERDUE;
  return isGone && absencesIn(periods) === 0 && isBeyondChance(before, since) ? from : null;
}

/** Whether the window's gaps last, and there was a time before when nearly all messages had the value. */
function roseSince(older: readonly Counts[], periods: readonly Counts[], isDesigned: boolean): boolean {
  const firstGap = periods.findIndex(({ missing }) => missing > 0);
  const during = periods.slice(firstGap).filter(({ all }) => all > 0);
  const since = total(during);
  // The sample may have missed a job that runs for a part of each day.
  const spared = total(during.filter(({ all, missing }) => missing === 0 && all * shareOf(since) >= 5));
  if (spared.all > since.all / 4) return false;
  const earlier = [...older, ...periods.slice(0, firstGap)];
  return earlier.some((_, index) => {
    const run = earlier.slice(0, index + 1);
    const before = total(run);
    const least = isDesigned && before.missing > 0 ? 1 - RARELY : Math.max(LEAST_SHARE, CLEARLY_MORE * shareOf(before));
    return (
      before.all >= LEAST_BEFORE &&
      shareOf(before) <= RARELY &&
      shareOf(since) >= least &&
      wouldHaveShown(shareOf(since), run) &&
      isBeyondChance(before, since)
    );
  });
}

/** Whether the older messages show a drop that the window is too late or too short for. */
function droppedBefore(gaps: Gaps, isDesigned: boolean): boolean {
  const [older, periods] = [olderPeriodsOf(gaps), periodsOf(gaps)];
  const all = [...older, ...periods];
  if (older.length === 0) return false;
  if (comebacksIn(all) >= 2) return gaps.older?.isWhole === true && total(older).missing === 0 && beganLate(all);
  return roseSince(older, periods, isDesigned) || (!isDesigned && goneSince(all, LEAST_BEFORE / 5) !== null);
}

/** The messages that lack a value since it dropped inside the window. */
export function droppedInWindow(gaps: Gaps, isDesigned = false): Tally {
  const { missing } = gaps;
  const [older, periods] = [olderPeriodsOf(gaps), periodsOf(gaps)];
  if (comebacksIn(periods) >= 2 || comebacksIn(older) >= 2) return NO_MESSAGES;
  if (beganLate(periods)) return missing;
  const gone = isDesigned || absencesIn([...older, ...periods]) > 0 ? null : goneSince(periods);
  const range = sharpestRise(periods, isDesigned ? 1 - RARELY : 0) ?? (gone === null ? null : [gone, periods.length]);
  if (!range) return NO_MESSAGES;
  // A change seldom falls on the edge of a period, so a neighbour that has more gaps than usual belongs to it.
  const [from = 0, to = 0] = range;
  const usual = shareOf(total(periods.slice(0, Math.max(1, from - 1))));
  const isRaised = (period: number): boolean =>
    (period >= to || period === from - 1) && shareOf(total(periods.slice(period, period + 1))) > 2 * usual;
  return filterTally(missing, ({ period }) => (period >= from && period < to) || isRaised(period));
}

/**
 * The messages that lack a value since it dropped; none where it did not. Where a blank `isDesigned`, as the ELSE of a
 * CASE is, only the first blanks count, or a turn of nearly all messages.
 */
export function droppedIn(gaps: Gaps, { isDesigned = false } = {}): Tally {
  if (countOf(gaps.missing) === 0) return NO_MESSAGES;
  const inWindow = droppedInWindow(gaps, isDesigned);
  return countOf(inWindow) === 0 && droppedBefore(gaps, isDesigned) ? gaps.missing : inWindow;
}

/** Whether the older messages are too few to say how many of the window's would have the value, or some were due. */
function mayBeDue({ older, expected }: Gaps): boolean {
  const before = total(older ? periodsOf(older) : []);
  return before.all < LEAST_BEFORE || (1 - shareOf(before)) * countOf(expected) >= LEAST_DUE;
}

/**
 * Whether a value is in no message, has begun to be missing, or has all but gone for a while. An optional one may get
 * rarer, and may keep hours of its own.
 */
export function isUnsteady(gaps: Gaps): boolean {
  const [older, periods] = [olderPeriodsOf(gaps), periodsOf(gaps)];
  const { all, missing } = total(periods);
  if (missing === 0 || missing === all) return missing > 0 && mayBeDue(gaps);
  const series = [...older, ...periods];
  const keepsHours = absencesIn(older) >= 2;
  return periods.some((_, from) => {
    const earlier = [series.slice(0, older.length + from), older.slice(0, 1)].map(total);
    return periods.slice(from).some((_, length) => {
      const during = total(periods.slice(from, from + length + 1));
      return earlier.some((before) => {
        const hasFaded = !keepsHours && 1 - shareOf(during) <= (1 - shareOf(before)) / 10;
        const hasBegun = shareOf(before) <= RARELY && shareOf(during) > CLEARLY_MORE * shareOf(before);
        // The best of so many comparisons is more often a fluke than one would be.
        return (hasFaded || hasBegun) && contrast(before, during) > -Math.log(SUSPICIOUS / 10);
      });
    });
  });
}

/** Whether the first messages, of the older ones or else of the window, all have the value. */
export function startsWhole(gaps: Gaps): boolean {
  const periods = [...(gaps.older ? periodsOf(gaps.older) : []), ...periodsOf(gaps)];
  return unbrokenRun(periods) >= LEAST_BEFORE;
}
