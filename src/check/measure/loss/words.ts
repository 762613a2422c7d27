// A flag, or an `if` on some text, treats every word that it does not name alike. Only a person can say whether that is
// right for a word that is new.
import { addTallies, NO_MESSAGES, seriesOf, type Tally } from '../../../model/tally.js';
import { perMessage } from '../../view/enclose.js';
import type { Output } from '../../view/read-view.js';
import type { Read } from '../../view/reads.js';
import { type CallTerm, stringOf } from '../../view/term.js';
import { cannotThrow } from '../../view/throwing.js';
import { SUSPICIOUS } from '../drops.js';
import type { Answers, Probe } from '../probes.js';
import { membersOf, soughtBy } from './blanks.js';
import { inputsOf, type Part } from './parts.js';

/** The answer for a word that the expression names. Any other word answers with a digest above it. */
const NAMED = 1;
/** Text with more values than this is no list of words. */
const MOST_WORDS = 20;
const TESTS_TEXT = /^(not)?(equals|in|i?like|match|(starts|ends)With)$/i;

export interface WordProbe extends Probe {
  readonly output: Output;
}

export interface Words extends WordProbe {
  readonly answers: Answers;
  /** The answers of the messages from before the window. */
  readonly older?: Answers | undefined;
}

/** SQL for whether a call's first argument is some text that the call names. */
function namesIt(call: CallTerm): string | undefined {
  const [subject, second] = call.args;
  const isTest = TESTS_TEXT.test(call.name);
  const sought = isTest && second ? membersOf(second) : soughtBy(call);
  if (!subject || sought.length === 0 || !sought.every((term) => stringOf(term))) return undefined;
  if (!isTest) return `has([${sought.map(({ sql }) => sql)}], toString(${subject.sql}))`;
  return `${/^not/i.test(call.name) ? 'NOT ' : ''}(${call.sql})`;
}

/** One probe for each piece of the message that the output tests for some text. */
export function wordProbes(output: Output, parts: readonly Part[], reads: readonly Read[]): WordProbe[] {
  const subjects = new Map<string, { enclosures: Part['enclosures']; tests: string[] }>();
  for (const { call, enclosures } of parts) {
    const [[subject], test] = [call.args, namesIt(call)];
    if (!subject || !test || !cannotThrow(subject) || inputsOf(subject, enclosures, reads).length === 0) continue;
    const known = subjects.get(subject.sql) ?? { enclosures, tests: [] };
    subjects.set(subject.sql, { ...known, tests: [...known.tests, `ifNull(${test}, 0)`] });
  }
  return [...subjects].map(([subject, { enclosures, tests }]) => {
    const text = `ifNull(toString(${subject}), '')`;
    const answer = `multiIf(${text} = '', 0, ${tests.join(' OR ')}, ${NAMED}, ${NAMED + 1} + cityHash64(${text}) % 250)`;
    return { output, sql: perMessage(answer, enclosures) };
  });
}

/** Whether the messages have a few words that the expression does not name. */
export const hasOtherWords = ({ answers }: Words): boolean =>
  answers.size > Number(answers.has(NAMED)) && answers.size <= MOST_WORDS;

/** The messages with a word that began to come late; all of them, where the named word is in none, old or new. */
export function newWordsIn(words: Words): Tally {
  const { answers, older = new Map<number, Tally>() } = words;
  if (!answers.has(NAMED) && !older.has(NAMED)) return addTallies([...answers.values()]);
  if (!hasOtherWords(words)) return NO_MESSAGES;
  const all = [older, answers].flatMap((some) => seriesOf(addTallies([...some.values()])));
  const sum = (series: readonly number[]): number => series.reduce((total, count) => total + count, 0);
  const late = [...answers].filter(([word, tally]) => {
    const series = [older.get(word) ?? NO_MESSAGES, tally].flatMap(seriesOf);
    const shareSince = sum(all.slice(series.findIndex(Boolean))) / sum(all);
    return word !== NAMED && shareSince ** sum(series) < SUSPICIOUS;
  });
  return addTallies(late.map(([, tally]) => tally));
}
