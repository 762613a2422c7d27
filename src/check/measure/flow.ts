import type { HidesRows } from '../../catalog/row-policies.js';
import { isDataError } from '../../clickhouse/errors.js';
import type { MessageSource } from '../../messages/message-source.js';
import { factsOf, ROW_COLUMN } from '../../messages/message-source.js';
import { DriftError } from '../../model/error.js';
import type { Flow } from '../../model/flow.js';
import { isWildcard } from '../../model/path.js';
import { readableMessages, tallyOf } from '../../model/profile.js';
import type { Review } from '../../model/review.js';
import { findColumn, fullName } from '../../model/table.js';
import { countOf } from '../../model/tally.js';
import { quoteName } from '../../sql/quote.js';
import { isNullable, parseType } from '../../sql/types.js';
import { isExtraction } from '../view/extraction.js';
import { ReadTree } from '../view/read-tree.js';
import { readView, type ViewReading } from '../view/read-view.js';
import { callsIn } from '../view/term.js';
import { type DocumentEvidence, examineDocument, type Profiled, profileDocument, type Readers } from './document.js';
import type { Evidence, Measurement } from './evidence.js';
import { measureLeftOut, withoutSiblingLosses } from './filter/left-out.js';
import { History } from './history.js';
import { valuesAt } from './json-sql.js';
import { findUnfilledColumns, kafkaColumnOf } from './loss/dotted-columns.js';
import { measureJoinedBlanks } from './loss/joined.js';
import { withoutSettingsDoubts } from './loss/refused-settings.js';
import { measureRejections } from './loss/rejections.js';
import { replay } from './loss/replay.js';
import { chooseMeaning } from './meaning.js';
import { withOlderGaps } from './older-gaps.js';
import { readNeighbours, type Sibling } from './paths/readers.js';
import type { Reader } from './paths/unread.js';
import { measureUnrouted } from './paths/unrouted.js';
import type { Detail } from './profile/profiler.js';
import { measureDoubledRows } from './rows/doubled-rows.js';
import { measureDroppedRows } from './rows/dropped-rows.js';
import { measureStoredRows } from './rows/stored-rows.js';
import { Scan } from './scan.js';
import { openWindow } from './window.js';
import { isUnder, measureLacks, measureMisreadings, withDeclaredMaps } from './writers.js';

export interface MeasureOptions {
  readonly review: Review;
  readonly siblings: readonly Sibling[];
  /** This flow is the one that reports on the messages which no view of its source admits. */
  readonly reportsUnrouted: boolean;
  readonly maxMessages: number;
  /** A column of the source. */
  readonly by?: string | undefined;
  readonly showValues: boolean;
  readonly detail: Detail;
  /** Also compare the messages with the rows that the target holds. */
  readonly storedRows?: { readonly hidesRows: HidesRows } | undefined;
  /** Leaves the view's filter aside. */
  readonly admitsAll?: boolean;
}

const NOTHING_FOUND = {
  inspected: 0,
  documents: [],
  losses: [],
  throws: [],
  blanks: [],
  words: [],
  unjudged: [],
  unrouted: null,
  rejections: [],
  unfilled: [],
  filterError: null,
};

function breakdownFor(
  flow: Flow,
  reading: ViewReading,
  { by, review }: Pick<MeasureOptions, 'by' | 'review'>,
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

/** Profiles the messages of the window, and replays what the profile leaves in doubt. */
async function examineMessages(
  { evidence: opened, scan }: Measurement,
  neighbours: readonly Reader[],
  detail: Detail,
): Promise<Evidence> {
  const { flow, review, window } = opened;
  const readersWith = (reading: ViewReading): Readers => [
    { ...flow, reading, review, bit: null, isChecked: true },
    ...neighbours,
  ];
  const { reading, readOptions, profiles } = await chooseMeaning(flow, opened, async (candidate) => {
    const found: Profiled[] = [];
    for (const document of candidate.documents)
      found.push(await profileDocument(scan, window, document, readersWith(candidate), detail));
    return found;
  });
  const root = profiles[0]?.profile.root;
  const inspected = root ? countOf(tallyOf(root)) : 0;
  const joinedParser = reading.outputs.find(({ term }) =>
    callsIn(term).some((call) => isExtraction(call) && call.args[0]?.isReplayable === false && call.columns.size === 0),
  );
  if (joinedParser && reading.reads.length === 0) {
    throw new DriftError(
      `${fullName(flow.mapping)} parses ${joinedParser.name} out of a table that it joins, and drift reads only the messages of ${fullName(flow.source)}`,
    );
  }
  if (root && reading.reads.length === 0 && 2 * countOf(readableMessages(root)) < inspected) {
    throw new DriftError(
      `its messages are not JSON, and drift cannot follow how ${fullName(flow.mapping)} parses them`,
    );
  }
  const documents: DocumentEvidence[] = [];
  for (const profiled of profiles) documents.push(await examineDocument(scan, profiled, readersWith(reading)));
  const replayed = await replay(scan, flow.source, reading, reading.outputs, profiles);
  const { losses, throws, notes } = withoutSettingsDoubts(replayed, scan.hasSettings ? null : reading.settings);
  const unfilled = await findUnfilledColumns(scan, reading.reads);
  const misread = await measureMisreadings(scan, reading.reads);
  const lacking = await measureLacks(scan, flow, reading.reads, opened.rejections);
  const joined = await measureJoinedBlanks(scan, flow, reading);
  return {
    ...opened,
    ...replayed,
    ...{ reading, readOptions, inspected, documents, throws, unfilled, misread, lacking },
    blanks: [...replayed.blanks, ...joined.blanks],
    losses: losses
      .filter(({ read }) => !unfilled.some((one) => one.kafkaColumn === kafkaColumnOf(read)))
      .filter(({ read }) => !misread.some(({ path }) => isUnder(read, path))),
    notes: [...opened.notes, ...profiles.flatMap(({ profile }) => profile.notes), ...notes, ...joined.notes],
  };
}

/** Reads the view, picks the messages that it admits, and measures them. */
export async function measureFlow(flow: Flow, messages: MessageSource, options: MeasureOptions): Promise<Measurement> {
  const { showValues } = options;
  const review = withDeclaredMaps(options.review, messages);
  const isKnown = (column: string): boolean => messages.knownColumns?.has(column) ?? true;
  const readOptions = { rowColumn: flow.intake.kind === 'parsed' ? ROW_COLUMN : undefined, isKnown };
  const reading = readView(flow, readOptions);
  const [main] = reading.documents;
  if (!main) throw new DriftError(`${fullName(flow.source)} has no text column that holds messages`);
  const neighbours = readNeighbours(flow, reading, review, options.siblings, readOptions);
  const readings = [reading, ...neighbours.readers.map((reader) => reader.reading), ...(neighbours.readings ?? [])];
  const definitions = new Map(readings.flatMap((one) => [...one.definitions]));
  const unwindowed = new Scan(messages, {
    conditions: [],
    definitions,
    slice: '0',
    showValues,
    settings: { text: reading.settings },
  });
  const everything = messages.window ? unwindowed.where(messages.window) : unwindowed;
  // A NULL is a tombstone or a row about something else, not a message.
  const column = findColumn(flow.source, main.column);
  const isMessage = column && isNullable(parseType(column.type)) ? [`isNotNull(${quoteName(main.column)})`] : [];
  const received = everything.where(...isMessage);
  const filter = options.admitsAll ? null : reading.filter;
  const alsoLabelled = options.reportsUnrouted && options.siblings.length > 0 ? everything : undefined;
  const breakdown = { ...breakdownFor(flow, reading, options), filters: neighbours.filters, alsoLabelled };

  const known = {
    ...NOTHING_FOUND,
    flow,
    review,
    reading,
    readOptions,
    messages: factsOf(messages),
    notes: [...neighbours.notes, ...new Set(messages.writers?.flatMap(({ notes }) => notes))],
  };
  const { window, scan, filterError } = await openWindow(
    received,
    filter,
    main.sql,
    breakdown,
    options.maxMessages,
  ).then(
    (opened) => ({ ...opened, filterError: null }),
    async (error: unknown) => {
      if (!isDataError(error)) throw error;
      const unfiltered = await openWindow(
        everything,
        null,
        main.sql,
        { label: null, kind: null, filters: [] },
        Infinity,
      );
      return { ...unfiltered, filterError: error.type };
    },
  );
  if (filterError !== null) return { evidence: { ...known, window, filterError }, scan };

  const unrouted =
    options.reportsUnrouted && neighbours.readings
      ? await measureUnrouted(everything.slicedBy(scan.slice), flow, main.sql, [reading, ...neighbours.readings])
      : null;
  const rejections = await measureRejections(unwindowed.slicedBy(scan.slice), readOptions.rowColumn);
  const opened = { evidence: { ...known, window, unrouted, rejections }, scan };
  const history = new History(unwindowed.where(...isMessage).slicedBy(scan.slice), {
    filter,
    document: main.sql,
    start: window.start,
    periodSeconds: window.periodSeconds,
    // On a cluster the catalog counts one shard, and a mapping with no view keeps its messages in the target.
    isAll:
      flow.cluster === null && flow.mapping.kind === 'view' && (flow.source.totalRows ?? Infinity) <= window.received,
  });
  const source = {
    received,
    history,
    readings,
    maxMessages: options.maxMessages,
    isDetailed: options.detail === 'all',
    kindFor: (reader: Pick<Reader, 'reading' | 'review'>) => breakdownFor(flow, reader.reading, reader).kind,
  };
  const siblings = neighbours.readers.filter((reader) => neighbours.readings?.includes(reader.reading));
  if (window.messages === 0)
    return { evidence: { ...opened.evidence, filtering: await measureLeftOut(opened, source) }, scan };
  // These run side by side, because much of a small query's time goes to its analysis, on one core.
  const [examined, storedRows, filtering, { notes, ...removed }, doubled] = await Promise.all([
    examineMessages(opened, neighbours.readers, options.detail).then((evidence) =>
      withOlderGaps(evidence, scan, history),
    ),
    options.storedRows && messages.hasStoredRows
      ? measureStoredRows(opened.evidence, scan, options.storedRows.hidesRows)
      : undefined,
    measureLeftOut(opened, source),
    measureDroppedRows(opened.evidence, scan, history),
    measureDoubledRows(opened.evidence, siblings, scan),
  ]);
  const evidence = await withoutSiblingLosses({ evidence: examined, scan }, siblings, source);
  return {
    evidence: { ...evidence, ...removed, storedRows, filtering, doubled, notes: [...evidence.notes, ...notes] },
    scan,
  };
}
