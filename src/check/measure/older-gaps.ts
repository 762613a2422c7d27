// Holds the paths that the window lacks, and the columns that it leaves blank, against the messages from before it.
import { countOf } from '../../model/tally.js';
import type { Gaps } from './drops.js';
import type { Evidence } from './evidence.js';
import type { History } from './history.js';
import { type Blank, gapsIn } from './loss/blanks.js';
import { hasOtherWords } from './loss/words.js';
import { withOmittedZeros } from './paths/omitted-zeros.js';
import { withOtherKinds } from './paths/other-kinds.js';
import type { Presence } from './paths/presence.js';
import { ask } from './probes.js';
import type { Scan } from './scan.js';

/** Each path costs a parse of the sample, so only those that most messages lack are looked up. */
const MOST_PATHS = 100;

type Question = Pick<Blank, 'sql' | 'sqlOver'>;

const hasGaps = ({ missing }: Gaps): boolean => countOf(missing) > 0;

/** It asks nothing where every message has all that the view reads, and all its questions in one query. */
export async function withOlderGaps(evidence: Evidence, scan: Scan, history: History): Promise<Evidence> {
  const { blanks, words, review } = evidence;
  const presences = evidence.documents
    .flatMap((document) => document.presences.filter(hasGaps))
    .sort((left, right) => countOf(right.missing) - countOf(left.missing))
    .slice(0, MOST_PATHS);
  const asked: Question[] = [...presences, ...blanks.filter(hasGaps), ...words.filter(hasOtherWords)];
  const found =
    asked.length > 0
      ? await history.query(async (older) => {
          const probes = asked.map((one) => ({ one, sql: one.sqlOver?.(older.admitted) ?? one.sql }));
          const answered = await ask(older.admitted, probes);
          return { older, answers: new Map(answered.map(([{ one }, answers]) => [one, answers])) };
        })
      : null;
  const withOlder = <Asked extends Question & Gaps>(one: Asked): Asked => {
    const answers = found?.answers.get(one);
    return found && answers ? { ...one, older: { ...gapsIn(answers), ...found.older.coverage } } : one;
  };

  const documents = [];
  for (const document of evidence.documents) {
    const own: Presence[] = [];
    for (const one of document.presences.map(withOlder)) {
      const presence = await withOmittedZeros(scan, found?.older.admitted, one);
      own.push(
        review.settings.discriminator || presence.excused
          ? presence
          : await withOtherKinds(scan, found?.older.admitted, document, presence),
      );
    }
    documents.push({ ...document, presences: own });
  }
  return {
    ...evidence,
    documents,
    blanks: blanks.map(withOlder),
    words: words.map((one) => {
      const answers = found?.answers.get(one);
      return found && answers ? { ...one, older: { answers, ...found.older.coverage } } : one;
    }),
  };
}
