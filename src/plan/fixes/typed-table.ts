import type { Evidence } from '../../check/measure/evidence.js';
import { kafkaColumnOf } from '../../check/measure/loss/dotted-columns.js';
import { openObservations } from '../../check/rules/judge.js';
import { rejectedRows } from '../../check/rules/rejected-rows.js';
import { unfilledColumn } from '../../check/rules/unfilled-column.js';
import { formatRemedy } from '../../model/remedy.js';
import { describeObservation } from './evidence.js';
import type { Fix } from './patch.js';

/** The faults of a typed Kafka table that no other fix takes up. They have no patch, so a person is told of them. */
export function typedTableFixes(evidence: Evidence, schema?: Evidence): Fix[] {
  const both = schema ? [evidence, schema] : [evidence];
  const judged = new Set(both.flatMap(({ losses }) => losses.map(({ read }) => kafkaColumnOf(read))));
  const stalling = both
    .flatMap((one) => rejectedRows(one, 'view-throws'))
    .filter(({ column, qualifier }) => (column ? !judged.has(column) : qualifier === 'rejected-schema'));
  return [...stalling, ...openObservations(unfilledColumn, evidence, schema)].map((seen) => ({
    subject: seen.column ?? 'the schema',
    evidence: describeObservation(seen, evidence),
    output: '',
    goal: 'runs',
    patches: [],
    otherwise: `${seen.message}. ${seen.fix ? formatRemedy(seen.fix) : ''}`,
  }));
}
