import { type Path, pathId } from '../../../model/path.js';
import {
  emptyNode,
  growNode,
  type Kind,
  nodeAt,
  nodesUnder,
  type ProfileNode,
  record,
} from '../../../model/profile.js';
import { countOf, NO_MESSAGES } from '../../../model/tally.js';
import { quoteName } from '../../../sql/quote.js';
import type { Scan } from '../scan.js';
import type { Descent } from './descent.js';
import type { Prefilter } from './prefilter.js';
import { MESSAGE } from './prefilter-counters.js';
import { type Guide, mergeTimes, type Profile, profileMessages } from './profile.js';

/** Up to here, the refused messages are found again by their load times, without reading the others. */
const MOST_SECONDS = 2000;

interface CountRow {
  readonly slice: number;
  readonly passed: number;
  readonly first: number;
  readonly last: number;
  /** The messages, then each counter. */
  readonly sums: readonly number[];
  readonly seconds: readonly number[];
  /** The first and the last load time for each counter of a new path. */
  readonly spans: readonly (readonly number[])[];
}

async function countAdmitted(
  scan: Scan,
  document: string,
  { condition, counters, aliases, fresh }: Prefilter,
): Promise<CountRow[]> {
  const messages = scan.select(`${scan.placeItems}, ${document} AS ${MESSAGE}`);
  const sums = ['count()', ...counters.map((counter) => `sum(${counter.condition})`)].map((sum) => `toFloat64(${sum})`);
  const spans = counters.map(({ node, condition: has }) =>
    fresh.has(node) ? `[minIf(_drift_time, ${has}), maxIf(_drift_time, ${has})]` : '[]',
  );
  return scan.rows<CountRow>(`${aliases.length > 0 ? `WITH ${aliases.join(', ')}` : ''} SELECT toFloat64(_drift_slice) AS slice, ${condition} AS passed, min(_drift_time) AS \`first\`,
      max(_drift_time) AS \`last\`, [${sums.join(', ')}] AS sums, [${spans.join(', ')}] AS spans,
      groupUniqArrayIf(${MOST_SECONDS + 1})(_drift_time, NOT passed) AS seconds
    FROM (${messages}) GROUP BY slice, passed`);
}

/** The conditions for the messages that the prefilter refused. */
function refusedBy(scan: Scan, document: string, prefilter: Prefilter, rows: readonly CountRow[]): string[] {
  const refused = `NOT arrayAll(${MESSAGE} -> ${prefilter.condition}, [${document}])`;
  const { timeColumn } = scan.messages;
  if (timeColumn === null) return [refused];
  const seconds = new Set(rows.flatMap((row) => row.seconds));
  const [from, to] = [Math.min(...rows.map(({ first }) => first)), Math.max(...rows.map(({ last }) => last))];
  const span = `${quoteName(timeColumn)} >= toDateTime(${from}) AND ${quoteName(timeColumn)} < toDateTime(${to + 1})`;
  // A time that is NULL or out of range was counted as another, so it cannot be searched for.
  const isSearchable = from > 0 && to < 2 ** 32 - 1;
  return [
    ...(isSearchable ? [span] : []),
    ...(seconds.size <= MOST_SECONDS ? [`${scan.time} IN (${[...seconds]})`] : []),
    refused,
  ];
}

/** Compares entries by the place of their keys in a list. Keys that it lacks come last. */
function inOrderOf(keys: readonly string[]): (left: [string, unknown], right: [string, unknown]) => number {
  const placeOf = (key: string): number => (keys.includes(key) ? keys.indexOf(key) : keys.length);
  return ([left], [right]) => placeOf(left) - placeOf(right);
}

/** The same counts as `profileMessages` gives for what the view reads, and the same nodes for all that is not harmless. */
export async function profileWithPrefilter(
  scan: Scan,
  descent: Descent,
  guide: Guide,
  prefilter: Prefilter,
): Promise<Profile> {
  const rows = await countAdmitted(scan, descent.document, prefilter);
  const [passed, refused] = [rows.filter((row) => row.passed), rows.filter((row) => !row.passed)];
  const others = refused.length > 0 ? refusedBy(scan, descent.document, prefilter, refused) : null;
  const profile: Profile = others
    ? await profileMessages(scan.where(...others), descent, guide)
    : { root: emptyNode([]), times: new Map(), isComplete: true, notes: [], descent };

  // A map that the pilot missed has to be folded in the admitted messages too.
  if (prefilter.fresh.size > 0 && profile.descent.maps.length > descent.maps.length)
    return profileMessages(scan, { ...profile.descent, depth: Math.max(descent.depth, profile.descent.depth) }, guide);

  const nodeFor = (path: Path): ProfileNode => growNode(profile.root, path);
  const add = (path: Path, kind: Kind, index: number): void => {
    const holders = passed.filter(({ sums }) => sums[index]);
    const times = scan.messages.timeColumn !== null ? holders.flatMap(({ spans }) => spans[index - 1] ?? []) : [];
    const span = times.length > 0 && { first: Math.min(...times), last: Math.max(...times) };
    const tally = {
      ...NO_MESSAGES,
      ...span,
      counts: new Map(holders.map(({ slice, sums }) => [slice, sums[index] ?? 0])),
    };
    if (holders.length > 0) record(nodeFor(path), kind, { ...tally, occurrences: countOf(tally), longest: 0 });
  };
  add([], prefilter.rootKind, 0);
  for (const [index, { node, kind }] of prefilter.counters.entries()) add(node.path, kind, index + 1);
  // The counters know no lengths and one kind a path, so the pilot adds what it saw, without counts. For a new path it
  // also has a message to look at.
  for (const node of new Set(prefilter.counters.map((counter) => counter.node))) {
    for (const [kind, tally] of node.kinds) {
      const known = prefilter.fresh.has(node) ? tally : { ...NO_MESSAGES, longest: tally.longest };
      record(nodeFor(node.path), kind, { ...known, counts: new Map(), occurrences: 0 });
    }
  }
  // New columns come in the order of their keys, which the pilot has for all but the rare ones.
  for (const { path, children } of descent.isDetailed ? nodesUnder(prefilter.bounds) : []) {
    const found = nodeAt(profile.root, path)?.children;
    for (const [segment, node] of [...(found ?? [])].sort(inOrderOf([...children.keys()]))) {
      found?.delete(segment);
      found?.set(segment, node);
    }
  }
  const filled = prefilter.counters.flatMap(({ node: { path, kinds } }, index) => {
    const isInAll = path.length === 1 && !kinds.has('null') && passed.every(({ sums }) => sums[index + 1] === sums[0]);
    return isInAll ? pathId(path) : [];
  });
  return {
    ...profile,
    admitted: { bounds: prefilter.bounds, shapes: prefilter.shapes, filled: new Set(filled), refused: others },
    times: mergeTimes([...profile.times, ...passed.map(({ slice, first, last }) => [slice, [first, last]] as const)]),
  };
}
