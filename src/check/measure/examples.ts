import { distinctBy } from '../../model/distinct.js';
import { tallyOf } from '../../model/profile.js';
import type { Table } from '../../model/table.js';
import type { Tally } from '../../model/tally.js';
import { quoteName } from '../../sql/quote.js';
import type { Evidence, Measurement } from './evidence.js';
import { hasValueAt } from './json-sql.js';
import { batches } from './probes.js';

const MOST_EXAMPLES = 100;
const EXAMPLES_A_FINDING = 3;
const MOST_FINDINGS = 30;
const LONGEST_EXAMPLE = 64 * 1024;

interface Raised {
  /** Picks the messages behind a finding. */
  readonly sql: string;
  /** The load times of the first and the last of them, where those are known. */
  readonly times: readonly number[];
}

const raisedBy = (sql: string, tally: Tally | null): Raised => ({
  sql,
  times: [tally?.first, tally?.last].filter((time) => typeof time === 'number'),
});

/** The findings about these outputs, and about the paths that are not read. */
function findingsOf(evidence: Evidence, outputs: ReadonlySet<string>): Raised[] {
  const { losses, throws, documents } = evidence;
  const wrong = [...throws, ...losses].flatMap(({ output, sql, tally }) =>
    sql && outputs.has(output.name) ? raisedBy(sql, tally) : [],
  );
  const unread = documents.flatMap(({ document, tree, unread }) =>
    unread.map(({ node }) =>
      raisedBy(
        hasValueAt(document.sql, node.path, tree),
        tallyOf(node, (kind) => kind !== 'null'),
      ),
    ),
  );
  return distinctBy([...wrong, ...unread], ({ sql }) => sql).slice(0, MOST_FINDINGS);
}

/** The columns that an example has, as a list in SQL. */
export const exampleColumns = ({ columns }: Table): string =>
  columns
    .filter(({ defaultKind }) => ['', 'DEFAULT'].includes(defaultKind))
    .map(({ name }) => quoteName(name))
    .join(', ');

/**
 * A few rows of the source as JSONEachRow lines, for the rehearsal of a change to these outputs. Among them are some
 * of those that raised each finding. They are the only messages that travel to Node.
 */
export async function exampleRows({ evidence, scan }: Measurement, outputs: ReadonlySet<string>): Promise<string[]> {
  const columns = exampleColumns(evidence.flow.source);
  const small = scan.where(`byteSize(${columns}) < ${LONGEST_EXAMPLE}`);
  const item = `formatRowNoNewline('JSONEachRow', ${columns}) AS _drift_row`;
  const queries = batches(small, findingsOf(evidence, outputs), ({ sql }) => sql).map((findings) => {
    // A rare finding would else be searched for in every message.
    const areTimed = findings.every(({ times }) => times.length > 0);
    const likely = areTimed ? small.where(`${scan.time} IN (${findings.flatMap(({ times }) => times)})`) : small;
    const raised = `arrayJoin(arrayFilter(_drift_nth -> _drift_nth > 0, [${findings.map(({ sql }, nth) => `${nth + 1} * (ifNull(${sql}, 0) != 0)`).join(', ')}]))`;
    const picked = likely.select(
      `${item}, ${raised} AS _drift_finding`,
      `LIMIT ${EXAMPLES_A_FINDING} BY _drift_finding LIMIT ${EXAMPLES_A_FINDING * findings.length}`,
    );
    return `SELECT _drift_row FROM (${picked})`;
  });
  const rows: string[] = [];
  for (const query of [...queries, small.select(item, `LIMIT ${MOST_EXAMPLES}`)])
    rows.push(...(await scan.rows<{ _drift_row: string }>(query)).map((row) => row._drift_row));
  return [...new Set(rows)];
}
