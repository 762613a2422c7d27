// What the rules about missing paths share.

import { createHash } from 'node:crypto';
import { distinctBy } from '../../model/distinct.js';
import { ELEMENTS, isWildcard, type Path, pathId, startsWith } from '../../model/path.js';
import type { Baseline } from '../../model/review.js';
import { countOf, filterTally, NO_MESSAGES, subtractTally, type Tally } from '../../model/tally.js';
import type { DocumentEvidence } from '../measure/document.js';
import type { Gaps } from '../measure/drops.js';
import type { Evidence } from '../measure/evidence.js';
import type { Presence } from '../measure/paths/presence.js';

/** The read paths to judge: not those that a `possible-rename` explains already. */
export function openPresences({ presences, renames, profile }: DocumentEvidence): Presence[] {
  if (!profile.isComplete) return [];
  return presences.filter(
    ({ paths }) => !paths.some((path) => renames.some(({ from }) => startsWith(path, from.path))),
  );
}

/** Leaves out what lies under another item's path. */
export function topmost<Item extends { readonly path: Path }>(items: readonly Item[]): Item[] {
  const ids = new Set(items.map(({ path }) => pathId(path)));
  return distinctBy(items, ({ path }) => pathId(path)).filter(
    ({ path }) => !path.some((_, length) => ids.has(pathId(path.slice(0, length)))),
  );
}

/** The baseline holds no message value, so it names a kind by a digest. */
const kindDigest = (value: string): string => createHash('sha256').update(value).digest('hex').slice(0, 12);

/** The kinds of message to judge one by one: the discriminator's values, or else all messages as one. */
export function kindsToJudge({ review, window }: Evidence): { index: number; digest: string | null }[] {
  if (!review.settings.discriminator) return [{ index: 0, digest: null }];
  return window.kinds.map((value, index) => ({ index: index + 1, digest: kindDigest(value) }));
}

/** The part of the gaps that is of one kind of message. */
export function gapsOfKind({ expected, missing, older }: Gaps, index: number): Gaps {
  const ofKind = (tally: Tally): Tally => filterTally(tally, ({ kind }) => kind === index);
  return {
    expected: ofKind(expected),
    missing: ofKind(missing),
    older: older && { ...older, expected: ofKind(older.expected), missing: ofKind(older.missing) },
  };
}

/** The gaps without the messages of the kinds that never had the path. */
export const unexcused = (gaps: Gaps, { excused = NO_MESSAGES }: Presence): Gaps =>
  countOf(excused) === 0
    ? gaps
    : { ...gaps, expected: subtractTally(gaps.expected, excused), missing: subtractTally(gaps.missing, excused) };

/** The read paths that every message had, or every element, for the baseline. */
export function alwaysPresent(evidence: Evidence): Baseline['always'] {
  const entries = evidence.documents.flatMap((document) =>
    openPresences(document)
      .filter(({ paths, isExact }) => isExact && paths.length === 1 && !isWildcard(paths[0].at(-1) ?? ELEMENTS))
      .flatMap((presence) =>
        kindsToJudge(evidence)
          .filter(({ index }) => {
            const { expected, missing } = gapsOfKind(presence, index);
            return countOf(expected) > 0 && countOf(missing) === 0;
          })
          .map(({ digest }) => ({ path: presence.paths[0], kind: digest })),
      ),
  );
  return distinctBy(entries, ({ path, kind }) => pathId(path) + kind);
}
