// What ClickHouse's Avro parser refuses or passes over by the schema alone, whatever a message holds.
import { formatPath, isWildcard, type Path, segmentOf } from '../../../model/path.js';
import { listSome } from '../../../model/text.js';
import { quoteName } from '../../../sql/quote.js';
import { ALLOW_MISSING_FIELDS, type Misfit } from '../../writer.js';
import type { Bound, BoundRecord } from '../bind.js';
import { membersOfEnum } from '../to-json.js';

function ofTuple({ declared, tuple }: BoundRecord, path: Path, prefix: string): Misfit[] {
  const fields = declared.fields.map(({ name }) => name);
  const elements = tuple?.elements.map(({ name }, index) => name ?? fields[index] ?? `${index + 1}`) ?? fields;
  const gained = fields.filter((name) => !elements.includes(name));
  const lost = elements.filter((name) => !fields.includes(name));
  const differences = [
    ...(gained.length > 0 ? [`also has ${listSome(gained)}`] : []),
    ...(lost.length > 0 ? [`lacks ${listSome(lost)}`] : []),
  ];
  if (differences.length === 0) return [];
  const why = `a Tuple takes only a record with its very fields, and ${formatPath(path)} ${differences.join(' and ')}`;
  const fix = path.some(isWildcard)
    ? 'No one type reads both versions. Have the producer use a new field, or change the Tuple once the older messages are consumed.'
    : `Replace the Kafka table's Tuple with a column for each field, such as ${quoteName(`${prefix}.${fields[0]}`)}, and set ${ALLOW_MISSING_FIELDS} = 1. Those read both versions.`;
  return [{ path, why, fix, isOfShape: true }];
}

/** The parser passes over the whole list where one field has no column. */
function ofNested({ members }: BoundRecord, path: Path): Misfit[] {
  const lacking = members.flatMap(({ key, isTaken }) => (isTaken ? [] : key));
  if (lacking.length === 0) return [];
  const why = `Nested columns are filled only where every field has one, and there is none for ${listSome(lacking)}`;
  const fix = 'Give each field of the list a column, as plan does for a new field.';
  return members.flatMap(({ key, isTaken }) => (isTaken ? { path: [...path, segmentOf(key)], why, fix } : []));
}

/** `prefix` is what the name of a column for one of its fields would start with. */
export function avroMisfits(bound: Bound, path: Path, prefix: string): Misfit[] {
  if (bound.kind === 'record') return ofTuple(bound, path, prefix);
  if (bound.kind === 'spread') return ofNested(bound.record, path);
  if (bound.kind !== 'leaf' || bound.declared.kind !== 'enum') return [];
  const members = membersOfEnum(bound.column);
  if (!members || [...bound.declared.symbols.values()].every((symbol) => members.includes(symbol))) return [];
  const why = `the schema of ${formatPath(path)} has a symbol that the Enum lacks, whether or not it is sent`;
  return [{ path, why, fix: "Add the symbol to the Enum, or make the Kafka table's column LowCardinality(String)." }];
}
