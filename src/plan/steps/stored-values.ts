// Whether a change of type keeps the values that are stored, and the guards that make sure of it.

import { conversionsDone, keepsStoredValues } from '../../apply/conversions.js';
import { COLUMN_SIGNATURE, columnSignature } from '../../apply/fingerprint.js';
import { guardStep, noRow, type Precondition } from '../../apply/precondition.js';
import { everyShard, named, systemTable } from '../../catalog/cluster.js';
import { type Connection, oneRow } from '../../clickhouse/connection.js';
import type { Change, ModifyColumn } from '../../model/change.js';
import type { Flow } from '../../model/flow.js';
import type { ReversibleStep } from '../../model/step.js';
import { fullName } from '../../model/table.js';
import { quoteList, quoteName, quoteString } from '../../sql/quote.js';
import {
  familyOf,
  formatType,
  isNumeric,
  lacksZeroMember,
  parseType,
  type ScalarType,
  type SqlType,
  scalar,
  scaleOf,
} from '../../sql/types.js';
import { typeAfterDown } from './columns.js';

type TupleType = Extract<SqlType, { kind: 'tuple' }>;

const EVERY_ROW = '1';

const anyOf = (conditions: readonly (string | null)[]): string | null => {
  const real = conditions.filter((condition) => condition !== null);
  return real.length > 1 ? `(${real.join(' OR ')})` : (real[0] ?? null);
};

const bare = (type: ScalarType): string => formatType(scalar(type.name, ...type.args));

/** The bits of an integer's magnitude, or of a float's significand. */
function exactBits({ name }: ScalarType): number {
  const [, unsigned, bits] = /^(U?)Int(\d+)$/.exec(name) ?? [];
  return bits ? Number(bits) - (unsigned ? 0 : 1) : ({ Float32: 24, Float64: 53 }[name] ?? 0);
}

/** Conversions that need no look at the rows. */
function holdsEveryValue(from: ScalarType, to: ScalarType): boolean {
  if (bare(from) === bare(to) || ['Float32>Float64', 'Date>Date32'].includes(`${from.name}>${to.name}`)) return true;
  if (from.name === 'DateTime' && to.name === 'DateTime64' && from.args.join() === to.args.slice(1).join()) return true;
  const keepsSign = from.name.startsWith('U') || !to.name.startsWith('U');
  return familyOf(from) === 'integer' && keepsSign && exactBits(to) >= exactBits(from);
}

/** A pattern for what a conversion drops from a text with no error: leading zeros, a time of day, or a fraction. */
function droppedFromText(to: ScalarType): string | null {
  if (isNumeric(to)) return '^0[0-9]';
  if (familyOf(to) === 'date') return '[ T][0:.]*[1-9]';
  return familyOf(to) === 'time' ? `:[0-9]+[.]${'[0-9]'.repeat(scaleOf(to))}0*[1-9]` : null;
}

function scalarLoss(value: string, from: ScalarType, to: ScalarType): string | null {
  if (holdsEveryValue(from, to)) return null;
  const converted = `accurateCastOrNull(${value}, ${quoteString(bare(to))})`;
  const digits = (number: string): string => `toDecimal256OrNull(toString(${number}), 30)`;
  const sameNumber = `${digits(converted)} = ${digits(value)}`;
  const comesBack = `toString(accurateCastOrNull(${converted}, ${quoteString(bare(from))})) = toString(${value})`;
  let kept = [comesBack, ...(isNumeric(from) && isNumeric(to) ? [sameNumber] : [])];
  if (from.name === 'String') {
    const dropped = droppedFromText(to);
    // An empty string stands for a missing value, which NULL says as well.
    kept = [
      `${isNumeric(to) ? sameNumber : `isNotNull(${converted})`}${dropped ? ` AND NOT match(toString(${value}), '${dropped}')` : ''}`,
      ...(to.nullable ? [`toString(${value}) = ''`] : []),
    ];
  }
  return `(isNotNull(${value}) AND NOT ifNull(${kept.join(' OR ')}, 0))`;
}

/** The bytes of a 0 are an empty text. Unlike a cast to a number, that is valid SQL after the change too. */
const unnamedMember = (value: string, from: ScalarType, to: ScalarType): string | null =>
  lacksZeroMember(from) && familyOf(to) === 'string' ? `ifNull(empty(reinterpretAsString(${value})), 0)` : null;

/** Named tuples convert by name, and any others by position. */
function tupleLoss(value: string, from: TupleType, to: TupleType, depth: number): string | null {
  const byName = [...from.elements, ...to.elements].every(({ name }) => name !== null);
  if (!byName && from.elements.length !== to.elements.length) return EVERY_ROW;
  return anyOf(
    from.elements.map(({ name, type }, index) => {
      const kept = byName ? to.elements.find((element) => element.name === name) : to.elements[index];
      const element = `tupleElement(${value}, ${byName && name !== null ? quoteString(name) : index + 1})`;
      return kept ? loss(element, type, kept.type, depth) : EVERY_ROW;
    }),
  );
}

function loss(value: string, from: SqlType, to: SqlType, depth: number): string | null {
  const inAny = (array: string, element: SqlType, becomes: SqlType): string | null => {
    const condition = loss(`_drift_${depth}`, element, becomes, depth + 1);
    return condition && `arrayExists(_drift_${depth} -> ${condition}, ${array})`;
  };
  if (from.kind === 'array' && to.kind === 'array') return inAny(value, from.element, to.element);
  if (from.kind === 'tuple' && to.kind === 'tuple') return tupleLoss(value, from, to, depth);
  if (from.kind === 'map' && to.kind === 'map')
    return anyOf([inAny(`mapKeys(${value})`, from.key, to.key), inAny(`mapValues(${value})`, from.value, to.value)]);
  if (to.kind !== 'scalar') return EVERY_ROW;
  if (from.kind !== 'scalar') return to.name === 'String' ? null : EVERY_ROW;
  const lostNull = from.nullable && !to.nullable ? `isNull(${value})` : null;
  return anyOf([lostNull, unnamedMember(value, from, to), to.name === 'String' ? null : scalarLoss(value, from, to)]);
}

/**
 * A condition on the target's rows: the change of type would round this stored value, erase it or fail on it.
 * `null` where the new type holds every value of the old. It is valid SQL before the change and after it.
 */
const lossCondition = ({ name, from, type }: ModifyColumn): string | null =>
  loss(quoteName(name), parseType(from), parseType(type), 0);

/** How many stored values the change of type would not keep. */
export async function countLostValues(connection: Connection, flow: Flow, change: ModifyColumn): Promise<number> {
  const condition = lossCondition(change);
  if (condition === null) return 0;
  const query = `SELECT toFloat64(count()) AS _drift_lost FROM ${everyShard(flow.target, flow.cluster)} WHERE ${condition}`;
  return (await oneRow<{ _drift_lost: number }>(connection, query))._drift_lost;
}

/** Whether a stored value can make the conversion throw, which leaves the column unreadable, as against round it. */
function canThrow(from: SqlType, to: SqlType): boolean {
  if (from.kind === 'array' && to.kind === 'array') return canThrow(from.element, to.element);
  if (from.kind === 'map' && to.kind === 'map') return canThrow(from.key, to.key) || canThrow(from.value, to.value);
  if (from.kind === 'tuple' && to.kind === 'tuple') {
    return from.elements.some(({ name, type }, index) => {
      const kept = to.elements.find((one) => name !== null && one.name === name) ?? to.elements[index];
      return kept !== undefined && canThrow(type, kept.type);
    });
  }
  if (from.kind !== 'scalar' || to.kind !== 'scalar') return false;
  const losesNull = from.nullable && !to.nullable;
  return losesNull || (familyOf(from) === 'string' && to.name !== 'String' && bare(from) !== bare(to));
}

export const retypesOf = ({ columns }: Change): ModifyColumn[] =>
  columns.filter((column) => column.kind === 'modify').filter(({ from, type }) => from !== type);

/** A change of type that one value could break, if that value came between the guard and the ALTER. */
export const fragileRetype = (change: Change): ModifyColumn | undefined =>
  retypesOf(change).find(({ from, type }) => canThrow(parseType(from), parseType(type)));

/** The rows of the server that runs the migration are not the ones that `plan` looked at. */
export function valuesFit({ target, cluster }: Flow, column: ModifyColumn): Precondition[] {
  const condition = lossCondition(column);
  if (condition === null) return [];
  const stillOld = `replaceRegexpAll(toTypeName(${quoteName(column.name)}), '[ \\\\n\`]', '') = ${quoteString(column.from.replace(/[ \n`]/g, ''))}`;
  return [noRow(everyShard(target, cluster), [stillOld, condition], keepsStoredValues(column))];
}

/** The guards around a change of type: before anything changes, once the consumer has stopped, and at the very end. */
export function retypeGuards(change: Change): Record<'opening' | 'whenStopped' | 'closing', ReversibleStep[]> {
  const { storage, cluster: flowCluster, storageCluster } = change.before;
  const cluster = flowCluster ?? storageCluster ?? null;
  const retypes = retypesOf(change);
  if (retypes.length === 0) return { opening: [], whenStopped: [], closing: [] };

  const oldTypes = quoteList(retypes.map(({ name, from }) => columnSignature(name, from)));
  const isAhead = `(SELECT count() FROM system.columns WHERE ${named(storage, 'table')} AND ${COLUMN_SIGNATURE} IN (${oldTypes})) > 0`;
  const nothingStuck = noRow(
    systemTable('mutations', cluster),
    [named(storage, 'table'), "NOT is_done AND latest_fail_reason != ''", isAhead],
    `${fullName(storage)} has a stuck mutation, which a change of type would wait for. See system.mutations`,
  );
  const fits = retypes.flatMap((column) => valuesFit(change.before, column));
  const first = guardStep([nothingStuck, ...fits], 'Guard: the stored values fit their new types.', {
    isOpening: true,
  });
  const again = guardStep(
    fits,
    'Guard: the same for the rows that came until the consumer stopped. If it objects, run down.',
  );
  const last = guardStep([conversionsDone(storage, cluster)], 'Guard: every stored value has been converted.');
  const downRetypes = retypes.some((column) => typeAfterDown(column) !== column.type);
  return {
    opening: [...(downRetypes ? [{ up: null, down: last }] : []), { up: first, down: null }],
    // A rebuild asks this itself, once no writer at all can add a row.
    whenStopped: fits.length > 0 && !change.rebuild ? [{ up: again, down: null }] : [],
    closing: [{ up: last, down: null }],
  };
}
