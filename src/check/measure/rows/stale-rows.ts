import type { StaleRows } from '../../../model/health.js';
import { quoteName } from '../../../sql/quote.js';
import { perRow } from '../../view/enclose.js';
import { batches } from '../probes.js';
import { type Comparison, isTime } from './comparison.js';
import type { RowCounts } from './row-counts.js';
import { hashOf } from './same-row.js';
import { columnTtls } from './ttl.js';

const SAMPLE_ROWS = 2000;
/** Each slice costs a granule of message text, however few rows it takes. */
const FEWEST_SLICES = 12;
/** Types whose stored text need not be that of the value inserted. */
const INCOMPARABLE = /\b(JSON|Object|Dynamic|Variant|AggregateFunction)\b/;

/** Stands for the SQL around a column, on both sides, when a query is sized. */
const PROBE_FRAME = hashOf([{ sql: '', type: 'Nullable(String)' }]).repeat(3);

type TimeRange = readonly [first: number, last: number];

interface Difference {
  readonly probe: number;
  readonly differing: number;
  readonly compared: number;
}

/** The columns that get the same value whenever the view runs. */
function comparableColumns({ branches, flow }: Comparison): string[] {
  const expiring = [...columnTtls(flow.storage).keys()].map(({ name }) => name);
  return flow.target.columns
    .filter(({ name, type }) => !INCOMPARABLE.test(type) && !expiring.includes(name))
    .map(({ name }) => name)
    .filter((name) =>
      branches.every((outputs) => outputs.some((one) => one.name === name && one.stored && one.isDeterministic)),
    );
}

/** Short runs of time, spread over the window, since a field that came at noon shows no difference in the morning. */
function slicesOf({ filled, expected }: RowCounts, comparison: Comparison): { slices: TimeRange[]; limit: number } {
  const { bucketSeconds, carried, loadTime } = comparison;
  const carriesLoadTime = carried.some(({ from }) => from === loadTime.name);
  // A missing row would pass for a changed one beside a row from outside the window, or one that the sample leaves out.
  const usable = filled.filter(([, wanted, stored]) =>
    carriesLoadTime
      ? stored >= wanted || wanted <= SAMPLE_ROWS / FEWEST_SLICES || expected <= SAMPLE_ROWS
      : stored === wanted,
  );
  const total = usable.reduce((sum, [, wanted]) => sum + wanted, 0);
  const stride = Math.max(1, Math.min(Math.ceil(total / SAMPLE_ROWS), Math.floor(usable.length / FEWEST_SLICES)));
  const picked = usable.filter((_, index) => index % stride === 0);
  const limit =
    total <= SAMPLE_ROWS ? SAMPLE_ROWS : Math.ceil(Math.max(SAMPLE_ROWS / picked.length, SAMPLE_ROWS / FEWEST_SLICES));
  const slices = picked.map(([first, wanted]): TimeRange => {
    const end = first - (first % bucketSeconds) + bucketSeconds - 1;
    return [first, Math.min(end, first + Math.floor((bucketSeconds * limit) / wanted))];
  });
  return { slices, limit };
}

/** Replays the view on a sample, and compares what it gives with the rows stored at the same times. */
export async function measureStaleRows(comparison: Comparison, counts: RowCounts): Promise<StaleRows | null> {
  const { time, branches, window } = comparison;
  const { slices, limit } = slicesOf(counts, comparison);
  if (slices.length === 0) return null;
  // Whole seconds compare many times faster than a DateTime64 does.
  const range = (column: string, [first, last]: TimeRange): string =>
    `toDateTime(${column}) BETWEEN toDateTime(${first}) AND toDateTime(${last})`;
  const buckets = slices.map(([first]) => Math.floor(first / comparison.bucketSeconds));
  // Many slices mean few rows, which cost less to read than so many ranges cost to analyse.
  const inSlices = (column: string): string =>
    slices.length > 2 * FEWEST_SLICES
      ? `(${range(column, [slices[0]?.[0] ?? 0, slices.at(-1)?.[1] ?? 0])} AND ${comparison.bucketOf(column)} IN (${buckets}))`
      : `(${slices.map((slice) => range(column, slice)).join(' OR ')})`;
  const stored = quoteName(time.column.name);

  const types = new Map(comparison.flow.target.columns.map(({ name, type }) => [name, type]));

  /** Each probe is a set of columns that are compared as one. */
  const compare = (probes: readonly (readonly string[])[]): Promise<Difference[]> => {
    const hashes = (sqlOf: (name: string) => string): string =>
      `[${probes.map((names, index) => `(${index}, ${hashOf(names.map((name) => ({ sql: sqlOf(name), type: types.get(name) ?? '' })))})`).join(', ')}]`;
    const replayed = branches.map((outputs) =>
      perRow(
        hashes((name) => outputs.find((output) => output.name === name)?.stored ?? ''),
        outputs[0]?.enclosures ?? [],
      ),
    );
    const source = comparison.fromSomeAdmitted(
      `${time.sql} AS _drift_time, arrayConcat(${replayed.join(', ')}) AS _drift_hashes`,
      `(${window}) AND ${inSlices(time.sql)}`,
      `LIMIT ${limit} BY ${comparison.bucketOf(time.sql)} LIMIT ${2 * SAMPLE_ROWS}`,
    );
    const target = comparison.fromTarget(`${stored} AS _drift_time, ${hashes(quoteName)} AS _drift_hashes`, {
      sourceRows: window,
      bounded: comparison.carried.filter(isTime),
      conditions: [inSlices(stored), ...counts.pruning],
    });
    // Copies of a whole row are retries, while rows that differ can well share the value of one column.
    const lonely = (own: string, other: string): string =>
      probes.length === 1 ? `sumIf(${own}, ${other} = 0)` : `sumIf(${own} - ${other}, ${own} > ${other})`;
    // A row differs where a replayed and a stored row of the same time both lack a match. One alone is a gap or a retry.
    return comparison.scan.rows<Difference>(
      `SELECT probe, toFloat64(sum(least(lonelyReplayed, lonelyStored))) AS differing, toFloat64(sum(rowCount)) AS compared
      FROM (
        SELECT entry.1 AS probe, ${lonely('replayed', 'stored')} AS lonelyReplayed,
          ${lonely('stored', 'replayed')} AS lonelyStored, sum(replayed) AS rowCount
        FROM (
          SELECT _drift_time, entry, countIf(isReplayed) AS replayed, countIf(NOT isReplayed) AS stored
          FROM (SELECT *, 1 AS isReplayed FROM ${source} UNION ALL SELECT *, 0 FROM ${target})
          ARRAY JOIN _drift_hashes AS entry
          GROUP BY _drift_time, entry
        )
        GROUP BY _drift_time, probe
      )
      GROUP BY probe HAVING differing > 0 ORDER BY probe`,
    );
  };

  const sqlOf = (name: string): string =>
    branches.flat().reduce((sql, output) => (output.name === name ? sql + output.stored : sql), name) + PROBE_FRAME;
  let [differing, compared] = [0, 0];
  const columns: string[] = [];
  for (const batch of batches(comparison.scan, comparableColumns(comparison), sqlOf)) {
    const [whole] = await compare([batch]);
    if (!whole) continue;
    if (whole.differing > differing) ({ differing, compared } = whole);
    const differences = await compare(batch.map((name) => [name]));
    columns.push(...differences.flatMap(({ probe }) => batch[probe] ?? []));
  }
  if (differing === 0) return null;
  return {
    share: (differing / compared) * (counts.expectedInFilled / counts.expected),
    isExact: comparison.reading.isRowForRow && compared === counts.expectedInFilled,
    columns,
  };
}
