// Finds the sorts of message that the view leaves out and that took the place of a sort which it took.
import { isWildcard, keyOf, type Path, startsWith } from '../../../model/path.js';
import type { Baseline } from '../../../model/review.js';
import { areAlike, wordsOf } from '../paths/renames.js';
import { damageTo, isDamaged, isNamedApart, rescaledIn } from './differences.js';
import type { OlderSorts } from './older-sorts.js';
import type { FilterCause } from './repairs.js';
import {
  BLANK_LABEL,
  type Counted,
  countKeys,
  FORMS,
  type KeyCount,
  lastKeyOf,
  type Signature,
  type Sort,
  type Sorting,
  spell,
} from './sorts.js';
import { wholeLabels } from './tests.js';
import { addSeries, displaces, riseOf, type Series, succeeds, sumOf } from './timing.js';

export interface SortChange {
  readonly sort: Sort;
  /** The messages of the sort that it is about. */
  readonly lost: Counted;
  readonly cause: FilterCause;
  readonly path: Path | undefined;
  /** The keys that the messages have and the taken ones did not. */
  readonly newKeys: readonly string[];
}

/** What is known from before the window. */
export interface Past {
  /** The sorts that the baseline has for this filter. */
  readonly taken: readonly Signature[];
  readonly isKnown: (sort: Signature) => boolean;
  readonly baseline: Baseline | null;
  /** A sort that the messages lack is gone. */
  readonly isComplete: boolean;
  readonly older: OlderSorts | null;
}

/** A sort that may have replaced the `olds`, if its messages look like theirs. */
interface Suspicion {
  readonly sort: Sort;
  /** Empty where the window has none of them. */
  readonly olds: readonly Sort[];
  /** The sort that it is compared with: one of `olds`, of the baseline, or of the older messages. */
  readonly model: Signature;
  /** The tested paths that have lost their value or changed its type. */
  readonly damaged: readonly Path[];
  readonly cause: FilterCause;
  readonly path: Path | undefined;
  /** The timing leaves no doubt, however its messages look. */
  readonly isCertain?: boolean;
  /** Given the keys that are new in the sort, the messages that are lost. */
  readonly confirm: (newKeys: readonly KeyCount[]) => Counted | undefined;
}

const MOST_SUSPICIONS = 30;
/** A key is usual in a sort from this share of its messages. */
const USUAL = 0.9;
/** Messages look alike while they differ in at most this share of their usual keys. */
const TOLERANCE = 0.25;
/** A baseline can miss a sort that is rarer than this. */
const LEAST_SHARE = 0.01;
/** Among so many taken messages, a sort that the baseline has as taken would show. */
const ENOUGH_TAKEN = 400;

const fold = (key: string): string => wordsOf(key).join('');
const seriesOf = (sorts: readonly Sort[]): Series => addSeries(sorts.map(({ steps }) => steps));

function describe(sort: Sort, old: Signature, sorting: Sorting): Pick<Suspicion, 'damaged' | 'cause' | 'path'> {
  const { paths, labels } = sorting.tests;
  const damage = damageTo(sort, old, sorting);
  const damaged = damage.flatMap((index) => (paths[index] ? [paths[index].path] : []));
  if (sort.isUnreadable) return { damaged: [], cause: 'unreadable', path: undefined };
  if (damaged[0])
    return { damaged, cause: sort.forms[damage[0] ?? 0] === FORMS.none ? 'missing' : 'retyped', path: damaged[0] };
  const rescaled = rescaledIn(sort, old, sorting);
  if (rescaled) return { damaged, cause: 'rescaled', path: rescaled };
  const changed = wholeLabels(labels).find((_, index) => sort.labels[index] !== old.labels[index]);
  const tested = paths.find((_, index) => sort.forms[index] !== old.forms[index]) ?? paths.at(-1);
  return { damaged, cause: 'replaced', path: changed ? changed.path : tested?.path };
}

/** Damage counts as soon as it begins, even while other producers go on as before. */
function suspectDamage(sort: Sort, sorts: readonly Sort[], past: Past, sorting: Sorting): Suspicion | undefined {
  if (sort.isUnwanted) return undefined;
  const likes = sorts.filter((old) => old !== sort && isDamaged(sort, old, sorting));
  const olds = likes.filter(({ isTaken }) => isTaken);
  const model = olds[0] ?? [...past.taken, ...(past.older?.taken ?? [])].find((old) => isDamaged(sort, old, sorting));
  if (!model) return undefined;
  const suspicion = { sort, olds, model, ...describe(sort, model, sorting) };
  const [all, old] = [seriesOf(sorts), seriesOf(olds)];
  const isMissing = suspicion.cause === 'missing';
  const isRenamedTo = ({ key }: KeyCount): boolean => suspicion.damaged.some((path) => areAlike(lastKeyOf(path), key));
  const hasKind = sort.labels.at(-1) !== BLANK_LABEL;
  const standsIn = (key: KeyCount): boolean => hasKind || isRenamedTo(key);
  const rise = olds.length > 0 ? riseOf(sort.steps, old) : undefined;
  if (rise?.wasStray && !past.isKnown(sort)) {
    // Without the key that told them apart, the kinds that were left out are in this sort too.
    const takenShare = sumOf(old, 0, rise.step) / sumOf(seriesOf(likes), 0, rise.step);
    const wanted = sort.steps.map((count) => count * takenShare);
    const displacesOld =
      displaces(wanted, old, all, rise.step) && displaces(sort.steps, seriesOf(likes), all, rise.step);
    // Another format, or a schema with all its keys renamed, looks nothing like the old messages.
    const endsAll = succeeds(sort.steps, seriesOf(sorts.filter(({ isTaken }) => isTaken)), all);
    const isCertain = displacesOld && (sort.isUnreadable || endsAll);
    // Messages that merely lack a key may be a new kind, unless fewer of the old ones come.
    return {
      ...suspicion,
      isCertain,
      confirm: (keys) => (!isMissing || displacesOld || keys.some(standsIn) ? sort : undefined),
    };
  }
  const isNew = (past.taken.length > 0 || past.older?.isNew(sort)) && !past.isKnown(sort);
  if (isNew && sumOf(sort.steps) >= LEAST_SHARE * sumOf(old)) {
    const displacesOld = olds.length === 0 || (past.older?.isNew(sort) && past.older.keepsVolume(sort));
    return {
      ...suspicion,
      confirm: (keys) => (!isMissing || displacesOld || keys.some(standsIn) ? sort : undefined),
    };
  }
  if (!isMissing || (!rise && olds.length > 0)) return undefined;
  // Some messages always lacked the key. Those that have a new one in its place are another matter.
  const tookOver = (key: KeyCount): boolean => {
    if (olds.length === 0) return isRenamedTo(key);
    return succeeds(key.steps, old, all) || (isRenamedTo(key) && riseOf(key.steps, old)?.wasStray === true);
  };
  return { ...suspicion, confirm: (keys) => keys.find(tookOver) };
}

/** Another value may be another kind of message, so it counts only where a taken sort has ended. */
function suspectSuccession(sort: Sort, sorts: readonly Sort[], past: Past, sorting: Sorting): Suspicion | undefined {
  const { older } = past;
  if (past.isKnown(sort) || older?.isUsual(sort)) return undefined;
  const all = seriesOf(sorts);
  const taken = sorts.filter(({ isTaken }) => isTaken);
  const repaired = sorts.filter(({ repair }) => repair);
  // A repair shows what became of a sort, so nothing else has to be its successor.
  const isRepaired = (old: Sort): boolean => repaired.some(({ steps }) => succeeds(steps, old.steps, all));
  const isMeant = (old: Signature): boolean =>
    isNamedApart(sort, old) || (sort.isRuledOut && sort.forms === old.forms && !rescaledIn(sort, old, sorting));
  const olds = taken.filter((old) => !isMeant(old) && succeeds(sort.steps, old.steps, all) && !isRepaired(old));
  const showsAbsence =
    repaired.length === 0 && (taken.length === 0 || (past.isComplete && sumOf(seriesOf(taken)) >= ENOUGH_TAKEN));
  const isGone = (old: Signature): boolean => !taken.some(({ labels }) => labels.join() === old.labels.join());
  const isCommon = sumOf(sort.steps) >= LEAST_SHARE * sumOf(all);
  const earlier = [
    ...(showsAbsence && isCommon ? past.taken : []),
    ...(repaired.length === 0 && older?.isNew(sort) ? older.taken.filter((old) => older.gaveWay(old, sort)) : []),
  ];
  const model = olds[0] ?? earlier.find((old) => isGone(old) && !isMeant(old));
  return model && { sort, olds, model, ...describe(sort, model, sorting), confirm: () => sort };
}

/** A join that found a row for nearly every message of a kind has begun to miss some. */
function suspectJoin(sort: Sort, sorts: readonly Sort[], past: Past, { tests }: Sorting): Suspicion | undefined {
  if (!sort.isUnjoined || tests.joinExcludes || past.isKnown(sort) || past.older?.isUsual(sort)) return undefined;
  const olds = sorts.filter((old) => old.isTaken && spell(old) === spell(sort));
  const [model] = olds;
  if (!model || !(riseOf(sort.steps, seriesOf(olds))?.wasStray || past.older?.isNew(sort))) return undefined;
  return {
    sort,
    olds,
    model,
    damaged: [],
    cause: 'unmatched',
    path: tests.paths.length === 1 ? tests.paths[0]?.path : undefined,
    confirm: () => sort,
  };
}

/** The usual keys of the messages that a sort may have replaced, and all that they had. */
interface KeysBefore {
  readonly usual: readonly string[];
  readonly any: readonly string[];
}

function keysBefore(
  olds: readonly Sort[],
  counts: readonly KeyCount[],
  { baseline }: Past,
  { tree }: Sorting,
): KeysBefore {
  const keysIn = (paths: readonly { path: Path }[]): string[] =>
    paths.flatMap(({ path }) => path.filter((segment) => !isWildcard(segment)).map(keyOf));
  if (olds.length === 0)
    return { usual: keysIn(baseline?.always ?? []), any: keysIn([...tree.all(), ...(baseline?.unread ?? [])]) };
  const theirs = counts.filter(({ sort }) => olds.some(({ id }) => id === sort));
  const isUsual = (key: string): boolean =>
    sumOf(addSeries(theirs.filter((one) => one.key === key).map(({ steps }) => steps))) >=
    USUAL * sumOf(seriesOf(olds));
  const any = [...new Set(theirs.map(({ key }) => key))];
  return { usual: any.filter(isUsual), any };
}

function confirmed(
  suspicion: Suspicion,
  counts: readonly KeyCount[],
  before: KeysBefore,
  sorting: Sorting,
): SortChange[] {
  const { sort, damaged, cause, path } = suspicion;
  const own = counts.filter((one) => one.sort === sort.id);
  const newKeys = own.filter(({ key }) => !before.any.includes(key));
  const lost = suspicion.confirm(newKeys);
  if (!lost) return [];
  const isCommon = ({ steps }: KeyCount): boolean => 2 * sumOf(steps) >= sumOf(lost.steps);
  const present = new Set(own.filter(isCommon).map(({ key }) => fold(key)));
  // What lay in a damaged object or list went with it, and only the view can say which keys lie elsewhere.
  const read = sorting.tree.all().filter((tree) => !damaged.some((outer) => startsWith(tree.path, outer)));
  const heldKeys = damaged.some((outer) => sorting.tree.at(outer).some(({ children }) => children.size > 0));
  const expected = before.usual.filter((key) =>
    heldKeys
      ? read.some((tree) => lastKeyOf(tree.path) === key)
      : !damaged.some((outer) => outer.map(keyOf).includes(key)),
  );
  const lacking = expected.filter((key) => !present.has(fold(key)));
  const foreign = newKeys.filter((one) => isCommon(one) && !before.any.some((key) => fold(key) === fold(one.key)));
  // A message that is cut off has lost its last keys.
  const tolerance = cause === 'unreadable' ? 2 * TOLERANCE : TOLERANCE;
  // Each missing key may have a new name. One that is still there has moved, into objects of any name.
  const hasMoved = damaged.some((outer) => present.has(fold(lastKeyOf(outer))));
  const unexplained = cause === 'missing' && !hasMoved ? Math.max(0, foreign.length - damaged.length) : 0;
  // A producer may leave the old key blank beside the new one.
  const isSameKind = suspicion.olds.some(({ labels }) => labels.at(-1) === sort.labels.at(-1));
  const blanks = isSameKind ? [...sort.forms].filter((form) => form === FORMS.blank).length : 0;
  const differences = lacking.length + (cause === 'replaced' ? Math.max(0, foreign.length - blanks) : unexplained);
  const hasLikeName = foreign.some(({ key }) => damaged.some((outer) => areAlike(lastKeyOf(outer), key)));
  // An envelope that is taken off takes its own keys along, and leaves the values that the view reads.
  const isReadValue = (key: string): boolean =>
    read.some((tree) => tree.children.size === 0 && lastKeyOf(tree.path) === key);
  const isUnwrapped = cause === 'missing' && hasMoved && foreign.length === 0 && !lacking.some(isReadValue);
  const isExplained = suspicion.isCertain || isUnwrapped || (hasLikeName && lacking.length === 0);
  if (differences > tolerance * expected.length && !isExplained) return [];
  return [{ sort, lost, cause, path, newKeys: newKeys.map(({ key }) => key) }];
}

/** It runs a query only where the counts raise a suspicion. */
export async function findSortChanges(sorts: readonly Sort[], past: Past, sorting: Sorting): Promise<SortChange[]> {
  const suspicions = sorts
    .filter(({ isTaken, repair }) => !isTaken && !repair)
    .flatMap((sort) =>
      [suspectDamage, suspectSuccession, suspectJoin].flatMap((suspect) => suspect(sort, sorts, past, sorting) ?? []),
    )
    .slice(0, MOST_SUSPICIONS);
  if (suspicions.length === 0) return [];
  const counts = await countKeys(sorting, [...new Set(suspicions.flatMap(({ sort, olds }) => [sort, ...olds]))]);
  const { older } = past;
  const models = older?.taken.filter((old) => suspicions.some(({ model }) => model === old)) ?? [];
  const olderCounts = older && models.length > 0 ? await countKeys(older.sorting, models) : [];
  const changes = suspicions.flatMap((suspicion) => {
    const model = models.find((old) => old === suspicion.model);
    const before = keysBefore(model ? [model] : suspicion.olds, model ? olderCounts : counts, past, sorting);
    return confirmed(suspicion, counts, before, sorting);
  });
  return changes.filter((change) => changes.find(({ sort }) => sort === change.sort) === change);
}
