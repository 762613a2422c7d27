import { distinctBy } from '../../model/distinct.js';
import { formatPath, isWildcard, type Path, startsWith } from '../../model/path.js';
import { hasKind, nodesMatching, OBJECT_KINDS, type ProfileNode, readableMessages } from '../../model/profile.js';
import { advice } from '../../model/remedy.js';
import { shapesAt } from '../../model/shape.js';
import { countOf } from '../../model/tally.js';
import type { Evidence } from '../measure/evidence.js';
import { withLacking } from './by-writers.js';
import { kindsToJudge, openPresences, topmost } from './presence.js';
import type { Observation, Rule } from './rule.js';

/**
 * The part of the path that has vanished. An empty list, a null or another kind of value on the way says nothing about
 * what would be inside.
 */
function vanishedPart(root: ProfileNode, path: Path): Path | undefined {
  const missing = path.findIndex((_, index) => nodesMatching(root, path.slice(0, index + 1)).length === 0);
  if (missing < 0 || isWildcard(path[missing] ?? '')) return undefined;
  if (!nodesMatching(root, path.slice(0, missing)).some((node) => hasKind(node, OBJECT_KINDS))) return undefined;
  const list = path.findIndex((segment, index) => index > missing && isWildcard(segment));
  return list < 0 ? path : path.slice(0, list);
}

/** With a discriminator, a path may belong to a kind that is quiet, unless the baseline ties it to one that is not. */
function mayBeQuiet(evidence: Evidence, path: Path): boolean {
  const { settings, baseline } = evidence.review;
  const active = [null, ...kindsToJudge(evidence).map(({ digest }) => digest)];
  return (
    settings.discriminator !== null &&
    !baseline?.always.some((entry) => startsWith(entry.path, path) && active.includes(entry.kind))
  );
}

const vanishedPaths = (evidence: Evidence): Observation[] =>
  evidence.documents.flatMap((document) => {
    const { root } = document.profile;
    const vanished = openPresences(document).flatMap(({ paths, read }) => {
      const path = paths.some((one) => nodesMatching(root, one).length > 0) ? undefined : vanishedPart(root, paths[0]);
      return path ? [{ path, column: read.column }] : [];
    });
    return topmost(vanished)
      .filter(({ path }) => !mayBeQuiet(evidence, path))
      .map(({ path, column }) => ({
        path,
        column,
        tally: { ...readableMessages(root), example: null },
        message: `${formatPath(path)} is missing`,
        detail: `the view still reads it into ${column}`,
        fix: advice('Ask the producer. If it is gone for good, accept this, or drop the column by hand.'),
      }));
  });

/** Fewer messages than this may all lack a value by chance. */
const LEAST_BLANK = 20;

/** The columns whose expression finds nothing in any message. */
function blankColumns({ blanks }: Evidence): Observation[] {
  const found = blanks.filter(
    ({ isDesigned, expected, missing }) => !isDesigned && countOf(missing) >= Math.max(LEAST_BLANK, countOf(expected)),
  );
  return distinctBy(found, ({ output }) => output.name).map(({ output, cause, missing }) => ({
    column: output.name,
    tally: missing,
    message: `the column ${output.name} is blank`,
    detail: cause,
    fix: advice('Compare its expression with a message. If there is nothing to find, accept this.'),
  }));
}

export const vanishedField: Rule = {
  id: 'vanished-field',
  severity: 'warning',
  find: (evidence) =>
    withLacking(
      evidence,
      ['absent', 'unfillable'],
      evidence.messages.isComplete ? [...vanishedPaths(evidence), ...blankColumns(evidence)] : [],
    ),
  // A view may read a field of the schema before the first message has it.
  yieldsToSchema: ({ path }, { shape }) =>
    path !== undefined && shapesAt(shape, path).some(({ forms }) => forms !== null),
};
