// A small number that is read as a time lands in 1970. That is right for a duration or a time of day, and wrong for a
// count of days, or where real times used to come. One message cannot tell which, so each is first counted as lost, and
// only a column that has some is asked again.
import { countOf, NO_MESSAGES } from '../../../model/tally.js';
import { isTemporal } from '../../../sql/types.js';
import { perMessage } from '../../view/enclose.js';
import type { Read } from '../../view/reads.js';
import { type Answers, ask } from '../probes.js';
import type { Scan } from '../scan.js';
import { BLANK, FILLED } from './blanks.js';
import type { Answered, Check } from './checks.js';
import { hasSomething } from './parts.js';
import { verdictOnRead } from './read-verdict.js';
import { DAY, secondsOf, VERDICT } from './verdict.js';

/** The number of a day from 2022 to a year from now. As seconds, those are about half an hour of the early morning. */
const RECENT_DAY = 'BETWEEN 18993 AND toUInt32(today()) + 366';

const isAnyNumber = ({ field }: Read, test: string): string =>
  `(${field.raws.map((raw) => `toFloat64OrZero(replaceAll(${raw}, '"', '')) ${test}`).join(' OR ') || '0'})`;

/** SQL for whether a number is stored as one of the first days of 1970. */
const landsIn = (read: Read, days: number): string =>
  `ifNull(${secondsOf(read.value, read.type)} BETWEEN 1e-9 AND ${days * DAY} AND ${isAnyNumber(read, '> 0')}, 0)`;

const landsIn1970 = (read: Read): string => landsIn(read, 365);

/** The verdict, with any number that lands in 1970 counted as lost. */
export const withSmallTimes = (verdict: string, read: Read): string =>
  isTemporal(read.type) ? `greatest(${verdict}, ${VERDICT.lost} * ${landsIn1970(read)})` : verdict;

const count = (answers: Answers | undefined, answer: number): number => countOf(answers?.get(answer) ?? NO_MESSAGES);

async function settle(scan: Scan, check: Check & { kind: 'loss' }, read: Read, first: Answers): Promise<Answered> {
  const { output, example } = check;
  const [verdict, isSmall] = [verdictOnRead(read) ?? '0', landsIn1970(read)];
  const each = (sql: string): string => perMessage(sql, read.enclosures);
  // These can only lower a verdict, which may have been asked with more lenience.
  const lowered = (sql: string) => ({ example, sql: `least(${check.sql}, ${each(sql)})` });
  const cause = 'it now gets small numbers, which it stores as times of 1970';
  const blank = each(`multiIf(${isSmall}, ${BLANK}, ${hasSomething(read.field.raws)}, ${FILLED}, 0)`);
  const [[, blanks] = [], [, others] = [], [, alone] = [], [, later] = []] = await ask(scan, [
    { sql: blank },
    { sql: each(`${isSmall} AND (${verdict}) = ${VERDICT.kept} AND NOT ${isAnyNumber(read, RECENT_DAY)}`) },
    lowered(verdict),
    lowered(`if(${landsIn(read, 1)}, ${VERDICT.kept}, ${verdict})`),
  ]);
  const [lost, small] = [count(alone, VERDICT.lost), count(others, 1)];
  if (!blanks || !alone || !later || lost === count(first, VERDICT.lost)) return [[check, first]];
  if (small === 0) return [[{ ...check, isOfDayNumbers: lost === 0 }, first]];
  // Some microseconds since midnight have the size of an epoch in seconds.
  const losses = small > lost ? later : alone;
  return [
    [check, losses],
    [{ kind: 'blank', output, cause, isDesigned: true, sql: blank }, blanks],
  ];
}

/** Keeps as lost the day numbers, and has other small numbers watched as a blank column is. */
export async function withSmallTimesSettled(scan: Scan, answered: Answered): Promise<Answered> {
  const settled: Answered[number][] = [];
  for (const [check, answers] of answered) {
    if (check.kind === 'loss' && check.read && isTemporal(check.read.type) && answers.has(VERDICT.lost))
      settled.push(...(await settle(scan, check, check.read, answers)));
    else settled.push([check, answers]);
  }
  return settled;
}
