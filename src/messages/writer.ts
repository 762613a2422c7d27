// What the schemas of Avro and Protobuf messages say, as plain data for the rules and for `plan`.
import { describeConsumer } from '../catalog/consumer.js';
import { engineSettings } from '../model/engine.js';
import { type Path, segmentOf, startsWith } from '../model/path.js';
import { isKafka, type Table } from '../model/table.js';
import type { SqlType } from '../sql/types.js';

export type BinaryFormat = 'Avro' | 'Protobuf';

/** A place in the messages, as their schema declares it. */
export interface DeclaredField {
  readonly path: Path;
  /** The type that holds every value of it; `null` where none does, as for a type that contains itself. */
  readonly type: SqlType | null;
  readonly description: string;
  /** It has fields, and each of those is declared too. */
  readonly isRecord: boolean;
  /** ClickHouse's parser fills a column such as `buyer.tier` from this record. */
  readonly fillsDottedColumns: boolean;
  /** The name that a Kafka table's column for it has. A nullable Avro record puts its own in, as in `after.Value.id`. */
  readonly columnName: string;
  /** A message may have no value here. */
  readonly isOptional: boolean;
}

/** A Protobuf field whose bytes the table's .proto takes for something else, or passes over. */
export interface Misreading {
  readonly path: Path;
  readonly rule: 'value-loss' | 'type-mismatch';
  readonly why: string;
  readonly fix: string;
}

/** A declared type that the table's parser refuses or passes over, for a cause that no value shows. */
export interface Misfit {
  readonly path: Path;
  readonly why: string;
  readonly fix: string;
  /** Its values would fit their parts of the column. */
  readonly isOfShape?: boolean;
}

/** A Protobuf field that the table's .proto lacks. */
export interface ProtoAddition {
  readonly path: Path;
  /** The .proto and its message, as in `Click in click.proto`. */
  readonly place: string;
  /** The text to add there. */
  readonly text: string;
}

/** A schema that some of the messages were written with, as one table reads it. */
export interface Writer {
  readonly format: BinaryFormat;
  /** As in `version 2 of orders-value, id 17`; `null` where no registry names it. */
  readonly label: string | null;
  /** The registry's id, which is higher for a later schema; else 0. */
  readonly id: number;
  /** The name of its record. A topic may carry several, each with versions of its own. */
  readonly record: string;
  /** By `pathId`, parents first. */
  readonly fields: ReadonlyMap<string, DeclaredField>;
  /** The table's columns that it has no field for. */
  readonly lacks: readonly string[];
  /** Those of them that the table's .proto has no field for either, so that nothing can fill them. */
  readonly neverFills: readonly string[];
  readonly misreadings: readonly Misreading[];
  readonly misfits: readonly Misfit[];
  readonly additions: readonly ProtoAddition[];
  /** Why some of its values cannot be compared with what is stored. */
  readonly doubts: readonly string[];
  /** What its messages cannot show, for the flow's line in the report. */
  readonly notes: readonly string[];
  /** Some rows that the parser takes were counted with those that it rejects. */
  readonly isRough?: boolean;
}

/** The column that has the place of each row's `Writer`, from 1; 0 for a row that has none. */
export const WRITER_COLUMN = '_drift_writer';

/** Without this setting, an Avro message that has no field for some column stalls the consumer. */
export const ALLOW_MISSING_FIELDS = 'input_format_avro_allow_missing_fields';

/** How a server learns of a changed .proto: a file, or a text that the Kafka table carries. */
export const reloadProto = (isCarried: boolean): string =>
  isCarried
    ? 'by recreating the Kafka table: until then the old text stays in use'
    : 'on every server, then run SYSTEM DROP FORMAT SCHEMA CACHE FOR Protobuf there: until then the old file stays in use';

export const carriesProto = (table: Table): boolean => engineSettings(table).get('format_schema_source') === 'string';

/** The misfit in this column of a Kafka table, or in a part of it. */
export const misfitOf = (misfits: readonly Misfit[], column: string): Misfit | undefined =>
  misfits.find(({ path }) => startsWith(path, column.split('.').map(segmentOf)));

/** What these schemas declare. Where they differ, the latest counts. */
export const declaredFields = (writers: readonly Writer[] = []): Map<string, DeclaredField> =>
  new Map(writers.toSorted((left, right) => left.id - right.id).flatMap(({ fields }) => [...fields]));

/** The number of the Protobuf field that a path ends in, where no schema has a name for it. */
export const unnamedNumberOf = (path: Path, writers: readonly Writer[] = []): string | undefined =>
  writers.some(({ format }) => format === 'Protobuf') ? /^#(\d+)$/.exec(path.at(-1) ?? '')?.[1] : undefined;

/** Whether `--schema` names an .avsc or a .proto, as against a JSON Schema. */
export const isBinarySchema = (option: string): boolean => /\.(avsc|proto(:[\w.]+)?)$/i.test(option);

/** The format of a Kafka table that parses Avro or Protobuf itself. */
export function binaryFormatOf(table: Table): BinaryFormat | undefined {
  const format = isKafka(table) ? formatOf(table) : '';
  return /^Avro/i.test(format) ? 'Avro' : /^Protobuf/i.test(format) ? 'Protobuf' : undefined;
}

/** A named collection hides its values, so its format is taken to be the likeliest. Other messages show as rejected. */
export function formatOf(kafka: Table): string {
  const { format } = describeConsumer(kafka, null, [], new Map());
  return format ?? (engineSettings(kafka).has('format_avro_schema_registry_url') ? 'AvroConfluent' : 'JSONEachRow');
}
