/** The part of the inspected messages that a count belongs to. */
export interface Slice {
  readonly period: number;
  /** The index of the `--by` value; 0 for all others. */
  readonly label: number;
  /** The index of the discriminator's value; 0 for all others. */
  readonly kind: number;
  /** The index of the version of the message's schema; 0 for all others. */
  readonly version: number;
  /** A bit for each sibling view's filter that admits the message. */
  readonly admittedBy: number;
}

/** How many values each part of a slice takes. Together they fit a JavaScript number. */
export const SLICE_SIZES = { period: 24, label: 64, kind: 256, version: 16, admittedBy: 2 ** 30 } as const;

export function sliceOf(code: number): Slice {
  const { period, label, kind, version } = SLICE_SIZES;
  return {
    period: code % period,
    label: Math.floor(code / period) % label,
    kind: Math.floor(code / (period * label)) % kind,
    version: Math.floor(code / (period * label * kind)) % version,
    admittedBy: Math.floor(code / (period * label * kind * version)),
  };
}

/** Some messages: how many, when, and one to look at. */
export interface Tally {
  /** By the code of their slice. */
  readonly counts: ReadonlyMap<number, number>;
  /** Load times in seconds since 1970, where they are known. */
  readonly first: number | null;
  readonly last: number | null;
  readonly location: string | null;
  /** A message value, only where values were asked for. */
  readonly example: string | null;
}

export const NO_MESSAGES: Tally = { counts: new Map(), first: null, last: null, location: null, example: null };

export function countOf(tally: Tally, where?: (slice: Slice) => boolean): number {
  let total = 0;
  for (const [code, count] of tally.counts) if (!where || where(sliceOf(code))) total += count;
  return total;
}

export function addTallies(tallies: readonly Tally[]): Tally {
  const counts = new Map<number, number>();
  for (const tally of tallies)
    for (const [code, count] of tally.counts) counts.set(code, (counts.get(code) ?? 0) + count);
  const times = tallies.flatMap(({ first, last }) => (first === null || last === null ? [] : [first, last]));
  return {
    counts,
    first: times.length > 0 ? Math.min(...times) : null,
    last: times.length > 0 ? Math.max(...times) : null,
    location: tallies.find(({ location }) => location !== null)?.location ?? null,
    example: tallies.find(({ example }) => example !== null)?.example ?? null,
  };
}

/** The messages of `whole` that are not in `part`. Only their slices are known. */
export function subtractTally(whole: Tally, part: Tally): Tally {
  const rest = [...whole.counts].map(([code, count]) => [code, count - (part.counts.get(code) ?? 0)] as const);
  return { ...NO_MESSAGES, counts: new Map(rest.filter(([, count]) => count > 0)) };
}

export function filterTally(tally: Tally, keep: (slice: Slice) => boolean): Tally {
  const counts = new Map([...tally.counts].filter(([code]) => keep(sliceOf(code))));
  return counts.size === tally.counts.size ? tally : { ...NO_MESSAGES, example: tally.example, counts };
}

/** The count in each period. */
export function seriesOf(tally: Tally): number[] {
  const series = new Array<number>(SLICE_SIZES.period).fill(0);
  for (const [code, count] of tally.counts) {
    const { period } = sliceOf(code);
    series[period] = (series[period] ?? 0) + count;
  }
  return series;
}
