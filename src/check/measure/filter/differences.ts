// How one sort of message differs from another.
import { type Path, pathId, startsWith } from '../../../model/path.js';
import { BLANK_LABEL, FORMS, NAMED, type Signature, type Sort, type Sorting } from './sorts.js';
import { wholeLabels } from './tests.js';

const hasValue = (form: string | undefined): boolean => form !== FORMS.none && form !== FORMS.blank;

/** The indexes of the tested paths at which `old` had a value, and `sort` has none or one of another type. */
export function damageTo(sort: Signature, old: Signature, { tests: { paths } }: Sorting): number[] {
  const isInBlank = (path: Path): boolean =>
    paths.some((outer, index) => sort.forms[index] === FORMS.blank && startsWith(path, outer.path));
  return paths.flatMap(({ path }, index) =>
    hasValue(old.forms[index]) && sort.forms[index] !== old.forms[index] && !isInBlank(path) ? [index] : [],
  );
}

/**
 * The same kind of message, with something wrong where the view looks. A label that went blank, or whose path has
 * another type, names no other kind.
 */
export function isDamaged(sort: Signature, old: Signature, sorting: Sorting): boolean {
  const { paths, labels } = sorting.tests;
  const damaged = damageTo(sort, old, sorting).map((index) => pathId(paths[index]?.path ?? []));
  const isRetyped = wholeLabels(labels).map(({ path }) => path && damaged.includes(pathId(path)));
  const isSameKind = sort.labels.every(
    (label, index) => label === old.labels[index] || label === BLANK_LABEL || isRetyped[index],
  );
  return isSameKind && (sort.isUnreadable || damaged.length > 0);
}

/** A value that a filter spells out is left out, or given to another view, on purpose. */
export function isNamedApart({ labels }: Signature, old: Signature): boolean {
  // The kind is found at any depth, so it may be the value that the old sort had at a tested path.
  const isOld = (label: string, index: number): boolean =>
    index === labels.length - 1 ? old.labels.includes(label) : label === old.labels[index];
  return labels.some((label, index) => label.startsWith(NAMED) && !isOld(label, index));
}

/** The path at which both sorts have an epoch, each in a unit of its own. */
export function rescaledIn(sort: Signature, old: Signature, { tests }: Sorting): Path | undefined {
  const unitsOf = ({ labels }: Signature): string[] => labels.slice(wholeLabels(tests.labels).length, -1);
  const [now, before] = [unitsOf(sort), unitsOf(old)];
  return tests.epochs.find((_, index) => new Set([now[index], before[index], BLANK_LABEL]).size === 3);
}

/** It has a value of its own where the view or the discriminator looks, and not merely a blank. */
export const isOtherKind = ({ labels }: Signature, old: Signature): boolean =>
  labels.some((label, index) => label !== BLANK_LABEL && label !== old.labels[index]);

/** The view's own words show that it does not want the sort, so that no history is needed. */
export function isLeftOutOnPurpose(sort: Sort, taken: readonly Signature[], sorting: Sorting): boolean {
  if (sort.isUnwanted) return true;
  if (sort.isRuledOut) return !taken.some((old) => rescaledIn(sort, old, sorting));
  return taken.length > 0 && taken.every((old) => isNamedApart(sort, old));
}
