// A small number that is read as a time lands in 1970. That is right for a duration or a time of day, and wrong for a
// count of days, or where real times used to come. One message cannot tell which, so each gets an answer of its own at
// first, and a column that has some is asked again.
import { isTemporal } from '../../../sql/types.js';
import { perMessage } from '../../view/enclose.js';
import type { Read } from '../../view/reads.js';
import { type Answers, ask, countAnswering } from '../probes.js';
import type { Scan } from '../scan.js';
import { BLANK, FILLED } from './blanks.js';
import type { Answered, Check } from './checks.js';
import { hasSomething } from './parts.js';
import { DAY, secondsOf, VERDICT } from './verdict.js';

/** The number of a day from 2022 to a year from now. As seconds, those are about half an hour of the early morning. */
const RECENT_DAY = 'BETWEEN 18993 AND toUInt32(today()) + 366';

const isAnyNumber = ({ field }: Read, test: string): string =>
  `(${field.raws.map((raw) => `toFloat64OrZero(replaceAll(${raw}, '"', '')) ${test}`).join(' OR ') || '0'})`;

/** SQL for whether a number is stored as one of the first days of 1970. */
const landsIn = (read: Read, days: number): string =>
  `ifNull(${secondsOf(read.value, read.type)} BETWEEN 1e-9 AND ${days * DAY} AND ${isAnyNumber(read, '> 0')}, 0)`;

const landsIn1970 = (read: Read): string => landsIn(read, 365);

/** The verdict with another answer in the place of `kept`. It is spelled once, since it is long. */
const withKeptAs = (verdict: string, answer: string): string =>
  `[${answer}, ${VERDICT.lost}, ${VERDICT.mismatched}][toUInt8(${verdict}) + 1]`;

const UNDECIDED = 3;
const [DAY_NUMBER, OTHER_NUMBER] = [1, 2];

/** The verdict, with `UNDECIDED` for a number that is kept as a time of 1970. */
export const withSmallTimes = (verdict: string, read: Read): string =>
  isTemporal(read.type) ? withKeptAs(verdict, `${UNDECIDED} * ${landsIn1970(read)}`) : verdict;

async function settle(scan: Scan, check: Check & { kind: 'loss' }, read: Read, first: Answers): Promise<Answered> {
  const { output, ofOneValue: verdict = '0' } = check;
  const isSmall = landsIn1970(read);
  const each = (sql: string): string => perMessage(sql, read.enclosures);
  const sort = `((${verdict}) = ${VERDICT.kept} AND ${isSmall}) * if(${isAnyNumber(read, RECENT_DAY)}, ${DAY_NUMBER}, ${OTHER_NUMBER})`;
  const [[, sorts] = []] = await ask(scan, [{ sql: each(sort) }]);
  const [lost, others] = [countAnswering(first, VERDICT.lost), countAnswering(sorts, OTHER_NUMBER)];
  if (others === 0)
    return ask<Check>(scan, [{ ...check, isOfDayNumbers: lost === 0, sql: each(withKeptAs(verdict, isSmall)) }]);

  // Some microseconds since midnight have the size of an epoch in seconds.
  const lenient = others > lost ? `if(${landsIn(read, 1)}, ${VERDICT.kept}, ${verdict})` : verdict;
  const cause = 'it now gets small numbers, which it stores as times of 1970';
  const blank = `multiIf(${isSmall}, ${BLANK}, ${hasSomething(read.field.raws)}, ${FILLED}, 0)`;
  return ask<Check>(scan, [
    { ...check, sql: each(lenient) },
    { kind: 'blank', output, cause, isDesigned: true, sql: each(blank) },
  ]);
}

/** Counts day numbers as lost, and has other small numbers watched as a blank column is. */
export async function withSmallTimesSettled(scan: Scan, answered: Answered): Promise<Answered> {
  const settled: Answered[number][] = [];
  for (const [check, answers] of answered) {
    if (check.kind === 'loss' && check.read && answers.has(UNDECIDED))
      settled.push(...(await settle(scan, check, check.read, answers)));
    else settled.push([check, answers]);
  }
  return settled;
}
