// A producer may begin to leave out its zeros, as Go's `omitempty` and Protobuf's JSON do. A column that stores a missing
// value as zero then holds just what it did.
import { isWildcard } from '../../../model/path.js';
import { addTallies, countOf, NO_MESSAGES, seriesOf, type Tally } from '../../../model/tally.js';
import { isNullable } from '../../../sql/types.js';
import { perMessage } from '../../view/enclose.js';
import { contrast, droppedIn, SUSPICIOUS } from '../drops.js';
import { BLANK, FILLED } from '../loss/blanks.js';
import { type Answers, ask } from '../probes.js';
import type { Scan } from '../scan.js';
import type { Presence } from './presence.js';

/** The answer for a message that spells out a zero. */
const ZERO = 3;
/** The other values may get this much scarcer, as they do in the course of a day. */
const STEADY = 0.8;

const storesZero = ({ read: { field, type }, paths }: Presence): boolean =>
  paths.length === 1 &&
  !paths[0].some(isWildcard) &&
  field.raws.length === 1 &&
  !field.isJson &&
  !isNullable(field.type) &&
  (type.kind !== 'scalar' || field.whenMissing === 'zero');

/** Whether the zeros have ended, while the other values go on as before. */
function zerosGaveWay(eras: readonly Answers[]): boolean {
  const series = (answer: number): number[] => eras.flatMap((era) => seriesOf(era.get(answer) ?? NO_MESSAGES));
  const [zeros, values, gaps] = [series(ZERO), series(FILLED), series(BLANK)];
  const sum = (counts: readonly number[], from: number, to?: number): number =>
    counts.slice(from, to).reduce((total, count) => total + count, 0);
  const among = (counts: readonly number[], from: number, to?: number): { all: number; missing: number } => ({
    all: sum(zeros, from, to) + sum(values, from, to) + sum(gaps, from, to),
    missing: sum(counts, from, to),
  });
  const [start, end] = [gaps.findIndex(Boolean), zeros.findLastIndex(Boolean) + 1];
  const [before, since] = [among(values, 0, start), among(values, start)];
  const haveEnded = contrast(among(zeros, 0, end), among(zeros, end)) > -Math.log(SUSPICIOUS);
  return haveEnded && sum(values, end) > 0 && since.missing * before.all >= STEADY * before.missing * since.all;
}

/** Where a path seems to have dropped, it excuses the messages that lack it if they only leave out a zero. */
export async function withOmittedZeros(scan: Scan, older: Scan | undefined, presence: Presence): Promise<Presence> {
  if (!storesZero(presence) || countOf(droppedIn(presence)) === 0) return presence;
  const { field, enclosures } = presence.read;
  const isZero = perMessage(`${field.raws[0]} IN ('0', 'false', '""', '[]', '{}')`, enclosures);
  const probe = { sql: `if(${isZero}, ${ZERO}, ${presence.sql})` };
  const answersOf = async (some: Scan): Promise<Answers> => (await ask(some, [probe]))[0]?.[1] ?? new Map();
  const [before, answers] = [older && presence.older ? await answersOf(older) : null, await answersOf(scan)];
  const blanks = (some: Answers): Tally => addTallies([ZERO, BLANK].flatMap((answer) => some.get(answer) ?? []));
  const together = {
    expected: presence.expected,
    missing: blanks(answers),
    older: presence.older && before ? { ...presence.older, missing: blanks(before) } : undefined,
  };
  const isHarmless = zerosGaveWay(before ? [before, answers] : [answers]) && countOf(droppedIn(together)) === 0;
  return isHarmless ? { ...presence, excused: presence.missing } : presence;
}
