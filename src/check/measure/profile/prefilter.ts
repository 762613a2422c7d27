// The prefilter is one regular expression, made from a pilot: the profile of the first few messages. It admits the
// messages that hold only what the pilot has seen and what needs no closer look. Those are only counted, which is
// several times faster than the descent that all other messages get.

import { ANY_KEY, ELEMENTS, isWildcard, keyOf, type Path, pathId, samePath } from '../../../model/path.js';
import {
  emptyNode,
  growNode,
  hasKind,
  type Kind,
  nodesUnder,
  OBJECT_KINDS,
  type ProfileNode,
  record,
  tallyOf,
  valuesOf,
} from '../../../model/profile.js';
import { countOf, NO_MESSAGES } from '../../../model/tally.js';
import { quoteString } from '../../../sql/quote.js';
import type { ReadTree } from '../../view/read-tree.js';
import { type Capacity, capacityOf, isProven, keepsAnything } from '../loss/proof.js';
import type { PathShapes } from '../shapes/pilot-shapes.js';
import { ANY_STRING, anyOf, escaped, type ValueShape } from '../shapes/shape.js';
import type { Tracked } from './prefilter-counters.js';
import { type Counting, countersFor, MESSAGE, MOST_COUNTED } from './prefilter-counters.js';
import type { Admitted, Profile } from './profile.js';
import { anyScalar, NO_SCALARS, type Scalars, scalarsLike, scalarsOf, scalarsWithin } from './scalar-patterns.js';

/** A test for messages that hold nothing of interest, and what to count about those. Both are SQL over `MESSAGE`. */
export interface Prefilter extends Counting, Pick<Admitted, 'bounds' | 'shapes'> {
  readonly condition: string;
  /** The kind that the admitted messages themselves are counted under. */
  readonly rootKind: Kind;
  /** The pilot's nodes that it admits although no view reads them. Their counters also keep the load times. */
  readonly fresh: ReadonlySet<ProfileNode>;
}

/** Past this, RE2's automaton no longer fits its cache, and the descent is faster. */
const LONGEST_PATTERN = 24_000;
/** The prefilter pays only if it admits most messages. */
const MOST_REFUSED = 0.15;
const REQUIRED_SHARE = 0.95;
const FREE_LEVELS = 6;

// The message is also checked to be valid JSON, so the pattern need not place the commas.
const GAP = String.raw`[,\s]*`;

/** A key that needs no escape in JSON, so that the pattern can spell it as it is. */
const isPlainKey = (key: string): boolean => /^[^"\\\p{Cc}\uFFFD]*$/u.test(key);

function freeForm(open: string, close: string): string {
  let pattern = '';
  for (let level = 0; level < FREE_LEVELS; level++) {
    pattern = `\\${open}(?:${ANY_STRING}|[^"\\${open}\\${close}]${pattern && `|${pattern}`})*\\${close}`;
  }
  return pattern;
}

/**
 * The kind that admitted values at a node are counted under, since the pattern does not say which they have. It is one
 * that the view takes there, the pilot's commonest if it can be; `null` where the pilot gives no hint.
 */
function usualKind(node: ProfileNode, expects: readonly string[], capacities: readonly Capacity[]): Kind | null {
  const seen = [...node.kinds]
    .sort(([, left], [, right]) => countOf(right) - countOf(left))
    .flatMap(([kind]) => (kind === 'null' || kind === 'invalid' ? [] : kind));
  if (expects.length > 0) return expects.includes('object') ? 'object' : 'array';
  if (node.path.length === 0) return seen.find((kind) => kind === 'object' || kind === 'array') ?? 'object';
  const candidates: Kind[] = capacities.length > 0 ? [...seen, 'string', 'integer', 'bool'] : seen;
  return candidates.find((kind) => capacities.every((capacity) => capacity.has(kind))) ?? null;
}

/** The patterns for a key and for its value. */
interface Member {
  readonly key: string;
  readonly value: string;
}

function anyMember(members: readonly Member[]): string {
  const keysByValue = new Map<string, string[]>();
  for (const { key, value } of members) keysByValue.set(value, [...(keysByValue.get(value) ?? []), key]);
  return anyOf([...keysByValue].map(([value, keys]) => `"${anyOf(keys)}": ?${value}`));
}

/** What a prefilter is made from. */
export interface Pilot {
  readonly profile: Profile;
  readonly tree: ReadTree;
  /** Whether a path needs no count, as against one that is new. */
  readonly isHarmless: (path: Path) => boolean;
  readonly shapes: PathShapes;
}

class PatternBuilder {
  /** The share of the pilot in which the commonest refused (path, kind) occurs. */
  refused = 0;
  /** Whether the pattern has a part in which any key may occur. */
  hasFreeKeys = false;
  rootKind: Kind = 'object';
  readonly keys: string[] = [];
  readonly tracked: Tracked[] = [];
  readonly fresh = new Set<ProfileNode>();
  readonly bounds = emptyNode([]);
  readonly shapes = new Map<string, readonly ValueShape[]>();

  constructor(
    private readonly pilot: Pilot,
    private readonly countsFresh: boolean,
  ) {}

  private get isDetailed(): boolean {
    return this.pilot.profile.descent.isDetailed;
  }

  /** The pattern for the values at a node; `null` where none is admitted. */
  value(node: ProfileNode, isRequired = false): string | null {
    const { profile, tree, isHarmless } = this.pilot;
    const { path } = node;
    const trees = tree.at(path);
    if (trees.some(({ isEmbedded, isPositional }) => isEmbedded || isPositional)) return this.refuse(node);
    if (!isHarmless(path)) return this.freshValue(node);
    const isRead = trees.length > 0;
    const expects = trees.flatMap((one) => one.expects ?? []);
    const reads = trees.flatMap(({ valueReads }) => valueReads).filter(({ type }) => type.kind === 'scalar');
    // A read that the pilot does not prove lossless has its shapes, or else is replayed on every message anyway.
    const capacities = reads.flatMap(
      (read) => (!keepsAnything(read) && isProven(read, () => profile.root) && capacityOf(read)) || [],
    );
    const kind = usualKind(node, expects, capacities);
    if (path.length === 0) this.rootKind = kind ?? 'object';
    else if (isRead) this.tracked.push({ node, kind });

    const takesScalars = expects.length === 0 && path.length > 0;
    const shapes = takesScalars ? this.pilot.shapes.get(pathId(path)) : undefined;
    if (shapes) this.shapes.set(pathId(path), shapes);
    const limited = shapes ? scalarsOf(shapes) : capacities.length > 0 && scalarsWithin(capacities);
    const scalars = limited || (this.isDetailed ? scalarsLike(node, true) : anyScalar(!isRead));
    const takesNull = isRead && !isRequired && path.length > 0 && node.kinds.has('null');
    const containers = limited ? [] : this.containers(node, trees, expects);
    return this.admit(node, takesNull, takesScalars ? scalars : NO_SCALARS, containers);
  }

  /** A new path is admitted with just the kinds that the pilot saw, so that the finding says the same of it. */
  private freshValue(node: ProfileNode): string | null {
    // A type says whether every element of a list has a key, and the counters cannot.
    const isOfElement = node.path.some(isWildcard) && !isWildcard(node.path.at(-1) ?? '');
    if (!this.countsFresh || (this.isDetailed && isOfElement)) return this.refuse(node);
    // A path that has held only null is admitted only with null, so any other kind will count nothing.
    this.tracked.push({ node, kind: usualKind(node, [], []) ?? 'string' });
    this.fresh.add(node);
    return this.admit(node, node.kinds.has('null'), scalarsLike(node, this.isDetailed), this.containers(node, [], []));
  }

  private admit(node: ProfileNode, takesNull: boolean, scalars: Scalars, containers: readonly string[]): string | null {
    const patterns = [...(takesNull ? ['null'] : []), ...scalars.patterns, ...containers];
    if (patterns.length === 0) return this.refuse(node);
    const others: Kind[] = containers.length > 0 ? ['null', 'object', 'array'] : ['null'];
    for (const [kind, longest] of [...scalars.bounds, ...others.map((kind) => [kind, Infinity] as const)])
      record(growNode(this.bounds, node.path), kind, { ...NO_MESSAGES, occurrences: 0, longest });
    return anyOf(patterns);
  }

  private containers(node: ProfileNode, trees: readonly ReadTree[], expects: readonly string[]): string[] {
    const hasObjects = hasKind(node, OBJECT_KINDS) && !expects.includes('array');
    const hasArrays = hasKind(node, ['array', 'emptyArray']) && !expects.includes('object');
    const isTakenWhole = trees.some((tree) => tree.isTakenWhole) && trees.every(({ children }) => children.size === 0);
    // `--add` can make columns of what lies inside, so a detailed profile needs it.
    if (isTakenWhole && !this.isDetailed) {
      this.hasFreeKeys ||= hasObjects || hasArrays;
      return [...(hasObjects ? [freeForm('{', '}')] : []), ...(hasArrays ? [freeForm('[', ']')] : [])];
    }
    return [...(hasObjects ? [this.object(node)] : []), ...(hasArrays ? [this.array(node)] : [])];
  }

  /**
   * The counters see only whether some element of a list has a key. So where nearly every element of the pilot has
   * a key that the view reads, only elements with it are admitted.
   */
  private isRequired(parent: ProfileNode, child: ProfileNode): boolean {
    const isOfElement = parent.path.some(isWildcard) && !isWildcard(child.path.at(-1) ?? '');
    if (!isOfElement || this.pilot.tree.at(child.path).length === 0) return false;
    return countOf(valuesOf(child, (kind) => kind !== 'null')) >= REQUIRED_SHARE * countOf(valuesOf(parent));
  }

  private object(node: ProfileNode): string {
    const [required, optional]: [Member[], Member[]] = [[], []];
    const keep = this.pilot.profile.descent.maps.find(({ path }) => samePath(path, node.path))?.keep;
    for (const [segment, child] of node.children) {
      if (segment === ELEMENTS) continue;
      // A pattern cannot say "any key but these".
      const isSayable = segment === ANY_KEY ? keep?.length === 0 : isPlainKey(segment);
      const isRequired = this.isRequired(node, child);
      const value = isSayable ? this.value(child, isRequired) : this.refuse(child);
      if (value === null) continue;
      this.hasFreeKeys ||= segment === ANY_KEY;
      this.keys.push(segment);
      const key = segment === ANY_KEY ? ANY_STRING.slice(1, -1) : escaped(keyOf(segment));
      (isRequired ? required : optional).push({ key, value });
    }
    const others = optional.length > 0 ? `(?:${anyMember(optional)}${GAP})*` : '';
    // Keys come in any order, so the required ones are counted.
    const counted = required.length > 0 ? `(?:${anyMember(required)}${GAP}${others})`.repeat(required.length) : '';
    return `\\{\\s*${others}${counted}\\}`;
  }

  private array(node: ProfileNode): string {
    const child = node.children.get(ELEMENTS);
    const element = child && this.value(child);
    if (!child || !element) return '\\[\\]';
    // Without a real separator, a number that is too long would pass as two.
    return child.children.size === 0 || this.shapes.has(pathId(child.path))
      ? `\\[(?:\\s*(?:${element})(?:\\s*,\\s*(?:${element}))*\\s*)?\\]`
      : `\\[(?:\\s*${element}${GAP})*\\]`;
  }

  private refuse(node: ProfileNode): null {
    this.refused = Math.max(this.refused, countOf(tallyOf(node)) / countOf(tallyOf(this.pilot.profile.root)));
    return null;
  }
}

function prefilterFrom(pilot: Pilot, countsFresh: boolean): Prefilter | undefined {
  const builder = new PatternBuilder(pilot, countsFresh);
  const pattern = builder.value(pilot.profile.root);
  if (!pattern || pattern.length > LONGEST_PATTERN || builder.refused > MOST_REFUSED) return undefined;
  if (builder.tracked.length > MOST_COUNTED) return undefined;
  const isUnique = (key: string): boolean =>
    !builder.hasFreeKeys && builder.keys.filter((one) => one === key).length === 1;
  const { isValid, ...counting } = countersFor(builder.tracked, isUnique, pilot.tree);
  const condition = `bitAnd(match(${MESSAGE}, ${quoteString(`^\\s*${pattern}\\s*$`)}), ${isValid})`;
  const { fresh, rootKind, bounds, shapes } = builder;
  return { condition, ...counting, fresh, rootKind, bounds, shapes };
}

/** A prefilter for messages like the pilot's, or nothing where it would not pay. */
export function buildPrefilter(pilot: Pilot): Prefilter | undefined {
  const { isComplete, root } = pilot.profile;
  if (!isComplete || nodesUnder(root).length === 1) return undefined;
  // Counting a new path costs a little in every message, which pays only where many messages have one.
  const prefilter = prefilterFrom(pilot, false) ?? prefilterFrom(pilot, true);
  // Shapes can make the pattern too long.
  return prefilter ?? (pilot.shapes.size > 0 ? buildPrefilter({ ...pilot, shapes: new Map() }) : undefined);
}
