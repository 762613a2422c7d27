// The columns that decide whether the target keeps a row, and SQL for whether a message leaves one of them blank.
import type { Path } from '../../../model/path.js';
import { type Column, findColumn } from '../../../model/table.js';
import { keyParts } from '../../../sql/definition.js';
import { quoteString } from '../../../sql/quote.js';
import { perMessage } from '../../view/enclose.js';
import { takesValue } from '../../view/read-tree.js';
import type { Output } from '../../view/read-view.js';
import type { Enclosure, Read } from '../../view/reads.js';
import type { Probe } from '../probes.js';
import type { Scan } from '../scan.js';
import { overSource, type RowSource } from './over-source.js';
import { columnsIn } from './substitute.js';

/** One branch of the view. */
export interface BranchRows extends RowSource {
  readonly scan: Scan;
  readonly reads: readonly Read[];
  readonly enclosures: readonly Enclosure[];
  readonly document: string;
}

export interface Suspect extends Probe {
  /** What the blank column is to the target. A `column-ttl` erases one column of the row. */
  readonly cause: 'key' | 'version' | 'version-unit' | 'sum' | 'ttl' | 'column-ttl';
  readonly column: string;
  readonly path: Path | undefined;
  /** SQL for whether a row has the blank. */
  readonly isBlank: string;
  readonly branch: BranchRows;
}

/** With what JavaScript makes of a missing id when it turns that into text. */
const NO_VALUE = ['', 'null', '""', '"undefined"', '"null"'];

const loopsIn = (enclosures: readonly Enclosure[]): number => enclosures.filter((one) => 'each' in one).length;

/** The reads that give a column its value in one row of the branch. */
export const readsOfRow = (column: string, { reads, enclosures }: BranchRows): Read[] =>
  reads.filter(
    (read) =>
      read.column === column &&
      takesValue(read) &&
      read.field.raws.length > 0 &&
      enclosures.every((enclosure, depth) => read.enclosures[depth] === enclosure) &&
      loopsIn(read.enclosures) === loopsIn(enclosures),
  );

/** SQL for whether the message gave a column nothing: no value at a path or any of its fallbacks, or none that fits. */
function blankOf({ name }: Column, branch: BranchRows): { isBlank: string; path: Path | undefined } | null {
  const own = readsOfRow(name, branch);
  const lacks = ({ field: { raws }, role, value, type }: Read): string => {
    const isAmong = (texts: readonly string[]): string =>
      raws.map((raw) => `${raw} IN (${texts.map(quoteString)})`).join(' AND ');
    const isAbsent = isAmong(NO_VALUE);
    if (role !== 'stored' || type.kind !== 'scalar' || type.name.startsWith('Enum')) return `(${isAbsent})`;
    const isZero = raws.map((raw) => `match(${raw}, '^"?(false|1970-01-01[^"]*|[0.:-]+)"?$')`).join(' OR ');
    return `(${isAbsent} OR ifNull(${value} = defaultValueOfArgumentType(${value}), 1) AND NOT (${isZero}))`;
  };
  const choices = [...new Set(own.map((read) => read.choice ?? read))];
  const blanks = choices.map((choice) =>
    own
      .filter((read) => (read.choice ?? read) === choice)
      .map(lacks)
      .join(' AND '),
  );
  const path = choices.length === 1 ? own[0]?.field.origins[0]?.path : undefined;
  return blanks.length > 0 ? { isBlank: `(${blanks.join(' OR ')})`, path } : null;
}

/** The columns that an expression rests on, through the defaults of those that the view does not feed. */
export function fedColumnsIn(expression: string, branch: BranchRows): Column[] {
  return columnsIn(branch.storage, expression).flatMap((column) =>
    branch.outputs.some(({ name }) => name === column.name) ? column : fedColumnsIn(column.defaultExpression, branch),
  );
}

export function suspectsIn(expression: string, cause: Suspect['cause'], branch: BranchRows, when = '1'): Suspect[] {
  return [...new Set(fedColumnsIn(expression, branch))].flatMap((column) => {
    const blank = blankOf(column, branch);
    if (!blank) return [];
    const sql = perMessage(`toUInt8(ifNull(${blank.isBlank} AND ${when}, 0))`, branch.enclosures);
    return [{ ...blank, cause, column: column.name, branch, sql, example: branch.document }];
  });
}

/** SQL for a hash of the key by which rows meet; `null` where the messages cannot show it. It can leave a column out. */
export function rowKeyOf(branch: BranchRows, without?: string): string | null {
  const { storage, outputs, scan } = branch;
  const isKnown = (name: string): boolean => scan.messages.knownColumns?.has(name) ?? true;
  const isMadeUp = ({ name, carries }: Output): boolean =>
    carries !== null && !isKnown(carries) && Boolean(findColumn(storage, name)?.inSortingKey);
  const sorting = keyParts(storage.sortingKey)
    .filter((part) => fedColumnsIn(part, branch).every(({ name }) => name !== without))
    .map((part) => overSource(part, { ...branch, loadTime: null }));
  if (sorting.includes(null) || outputs.some(isMadeUp)) return null;
  const partition = keyParts(storage.partitionKey).flatMap((part) => overSource(part, branch) ?? []);
  return `cityHash64(toString(tuple(${[0, ...sorting, ...partition].join(', ')})))`;
}
