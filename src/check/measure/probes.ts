import { MAX_QUERY_BYTES } from '../../clickhouse/connection.js';
import { DriftError } from '../../model/error.js';
import { countOf, NO_MESSAGES, type Tally } from '../../model/tally.js';
import { PLACE_NAMES, type Scan, TALLY_COLUMNS, type TallyRow } from './scan.js';

/** A question to ask of every message. */
export interface Probe {
  /** SQL for a small number; 0 is not counted. */
  readonly sql: string;
  /** SQL for a value to show with `--show-values`. */
  readonly example?: string | undefined;
}

/** The messages that gave each answer. */
export type Answers = ReadonlyMap<number, Tally>;

export const countAnswering = (answers: Answers | undefined, answer: number): number =>
  countOf(answers?.get(answer) ?? NO_MESSAGES);

/** Room for what stands around the probes. It also keeps a query under the server's limit on syntax elements. */
const BATCH_BYTES = 80 * 1024;
const FRAME_BYTES = 4 * 1024;

/** Parts the items into runs whose SQL fits one query. */
export function batches<Item>(scan: Scan, items: readonly Item[], sqlOf: (item: Item) => string): Item[][] {
  const runs: Item[][] = [];
  let run: Item[] = [];
  let sql = '';
  for (const item of items) {
    const own = sqlOf(item);
    if (scan.sizeOf(own) > MAX_QUERY_BYTES - FRAME_BYTES)
      throw new DriftError('an expression of the view is too long to replay within max_query_size');
    if (
      run.length === 0 ||
      sql.length + own.length > BATCH_BYTES ||
      scan.sizeOf(sql + own) > MAX_QUERY_BYTES - FRAME_BYTES
    ) {
      run = [];
      sql = '';
      runs.push(run);
    }
    run.push(item);
    sql += `${own}, `;
  }
  return runs;
}

const exampleOf = (scan: Scan, { example }: Probe): string => (scan.showValues && example) || "''";

async function askBatch(scan: Scan, probes: readonly Probe[]): Promise<Answers[]> {
  const all = probes.map((probe, index) => `(toUInt16(${index}), toUInt8(${probe.sql}), ${exampleOf(scan, probe)})`);
  const answered = scan.select(
    `${scan.placeItems}, arrayFilter(_drift_one -> _drift_one.2 != 0, [${all.join(', ')}]) AS _drift_answers`,
  );
  const bySlice = `SELECT _drift_answer.1 AS probe, _drift_answer.2 AS answer, _drift_slice, ${scan.sliceAggregates('count()', '_drift_answer.3')}
    FROM (SELECT ${PLACE_NAMES}, arrayJoin(_drift_answers) AS _drift_answer FROM (${answered})) GROUP BY probe, answer, _drift_slice`;
  const rows = await scan.rows<TallyRow & { probe: number; answer: number }>(
    `SELECT probe, answer, ${TALLY_COLUMNS} FROM (${bySlice}) GROUP BY probe, answer`,
  );
  return probes.map(
    (_, index) => new Map(rows.filter(({ probe }) => probe === index).map((row) => [row.answer, scan.tallyFrom(row)])),
  );
}

/** Asks the probes in as few passes over the messages as fit. */
export async function ask<Asked extends Probe>(
  scan: Scan,
  probes: readonly Asked[],
): Promise<(readonly [Asked, Answers])[]> {
  const answers: Answers[] = [];
  for (const batch of batches(scan, probes, (probe) => probe.sql + exampleOf(scan, probe)))
    answers.push(...(await askBatch(scan, batch)));
  return probes.map((probe, index) => [probe, answers[index] ?? new Map()]);
}
