// Forms and CSV exports write "no value" as an empty string. A number or a time that is NULL for it has lost nothing,
// unless the empty strings have taken the place of values.
import { familyOf, isNullable } from '../../../sql/types.js';
import { perMessage } from '../../view/enclose.js';
import type { Read } from '../../view/reads.js';
import { type Answers, ask, countAnswering } from '../probes.js';
import type { Scan } from '../scan.js';
import { BLANK, FILLED } from './blanks.js';
import type { Answered, Check } from './checks.js';
import { verdictOnRead } from './read-verdict.js';
import { VERDICT } from './verdict.js';

const givesNull = ({ type, field }: Read): boolean =>
  isNullable(type) &&
  familyOf(type) !== 'string' &&
  field.whenMissing === 'null' &&
  !field.blanks.includes('') &&
  field.origins.every(({ extraction }) => extraction);

/** The check once more with empty strings taken for blanks, and those that count the blanks. */
function followUps(check: Check): Check[] {
  if (check.kind !== 'loss' || !check.read || !givesNull(check.read)) return [];
  const { read, output } = check;
  const { field, enclosures } = read;
  const verdict = verdictOnRead({ ...read, field: { ...field, blanks: [...field.blanks, ''] } });
  const allIn = (texts: string): string => field.raws.map((raw) => `${raw} IN (${texts})`).join(' AND ');
  const blank = `if(${allIn(`'', 'null', '""'`)}, ${BLANK}, ${FILLED})`;
  const cause = 'those messages have an empty string in its place';
  return [
    // It can only lower a verdict, which may have been asked with more lenience than this.
    { ...check, sql: `least(${check.sql}, ${perMessage(verdict ?? '0', enclosures)})` },
    { kind: 'blank', output, cause, isDesigned: false, sql: perMessage(blank, enclosures) },
  ];
}

/** Asks again where a mismatch may be no more than empty strings. */
export async function withoutEmptyText(scan: Scan, answered: Answered): Promise<Answered> {
  const suspects = answered.flatMap(([check, answers]) =>
    answers.has(VERDICT.mismatched) ? [{ check, answers, again: followUps(check) }] : [],
  );
  const fresh = new Map(
    await ask(
      scan,
      suspects.flatMap(({ again }) => again),
    ),
  );
  const replaced = new Map<Check, Answered>();
  for (const { check, answers, again } of suspects) {
    const [loss, blank] = again.map((one) => [one, fresh.get(one) ?? new Map()] as const);
    const mismatches = (some: Answers): number => countAnswering(some, VERDICT.mismatched);
    if (loss && blank && mismatches(loss[1]) < mismatches(answers)) replaced.set(check, [[check, loss[1]], blank]);
  }
  return answered.flatMap((one) => replaced.get(one[0]) ?? [one]);
}
