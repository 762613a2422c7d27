import { isDataError } from '../clickhouse/errors.js';
import { DriftError } from '../model/error.js';
import { type Flow, findColumn, fullName } from '../model/flow.js';
import type { StoredRows } from '../model/health.js';
import { isWildcard, type Path, pathId, startsWith } from '../model/path.js';
import { nodeAt, nodesUnder, tallyOf } from '../model/profile.js';
import type { Review } from '../model/review.js';
import type { Shape } from '../model/shape.js';
import { countOf } from '../model/tally.js';
import { quoteName } from '../sql/quote.js';
import { isNullable, parseType } from '../sql/types.js';
import { ReadTree } from '../view/read-tree.js';
import { type ReadOptions, readView, type ViewReading } from '../view/read-view.js';
import type { Definitions } from '../view/term.js';
import {
  type DocumentEvidence,
  examineDocument,
  type Profiled,
  profileDocument,
  type Readers,
  readableMessages,
} from './document.js';
import { findUnfilledColumns, kafkaColumnOf, type UnfilledColumn } from './dotted-columns.js';
import { valuesAt } from './json-sql.js';
import type { Messages } from './messages.js';
import { readNeighbours, type Sibling } from './readers.js';
import { measureRejections, type Rejection } from './rejections.js';
import { type Replay, type RootsOf, replay } from './replay.js';
import { Scan } from './scan.js';
import { measureUnrouted, type Unrouted } from './unrouted.js';
import { openWindow, type Window } from './window.js';

export interface MeasureOptions {
  readonly review: Review;
  readonly siblings: readonly Sibling[];
  /** This flow is the one that reports on the messages which no view of its source admits. */
  readonly reportsUnrouted: boolean;
  readonly maxMessages: number;
  /** A column of the source. */
  readonly by?: string | undefined;
  readonly showValues: boolean;
  /** For `plan`, which needs every kind of every path. */
  readonly isDetailed: boolean;
  /** Leaves the view's filter aside. */
  readonly admitsAll?: boolean;
}

/** All that was measured about a flow. The rules are pure functions of it. */
export interface Evidence extends Replay {
  readonly flow: Flow;
  readonly review: Review;
  readonly reading: ViewReading;
  /** How `reading` was made, to read an edited view in the same way. */
  readonly readOptions: ReadOptions;
  readonly definitions: Definitions;
  readonly window: Window;
  readonly inspected: number;
  readonly documents: readonly DocumentEvidence[];
  readonly unrouted: Unrouted | null;
  readonly rejections: readonly Rejection[];
  readonly unfilled: readonly UnfilledColumn[];
  /** ClickHouse's name for the error that the view's filter throws. Then nothing else could be measured. */
  readonly filterError: string | null;
  readonly notes: readonly string[];
  /** What a schema says of each path, by `pathId`. */
  readonly descriptions?: ReadonlyMap<string, string>;
  /** Only `check` compares the messages with the target's rows. */
  readonly storedRows?: StoredRows;
  /** The JSON Schema that these messages were made up from, if they were. */
  readonly shape?: Shape;
  /** Beside real messages: what the made-up ones show. */
  readonly schema?: Evidence;
}

export const rootsIn =
  (profiles: readonly Profiled[]): RootsOf =>
  ({ sql }) =>
    profiles.find(({ document }) => document.sql === sql)?.roots ?? [];

/** `simpleJSON*` finds its key at any depth, so a key that is not where it is asked for may be meant further down. */
function locateLooseKeys(reading: ViewReading, profiles: readonly Profiled[]): Map<string, Path> {
  const origins = reading.reads.flatMap(({ field }) => field.origins).filter(({ isLoose }) => isLoose);
  return new Map(
    origins.flatMap(({ document, path, base }) => {
      const [root] = rootsIn(profiles)(document);
      if (!root || nodeAt(root, path)) return [];
      const namesakes = nodesUnder(root).filter(
        (node) => node.path.at(-1) === path.at(-1) && startsWith(node.path, base),
      );
      const [commonest] = namesakes.sort((left, right) => countOf(tallyOf(right)) - countOf(tallyOf(left)));
      return commonest ? [[pathId(path), commonest.path] as const] : [];
    }),
  );
}

const pathsFound = (profiles: readonly Profiled[]): number =>
  profiles.flatMap(({ tree, profile }) => tree.all().filter(({ path }) => nodeAt(profile.root, path))).length;

function breakdownFor(
  flow: Flow,
  reading: ViewReading,
  { by, review }: MeasureOptions,
): { label: string | null; kind: string | null } {
  if (by !== undefined && !findColumn(flow.source, by))
    throw new DriftError(`--by: ${fullName(flow.source)} has no column "${by}"`);
  const [document] = reading.documents;
  const { discriminator } = review.settings;
  if (discriminator?.some(isWildcard))
    throw new DriftError('the discriminator in the config must be one value, with no [] or * in its path');
  const kind =
    document && discriminator && `${valuesAt(document.sql, discriminator, ReadTree.of(reading.reads, document))}[1]`;
  return { label: by === undefined ? null : quoteName(by), kind: kind ?? null };
}

/** Reads the view, profiles its messages and replays what the profile leaves in doubt. */
export async function measureFlow(flow: Flow, messages: Messages, options: MeasureOptions): Promise<Evidence> {
  const { review, showValues, isDetailed } = options;
  const isKnown = (column: string): boolean => messages.knownColumns?.has(column) ?? messages.origin === 'source';
  let readOptions: ReadOptions = { rowColumn: messages.rowColumn, isKnown };
  let reading = readView(flow, readOptions);
  const [main] = reading.documents;
  if (!main) throw new DriftError(`${fullName(flow.source)} has no text column that holds messages`);
  const neighbours = readNeighbours(flow, reading, review, options.siblings, readOptions);
  const definitions = new Map(
    [reading, ...neighbours.readers.map((reader) => reader.reading), ...(neighbours.readings ?? [])].flatMap((one) => [
      ...one.definitions,
    ]),
  );
  const settings = { text: reading.settings };
  const unwindowed = new Scan(messages, { conditions: [], definitions, slice: '0', showValues, settings });
  const everything = messages.window ? unwindowed.where(messages.window) : unwindowed;
  // A NULL is a tombstone or a row about something else, not a message.
  const column = findColumn(flow.source, main.column);
  const isMessage = column && isNullable(parseType(column.type)) ? [`isNotNull(${quoteName(main.column)})`] : [];
  const admitted = everything.where(...isMessage, ...(reading.filter && !options.admitsAll ? [reading.filter] : []));
  const breakdown = { ...breakdownFor(flow, reading, options), filters: neighbours.filters };

  const nothing = {
    flow,
    review,
    reading,
    readOptions,
    definitions,
    inspected: 0,
    documents: [],
    losses: [],
    throws: [],
    unrouted: null,
    rejections: [],
    unfilled: [],
    filterError: null,
    notes: neighbours.notes,
  };
  let window: Window;
  try {
    window = await openWindow(admitted, main.sql, breakdown, options.maxMessages);
  } catch (error) {
    if (!isDataError(error)) throw error;
    return {
      ...nothing,
      filterError: error.type,
      window: await openWindow(everything, main.sql, { label: null, kind: null, filters: [] }, Infinity),
    };
  }
  const unrouted =
    options.reportsUnrouted && neighbours.readings
      ? await measureUnrouted(everything.slicedBy(window.scan.slice), main.sql, [reading, ...neighbours.readings])
      : null;
  const rejections = await measureRejections(unwindowed.slicedBy(window.scan.slice));
  if (window.messages === 0) return { ...nothing, window, unrouted, rejections };

  const readersWith = (own: ViewReading): Readers => [
    { ...flow, reading: own, review, bit: null, isChecked: true },
    ...neighbours.readers,
  ];
  const profileAll = async (own: ViewReading): Promise<Profiled[]> => {
    const profiles: Profiled[] = [];
    for (const document of own.documents)
      profiles.push(await profileDocument(window, document, readersWith(own), isDetailed));
    return profiles;
  };
  let profiles = await profileAll(reading);
  // Where the text of a view can be meant in two ways, the messages decide.
  for (const hint of ['unshadow', 'looseKeys'] as const) {
    const looseKeys = locateLooseKeys(reading, profiles);
    if (hint === 'unshadow' ? !reading.hasShadow : looseKeys.size === 0) continue;
    const otherOptions = { ...readOptions, ...(hint === 'unshadow' ? { unshadow: true } : { looseKeys }) };
    const other = readView(flow, otherOptions);
    const otherProfiles = await profileAll(other);
    if (pathsFound(otherProfiles) > pathsFound(profiles))
      [readOptions, reading, profiles] = [otherOptions, other, otherProfiles];
  }

  const [root] = rootsIn(profiles)(main);
  const inspected = root ? countOf(tallyOf(root)) : 0;
  if (root && reading.reads.length === 0 && 2 * countOf(readableMessages(root)) < inspected) {
    throw new DriftError(`its messages are not JSON, and drift cannot follow how ${fullName(flow.view)} parses them`);
  }
  const documents: DocumentEvidence[] = [];
  for (const profiled of profiles)
    documents.push(await examineDocument(window.scan, profiled, readersWith(reading), definitions));
  const replayed = await replay(window.scan, flow.source, reading, reading.outputs, rootsIn(profiles));
  const unfilled = await findUnfilledColumns(window.scan, reading.reads);
  const losses = replayed.losses.filter(({ read }) => !unfilled.some((one) => one.kafkaColumn === kafkaColumnOf(read)));
  const notes = [
    ...neighbours.notes,
    ...profiles.flatMap(({ profile }) => profile.notes),
    ...(settings.text === reading.settings
      ? []
      : ['the view was replayed without its SETTINGS, which this user may not change']),
  ];
  return {
    ...nothing,
    ...replayed,
    losses,
    unfilled,
    reading,
    readOptions,
    window,
    inspected,
    documents,
    unrouted,
    rejections,
    notes,
  };
}
