// Finds a read path that gave way to an unread sibling. docs/rules.md has the thresholds.

import { distance } from 'fastest-levenshtein';
import { isWildcard, keyOf, type Path, samePath } from '../../../model/path.js';
import {
  ARRAY_KINDS,
  hasKind,
  type Kind,
  NUMBER_KINDS,
  nodeAt,
  OBJECT_KINDS,
  type ProfileNode,
  TEXT_KINDS,
  tallyOf,
} from '../../../model/profile.js';
import { addTallies, countOf, filterTally, NO_MESSAGES, seriesOf, sliceOf, type Tally } from '../../../model/tally.js';
import { quoteString } from '../../../sql/quote.js';
import { familyOf } from '../../../sql/types.js';
import { opened } from '../../view/extraction.js';
import { type ReadTree, takesValue } from '../../view/read-tree.js';
import { valuesAt } from '../json-sql.js';
import { ask } from '../probes.js';
import type { Scan } from '../scan.js';
import type { Unread } from './unread.js';

export interface Rename {
  readonly from: ReadTree;
  readonly to: ProfileNode;
  /** The messages with the new path. */
  readonly tally: Tally;
}

/** How unlikely a change over time has to be, were it chance. */
export const CHANCE = 1e-9;
const MOST_CANDIDATES = 100;
/** Fields that usually name a message's kind. */
export const NAMES_A_KIND =
  /^([@$_]+|\w+[_.-]|[a-z]+(?=[A-Z]))?(type|typename|kind|event|action|op|operation|object|name|category|class|verb)$/i;

export const wordsOf = (key: string): string[] =>
  key
    .replace(/([a-z\d])([A-Z])/g, '$1 $2')
    .toLowerCase()
    .match(/[\p{L}\p{N}]+/gu) ?? [];
const isRespelling = (left: string, right: string): boolean => wordsOf(left).join('') === wordsOf(right).join('');

export function areAlike(left: string, right: string): boolean {
  const [few = [], many = []] = [wordsOf(left), wordsOf(right)].sort((one, other) => one.length - other.length);
  const [short, long] = [few.join(''), many.join('')];
  const isTypo = short.length >= 5 && !/\d/.test(short + long) && distance(short, long) <= 1;
  const addsAWord =
    few.length > 0 && many.length - few.length <= 1 && few.every((word) => many.includes(word)) && short.length >= 4;
  return short === long || isTypo || addsAWord;
}

/** The kinds that the view could read in place of the old path's. */
function fittingKinds(from: ReadTree, old: ProfileNode | undefined): readonly Kind[] {
  if (from.expects) return from.expects === 'object' ? OBJECT_KINDS : ARRAY_KINDS;
  const families = [NUMBER_KINDS, TEXT_KINDS, OBJECT_KINDS, ARRAY_KINDS, ['bool'] as const];
  const seen = families.filter((kinds) => old && hasKind(old, kinds));
  if (seen.length > 0) return seen.flat();
  return from.valueReads.flatMap(({ type }): readonly Kind[] => {
    const family = familyOf(type);
    if (family === 'bool') return ['bool'];
    if (family === 'integer' || family === 'float' || family === 'decimal') return NUMBER_KINDS;
    return family === 'date' || family === 'time'
      ? [...TEXT_KINDS, ...NUMBER_KINDS]
      : family === 'other'
        ? families.flat()
        : TEXT_KINDS;
  });
}

/** Whether the new path came late, took over from the old one's share, and has stayed. */
function tookOver(parent: Tally, old: Tally, fresh: Tally): boolean {
  const [all, olds, news] = [seriesOf(parent), seriesOf(old), seriesOf(fresh)];
  const arrival = news.findIndex((count) => count > 0);
  const sum = (series: readonly number[], from: number, to?: number): number =>
    series.slice(from, to).reduce((a, b) => a + b, 0);
  const [before, after] = [sum(all, 0, arrival), sum(all, arrival)];
  const [oldBefore, oldAfter, newAfter] = [sum(olds, 0, arrival), sum(olds, arrival), sum(news, arrival)];
  if (oldBefore === 0 || (after / (before + after)) ** newAfter > CHANCE) return false;
  const share = oldBefore / before;
  const noise = 4 * Math.sqrt(share * (1 - share) * (1 / before + 1 / after));
  const keepsTotal = Math.abs((oldAfter + newAfter) / after - share) <= noise + 0.1 * (newAfter / after);
  // Kinds of event that take turns go away again; a rollout does not.
  const sinceLastSeen = sum(olds, news.findLastIndex((count) => count > 0) + 1);
  return keepsTotal && oldAfter / after < share && sinceLastSeen * (newAfter / after) < 10;
}

interface Candidate extends Rename {
  readonly isAlike: boolean;
  readonly old: Tally;
}

function candidatesFor(
  { node, tally }: Unread,
  root: ProfileNode,
  tree: ReadTree,
  always: readonly Path[],
): Candidate[] {
  const parentPath = node.path.slice(0, -1);
  const parent = nodeAt(root, parentPath);
  const key = node.path.at(-1) ?? '';
  if (!parent || isWildcard(key)) return [];
  // With a discriminator, only the kinds of message that have the new path have a say.
  const kinds = new Set([...tally.counts.keys()].map((code) => sliceOf(code).kind));
  const ofThoseKinds = (whole: Tally): Tally => filterTally(whole, ({ kind }) => kinds.has(kind));
  return tree.at(parentPath).flatMap(({ children }) =>
    [...children].flatMap(([oldKey, from]) => {
      const oldNode = parent.children.get(oldKey);
      if (isWildcard(oldKey) || !from.readsWithin.some(takesValue) || !hasKind(node, fittingKinds(from, oldNode)))
        return [];
      const old = oldNode ? tallyOf(oldNode, (kind) => kind !== 'null') : NO_MESSAGES;
      const parents = ofThoseKinds(tallyOf(parent, (kind) => kind === 'object'));
      const both = countOf(addTallies([ofThoseKinds(old), tally]));
      if (both > countOf(parents) && !parentPath.some(isWildcard)) return [];
      const isAlike = areAlike(oldKey, key);
      const wasAlways = always.some((path) => samePath(path, from.path)) && both >= countOf(parents);
      const gaveWay =
        countOf(old) === 0
          ? isAlike
          : isRespelling(oldKey, key) || wasAlways || tookOver(parents, ofThoseKinds(old), tally);
      return gaveWay ? [{ from, to: node, tally, isAlike, old }] : [];
    }),
  );
}

/** Whether a field such as `type` has other values with the new path than with the old: then they are two kinds of event. */
async function differInKind(
  scan: Scan,
  document: string,
  root: ProfileNode,
  tree: ReadTree,
  { from, to }: Rename,
): Promise<boolean> {
  const holders = [root, nodeAt(root, to.path.slice(0, -1))].flatMap((node) => [...(node?.children.values() ?? [])]);
  const fields = [...new Set(holders)].filter(
    ({ path }) =>
      NAMES_A_KIND.test(path.at(-1) ?? '') && !path.some(isWildcard) && path !== to.path && !samePath(path, from.path),
  );
  if (fields.length === 0) return false;
  const valuesWith = (field: ProfileNode, path: Path): string =>
    `groupUniqArrayIf(50)(cityHash64(${valuesAt(document, field.path, tree)}), notEmpty(${valuesAt(document, path, tree)}))`;
  const tests = fields.map((field) => {
    const [olds, news] = [valuesWith(field, from.path), valuesWith(field, to.path)];
    return `(length(${olds}) < 50 AND NOT hasAny(${olds}, ${news}))`;
  });
  const [row] = await scan.rows<{ _drift_differs: number }>(scan.select(`${tests.join(' OR ')} AS _drift_differs`));
  return Boolean(row?._drift_differs);
}

/** `always` are the paths that every message had, by the baseline. */
export async function findRenames(
  scan: Scan,
  document: string,
  root: ProfileNode,
  tree: ReadTree,
  unread: readonly Unread[],
  always: readonly Path[],
): Promise<Rename[]> {
  const candidates = unread
    .flatMap((one) => candidatesFor(one, root, tree, always))
    .sort((left, right) => Number(right.isAlike) - Number(left.isAlike))
    .slice(0, MOST_CANDIDATES);
  const probes = candidates.map((candidate) => {
    const { from, to, old } = candidate;
    const hasBoth = [from, to].map(
      ({ path }) => `JSONType(_drift_parent, ${quoteString(keyOf(path.at(-1) ?? ''))}) != 'Null'`,
    );
    const parents = valuesAt(document, to.path.slice(0, -1), tree);
    const sql = `arrayExists(_drift_parent -> ${hasBoth.join(' AND ')}, arrayMap(_drift_raw -> ${opened('_drift_raw')}, ${parents}))`;
    return { candidate, sql: countOf(old) > 0 ? sql : '0' };
  });
  const apart = (await ask(scan, probes)).flatMap(([{ candidate }, answers]) =>
    answers.size === 0 ? [candidate] : [],
  );
  const renames: Rename[] = [];
  for (const candidate of apart) {
    const rivals = apart.filter(
      (other) => other !== candidate && (other.from === candidate.from || other.to === candidate.to),
    );
    const isTaken = renames.some(({ from, to }) => from === candidate.from || to === candidate.to);
    // Without alike names, only a pair with no rival, in messages of one kind, is evidence enough.
    if (
      isTaken ||
      (!candidate.isAlike &&
        rivals.some((rival) => !renames.some(({ from, to }) => from === rival.from || to === rival.to)))
    )
      continue;
    if (candidate.isAlike || !(await differInKind(scan, document, root, tree, candidate))) renames.push(candidate);
  }
  return renames;
}
