// What may be a loss and may be harmless, where no evidence tells which. It is no finding, and never a bare OK either.
import { distinctBy } from '../../model/distinct.js';
import type { Doubt } from '../../model/finding.js';
import { formatPath, startsWith } from '../../model/path.js';
import { nodesMatching, tallyOf } from '../../model/profile.js';
import { addTallies, countOf, type Tally } from '../../model/tally.js';
import { plural } from '../../model/text.js';
import type { DocumentEvidence } from '../measure/document.js';
import { droppedIn, isUnsteady } from '../measure/drops.js';
import type { Evidence } from '../measure/evidence.js';
import { doubtfulWordsIn } from '../measure/loss/words.js';
import { isValue, type Presence } from '../measure/paths/presence.js';
import { gapsOfKind, kindsToJudge, openPresences, topmost, unexcused } from './presence.js';
import { presenceDrop } from './presence-drop.js';
import { rowsDropped } from './rows-dropped.js';
import type { Observation } from './rule.js';
import { untakenColumns } from './untaken-columns.js';
import { vanishedField } from './vanished-field.js';

/** `ask` words the question, given how many messages it is about. */
function doubt(column: string | null, tally: Tally, ask: (messages: string) => string): Doubt[] {
  const count = countOf(tally);
  return count > 0 ? [{ question: ask(plural(count, 'message')), column, count }] : [];
}

function aboutMerges({ dropped, roundedKeys = [] }: Evidence): Doubt[] {
  const ask = (column: string | null, count: number, where: string): Doubt => ({
    question: `whether ${plural(count, 'row')} that merge where ${where} are updates`,
    column,
    count,
  });
  return [
    ...(dropped ?? []).flatMap(({ column, inDoubt }) => (inDoubt ? ask(column, inDoubt, `${column} is blank`) : [])),
    ...roundedKeys.map(({ columns, rows }) =>
      ask(columns[0] ?? null, rows, `different values give the same ${columns.join(' and ')}`),
    ),
  ];
}

function aboutRows({ filtering }: Evidence): Doubt[] {
  if (!filtering) return [];
  return [
    ...doubt(null, filtering.unjoined, (messages) => `why the join leaves out ${messages}`),
    ...doubt(null, filtering.unexplained, (messages) => `why the view leaves out ${messages}`),
    ...(filtering.isQuiet
      ? doubt(null, filtering.seen, (messages) => `any column, as the view takes none of ${messages}`)
      : []),
  ];
}

const isInSomeElements = ({ profile }: DocumentEvidence, { paths, expected, missing }: Presence): boolean =>
  countOf(missing) === countOf(expected) &&
  paths.some((path) => nodesMatching(profile.root, path).some((node) => countOf(tallyOf(node, isValue)) > 0));

function aboutPaths(evidence: Evidence, reported: readonly Observation[]): Doubt[] {
  // Every message may have some element that lacks an optional key.
  const presences = evidence.documents.flatMap((document) =>
    openPresences(document).filter((one) => one.older || !isInSomeElements(document, one)),
  );
  const unsteady = presences.flatMap((presence) => {
    const [path] = presence.paths;
    // A path that one kind of message never has is no doubt, unless no kind has it.
    const isNowhere = countOf(presence.missing) === countOf(presence.expected);
    const gaps = kindsToJudge(evidence)
      .map(({ index }) => unexcused(gapsOfKind(presence, index), presence))
      .filter((one) => (isNowhere || countOf(one.missing) < countOf(one.expected)) && isUnsteady(one));
    const isReported = reported.some((one) => one.path && startsWith(path, one.path));
    return gaps.length === 0 || isReported
      ? []
      : { path, presence, tally: addTallies(gaps.map(({ missing }) => missing)) };
  });
  return topmost(unsteady).flatMap(({ path, presence, tally }) =>
    doubt(presence.read.column, tally, (messages) => `why ${formatPath(path)} is missing in ${messages}`),
  );
}

/** A column that is blank for some messages is not here, since it counts as an `unverified-column`. */
function aboutWords({ words }: Evidence, reported: readonly Observation[]): Doubt[] {
  const found = words.flatMap((one) => {
    const { name } = one.output;
    if (reported.some(({ column }) => column === name)) return [];
    return doubt(
      name,
      doubtfulWordsIn(one),
      (messages) => `${name} in ${messages} with text that the view does not name`,
    );
  });
  return distinctBy(found, ({ column }) => column ?? '');
}

function aboutLists({ blanks }: Evidence): Doubt[] {
  return blanks
    .filter(({ isQuestion }) => isQuestion)
    .flatMap((one) => {
      const hasBegun = countOf(one.missing) < countOf(one.expected) && isUnsteady(one);
      const grown = hasBegun ? one.missing : droppedIn(one, one);
      return doubt(one.output.name, grown, (messages) => `${one.cause} in ${messages}`);
    });
}

/** Those about rows come first. What a rule reports is no doubt, even once it is accepted. */
export function doubtsIn(evidence: Evidence): Doubt[] {
  if (evidence.messages.shape) return [];
  const reported = [presenceDrop, vanishedField, rowsDropped].flatMap((rule) => rule.find(evidence));
  const untaken = untakenColumns(evidence).map((column) => ({
    question: `why no view takes ${column} from the Null table`,
    column,
    count: evidence.inspected,
  }));
  const aboutValues = [
    ...untaken,
    ...aboutPaths(evidence, reported),
    ...aboutWords(evidence, reported),
    ...aboutLists(evidence),
  ];
  return [
    ...aboutMerges(evidence),
    ...aboutRows(evidence),
    ...aboutValues.sort((left, right) => right.count - left.count),
  ];
}
