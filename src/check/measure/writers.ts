// What the schemas of Avro and Protobuf messages show by themselves, with the messages that it holds for.
import type { MessageFacts } from '../../messages/message-source.js';
import { declaredFields, type Misreading, WRITER_COLUMN, type Writer } from '../../messages/writer.js';
import { distinctBy } from '../../model/distinct.js';
import type { Flow } from '../../model/flow.js';
import { ANY_KEY, type Path, pathId, startsWith } from '../../model/path.js';
import type { Review } from '../../model/review.js';
import { findColumn } from '../../model/table.js';
import { SLICE_SIZES, type Tally } from '../../model/tally.js';
import { familyOf, isNullable, isNumeric, scaleOf } from '../../sql/types.js';
import type { Read } from '../view/reads.js';
import { kafkaColumnOf } from './loss/dotted-columns.js';
import type { Rejection } from './loss/rejections.js';
import { ask } from './probes.js';
import type { Scan } from './scan.js';

const UNIT_NAMES: Readonly<Record<number, string>> = { 3: 'milliseconds', 6: 'microseconds', 9: 'nanoseconds' };

interface Counted {
  readonly path: Path;
  /** The target's column. */
  readonly column: string | null;
  readonly tally: Tally;
}

export type MisreadField = Misreading & Counted;

/** A column that gets a default, since the schema has no field for it. */
export interface LackingField extends Counted {
  /** An earlier version had the field; no version has it; or the table's .proto lacks it too. */
  readonly cause: 'removed' | 'absent' | 'unfillable';
}

/** The messages of the writers for which `holds` is true, as a probe's SQL; `null` where there is none. */
function writtenBy(writers: readonly Writer[], holds: (writer: Writer) => boolean): string | null {
  const numbers = writers.flatMap((writer, index) => (holds(writer) ? index + 1 : []));
  return numbers.length > 0 ? `has([${numbers}], ${WRITER_COLUMN})` : null;
}

async function count<Item>(
  scan: Scan,
  items: readonly (Item & { sql: string | null })[],
): Promise<(Item & { tally: Tally })[]> {
  const probes = items.flatMap((item) => (item.sql ? { item, sql: item.sql } : []));
  return (await ask(scan, probes)).flatMap(([{ item }, answers]) =>
    [...answers.values()].map((tally) => ({ ...item, tally })),
  );
}

export const isUnder = (read: Read | null, path: Path): boolean =>
  read?.field.origins.some((origin) => startsWith(origin.path, path)) ?? false;

/** A column of numbers takes a time's ticks as they come, so it ends up with two units once the schema changes its own. */
function changedUnits(writer: Writer, writers: readonly Writer[], reads: readonly Read[]): Misreading[] {
  const digitsIn = ({ fields }: Writer, path: Path): number | undefined => {
    const type = fields.get(pathId(path))?.type;
    return type?.kind === 'scalar' && familyOf(type) === 'time' ? scaleOf(type) : undefined;
  };
  const earlier = writers
    .filter(({ record, id }) => record === writer.record && id < writer.id)
    .sort((left, right) => left.id - right.id);
  return reads.flatMap(({ role, type, field: { origins } }) => {
    const path = origins[0]?.path ?? [];
    const digits = role === 'stored' && isNumeric(type) ? digitsIn(writer, path) : undefined;
    const first = digits && earlier.map((one) => digitsIn(one, path)).find(Boolean);
    if (!digits || !first || first === digits) return [];
    return {
      path,
      rule: 'value-loss',
      why: `it counts ${UNIT_NAMES[digits]} where an earlier version counted ${UNIT_NAMES[first]}, and the column holds both as bare numbers`,
      fix: 'Have the producer use a new field, or have the view tell the units apart by their size.',
    };
  });
}

export function measureMisreadings(scan: Scan, reads: readonly Read[]): Promise<MisreadField[]> {
  const writers = (scan.messages.writers ?? []).map((writer, _, all) => ({
    ...writer,
    misreadings: [...writer.misreadings, ...changedUnits(writer, all, reads)],
  }));
  const all = distinctBy(
    writers.flatMap(({ misreadings }) => misreadings),
    ({ path, rule }) => pathId([rule, ...path]),
  );
  const read = all.flatMap((misreading) => {
    const { path, rule } = misreading;
    const readers = reads.filter((one) => isUnder(one, path));
    const isSame = (other: Misreading): boolean => other.rule === rule && pathId(other.path) === pathId(path);
    const sql = writtenBy(writers, ({ misreadings }) => misreadings.some(isSame));
    return readers.length > 0
      ? { ...misreading, column: readers.find(({ column }) => column)?.column ?? null, sql }
      : [];
  });
  return count(scan, read);
}

export function measureLacks(
  scan: Scan,
  { source }: Flow,
  reads: readonly Read[],
  rejections: readonly Rejection[],
): Promise<LackingField[]> {
  const { writers = [], timeColumn } = scan.messages;
  const typed = reads.filter((read) => writers.length > 0 && kafkaColumnOf(read) !== undefined);
  const lacking = distinctBy(typed, (read) => kafkaColumnOf(read) ?? '').flatMap((read) => {
    const name = kafkaColumnOf(read) ?? '';
    // One that stalls the consumer is reported as that, and a fallback may have the value.
    if (rejections.some(({ column }) => column === name) || read.choice) return [];
    const lacks = (writer: Writer): boolean => writer.lacks.includes(name);
    const hadIt = ({ record, id }: Writer): boolean =>
      writers.some((one) => one.record === record && one.id < id && !lacks(one));
    const place = { path: read.field.origins[0]?.extracted ?? [], column: read.column };
    const unfillable = writtenBy(writers, ({ neverFills }) => neverFills.includes(name));
    if (unfillable) return { ...place, cause: 'unfillable' as const, sql: unfillable };
    if (!writers.every(lacks))
      return { ...place, cause: 'removed' as const, sql: writtenBy(writers, (one) => lacks(one) && hadIt(one)) };
    // A Nullable column or a list may be waiting for its field, and says truly that there is none. A sample shows nothing.
    const storesZero = read.type.kind === 'scalar' && !isNullable(read.type) && !findColumn(source, name)?.defaultKind;
    return storesZero && timeColumn !== null
      ? { ...place, cause: 'absent' as const, sql: writtenBy(writers, lacks) }
      : [];
  });
  return count<Omit<LackingField, 'tally'>>(scan, lacking);
}

/** The versions that findings are told apart by, oldest first, and SQL for a message's place among them. */
export function versionsOf({ writers = [] }: MessageFacts): { labels: string[]; sql: string } {
  const named = writers.toSorted((left, right) => left.id - right.id).flatMap(({ label }) => label ?? []);
  const labels = [...new Set(named)].slice(1 - SLICE_SIZES.version);
  const places = [0, ...writers.map(({ label }) => labels.indexOf(label ?? '') + 1)];
  return { labels, sql: labels.length > 0 ? `[${places}][${WRITER_COLUMN} + 1]` : '0' };
}

/** The keys of a declared map are data, however few of them the messages have. */
export function withDeclaredMaps(review: Review, { writers }: MessageFacts): Review {
  const maps = [...declaredFields(writers).values()].flatMap(({ path }) =>
    path.at(-1) === ANY_KEY ? [path.slice(0, -1)] : [],
  );
  return maps.length > 0
    ? { ...review, settings: { ...review.settings, maps: [...review.settings.maps, ...maps] } }
    : review;
}
