// A count of days that is read as a time lands in the morning of 1 January 1970. So does a time of day or a duration,
// which people keep in such a column on purpose, and which only the other messages give away.
import { countOf, NO_MESSAGES } from '../../../model/tally.js';
import { familyOf } from '../../../sql/types.js';
import { perMessage } from '../../view/enclose.js';
import type { Read } from '../../view/reads.js';
import { type Answers, ask } from '../probes.js';
import type { Scan } from '../scan.js';
import type { Check } from './checks.js';
import { verdictOnRead } from './read-verdict.js';
import { DAY, VERDICT } from './verdict.js';

type Answered = readonly (readonly [Check, Answers])[];

/** The days from 2015 to 2040. As seconds, they are the two and a half hours before seven. */
const [FIRST_DAY, LAST_DAY] = [16_436, 25_567];
const [DAY_NUMBER, OTHER_NUMBER] = [1, 2];

/** SQL for which sort of number a read stores as a time of the first day, or else 0. */
function sortOf({ field: { raws }, type, value }: Read): string | null {
  if (familyOf(type) !== 'time' || raws.length === 0) return null;
  const isDay = raws.map((raw) => `toUInt32OrZero(replaceAll(${raw}, '"', '')) BETWEEN ${FIRST_DAY} AND ${LAST_DAY}`);
  const isFirstDay = `ifNull(toFloat64(${value}) > 0 AND toFloat64(${value}) < ${DAY}, 0)`;
  return `multiIf(NOT ${isFirstDay}, 0, ${isDay.join(' OR ')}, ${DAY_NUMBER}, ${OTHER_NUMBER})`;
}

/** The verdict, with a day number that is stored as seconds counted as lost. */
export function withDayNumbers(verdict: string, read: Read): string {
  const sort = sortOf(read);
  return sort ? `greatest(${verdict}, ${VERDICT.lost} * (${sort} = ${DAY_NUMBER}))` : verdict;
}

/** Asks again where a loss may be no more than the early hours among times of day. */
export async function withoutTimesOfDay(scan: Scan, answered: Answered): Promise<Answered> {
  const suspects = answered.flatMap(([check, answers]) => {
    const read = check.kind === 'loss' && answers.has(VERDICT.lost) ? check.read : null;
    const sort = read && sortOf(read);
    return read && sort ? { check, read, sql: perMessage(sort, read.enclosures) } : [];
  });
  const count = (answers: Answers, sort: number): number => countOf(answers.get(sort) ?? NO_MESSAGES);
  const excused = (await ask(scan, suspects))
    .filter(([, sorts]) => count(sorts, DAY_NUMBER) > 0 && count(sorts, OTHER_NUMBER) > count(sorts, DAY_NUMBER))
    .map(([{ check, read }]) => ({
      check,
      example: check.example,
      sql: `least(${check.sql}, ${perMessage(verdictOnRead(read) ?? '0', read.enclosures)})`,
    }));
  const fresh = new Map((await ask(scan, excused)).map(([{ check }, answers]) => [check, answers]));
  return answered.map(([check, answers]) => [check, fresh.get(check) ?? answers]);
}
