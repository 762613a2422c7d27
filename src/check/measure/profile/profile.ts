import { distinctBy } from '../../../model/distinct.js';
import {
  ANY_KEY,
  ELEMENTS,
  formatPath,
  type Path,
  pathId,
  samePath,
  segmentOf,
  startsWith,
} from '../../../model/path.js';
import { emptyNode, hasKind, KINDS, nodesUnder, type ProfileNode, record } from '../../../model/profile.js';
import { compareText, formatCount } from '../../../model/text.js';
import type { ReadTree } from '../../view/read-tree.js';
import type { Scan } from '../scan.js';
import type { ValueShape } from '../shapes/shape.js';
import { type Descent, type DescentRow, descentQuery, type MapSpec, MOST_GROUPS, ROOT } from './descent.js';
import { fieldsOfMap } from './maps.js';
import { isValueKey } from './value-keys.js';

const MOST_LEVELS = 24;
/** A new subtree is one finding however deep it goes, so only a detailed profile follows it further than this. */
const NEW_LEVELS = 10;
/** The depths to try, since each level costs time whether or not a message reaches it. */
const DEPTHS = [3, 6, NEW_LEVELS, 16, MOST_LEVELS];
const MOST_PASSES = 12;
const MOST_APART = 5000;
const MOST_CLOSED = 300;

/** What is known of the messages that a prefilter admitted, and that were only counted. */
export interface Admitted {
  /** Every path and kind that they can have, each at its longest. It has no counts. */
  readonly bounds: ProfileNode;
  /** By `pathId`: a value there is `null`, or has one of these shapes. */
  readonly shapes: ReadonlyMap<string, readonly ValueShape[]>;
  /** The `pathId` of each top-level key that every one of them has a value for. */
  readonly filled: ReadonlySet<string>;
  /** The conditions that pick the other messages; `null` where there are none. */
  readonly refused: readonly string[] | null;
}

export interface Profile {
  readonly root: ProfileNode;
  /** The first and the last load time in each slice. */
  readonly times: ReadonlyMap<number, readonly [number, number]>;
  /** False where there were too many paths to list: then a path that is not listed may still be there. */
  readonly isComplete: boolean;
  /** What was not inspected. */
  readonly notes: readonly string[];
  /** The query that gave it, as a start for a wider one. */
  readonly descent: Descent;
  readonly admitted?: Admitted;
}

/** What is known about a document before it is profiled. */
export interface Guide {
  readonly tree: ReadTree;
  /** Objects that the config calls maps. */
  readonly maps: readonly Path[];
  /** Unread paths that have been accepted. */
  readonly accepted: readonly Path[];
  /** Whether a path is read or accepted. */
  readonly isQuiet: (path: Path) => boolean;
}

function buildTree(scan: Scan, rows: readonly DescentRow[]): ProfileNode {
  const root = emptyNode([]);
  const byParent = new Map<string, DescentRow[]>();
  const add = (node: ProfileNode, row: DescentRow): void =>
    record(node, KINDS[row.kind] ?? 'invalid', {
      ...scan.tallyFrom(row),
      occurrences: row.occurrences,
      repeats: scan.tallyFrom({ ...row, slices: row.repeats }),
      longest: row.longest,
    });
  for (const row of rows.toSorted((left, right) => left.rank - right.rank || compareText(left.key, right.key))) {
    if (row.wildcard === ROOT) add(root, row);
    else if (byParent.has(row.parent)) byParent.get(row.parent)?.push(row);
    else byParent.set(row.parent, [row]);
  }
  const pending = new Map([[rows[0]?.id ?? '', root]]);
  for (const [id, parent] of pending) {
    for (const row of byParent.get(id) ?? []) {
      const segment = row.wildcard || segmentOf(row.key);
      const node = parent.children.get(segment) ?? emptyNode([...parent.path, segment]);
      parent.children.set(segment, node);
      add(node, row);
      if (!pending.has(row.id)) pending.set(row.id, node);
    }
  }
  return root;
}

export function mergeTimes(entries: readonly (readonly [number, readonly [number, number]])[]): Profile['times'] {
  const times = new Map<number, readonly [number, number]>();
  for (const [slice, span] of entries) {
    const seen = [...(times.get(slice) ?? []), ...span];
    times.set(slice, [Math.min(...seen), Math.max(...seen)]);
  }
  return times;
}

function timesOf(rows: readonly DescentRow[]): Profile['times'] {
  return mergeTimes(
    rows
      .filter(({ wildcard }) => wildcard === ROOT)
      .flatMap(({ slices: [codes], firsts, lasts }) =>
        codes.map((code, index) => [Number(code), [firsts[1][index] ?? 0, lasts[1][index] ?? 0]] as const),
      ),
  );
}

function namedKeys(path: Path, { tree, accepted }: Guide): Set<string> {
  const read = tree.at(path).flatMap(({ children }) => [...children.keys()]);
  const reviewed = accepted.flatMap((one) =>
    one.length === path.length + 1 && startsWith(one, path) ? one.slice(-1) : [],
  );
  return new Set([...read, ...reviewed].filter((key) => key !== ANY_KEY && key !== ELEMENTS));
}

/** The keys that look like values, but that the view or the baseline has by name already. */
function knownValueKeys({ tree, accepted }: Guide): string[] {
  return [...new Set([...tree.all().map(({ path }) => path), ...accepted].flat())].filter(isValueKey);
}

export function firstDescent(document: string, guide: Guide, isDetailed: boolean): Descent {
  const trees = guide.tree.all();
  const read = trees.filter(({ children }) => children.has(ANY_KEY)).map(({ path }) => path);
  // An object with both fields and data keys is judged anew each time, or a new field in it would never show.
  const accepted = guide.accepted
    .filter((path) => path.at(-1) === ANY_KEY)
    .map((path) => path.slice(0, -1))
    .filter((path) => namedKeys(path, guide).size === 0);
  const maps = distinctBy([...read, ...guide.maps, ...accepted], pathId);
  const deepest = Math.max(...trees.map(({ path }) => path.length));
  return {
    document,
    depth: Math.min(MOST_LEVELS, Math.max(DEPTHS[0] ?? 1, deepest)),
    maps: maps.map((path) => ({ path, keep: [...namedKeys(path, { ...guide, accepted: [] })] })),
    embedded: trees.filter(({ isEmbedded }) => isEmbedded).map(({ path }) => path),
    ...{ closed: [], apart: [], mendsNumbers: false, isDetailed },
  };
}

interface Outline {
  /** Maps that the descent did not know of. */
  readonly maps: MapSpec[];
  /** Containers that the view keeps whole. */
  readonly closed: Path[];
  /** Containers at the last level. */
  readonly cut: Path[];
  deepest: number;
  /** Some key that could be shown is a value. */
  hasValueKeys: boolean;
}

/** Walks the nodes that matter: not those inside a value that is kept whole, nor those inside a map just found. */
function outline(root: ProfileNode, descent: Descent, guide: Guide): Outline {
  const found: Outline = { maps: [], closed: [], cut: [], deepest: 0, hasValueKeys: false };
  const known = new Set(knownValueKeys(guide));
  const hasValueKey = ({ path }: ProfileNode): boolean =>
    isValueKey(path.at(-1) ?? '') && !known.has(path.at(-1) ?? '');
  const nodes = [root];
  for (const node of nodes) {
    const { path } = node;
    found.deepest = Math.max(found.deepest, path.length);
    if (!hasKind(node, ['object', 'array'])) continue;
    const trees = guide.tree.at(path);
    if (trees.some((tree) => tree.isTakenWhole) && trees.every(({ children }) => children.size === 0)) {
      found.closed.push(path);
      // `--add` can make columns of what lies inside.
      found.hasValueKeys ||= descent.isDetailed && nodesUnder(node).some(hasValueKey);
      continue;
    }
    if (path.length >= descent.depth) found.cut.push(path);
    const keep =
      descent.hasAllMaps || descent.maps.some((map) => samePath(map.path, path))
        ? null
        : fieldsOfMap(node, namedKeys(path, guide));
    if (keep) found.maps.push({ path, keep });
    const fields = [...node.children].filter(([segment]) => !keep || keep.includes(segment));
    found.hasValueKeys ||= fields.some(([, child]) => hasValueKey(child));
    for (const [, child] of fields) nodes.push(child);
  }
  return found;
}

const clashingIds = (rows: readonly DescentRow[]): string[] =>
  rows.filter(({ id, otherId }) => id !== otherId).flatMap(({ id, otherId }) => [id, otherId]);

/** The descent with what a pass has taught, and whether that changes the answer. */
function refine(
  descent: Descent,
  rows: readonly DescentRow[],
  { maps, closed, cut, hasValueKeys }: Outline,
  guide: Guide,
): { next: Descent; isStale: boolean } {
  const isFull = rows.length >= MOST_GROUPS;
  // A detailed profile leaves them open while it can, since `--add` may name a path inside.
  const closesMore = (isFull || !descent.isDetailed) && Math.min(closed.length, MOST_CLOSED) > descent.closed.length;
  // Most clashes go away with the keys of a new map.
  const clashing = maps.length > 0 || isFull ? [] : clashingIds(rows);
  const goesOn = cut.some((path) => descent.isDetailed || descent.depth < NEW_LEVELS || guide.isQuiet(path));
  const next: Descent = {
    ...descent,
    depth: goesOn ? (DEPTHS.find((depth) => depth > descent.depth) ?? MOST_LEVELS) : descent.depth,
    maps: [...descent.maps, ...maps],
    hidesValueKeys: descent.hidesValueKeys ?? (hasValueKeys ? { except: knownValueKeys(guide) } : undefined),
    closed: closesMore ? closed.slice(0, MOST_CLOSED) : descent.closed,
    apart: [...new Set([...descent.apart, ...clashing])].slice(0, MOST_APART),
    mendsNumbers:
      descent.mendsNumbers || rows.some(({ kind, wildcard }) => KINDS[kind] === 'invalid' && wildcard !== ROOT),
  };
  const hasGrown = next.depth > descent.depth || maps.length > 0 || next.apart.length > descent.apart.length;
  const readsOtherwise = next.mendsNumbers !== descent.mendsNumbers || next.hidesValueKeys !== descent.hidesValueKeys;
  return { next, isStale: hasGrown || readsOtherwise || (isFull && closesMore) };
}

/** Profiles the messages, running the query again until it has found the depth and the maps, and no two paths clash. */
export async function profileMessages(scan: Scan, start: Descent, guide: Guide): Promise<Profile> {
  let descent = start;
  for (let pass = 1; ; pass++) {
    const rows = await scan.rows<DescentRow>(descentQuery(scan, descent));
    const root = buildTree(scan, rows);
    const found = outline(root, descent, guide);
    const { next, isStale } = refine(descent, rows, found, guide);
    if (isStale && pass < MOST_PASSES) {
      descent = next;
      continue;
    }
    const isComplete = !isStale && rows.length < MOST_GROUPS && clashingIds(rows).length === 0;
    const [cut] = found.cut;
    const notes: string[] = [];
    if (cut)
      notes.push(`nothing deeper than ${descent.depth} levels was inspected, as under ${formatPath(cut.slice(0, 3))}`);
    if (!isComplete) {
      const count = formatCount(nodesUnder(root).length);
      notes.push(
        `the messages have too many paths: only the ${count} commonest were inspected. Name the maps in drift.yaml`,
      );
    }
    return { root, times: timesOf(rows), isComplete, notes, descent: { ...next, depth: Math.max(2, found.deepest) } };
  }
}
