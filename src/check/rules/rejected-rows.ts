// What `view-throws` and `malformed-message` say of the rows that a typed Kafka table's own parser refuses.

import { hasClause } from '../../catalog/copies.js';
import { ALLOW_MISSING_FIELDS, declaredFields, misfitOf, type Writer } from '../../messages/writer.js';
import { engineSettings } from '../../model/engine.js';
import type { Flow } from '../../model/flow.js';
import { pathId } from '../../model/path.js';
import { advice } from '../../model/remedy.js';
import { findColumn } from '../../model/table.js';
import { formatType } from '../../sql/types.js';
import type { Evidence } from '../measure/evidence.js';
import { kafkaColumnOf } from '../measure/loss/dotted-columns.js';
import type { Rejection } from '../measure/loss/rejections.js';
import type { Read } from '../view/reads.js';
import type { Observation } from './rule.js';

function explainValue(
  column: string,
  flow: Flow,
  writers: readonly Writer[] = [],
): readonly [why: string, fix: string] {
  if (!flow.intake.connector && writers.some(({ format, lacks }) => format === 'Avro' && lacks.includes(column))) {
    return [
      `its schema has no field for the column ${column}`,
      `Have the producer keep the field, or recreate the Kafka table without the column. With ${ALLOW_MISSING_FIELDS} = 1 the column gets a default.`,
    ];
  }
  const misfit = misfitOf(
    writers.flatMap(({ misfits }) => misfits),
    column,
  );
  if (misfit) return [misfit.why, misfit.fix];
  const declared = declaredFields(writers).get(pathId(column.split('.')))?.type;
  const isOther = declared && formatType(declared) !== findColumn(flow.source, column)?.type;
  return [
    `its column ${column} cannot take the value`,
    `Mend the producer, or give ${parsingTable(flow)}'s column a type that takes it${isOther ? `, such as ${formatType(declared)}` : ''}.`,
  ];
}

/** Why the row is refused, and what to do about it. */
function explain(
  { cause, flaw, column }: Rejection,
  { flow, messages }: Evidence,
): readonly [why: string, fix: string] {
  if (flaw === 'prefixed') {
    return [
      "it starts with a schema registry's prefix",
      'Have the producer send plain JSON, or set kafka_schema_registry_skip_bytes = 5 on a Kafka table.',
    ];
  }
  if (flaw === 'encoded-twice') return ['it is a JSON string, not an object', 'Have the producer encode it once.'];
  switch (cause) {
    case 'value':
      return explainValue(column ?? '', flow, messages.writers);
    case 'schema':
      return [
        'ClickHouse cannot read its schema',
        'Have the producer write one record with a field for some column. An Avro schema may have no references, no union at its top, and no default of another type than its field.',
      ];
    case 'malformed-unframed':
      return ["it does not start with a schema registry's id", "Have the producer use the registry's serializer."];
    case 'malformed-id':
      return ['the registry has no schema with its id', 'Find the producer, which may use another registry.'];
    case 'malformed-prefix':
      return [
        'its prefix is not as long as kafka_schema_registry_skip_bytes',
        "Set that to 6 for a registry's framing of a .proto's first message, to 7 for a later one, and to 0 for none.",
      ];
    case 'malformed-empty':
      return [
        'it is empty, as a Protobuf message is whose fields are all zero',
        'Have the producer set some field, or accept this if such messages mean nothing.',
      ];
    case 'unknown-field':
      return [
        'it has a field with no column',
        'Add the column with plan, or set input_format_skip_unknown_fields = 1 on the Kafka table.',
      ];
    case 'malformed':
      if (flow.intake.connector?.root.length)
        return ['it is cut off, or is not under the root that the config names', 'Find the producer, or mend "root".'];
      return ["it is cut off, or is not in the table's format", 'Find the producer.'];
  }
}

const parsingTable = ({ intake }: Flow): string => (intake.connector ? 'the table' : 'the Kafka table');

/** In the error mode `stream` a rejected row goes on with every column blank, for the view to filter out. */
function storesBlanks({ intake, mapping }: Flow): boolean {
  return intake.consumers.some(
    ({ table, view }) =>
      engineSettings(table).get('kafka_handle_error_mode') === 'stream' &&
      !hasClause(view ?? mapping, 'WHERE', 'PREWHERE'),
  );
}

function consequenceOf({ stalls, cause }: Rejection, flow: Flow): Pick<Observation, 'detail' | 'severity'> {
  if (flow.intake.connector)
    return { detail: 'the connector stops at such a message or sets it aside, so none of it is stored' };
  if (stalls) return { detail: 'the consumer stalls on such a message, and nothing after it arrives' };
  if (cause === 'malformed-empty' || !storesBlanks(flow))
    return { detail: 'the consumer passes over such a row, so none of it reaches the target' };
  return { severity: 'error', detail: "the view has no WHERE _error = '', so a row of blanks is stored in its place" };
}

/** A well-formed row that stalls the consumer is a `view-throws`. Every other rejection is a `malformed-message`. */
export function rejectedRows(evidence: Evidence, rule: 'view-throws' | 'malformed-message'): Observation[] {
  const { rejections, flow } = evidence;
  return rejections
    .filter(({ cause, stalls }) => (stalls && !cause.startsWith('malformed')) === (rule === 'view-throws'))
    .map((rejection) => {
      const [why, fix] = explain(rejection, evidence);
      return {
        message: `${parsingTable(flow)} rejects the row: ${why}`,
        fix: advice(fix),
        column: rejection.column,
        qualifier: `rejected-${rejection.cause}`,
        tally: rejection.tally,
        ...consequenceOf(rejection, flow),
      };
    });
}

/** What becomes of a value that does not fit: `otherwise`, unless the Kafka table refuses its whole row. */
export function fateOf({ rejections, flow }: Evidence, read: Read | null, otherwise: string): string {
  const isRejected = rejections.some(({ column }) => column === kafkaColumnOf(read));
  return isRejected ? `does not fit ${parsingTable(flow)}'s column` : otherwise;
}
