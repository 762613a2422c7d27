// A SummingMergeTree removes a row whose sums are all zero, as they are where its messages had no value to add.
import { everyShard } from '../../../catalog/cluster.js';
import type { Flow } from '../../../model/flow.js';
import type { Column, Table } from '../../../model/table.js';
import { keyParts } from '../../../sql/definition.js';
import { quoteName } from '../../../sql/quote.js';
import { isNullable, isNumeric, parseType } from '../../../sql/types.js';
import { perRow } from '../../view/enclose.js';
import { effective } from '../../view/term.js';
import { type BranchRows, type Suspect, suspectsIn } from './blank-columns.js';
import { overSource } from './over-source.js';
import { columnsIn } from './substitute.js';

/** `args` are the engine's. */
export function summedColumns(storage: Table, args: readonly string[]): Column[] {
  if (args.length > 0) return columnsIn(storage, ...args);
  return storage.columns.filter(
    ({ name, type, inSortingKey, inPartitionKey, defaultKind }) =>
      !inSortingKey &&
      !inPartitionKey &&
      defaultKind !== 'ALIAS' &&
      (isNumeric(parseType(type)) || name.includes('Map.')),
  );
}

/** SQL for what a row adds to a column; `null` where the message cannot show it. */
function addendOf({ name }: Column, branch: BranchRows): string | null {
  const output = branch.outputs.find((one) => one.name === name);
  const call = output && effective(output.term);
  const inner = call?.kind === 'call' && /^sum$/i.test(call.name) ? call.args[0] : undefined;
  return inner?.isReplayable ? inner.sql : overSource(quoteName(name), branch);
}

/** SQL for whether a row adds nothing to any sum; `null` where the table keeps such rows, or that cannot be told. */
function addsNothing(branch: BranchRows, args: readonly string[]): string | null {
  const { storage } = branch;
  const summed = summedColumns(storage, args);
  const isPlain = ({ type }: Column): boolean => isNumeric(parseType(type)) && !isNullable(parseType(type));
  if (!summed.every(isPlain) || storage.columns.some(({ type }) => type.includes('AggregateFunction'))) return null;
  const addends = summed.map((column) => addendOf(column, branch));
  return addends.includes(null) ? null : addends.map((sql) => `ifNull(${sql}, 0) = 0`).join(' AND ') || null;
}

export function zeroSuspects(branch: BranchRows, args: readonly string[]): Suspect[] {
  const isZero = addsNothing(branch, args);
  const names = summedColumns(branch.storage, args).map(({ name }) => quoteName(name));
  return isZero ? suspectsIn(`tuple(${names})`, 'sum', branch, isZero) : [];
}

/** The keys with a blank to which no message adds anything, and for which the target has no sum from before. */
export async function countZeroKeys(
  { branch, isBlank }: Suspect,
  args: readonly string[],
  flow: Flow,
): Promise<number> {
  const { scan, storage, enclosures } = branch;
  const parts = keyParts(storage.sortingKey);
  const hashOf = (values: readonly (string | null)[]): string => `cityHash64(toString(tuple(${[0, ...values]})))`;
  const key = hashOf(parts.map((part) => overSource(part, branch)));
  const row = `[(${key}, toUInt8(${addsNothing(branch, args)}), toUInt8(ifNull(${isBlank}, 0)))]`;
  const keys = `SELECT _drift_row.1 AS _drift_key FROM (${scan.select(`arrayJoin(${perRow(row, enclosures)}) AS _drift_row`)})
    GROUP BY _drift_key HAVING min(_drift_row.2) AND max(_drift_row.3)`;
  const hasSum = summedColumns(storage, args).map(({ name }) => `${quoteName(name)} != 0`);
  const stored = `SELECT uniqExact(${hashOf(parts)}) FROM ${everyShard(flow.target, flow.cluster)}
    WHERE ${hashOf(parts)} GLOBAL IN (${keys}) AND (${hasSum.join(' OR ')})`;
  const [found] = await scan.rows<{ gone: number }>(
    `SELECT toFloat64(count()) - ${scan.messages.hasStoredRows ? `(${stored})` : 0} AS gone FROM (${keys})`,
  );
  return found?.gone ?? 0;
}
