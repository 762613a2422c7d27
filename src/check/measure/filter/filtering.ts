// Accounts for the messages that give no row. docs/rules.md has the thresholds.
import { createHash } from 'node:crypto';
import { QueryError } from '../../../clickhouse/errors.js';
import type { Flow } from '../../../model/flow.js';
import { type Path, pathId, segmentOf } from '../../../model/path.js';
import type { KnownSort, Review } from '../../../model/review.js';
import { addTallies, NO_MESSAGES, type Tally } from '../../../model/tally.js';
import { ReadTree } from '../../view/read-tree.js';
import type { ViewReading } from '../../view/read-view.js';
import type { Document } from '../../view/value.js';
import type { History } from '../history.js';
import { areAlike } from '../paths/renames.js';
import { isValueKey } from '../profile/value-keys.js';
import type { Scan } from '../scan.js';
import type { Window } from '../window.js';
import { findSortChanges, type Past, type SortChange } from './changes.js';
import { isLeftOutOnPurpose, isOtherKind } from './differences.js';
import { joinedRows, replayedRows } from './given-rows.js';
import { OlderSorts } from './older-sorts.js';
import { type FilterCause, repairsFor } from './repairs.js';
import {
  countKeys,
  countSorts,
  feasible,
  lastKeyOf,
  MOST_SORTS,
  type Signature,
  type Sort,
  type Sorting,
  spell,
} from './sorts.js';
import { comparisonsOf, testsOf } from './tests.js';
import { addSeries, comesLate, MISSED, riseOf, sumOf } from './timing.js';

/** Messages of a sort that the view took, which now give no row or fewer. */
export interface FilterLoss {
  readonly cause: FilterCause;
  readonly path: Path | undefined;
  /** The path that the messages have in its place. */
  readonly to: Path | undefined;
  readonly tally: Tally;
}

export interface Filtering {
  /** The messages that were looked at, and those of them that give no row. */
  readonly seen: Tally;
  readonly leftOut: Tally;
  readonly losses: readonly FilterLoss[];
  /** Of the other messages that give no row: those that a join leaves out, and those not known to be left out as ever. */
  readonly unjoined: Tally;
  readonly unexplained: Tally;
  /** The view takes no message of the window, and takes so few that this is usual. */
  readonly isQuiet: boolean;
  /** For the baseline: the sorts that are taken, or left out as they always were. */
  readonly sorts: readonly KnownSort[];
  readonly notes: readonly string[];
}

export interface FilterRequest {
  readonly flow: Pick<Flow, 'source' | 'intake' | 'mapping'>;
  readonly reading: ViewReading;
  readonly document: Document;
  readonly review: Review;
  /** The readings of all the views on the source. */
  readonly readings: readonly ViewReading[];
  readonly window: Window;
  readonly history: History;
  /** SQL for the config's discriminator. */
  readonly kind: string | null;
}

const MOST_KNOWN_SORTS = 200;
/** A taken sort that is rarer than this can be absent from a window by chance, so the baseline leaves it out. */
const LEAST_KNOWN_SHARE = 0.05;
const LEAST_STEPS = 24;

const unverified = (why: string): Filtering => ({
  ...{ seen: NO_MESSAGES, leftOut: NO_MESSAGES, unjoined: NO_MESSAGES, unexplained: NO_MESSAGES },
  ...{ losses: [], sorts: [], isQuiet: false },
  notes: [`what the view leaves out is not checked: ${why}`],
});

function readBack({ sort }: KnownSort): Signature {
  const [forms = '', ...labels] = sort.split(' ');
  return { isTaken: true, isUnreadable: false, forms: forms.slice(1), labels };
}

/** Sorts mean nothing under other tests, so the baseline keeps them with a digest of these. */
function digestOf({ tests, kind }: Sorting): string {
  return createHash('sha256')
    .update(JSON.stringify([tests.terms.map(({ sql }) => sql.replace(/_drift_v\d+/g, '')), kind]))
    .digest('hex')
    .slice(0, 12);
}

function recordedPast(sorting: Sorting, { review: { baseline }, reading }: FilterRequest): Omit<Past, 'older'> {
  const { isComplete, hasStoredRows } = sorting.scan.messages;
  // Away from the server, the tables that a filter looks things up in are empty.
  const known = hasStoredRows || reading.isFilterExact ? (baseline?.sorts ?? []) : [];
  const own = known.filter(({ filter }) => filter === digestOf(sorting));
  const leftOut = new Set(own.flatMap(({ sort, taken }) => (taken ? [] : sort)));
  const isKnown = (sort: Signature): boolean => leftOut.has(spell(sort));
  return { taken: own.filter(({ taken }) => taken).map(readBack), isKnown, baseline, isComplete };
}

/** The unread key that stands where a missing one stood: one with a name like it, or else the only new one. */
async function successorOf(sorting: Sorting, path: Path, changes: readonly SortChange[]): Promise<Path | undefined> {
  const lost = changes.reduce((sum, change) => sum + sumOf(change.lost.steps), 0);
  const counts = await countKeys(
    sorting,
    changes.map(({ sort }) => sort),
    path,
  );
  const pathTo = (key: string): Path => [...path.slice(0, -1), segmentOf(key)];
  const isCommon = (key: string): boolean =>
    2 * counts.reduce((sum, one) => sum + (one.key === key ? sumOf(one.steps) : 0), 0) >= lost;
  const keys = [...new Set(counts.map(({ key }) => key))].filter(
    (key) => !isValueKey(key) && sorting.tree.at(pathTo(key)).length === 0 && isCommon(key),
  );
  const newKeys = keys.filter((key) => changes.some((change) => change.newKeys.includes(key)));
  const found = keys.find((key) => areAlike(lastKeyOf(path), key)) ?? (newKeys.length === 1 ? newKeys[0] : undefined);
  return found === undefined ? undefined : pathTo(found);
}

/** One loss for each path, or for each cause that has none. */
async function lossesOf(sorting: Sorting, changes: readonly SortChange[]): Promise<FilterLoss[]> {
  const subjectOf = ({ path, cause }: SortChange): string => (path ? pathId(path) : cause);
  const losses: FilterLoss[] = [];
  for (const subject of new Set(changes.map(subjectOf))) {
    const alike = changes.filter((change) => subjectOf(change) === subject);
    const [{ cause, path }] = alike as [SortChange];
    const to =
      path && (cause === 'missing' || cause === 'renamed') ? await successorOf(sorting, path, alike) : undefined;
    losses.push({ cause: to ? 'renamed' : cause, path, to, tally: addTallies(alike.map(({ lost }) => lost.tally)) });
  }
  return losses;
}

/** The window's sorts, with those of the older messages where there are any. */
async function countWithOlder(
  sorting: Sorting,
  { history, flow, reading }: FilterRequest,
): Promise<{ sorts: Sort[]; older: OlderSorts | null }> {
  const both = await history.query(async ({ received: scan, coverage }) => {
    const before = { ...sorting, scan, repairs: [], rows: reading.joinsTables ? joinedRows(scan, flow) : sorting.rows };
    const [sorts = [], older = []] = await countSorts(sorting, before);
    return { sorts, older: new OlderSorts(before, older, sorts, coverage) };
  });
  return both ?? { sorts: (await countSorts(sorting)).flat(), older: null };
}

/** Whether the view takes so few messages that a window may have none. The sample can miss all of those. */
async function takesFew(older: OlderSorts, { history, reading }: FilterRequest): Promise<boolean> {
  if (older.taken.length > 0) return older.dueInWindow() < MISSED;
  const inWeek = reading.joinsTables ? null : await history.countAdmitted(7 * MISSED);
  return inWeek !== null && inWeek > 0 && inWeek < 7 * MISSED;
}

function hasDoubled(sort: Sort, sorts: readonly Sort[], older: OlderSorts | null): boolean {
  const others = addSeries(sorts.flatMap((one) => (one === sort ? [] : [one.steps])));
  return [riseOf(sort.steps, others), older?.riseOf(sort)].some((rise) => rise?.hasDoubled);
}

/** With no older messages, the window is all the past that there is. One without a course of time shows none. */
function isThereThroughout({ steps }: Sort, sorts: readonly Sort[]): boolean {
  const all = addSeries(sorts.map((one) => one.steps));
  const isBesideTaken = sorts.some(({ isTaken }) => isTaken);
  return isBesideTaken && all.filter(Boolean).length >= LEAST_STEPS && !comesLate(steps, all);
}

async function account(sorting: Sorting, request: FilterRequest): Promise<Filtering> {
  const { sorts, older } = await countWithOlder(sorting, request);
  const recorded = recordedPast(sorting, request);
  const wanted = sorts.filter(({ isTaken }) => isTaken);
  const open = sorts.filter((sort) => !sort.isTaken && !sort.repair && !isLeftOutOnPurpose(sort, wanted, sorting));
  const lacksValue = (sort: Sort): boolean => wanted.some((old) => !isOtherKind(sort, old));
  const changes = [
    ...sorts.flatMap((sort) =>
      sort.repair ? [{ ...sort.repair, path: sort.repair.path, sort, lost: sort, newKeys: [] }] : [],
    ),
    ...(await findSortChanges(sorts, { ...recorded, older }, sorting)),
  ];
  const taken = sorts.reduce((sum, { isTaken, steps }) => sum + (isTaken ? sumOf(steps) : 0), 0);
  const usual = sorts.filter((sort) =>
    sort.isTaken ? sumOf(sort.steps) >= LEAST_KNOWN_SHARE * taken : !changes.some((change) => change.sort === sort),
  );
  const rest = open.filter((sort) => !changes.some((change) => change.sort === sort && change.lost === sort));
  const isUsual = (sort: Sort): boolean =>
    recorded.isKnown(sort) || (older ? older.isUsual(sort) : !lacksValue(sort) && isThereThroughout(sort, sorts));
  // A shift among known kinds is usual. One towards messages that lack what the view tests may not be.
  const unexplained = rest.filter(
    (sort) => !sort.isUnjoined && (!isUsual(sort) || (lacksValue(sort) && hasDoubled(sort, sorts, older))),
  );
  const isAsEver = taken === 0 && changes.length + unexplained.length === 0;
  return {
    unjoined: addTallies(rest.flatMap(({ isUnjoined, tally }) => (isUnjoined ? tally : []))),
    unexplained: addTallies(unexplained.map(({ tally }) => tally)),
    isQuiet: isAsEver && older !== null && (await takesFew(older, request)),
    seen: addTallies(sorts.map(({ tally }) => tally)),
    leftOut: addTallies(sorts.flatMap(({ isTaken, tally }) => (isTaken ? [] : tally))),
    losses: await lossesOf(sorting, changes),
    // With nothing taken, there is no telling whether the rest is left out on purpose.
    sorts: (taken > 0 ? usual : [])
      .slice(0, MOST_KNOWN_SORTS)
      .map((sort) => ({ filter: digestOf(sorting), sort: spell(sort), taken: sort.isTaken })),
    notes:
      sorts.length < MOST_SORTS
        ? []
        : ['of the messages that the view leaves out, only the commonest sorts were checked'],
  };
}

/** `scan` has the window's messages, whether or not the view admits them. One query where nothing has changed. */
export async function measureFiltering(scan: Scan, request: FilterRequest): Promise<Filtering> {
  const { flow, reading, document, readings, window, kind } = request;
  if (reading.joinsTables && !scan.messages.hasStoredRows) return unverified('the table that it joins is not at hand');
  if (reading.joinsTables && reading.aggregates)
    return unverified('it joins another table and makes one row of several');
  const tests = testsOf(reading, document, flow.mapping.select);
  const named = [...new Set(readings.flatMap(comparisonsOf).flatMap(({ values }) => values))];
  const sorting: Sorting = {
    ...{ scan, flow, window, document, tests, kind, named },
    tree: ReadTree.of(reading.reads, document),
    rows: reading.joinsTables ? joinedRows(scan, flow) : replayedRows(reading),
    rowsBeforeJoin: reading.joinsTables ? replayedRows(reading)() : null,
    repairs: feasible(repairsFor(tests, named), flow, document),
    picksElements: reading.branches.some(({ filters }) => filters.some(({ variables }) => variables.size > 0)),
  };
  try {
    // The view may throw on a repaired message, which it never sees.
    return await account(sorting, request).catch(async (error: unknown) => {
      if (!(error instanceof QueryError) || sorting.repairs.length === 0) throw error;
      const plain = await account({ ...sorting, repairs: [] }, request);
      const note = `what the view leaves out is judged only by when it began: a repaired message gives ${error.type}`;
      return { ...plain, notes: [...plain.notes, note] };
    });
  } catch (error) {
    if (!(error instanceof QueryError)) throw error;
    return unverified(error.isCausedByData ? `it throws (${error.type})` : error.message);
  }
}
