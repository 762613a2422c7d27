// A flag, or an `if` on some text, treats every word that it does not name alike. Only a person can say whether that is
// right for a word that is new.
import { addTallies, countOf, NO_MESSAGES, seriesOf, type Tally } from '../../../model/tally.js';
import { perMessage } from '../../view/enclose.js';
import type { Output } from '../../view/read-view.js';
import type { Read } from '../../view/reads.js';
import { type CallTerm, callsIn, stringOf } from '../../view/term.js';
import { cannotThrow } from '../../view/throwing.js';
import { type Gaps, isUnsteady } from '../drops.js';
import { comesLate } from '../filter/timing.js';
import type { Coverage } from '../history.js';
import type { Answers, Probe } from '../probes.js';
import { membersOf, soughtBy } from './blanks.js';
import { searchesIn } from './lookups.js';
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
  readonly older?: (Coverage & { readonly answers: Answers }) | undefined;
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
  // The other keys of a list that is searched by key are no new words.
  const searching = new Set(searchesIn(output.term).flatMap(({ args }) => args.slice(0, 1).flatMap(callsIn)));
  for (const { call, enclosures } of parts.filter((part) => !searching.has(part.call))) {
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

/** The messages with some text there, and those among them whose text the expression does not name. */
function unnamedIn(answers: Answers): Gaps {
  const others = [...answers].flatMap(([word, tally]) => (word === NAMED ? [] : tally));
  return { expected: addTallies([...answers.values()]), missing: addTallies(others) };
}

export const hasOtherWords = ({ answers }: Words): boolean => countOf(unnamedIn(answers).missing) > 0;

/** The messages with a word that began to come late. */
function lateWordsIn({ answers, older }: Words): Tally {
  const before: Answers = older?.answers ?? new Map();
  const all = [before, answers].flatMap((some) => seriesOf(addTallies([...some.values()])));
  const late = [...answers].filter(([word, tally]) => {
    const series = [before.get(word) ?? NO_MESSAGES, tally].flatMap(seriesOf);
    return word !== NAMED && comesLate(series, all);
  });
  return addTallies(late.map(([, tally]) => tally));
}

/** The messages with a new word. In text that is no list of words, all the others, where the named one has gone. */
export function doubtfulWordsIn(words: Words): Tally {
  const { answers, older } = words;
  const gaps = { ...unnamedIn(answers), older: older && { ...older, ...unnamedIn(older.answers) } };
  const isList = answers.size <= MOST_WORDS && (answers.has(NAMED) || older);
  if (isList) return lateWordsIn(words);
  return isUnsteady(gaps) ? gaps.missing : NO_MESSAGES;
}
