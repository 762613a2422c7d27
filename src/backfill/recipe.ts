import { loadTimeOf } from '../catalog/load-time.js';
import { type Carried, carriedColumns } from '../check/measure/rows/same-row.js';
import { columnsIn } from '../check/measure/rows/substitute.js';
import { resolveDefaults } from '../check/view/defaults.js';
import { type Output, readView } from '../check/view/read-view.js';
import { columnTerm } from '../check/view/resolve.js';
import type { Term } from '../check/view/term.js';
import type { Value } from '../check/view/value.js';
import type { Flow } from '../model/flow.js';
import { type Column, findColumn, fullName, sameTable, storedColumns, type Table } from '../model/table.js';
import { listSome } from '../model/text.js';
import { familyOf, parseType } from '../sql/types.js';
import { namesOf, without } from './columns.js';
import { derivationsOf } from './derivations.js';
import type { Reading } from './losses.js';
import { fedColumns, type Merging, mergingOf } from './merging.js';
import { Refusal } from './refusal.js';
import { type StandIn, standInsOf } from './stand-ins.js';
import { requireRunnable, type Storage, storageOf } from './storage.js';

/** What has to be known of a flow to rebuild its partitions. Columns are the target's, unless said otherwise. */
export interface Recipe extends Storage {
  readonly flow: Flow;
  /** Set where rows add up to totals, in the view or in the target. Totals are then compared, and not single rows. */
  readonly merging: Merging | null;
  /** Where the target keeps the messages itself: its column for each column that the view reads. */
  readonly ownMessages: ReadonlyMap<string, Column> | null;
  /** The view yields them. */
  readonly fed: readonly Column[];
  /** Every column that is stored is in one of the next three. A replay gives these the same values each time. */
  readonly replayed: readonly Column[];
  /** A replay gives them other values, as `now()` does, so the stored ones are kept. */
  readonly volatile: readonly Column[];
  /** They hold their default, or what something else has put there. */
  readonly unfed: readonly Column[];
  readonly carried: readonly Carried[];
  /** Each message gives one row at most. */
  readonly isRowForRow: boolean;
  readonly readings: ReadonlyMap<Column, Reading>;
  readonly standIns: ReadonlyMap<Column, readonly StandIn[]>;
  /** See `derivationsOf`. */
  readonly derivations: ReadonlyMap<Column, string>;
  /** Of the source. */
  readonly loadTime: Column | undefined;
  /** A time that both the messages and the stored rows have, by which older rows can be staged before the pause. */
  readonly splitTime: Pick<Carried, 'column' | 'from'> | undefined;
}

/** Whether a mended value can put a row in another partition. */
export const mayMove = ({ table, carried }: Recipe): boolean =>
  columnsIn(table, table.partitionKey).some((key) => !carried.some(({ column }) => column === key));

function ownMessagesOf({ intake, source, target, storage, keptColumns }: Flow): Recipe['ownMessages'] {
  if (intake.connector) throw new Refusal('a connector fills it, and no table keeps its messages');
  if (sameTable(source, target)) return new Map(storedColumns(storage).map((column) => [column.name, column]));
  if (keptColumns) {
    const kept = [...keptColumns].map(([from, name]) => [from, findColumn(storage, name)] as const);
    return new Map(kept.flatMap(([from, column]) => (column ? [[from, column]] : [])));
  }
  if (/MergeTree$|Log$|^(Memory|Distributed)$/.test(source.engine) && source.engine !== 'FileLog') return null;
  throw new Refusal(`its source ${fullName(source)} is a ${source.engine} table, which keeps no messages to replay`);
}

function isPlain(value: Value): boolean {
  if (value.kind === 'list') return isPlain(value.element);
  return value.kind === 'tuple' ? value.items.every(isPlain) : value.kind === 'field';
}

function factorOf(term: Term): string | undefined {
  if (term.kind !== 'call') return undefined;
  const [first, second] = term.args;
  if (first && /^(to(U?Int|Float|Decimal)\d+|round|_?CAST)$/.test(term.name)) return factorOf(first);
  const isNumber = (one?: Term): boolean => one?.kind === 'constant' && one.type === 'number' && Number(one.value) > 0;
  if (term.name === 'divide' && isNumber(second)) return `1 / ${second?.sql}`;
  return term.name === 'multiply' ? term.args.find(isNumber)?.sql : undefined;
}

function readingOf(outputs: readonly Output[]): Reading {
  const plain = outputs.every(({ value, carries }) => carries !== null || isPlain(value));
  const sql = outputs.map(({ term }) => term.sql).join();
  const widths = [...sql.matchAll(/(?:\bto|, '(?:Nullable\()?)U?Int(\d+)\b/g)].map(([, bits]) => Number(bits));
  return {
    isPlain: plain,
    heedsZones: plain && sql.includes('BestEffort'),
    bits: Math.min(256, ...widths),
    factor: outputs.map(({ term }) => factorOf(term)).find(Boolean),
  };
}

/** Sorts the target's columns by what a replay makes of them. `isKnown` says which source columns a replay has. */
function classify(table: Table, outputs: readonly Output[], isKnown: (sourceColumn: string) => boolean) {
  const yielded = outputs.filter(({ isDefault }) => !isDefault);
  const fed = fedColumns(table, outputs);
  const unsteady = yielded
    .filter(({ term }) => !term.isDeterministic || ![...term.columns].every(isKnown))
    .map(({ name }) => name);
  const given = table.columns.filter((column) => fed.includes(column) || !column.defaultExpression);
  const terms = new Map(given.map(({ name, type }) => [name, columnTerm(name, type)]));
  const defaults = resolveDefaults(table, terms, { definitions: new Map(), variableCount: 0 });
  const inputsOf = (column: Column): string[] => [...(defaults.get(column)?.columns ?? [column.name])];

  const stored = storedColumns(table);
  const volatile = stored.filter(
    (column) =>
      defaults.get(column)?.isDeterministic === false || inputsOf(column).some((name) => unsteady.includes(name)),
  );
  // A default counts as replayed where it parses the message, or needs an input that is never stored.
  const isReplayed = (column: Column): boolean =>
    fed.includes(column) ||
    outputs.some(({ name, isDefault }) => isDefault && name === column.name) ||
    inputsOf(column).some((name) => findColumn(table, name)?.defaultKind === 'EPHEMERAL');
  const replayed = without(stored, volatile).filter(isReplayed);
  return { fed, replayed, volatile, unfed: without(stored, volatile, replayed) };
}

/** Throws a `Refusal` where the flow cannot be backfilled at all. */
export function recipeOf(flow: Flow, timeColumn?: string): Recipe {
  const { source, storage: table, mapping } = flow;
  const [ownMessages, storage] = [ownMessagesOf(flow), storageOf(table)];
  requireRunnable(mapping, mapping.select);
  const reading = readView(flow);
  const { outputs, isRowForRow } = reading;
  const addsUp = reading.aggregates || /Summing|Aggregating/.test(storage.engine.name);
  if (addsUp && (storage.replacing || ownMessages))
    throw new Refusal(`${fullName(mapping)} merges the rows of each inserted block, so a replay gives other rows`);
  const columns = classify(table, outputs, (name) => ownMessages?.has(name) ?? true);
  const unplaced = columnsIn(table, table.partitionKey).filter((column) => columns.volatile.includes(column));
  if (unplaced.length > 0 && !ownMessages) {
    const names = listSome(namesOf(unplaced));
    throw new Refusal(`it is partitioned by ${names}, which a replay gives other values, as now() does`);
  }

  const carried = carriedColumns(outputs).flatMap((one) => {
    const column = columns.replayed.find(({ name }) => name === one.column.name);
    return column && columns.fed.includes(column) ? [{ ...one, column }] : [];
  });
  const loadTime = loadTimeOf(ownMessages ? table : source, timeColumn ?? flow.timeColumn);
  const isTime = (column?: Column): boolean => column !== undefined && familyOf(parseType(column.type)) === 'time';
  const times = ownMessages
    ? storedColumns(table).flatMap((column) => (isTime(column) ? [{ column, from: column.name }] : []))
    : carried.filter(({ column, from }) => isTime(column) && isTime(findColumn(source, from)));
  return {
    ...columns,
    ...storage,
    flow,
    merging: addsUp ? mergingOf(storage, [reading]) : null,
    ownMessages,
    carried,
    isRowForRow,
    readings: new Map(columns.replayed.map((one) => [one, readingOf(outputs.filter(({ name }) => name === one.name))])),
    standIns: new Map(columns.replayed.map((one) => [one, standInsOf(one, outputs, carried)])),
    derivations: derivationsOf(table, columns, outputs),
    loadTime,
    // Where a later row replaces an older one or adds to it, the rows cannot be split.
    splitTime:
      storage.replacing || addsUp ? undefined : (times.find(({ from }) => from === loadTime?.name) ?? times[0]),
  };
}
