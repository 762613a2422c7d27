import { SLICE_SIZES } from '../../model/tally.js';
import { quoteString } from '../../sql/quote.js';
import { cap } from './cap.js';
import type { Scan } from './scan.js';
import { versionsOf } from './writers.js';

const LONGEST_LABEL = 100;
/** A filter that admits every one of so many messages will hardly leave out a late one that comes during the check. */
const MANY_MESSAGES = 100_000;
/** Messages with a later load time may still be arriving. */
const ARRIVING_SECONDS = 300;

/** What to count the messages by, besides time. Each is SQL. */
export interface Breakdown {
  readonly label: string | null;
  readonly kind: string | null;
  /** The filters of sibling views. */
  readonly filters: readonly string[];
  /** More messages that will be counted by label: those that no view admits. */
  readonly alsoLabelled?: Scan | undefined;
}

export interface Window {
  /** All the messages of the window, and those of them that the view's filter admits. */
  readonly received: number;
  readonly messages: number;
  /** About how many are inspected; the profile has the exact number. */
  readonly expected: number;
  /** The first load time and the length of a period, in seconds. */
  readonly start: number;
  readonly periodSeconds: number;
  /** The values that `Slice.label` and `Slice.kind` count from 1. */
  readonly labels: readonly string[];
  readonly kinds: readonly string[];
  /** The versions of the schema that `Slice.version` counts from 1. */
  readonly versions: readonly string[];
  /** SQL for the messages that the filter is known to admit, which spares later queries parsing them for it. */
  readonly knownAdmitted: string | null;
}

/** The view's filter, to be evaluated only on the messages that are not known to pass it. */
export const sparingly = (filter: string, known: string | null): string =>
  known ? `if(${known}, 1, ${filter})` : filter;

interface Extent {
  readonly received: number;
  readonly total: number;
  readonly start: number;
  readonly end: number;
  readonly now: number;
  readonly labels: readonly string[];
  readonly kinds: readonly string[];
}

const asLabel = (sql: string): string =>
  `toValidUTF8(substringUTF8(ifNull(toString(${sql}), 'NULL'), 1, ${LONGEST_LABEL}))`;

/** The periods span all the messages, so that those which the view leaves out have theirs too. */
async function measureExtent(
  all: Scan,
  admitted: Scan,
  { label, kind }: Pick<Breakdown, 'label' | 'kind'>,
): Promise<Extent> {
  const commonest = (sql: string | null, size: number): string =>
    sql ? `topK(${size - 1}, 20)(${asLabel(sql)})` : '[]';
  const span = `toFloat64(count()) AS _drift_received, min(${all.time}) AS _drift_start, max(${all.time}) AS _drift_end`;
  const own = `toFloat64(count()) AS _drift_total, ${commonest(label, SLICE_SIZES.label)} AS _drift_labels,
    ${commonest(kind, SLICE_SIZES.kind)} AS _drift_kinds`;
  const from =
    all === admitted
      ? `(${all.select(`${span}, ${own}`)})`
      : `(${all.select(span)}) AS _drift_all CROSS JOIN (${admitted.select(own)}) AS _drift_admitted`;
  const [row] =
    await all.rows<Extent>(`SELECT _drift_received AS received, _drift_total AS total, _drift_start AS start,
    _drift_end AS \`end\`, toUInt32(now()) AS \`now\`, _drift_labels AS labels, _drift_kinds AS kinds FROM ${from}`);
  return row ?? { received: 0, total: 0, start: 0, end: 0, now: 0, labels: [], kinds: [] };
}

/** Counts the window, and gives a scan over about `most` of the messages that `filter` admits. */
export async function openWindow(
  all: Scan,
  filter: string | null,
  document: string,
  breakdown: Breakdown,
  most: number,
): Promise<{ window: Window; scan: Scan }> {
  const admitted = filter ? all.where(filter) : all;
  const { received, total, start, end, now, labels: own, kinds } = await measureExtent(all, admitted, breakdown);
  const { label, alsoLabelled } = breakdown;
  const more =
    label && alsoLabelled ? (await measureExtent(alsoLabelled, alsoLabelled, { label, kind: null })).labels : [];
  const isAllAdmitted =
    filter !== null && all.messages.timeColumn !== null && received === total && total >= MANY_MESSAGES;
  const settled = Math.min(end, now) - ARRIVING_SECONDS;
  const knownAdmitted = isAllAdmitted ? all.where(`${all.time} < ${settled}`).condition : null;
  const inspectable = filter ? all.where(sparingly(filter, knownAdmitted)) : all;
  const labels = [...new Set([...own, ...more])].slice(0, SLICE_SIZES.label - 1);
  const periodSeconds = Math.floor((end - start) / SLICE_SIZES.period) + 1;
  const indexIn = (values: readonly string[], sql: string | null): string =>
    sql && values.length > 0 ? `indexOf([${values.map(quoteString).join(', ')}], ${asLabel(sql)})` : '0';
  const versions = versionsOf(all.messages);
  const parts = [
    `least(intDiv(greatest(toInt64(${all.time}) - ${start}, 0), ${periodSeconds}), ${SLICE_SIZES.period - 1})`,
    indexIn(labels, breakdown.label),
    indexIn(kinds, breakdown.kind),
    versions.sql,
    breakdown.filters.map((filter, bit) => `${2 ** bit} * toUInt8(${filter})`).join(' + ') || '0',
  ];
  const sizes = Object.values(SLICE_SIZES);
  const slice = parts.reduceRight((higher, part, index) =>
    higher === '0' ? part : `${part} + ${sizes[index]} * (${higher})`,
  );
  const scan = (await cap(inspectable, { document, total, most, start })).slicedBy(slice);
  // Messages keep arriving while the two counts are made.
  const counts = { received: Math.max(received, total), messages: total, expected: Math.min(total, most) };
  return { scan, window: { ...counts, start, periodSeconds, labels, kinds, versions: versions.labels, knownAdmitted } };
}
