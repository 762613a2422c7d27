import type { StaleRows } from '../model/health.js';
import { quoteName } from '../sql/quote.js';
import { columnsWithTtl } from './expiry.js';
import { hashOf, isTime, type Pairing, perRow } from './pairing.js';
import type { RowCounts } from './row-counts.js';

const SAMPLE_ROWS = 2000;
/** Each slice costs a granule of message text, however few rows it takes. */
const FEWEST_SLICES = 12;
/** Types whose stored text need not be that of the value inserted. */
const INCOMPARABLE = /\b(JSON|Object|Dynamic|Variant|AggregateFunction)\b/;

type Slice = readonly [first: number, last: number];

interface Difference {
  readonly probe: number;
  readonly differing: number;
  readonly compared: number;
}

/** The columns that get the same value whenever the view runs. */
function comparableColumns({ branches, flow }: Pairing): string[] {
  const expiring = columnsWithTtl(flow.storage);
  return flow.target.columns
    .filter(({ name, type }) => !INCOMPARABLE.test(type) && !expiring.includes(name))
    .map(({ name }) => name)
    .filter((name) =>
      branches.every((outputs) => outputs.some((one) => one.name === name && one.stored && one.isDeterministic)),
    );
}

/** Short runs of time, spread over the window, since a field that came at noon shows no difference in the morning. */
function slicesOf({ filled, expected }: RowCounts, bucketSeconds: number): { slices: Slice[]; limit: number } {
  // Where the sample cuts a bucket short, a missing row would look like a changed one.
  const usable = filled.filter(
    ([, wanted, stored]) => stored >= wanted || wanted <= SAMPLE_ROWS / FEWEST_SLICES || expected <= SAMPLE_ROWS,
  );
  const total = usable.reduce((sum, [, wanted]) => sum + wanted, 0);
  const stride = Math.max(1, Math.min(Math.ceil(total / SAMPLE_ROWS), Math.floor(usable.length / FEWEST_SLICES)));
  const picked = usable.filter((_, index) => index % stride === 0);
  const limit =
    total <= SAMPLE_ROWS ? SAMPLE_ROWS : Math.ceil(Math.max(SAMPLE_ROWS / picked.length, SAMPLE_ROWS / FEWEST_SLICES));
  const slices = picked.map(([first, wanted]): Slice => {
    const end = first - (first % bucketSeconds) + bucketSeconds - 1;
    return [first, Math.min(end, first + Math.floor((bucketSeconds * limit) / wanted))];
  });
  return { slices, limit };
}

/** Replays the view on a sample, and compares what it gives with the rows stored at the same times. */
export async function measureStaleRows(pairing: Pairing, counts: RowCounts): Promise<StaleRows | null> {
  const { time, branches, window } = pairing;
  const { slices, limit } = slicesOf(counts, pairing.bucketSeconds);
  if (slices.length === 0) return null;
  const inSlices = (column: string): string =>
    `(${slices.map(([first, last]) => `${column} >= toDateTime(${first}) AND ${column} < toDateTime(${last + 1})`).join(' OR ')})`;
  const stored = quoteName(time.column.name);

  /** Each probe is a set of columns that are compared as one. */
  const compare = (probes: readonly (readonly string[])[]): Promise<Difference[]> => {
    const hashes = (sqlOf: (name: string) => string): string =>
      `[${probes.map((names, index) => `(${index}, ${hashOf(names.map(sqlOf))})`).join(', ')}]`;
    const replayed = branches.map((outputs) =>
      perRow(
        hashes((name) => outputs.find((output) => output.name === name)?.stored ?? ''),
        outputs[0]?.enclosures ?? [],
      ),
    );
    const source = pairing.fromAdmitted(
      `${time.sql} AS _drift_time, arrayConcat(${replayed.join(', ')}) AS _drift_hashes`,
      `(${window}) AND ${inSlices(quoteName(time.from))}`,
      `LIMIT ${limit} BY ${pairing.bucketOf(time.sql)} LIMIT ${2 * SAMPLE_ROWS}`,
    );
    const target = pairing.fromTarget(`${stored} AS _drift_time, ${hashes(quoteName)} AS _drift_hashes`, {
      sourceRows: window,
      bounded: pairing.carried.filter(isTime),
      conditions: [inSlices(stored), ...counts.pruning],
    });
    // A row differs where a replayed row and a stored row of the same time both lack a twin. One alone is a gap or a retry.
    return pairing.scan.rows<Difference>(
      `SELECT probe, toFloat64(sum(least(lonelyReplayed, lonelyStored))) AS differing, toFloat64(sum(rowCount)) AS compared
      FROM (
        SELECT entry.1 AS probe, sumIf(replayed - stored, replayed > stored) AS lonelyReplayed, sumIf(stored - replayed, stored > replayed) AS lonelyStored, sum(replayed) AS rowCount
        FROM (
          SELECT _drift_time, entry, countIf(isReplayed) AS replayed, countIf(NOT isReplayed) AS stored
          FROM (SELECT *, 1 AS isReplayed FROM ${source} UNION ALL SELECT *, 0 FROM ${target}) ARRAY JOIN _drift_hashes AS entry
          GROUP BY _drift_time, entry
        )
        GROUP BY _drift_time, probe
      )
      GROUP BY probe HAVING differing > 0 ORDER BY probe`,
    );
  };

  const columns = comparableColumns(pairing);
  const [whole] = await compare([columns]);
  if (!whole) return null;
  const differences = await compare(columns.map((name) => [name]));
  return {
    differing: whole.differing,
    compared: whole.compared,
    isExact: pairing.reading.isRowForRow && whole.compared === counts.expected,
    columns: differences.flatMap(({ probe }) => columns[probe] ?? []),
  };
}
