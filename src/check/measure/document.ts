import { isWildcard } from '../../model/path.js';
import {
  hasKind,
  kindsOf,
  nodeAt,
  nodesUnder,
  type ProfileNode,
  readableMessages,
  tallyOf,
} from '../../model/profile.js';
import { countOf, type Tally } from '../../model/tally.js';
import { ReadTree } from '../view/read-tree.js';
import type { Document } from '../view/value.js';
import { findWrongContainers, type WrongContainer } from './paths/containers.js';
import { type Cause, explainMalformed } from './paths/malformed.js';
import { measurePresences, type Presence } from './paths/presence.js';
import { findRenames, type Rename } from './paths/renames.js';
import { Coverage, type Reader, type Unread } from './paths/unread.js';
import { probeUnverified } from './paths/unverified.js';
import type { Guide, Profile } from './profile/profile.js';
import { type Detail, profileJson } from './profile/profiler.js';
import type { Scan } from './scan.js';
import type { Window } from './window.js';

/** One column of JSON in the source, with what the view reads of it and what the messages hold. */
export interface Profiled {
  readonly document: Document;
  readonly tree: ReadTree;
  readonly coverage: Coverage;
  readonly profile: Profile;
}

export interface DocumentEvidence extends Omit<Profiled, 'coverage'> {
  readonly unread: readonly Unread[];
  readonly presences: readonly Presence[];
  readonly wrongContainers: readonly WrongContainer[];
  readonly renames: readonly Rename[];
  readonly malformed: ReadonlyMap<Cause, Tally>;
}

export type Readers = readonly [own: Reader, ...siblings: Reader[]];

export async function profileDocument(
  scan: Scan,
  { expected }: Window,
  document: Document,
  readers: Readers,
  detail: Detail,
): Promise<Profiled> {
  const [{ reading, review }] = readers;
  const tree = ReadTree.of(reading.reads, document);
  const coverage = new Coverage(readers, document);
  const guide: Guide = {
    tree,
    isQuiet: coverage.isQuiet,
    maps: review.settings.maps,
    accepted: review.baseline?.unread.map(({ path }) => path) ?? [],
  };
  const profile = await profileJson(scan, { document: document.sql, expected, detail }, guide);
  return { document, tree, coverage, profile };
}

/** The keys beside read ones in an object that is also stored whole. None is new, but a read one may give way to it. */
function besideReads(tree: ReadTree, root: ProfileNode): Unread[] {
  const within = new Set(tree.all().flatMap((one) => (one.isTakenWhole ? one.all() : [])));
  return [...within]
    .filter(({ children }) => children.size > 0)
    .flatMap((one) => [...(nodeAt(root, one.path)?.children ?? [])].filter(([key]) => one.step(key).length === 0))
    .map(([, node]) => ({ node, tally: tallyOf(node), isReadElsewhere: true }));
}

/** Follows up what the profile shows. For a clean document it runs no query. */
export async function examineDocument(scan: Scan, profiled: Profiled, readers: Readers): Promise<DocumentEvidence> {
  const { coverage, ...measured } = profiled;
  const { document, tree, profile } = measured;
  const { root } = profile;
  const unverified = readers.flatMap(({ reading }) => reading.outputs).filter(({ isUnverified }) => isUnverified);
  if (unverified.length > 0) {
    const paths = coverage.unread(root).flatMap(({ node }) => nodesUnder(node).map(({ path }) => path));
    const read = await probeUnverified(scan, document.column, unverified, paths);
    // The keys of a map cannot be taken out one by one.
    const inMaps = paths.filter(
      (path) => isWildcard(path.at(-1) ?? '') && read.some((one) => one.length === path.length - 1),
    );
    coverage.markRead([...read, ...inMaps]);
  }
  const unread = coverage.unread(root);
  const always = readers[0].review.baseline?.always.map(({ path }) => path) ?? [];
  const isUnreadable = kindsOf(root).length > 0 && countOf(readableMessages(root)) < countOf(tallyOf(root));
  const takesScalars = tree.isTakenWhole && !hasKind(root, ['invalid']);
  const text = tree.isEmbedded
    ? `if(JSONType(${document.sql}) = 'String', JSONExtractString(${document.sql}), ${document.sql})`
    : document.sql;
  return {
    ...measured,
    unread,
    presences: await measurePresences(scan, profiled, readers[0]),
    wrongContainers: await findWrongContainers(scan, profiled),
    renames: profile.isComplete
      ? await findRenames(scan, document.sql, root, tree, [...unread, ...besideReads(tree, root)], always)
      : [],
    malformed: isUnreadable && !takesScalars ? await explainMalformed(scan, text) : new Map(),
  };
}

/** The same evidence over another tree that has all the same paths. */
export function withRoot(document: DocumentEvidence, root: ProfileNode): DocumentEvidence {
  const moved = (node: ProfileNode): ProfileNode => nodeAt(root, node.path) ?? node;
  return {
    ...document,
    profile: { ...document.profile, root },
    unread: document.unread.map((one) => ({ ...one, node: moved(one.node) })),
    renames: document.renames.map((one) => ({ ...one, to: moved(one.to) })),
  };
}
