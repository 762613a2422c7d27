// What a plan takes from the schemas of Avro and Protobuf messages, and what it owes to their older versions.
import type { Evidence } from '../../check/measure/evidence.js';
import { isUnder } from '../../check/measure/writers.js';
import { readView } from '../../check/view/read-view.js';
import { isOn } from '../../messages/parse/settings.js';
import {
  ALLOW_MISSING_FIELDS,
  type BinaryFormat,
  binaryFormatOf,
  carriesProto,
  type DeclaredField,
  declaredFields,
  reloadProto,
  type Writer,
} from '../../messages/writer.js';
import { engineSettings } from '../../model/engine.js';
import type { Flow } from '../../model/flow.js';
import { type Path, pathId, startsWith } from '../../model/path.js';
import type { Table } from '../../model/table.js';
import { listSome } from '../../model/text.js';

/** The format of the flow's source, where that is a Kafka table which parses Avro or Protobuf. */
export const parsedFormatOf = ({ source }: Pick<Flow, 'source'>): BinaryFormat | undefined => binaryFormatOf(source);

/** What the messages' schemas declare, where they have any. */
export class Declarations {
  private readonly fields: ReadonlyMap<string, DeclaredField>;

  private readonly writers: readonly Writer[];

  constructor({ messages: { writers = [] } }: Evidence) {
    this.fields = declaredFields(writers);
    this.writers = writers;
  }

  /** Whether dotted columns can take this record. One that only some versions let be null would need two names. */
  fillsDottedColumns(path: Path): boolean {
    const [leaf] = this.leavesAt(path);
    const names = this.writers.flatMap(({ fields }) => fields.get(pathId(leaf?.path ?? path))?.columnName ?? []);
    return Boolean(this.at(path)?.fillsDottedColumns) && new Set(names).size <= 1;
  }

  at(path: Path): DeclaredField | undefined {
    return this.fields.get(pathId(path));
  }

  /** What becomes one column each, at a path or under it. */
  leavesAt(path: Path): DeclaredField[] {
    return leavesAmong(this.fields, path);
  }
}

/** A record gives a column for each of its fields. Anything else is one column. */
export function leavesAmong(fields: ReadonlyMap<string, DeclaredField>, root: Path): DeclaredField[] {
  const isInRecords = (path: Path): boolean =>
    path.every((_, length) => length < Math.max(1, root.length) || fields.get(pathId(path.slice(0, length)))?.isRecord);
  return [...fields.values()].filter(({ path, isRecord }) => !isRecord && startsWith(path, root) && isInRecords(path));
}

const allowsMissingFields = (table: Table): boolean => isOn(engineSettings(table).get(ALLOW_MISSING_FIELDS));

/** A Kafka table that has gained columns, with what it needs to go on reading the schemas that lack them. */
export function forOlderSchemas(table: Table): Table {
  const { engine } = table.definition;
  if (!engine || binaryFormatOf(table) !== 'Avro' || allowsMissingFields(table)) return table;
  const setting = { name: ALLOW_MISSING_FIELDS, value: '1', text: `${ALLOW_MISSING_FIELDS} = 1` };
  const settings = [...engine.settings.filter(({ name }) => name !== setting.name), setting];
  return { ...table, definition: { ...table.definition, engine: { ...engine, settings } } };
}

/** The columns that stall the consumer today for want of a field, and that `forOlderSchemas` would give defaults. */
export function stalledForWant({ flow, rejections, messages }: Evidence): string[] {
  const isLacked = (name: string): boolean => messages.writers?.some(({ lacks }) => lacks.includes(name)) ?? false;
  if (parsedFormatOf(flow) !== 'Avro' || allowsMissingFields(flow.source)) return [];
  return rejections.flatMap(({ column }) => (column !== null && isLacked(column) ? column : []));
}

/**
 * Avro's ticks, decimals and records fit just one type of column. A schema that no message has yet does not show what
 * the messages of today need.
 */
export const mayBreakUnseenVersions = ({ flow, messages }: Evidence): boolean =>
  parsedFormatOf(flow) === 'Avro' && messages.shape !== null;

export const UNSEEN_VERSIONS =
  'the Kafka table can read it in one type only, and the messages of the present schema may need the one that it has. Give --brokers too, to try both, or have the producer use a new field';

/** What a person has to know or do, besides running the migration from the flow of `evidence` to `after`. */
export function schemaCautions(evidence: Evidence, after: Flow): string[] {
  const { flow, messages, readOptions } = evidence;
  if (allowsMissingFields(after.source) && !allowsMissingFields(flow.source)) {
    return [
      `The Kafka table gets ${ALLOW_MISSING_FIELDS} = 1, or a message of an older schema would stall it. A field that is removed later then stores defaults, which drift check reports.`,
    ];
  }
  const additions = messages.writers?.flatMap((writer) => writer.additions) ?? [];
  const { reads } = additions.length > 0 ? readView(after, readOptions) : { reads: [] };
  const needed = additions.filter(({ path }) => reads.some((read) => isUnder(read, path)));
  const places = [...new Set(needed.map(({ place }) => place))];
  // Of two versions of one field, the later counts.
  const lines = (place: string): string[] => [
    ...new Map(
      needed.flatMap((one) => (one.place === place ? [[one.text.split(';', 1)[0]?.split('=')[1], one.text]] : [])),
    ).values(),
  ];
  // The guard refuses a Kafka table that was changed after the plan.
  const isCarried = carriesProto(flow.source);
  return places.map(
    (place) =>
      `${isCarried ? 'After' : 'Before'} the migration, add "${lines(place).join(' ')}" to the message ${place} ${reloadProto(isCarried)}, and the new columns get defaults.`,
  );
}

export const whyNoNewColumns = (stalled: readonly string[]): string =>
  `a new column needs ${ALLOW_MISSING_FIELDS} = 1, which would store a default in ${listSome(stalled)} where the consumer now waits. Settle that first, as with --rename`;
