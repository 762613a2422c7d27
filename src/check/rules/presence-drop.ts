import { distinctBy } from '../../model/distinct.js';
import { formatPath, isWildcard, type Path, samePath, startsWith } from '../../model/path.js';
import { nodeAt } from '../../model/profile.js';
import { advice } from '../../model/remedy.js';
import { addTallies, countOf, type Tally } from '../../model/tally.js';
import type { DocumentEvidence } from '../measure/document.js';
import { droppedIn, startsWhole } from '../measure/drops.js';
import type { Evidence } from '../measure/evidence.js';
import type { Presence } from '../measure/paths/presence.js';
import { withLacking } from './by-writers.js';
import { gapsOfKind, kindsToJudge, openPresences, topmost, unexcused } from './presence.js';
import type { Observation, Rule } from './rule.js';
import { vanishedField } from './vanished-field.js';

const OTHER_KIND = 'If those are another kind of message, name a discriminator in drift.yaml.';

function dropped(evidence: Evidence, presence: Presence): Tally {
  const always =
    evidence.review.baseline?.always.filter(({ path }) => presence.paths.some((one) => samePath(one, path))) ?? [];
  const byKind = kindsToJudge(evidence).map(({ index, digest }) => {
    const gaps = gapsOfKind(presence, index);
    if (!always.some(({ kind }) => kind === digest)) return droppedIn(unexcused(gaps, presence));
    // A kind that lacked it from the first may be one that had it when the baseline was written.
    return startsWhole(gaps) ? unexcused(gaps, presence).missing : gaps.missing;
  });
  return addTallies(byKind);
}

function droppedPaths(evidence: Evidence, document: DocumentEvidence): Observation[] {
  // A path that no message has is left to the rules that explain it, unless it lies in a null or belongs to one kind.
  const explained = [...vanishedField.find(evidence), ...document.wrongContainers].flatMap(({ path }) =>
    path ? [path] : [],
  );
  const isJudged = (path: Path): boolean =>
    evidence.messages.isComplete && !explained.some((outer) => startsWith(path, outer));
  const drops = openPresences(document)
    .filter(({ paths }) => paths.some((path) => nodeAt(document.profile.root, path)) || paths.every(isJudged))
    .map((presence) => ({
      path: presence.paths[0],
      column: presence.read.column,
      tally: dropped(evidence, presence),
      isEstimate: !presence.isExact,
    }))
    .filter(({ tally }) => countOf(tally) > 0);
  return topmost(drops).map((drop) => ({
    ...drop,
    message: `${formatPath(drop.path)} is missing`,
    detail: `${drop.path.some(isWildcard) ? 'the elements' : 'the messages'} used to have it`,
    fix: advice(`Find the producer that stopped sending it. ${OTHER_KIND}`),
  }));
}

export function blankedColumns(evidence: Evidence): Observation[] {
  const drops = evidence.blanks
    .filter(({ isFair, isQuestion }) => !isFair && !isQuestion)
    .map((blank) => ({
      blank,
      tally: addTallies(kindsToJudge(evidence).map(({ index }) => droppedIn(gapsOfKind(blank, index), blank))),
    }))
    .filter(({ tally }) => countOf(tally) > 0)
    .sort((left, right) => countOf(right.tally) - countOf(left.tally));
  return distinctBy(drops, ({ blank }) => blank.output.name).map(({ blank: { output, cause }, tally }) => ({
    column: output.name,
    tally,
    message: `the column ${output.name} no longer gets its value`,
    detail: cause,
    fix: advice(`Compare its expression with such a message. ${OTHER_KIND}`),
  }));
}

export const presenceDrop: Rule = {
  id: 'presence-drop',
  severity: 'error',
  needsRealMessages: true,
  find: (evidence) => [
    ...withLacking(
      evidence,
      ['removed'],
      evidence.documents.flatMap((document) => droppedPaths(evidence, document)),
    ),
    ...blankedColumns(evidence),
  ],
};
