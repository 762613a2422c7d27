import { ANY_KEY, ELEMENTS, type Path } from './path.js';
import { addTallies, NO_MESSAGES, type Tally } from './tally.js';

/**
 * The kinds of JSON value. `integer` is from 0 to the largest Int64, and `huge` is above it. `timestamp` and `date`
 * are told from `string` only in a detailed profile.
 */
export const KINDS = [
  'invalid',
  'null',
  'bool',
  'integer',
  'negative',
  'huge',
  'float',
  'string',
  'timestamp',
  'date',
  'object',
  'emptyObject',
  'array',
  'emptyArray',
] as const;
export type Kind = (typeof KINDS)[number];

export const INTEGER_KINDS: readonly Kind[] = ['integer', 'negative', 'huge'];
export const NUMBER_KINDS: readonly Kind[] = [...INTEGER_KINDS, 'float'];
export const TEXT_KINDS: readonly Kind[] = ['string', 'timestamp', 'date'];
export const OBJECT_KINDS: readonly Kind[] = ['object', 'emptyObject'];
export const ARRAY_KINDS: readonly Kind[] = ['array', 'emptyArray'];
export const EMPTY_KINDS: readonly Kind[] = ['null', 'emptyObject', 'emptyArray'];

/** A message counts for the kind of its first value at the path, so the kinds of a path add up to its messages. */
interface KindTally extends Tally {
  readonly occurrences: number;
  /** The values that are not their message's first at the path, by slice, where there are any. */
  readonly repeats?: Tally;
  /** The most characters of a value's JSON text; for a timestamp, the most digits after the point. */
  readonly longest: number;
}

/** What the messages hold at one path. */
export interface ProfileNode {
  readonly path: Path;
  readonly kinds: Map<Kind, KindTally>;
  readonly children: Map<string, ProfileNode>;
}

export const emptyNode = (path: Path): ProfileNode => ({ path, kinds: new Map(), children: new Map() });

/** Adds messages to a node. */
export function record(node: ProfileNode, kind: Kind, tally: KindTally): void {
  const before = node.kinds.get(kind);
  const occurrences = tally.occurrences + (before?.occurrences ?? 0);
  const longest = Math.max(tally.longest, before?.longest ?? 0);
  const repeats = addTallies([before?.repeats ?? NO_MESSAGES, tally.repeats ?? NO_MESSAGES]);
  node.kinds.set(kind, before ? { ...addTallies([before, tally]), occurrences, longest, repeats } : tally);
}

export const kindsOf = (node: ProfileNode): Kind[] => [...node.kinds.keys()];

export const hasKind = (node: ProfileNode, kinds: readonly Kind[]): boolean =>
  kinds.some((kind) => node.kinds.has(kind));

/** The messages that have the path, or that have it with a kind that `keep` takes. */
export function tallyOf(node: ProfileNode, keep: (kind: Kind) => boolean = () => true): Tally {
  return addTallies([...node.kinds].flatMap(([kind, tally]) => (keep(kind) ? [tally] : [])));
}

/** Like `tallyOf`, but it counts every value, of which a message has several under a list or a map. */
export function valuesOf(node: ProfileNode, keep: (kind: Kind) => boolean = () => true): Tally {
  return addTallies([...node.kinds].flatMap(([kind, one]) => (keep(kind) ? [one, one.repeats ?? NO_MESSAGES] : [])));
}

/** The messages that hold an object or a list. */
export const readableMessages = (root: ProfileNode): Tally =>
  tallyOf(root, (kind) => [...OBJECT_KINDS, ...ARRAY_KINDS].includes(kind));

/** A node and everything under it, parents first. */
export function nodesUnder(node: ProfileNode): ProfileNode[] {
  const nodes = [node];
  for (const parent of nodes) for (const child of parent.children.values()) nodes.push(child);
  return nodes;
}

export function nodeAt(root: ProfileNode, path: Path): ProfileNode | undefined {
  return path.reduce<ProfileNode | undefined>((node, segment) => node?.children.get(segment), root);
}

/** The node at a path, which is added where it is missing. */
export function growNode(root: ProfileNode, path: Path): ProfileNode {
  return path.reduce((parent, segment) => {
    const child = parent.children.get(segment) ?? emptyNode([...parent.path, segment]);
    parent.children.set(segment, child);
    return child;
  }, root);
}

/** The nodes that a path can mean, where `*` takes any key. */
export function nodesMatching(root: ProfileNode, path: Path): ProfileNode[] {
  return path.reduce(
    (nodes, segment) =>
      nodes.flatMap(({ children }) =>
        segment === ANY_KEY
          ? [...children].flatMap(([key, child]) => (key === ELEMENTS ? [] : [child]))
          : (children.get(segment) ?? []),
      ),
    [root],
  );
}

/** Whether anything but `null`, `[]` and `{}` was seen at the path or under it. */
export const holdsValues = (node: ProfileNode): boolean =>
  nodesUnder(node).some((one) => kindsOf(one).some((kind) => ![...EMPTY_KINDS, 'object', 'array'].includes(kind)));
