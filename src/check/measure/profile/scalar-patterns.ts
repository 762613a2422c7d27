// The prefilter's patterns for numbers, strings and booleans.
import { hasKind, KINDS, type Kind, NUMBER_KINDS, type ProfileNode, TEXT_KINDS } from '../../../model/profile.js';
import type { Capacity } from '../loss/proof.js';
import { ANY_STRING, BOOLEANS, type ValueShape } from '../shapes/shape.js';
import { DATE_PATTERN, timestampPattern } from './descent.js';

/** Patterns, with the most that a value which fits one of them can be. */
export interface Scalars {
  readonly patterns: readonly string[];
  readonly bounds: Capacity;
}

const NINETEEN_DIGITS = String.raw`[1-8]\d{18}`;

const unbounded = (kinds: readonly Kind[]): Capacity => new Map(kinds.map((kind) => [kind, Infinity]));

export const NO_SCALARS: Scalars = { patterns: [], bounds: new Map() };

export const anyScalar = (takesNull: boolean): Scalars => ({
  patterns: [ANY_STRING, takesNull ? String.raw`[\w.+-]+` : String.raw`[-\dtf][\w.+-]*`],
  bounds: unbounded(KINDS),
});

/** The scalars that fit all of these capacities. */
export function scalarsWithin(capacities: readonly Capacity[]): Scalars {
  const most = (kind: Kind): number => Math.min(...capacities.map((capacity) => capacity.get(kind) ?? 0));
  const digits = Math.min(18, most('integer'));
  const sign = most('negative') > digits ? '-?' : '';
  // A number with an exponent may be printed as an integer of any length, so it is left to the descent.
  const fraction = most('float') > 0 ? String.raw`(?:\.\d+)?` : '';
  return {
    patterns: [
      ...(most('string') > 0 ? [ANY_STRING] : []),
      ...(most('bool') > 0 ? [BOOLEANS.pattern] : []),
      ...(digits > 0 ? [`${sign}\\d{1,${digits}}${fraction}`] : []),
      ...(most('integer') >= 19 ? [NINETEEN_DIGITS] : []),
    ],
    bounds: new Map(KINDS.filter((kind) => most(kind) > 0).map((kind) => [kind, most(kind)])),
  };
}

export function scalarsOf(shapes: readonly ValueShape[]): Scalars {
  const kinds = shapes.flatMap((shape) => shape.kinds).sort(([, left], [, right]) => Math.sign(left - right) || 0);
  // Of two entries for a kind, a Map keeps the later, which is the longer.
  return { patterns: shapes.map(({ pattern }) => pattern), bounds: new Map(kinds) };
}

/**
 * The scalars of the kinds that a node of the pilot has. For a detailed profile, they are only those that would not
 * change the type inferred for the node.
 */
export function scalarsLike(node: ProfileNode, isDetailed: boolean): Scalars {
  const has = (kind: Kind): boolean => node.kinds.has(kind);
  const takesAnyNumber = isDetailed ? has('float') : hasKind(node, NUMBER_KINDS);
  const options: readonly (readonly [boolean, string, readonly Kind[]])[] = [
    [has('bool'), BOOLEANS.pattern, ['bool']],
    [takesAnyNumber, String.raw`[-\d][\w.+-]*`, NUMBER_KINDS],
    [!takesAnyNumber && has('integer'), String.raw`(?:\d{1,18}|${NINETEEN_DIGITS})`, ['integer']],
    [!takesAnyNumber && has('negative'), String.raw`-[1-9]\d{0,17}`, ['negative']],
    [has('string'), ANY_STRING, TEXT_KINDS],
    [!has('string') && has('timestamp'), timestampPattern(node.kinds.get('timestamp')?.longest ?? 0), ['timestamp']],
    [!has('string') && has('date'), DATE_PATTERN, ['date']],
  ];
  const chosen = options.filter(([isSeen]) => isSeen);
  return { patterns: chosen.map(([, pattern]) => pattern), bounds: unbounded(chosen.flatMap(([, , kinds]) => kinds)) };
}
