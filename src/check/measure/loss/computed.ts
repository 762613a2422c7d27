// Judges the conversions inside a computed column: each result is compared with what went into that conversion, and a
// time also with the message.
import { quoteString } from '../../../sql/quote.js';
import { familyOf, isNumeric, isTemporal, type ScalarType, type SqlType, scalar, scaleOf } from '../../../sql/types.js';
import { convertedType } from '../../view/conversion.js';
import { isExtraction } from '../../view/extraction.js';
import type { Enclosure, Read } from '../../view/reads.js';
import { type CallTerm, callsIn, type Term } from '../../view/term.js';
import { hasSomething, isHash, type Part, rawsOf } from './parts.js';
import { DAY, PLAUSIBLE_FROM, PLAUSIBLE_TO, secondsOf, UNITS, VERDICT, verdictOn } from './verdict.js';

/** What goes wrong in a conversion. */
export type Fault = 'unparsed' | 'wraps' | 'falls-short' | 'cuts-digits' | 'wrong-unit' | 'wrong-zone';

export interface Conversion {
  /** `null` for the cast into the column. */
  readonly call: CallTerm | null;
  /** SQL for the result. */
  readonly sql: string;
  readonly operand: Term;
  readonly type: ScalarType;
  /** Its result is a time that the view goes on to cut down. */
  readonly isScaled?: boolean;
  /** Its result is a number that the view goes on to round. */
  readonly isRounded?: boolean;
  readonly enclosures: readonly Enclosure[];
}

/** Decoders that give a blank for text which they cannot read. */
const LENIENT_DECODER = /^try|StringToNumOr/;
const CUTS_OFF = /^(floor|trunc|truncate)$/i;
const SHIFTS = /^(plus|minus)$/;
const PICKS = /^(coalesce|greatest|least)$/i;
/** Functions that give the same time in another spelling or unit, or cut it down to a coarser one. */
const RESPELLS =
  /^(substr(ing)?(UTF8|Index)?|left|replace\w*|concat|trim\w*|splitBy\w+|arrayElement|upper|multiply|divide|intDiv|round|floor|trunc|nullIf|ifNull|assumeNotNull)$/i;

const shiftsPoint = ({ name, args: [, divisor] }: CallTerm): boolean =>
  name === 'divide' && divisor?.kind === 'constant' && /^10+$/.test(divisor.value);

/** The type that a call converts its first argument into, or one that is judged alike. */
function resultOf(call: CallTerm): SqlType | undefined {
  if (CUTS_OFF.test(call.name) && call.args.length === 1) return scalar('Int64');
  if (/^(toStartOf(?!Interval)|toMonday)/.test(call.name)) return scalar('DateTime');
  return LENIENT_DECODER.test(call.name) || shiftsPoint(call) ? scalar('Dynamic') : convertedType(call);
}

export function conversionsIn(parts: readonly Part[]): Conversion[] {
  return parts.flatMap(({ call, enclosures, use, field }) => {
    const [operand] = call.args;
    const type = resultOf(call);
    const isJudged = use === 'value' && !field && operand && type?.kind === 'scalar' && type.name !== 'String';
    return isJudged ? [{ call, sql: call.sql, operand, type, enclosures }] : [];
  });
}

export const rounds = ({ name }: CallTerm): boolean => /^(round|floor|ceil|trunc|toU?Int)/i.test(name);

/** A hash or a pattern of bits is meant to wrap around. */
export const isMeantToWrap = (term: Term): boolean =>
  callsIn(term).some((call) => isHash(call) || /^(bit[A-Z]|reinterpret|rand)/.test(call.name));

const startsBefore1970 = (type: SqlType): boolean => type.kind === 'scalar' && /^(DateTime64|Date32)$/.test(type.name);

/** Cutting a time down to a coarser one is usual; leaving that type's range of years is not. `null` where it cannot. */
export function leavesYears(value: string, from: SqlType, result: string, type: SqlType): string | null {
  const isNarrower = startsBefore1970(from) && isTemporal(type) && !startsBefore1970(type);
  return isNarrower ? `ifNull(abs(toYear(${value}) - toYear(${result})) > 1, 0)` : null;
}

/** SQL for a `VERDICT` on the parsing of text. */
function parsingVerdict({ call, sql, operand, type, isScaled }: Conversion, inputs: readonly Read[]): string | null {
  const text = `ifNull(toString(${operand.sql}), '')`;
  const verdict =
    call && LENIENT_DECODER.test(call.name)
      ? `${VERDICT.mismatched} * (${text} NOT IN ('', '0.0.0.0', '::') AND ifNull(toString(${sql}), '') IN ('', '0'))`
      : familyOf(type) !== 'string' &&
        verdictOn(
          `toNullable(${sql})`,
          { ...type, nullable: true },
          { raws: [`toJSONString(${text})`], blanks: [''], isScaled },
        );
  return verdict ? `${hasSomething(rawsOf(inputs))} * (${verdict})` : null;
}

/** Cutting digits off is what such a conversion is for. Wrapping around is not, nor cutting 1998.9999999999998 down. */
function numberFaults({ sql, operand, type }: Conversion, from: SqlType, inputs: readonly Read[]): [Fault, string][] {
  if (!['integer', 'decimal'].includes(familyOf(type)) || isMeantToWrap(operand)) return [];
  const inUnits = (value: string): string => `(toFloat64(${value}) * 1e${scaleOf(type)})`;
  const [before, after] = [inUnits(operand.sql), inUnits(sql)];
  const wraps = `isFinite(${before}) AND abs(${before} - ${after}) > 1.5 + 1e-15 * abs(${before})`;
  const noise = inputs.some((read) => read.type.kind === 'scalar' && read.type.name === 'Float32') ? 2e-7 : 1e-15;
  const isNearlyWhole = `abs(${before} - round(${before})) <= least(1e-2, ${noise} * abs(${before}))`;
  const fallsShort = `abs(${before}) < 1e13 AND ${isNearlyWhole} AND abs(round(${before}) - round(${after})) = 1`;
  return familyOf(from) === 'float'
    ? [
        ['wraps', wraps],
        ['falls-short', fallsShort],
      ]
    : [['wraps', wraps]];
}

const isEpochIn = (number: string, unit: number): string =>
  `${number} / ${unit} BETWEEN ${PLAUSIBLE_FROM} AND ${PLAUSIBLE_TO}`;

const plainText = (raw: string): string => `trimBoth(replaceAll(${raw}, '"', ''))`;

/** A time that is made from several values, one of them an epoch, lands in the first days of 1970 or after 2100. */
function farFromEpochs(seconds: string, raws: readonly string[], subtracts: boolean): string {
  const numbers = raws.map((raw) => `toFloat64OrZero(${plainText(raw)})`);
  const epochs = numbers.map((number) => `(${UNITS.map((unit) => isEpochIn(number, unit)).join(' OR ')})`).join(' + ');
  // The difference of two epochs is a duration, and may well be kept as a time of 1970.
  return `(${epochs}) ${subtracts ? '=' : '>='} 1 AND ${seconds} != 0 AND NOT (${seconds} BETWEEN ${31 * DAY} AND ${PLAUSIBLE_TO})`;
}

/** Compares a time with the values of the message that it is made from. */
function timeFaults({ sql, operand, type }: Conversion, inputs: readonly Read[]): [Fault, string][] {
  const [[input], raws] = [inputs, rawsOf(inputs)];
  const [raw] = raws;
  if (!input || !raw || inputs.some((one) => isTemporal(one.type))) return [];
  const steps = callsIn(operand).filter((call) => !isExtraction(call) && !convertedType(call) && call.columns.size > 0);
  if (!steps.every(({ name }) => RESPELLS.test(name) || SHIFTS.test(name) || PICKS.test(name))) return [];
  const isDate = familyOf(type) === 'date';
  const seconds = secondsOf(sql, type);
  if (raws.length > 1 || operand.columns.size > 1 || steps.some(({ name }) => PICKS.test(name))) {
    const subtracts = steps.some(({ name }) => name === 'minus');
    return [['wrong-unit', farFromEpochs(seconds, raws, subtracts)]];
  }
  const isShifted = steps.some(({ name }) => SHIFTS.test(name));
  const text = plainText(raw);
  const number = `toFloat64OrZero(${text})`;
  // A bucket is at most a week long, and a wrong unit is decades off.
  const isOff = (unit: number): string =>
    isShifted
      ? `NOT (${seconds} BETWEEN ${PLAUSIBLE_FROM / 2} AND ${PLAUSIBLE_TO})`
      : `abs(${seconds} - ${number} / ${unit}) > ${8 * DAY}`;
  const units = UNITS.map((unit) => `${isEpochIn(number, unit)} AND ${isOff(unit)}`);
  // Digits such as 2025050607 are a date and an hour, although they have the size of an epoch.
  const isCompactDate = `match(${text}, ${quoteString(/^20\d\d(0\d|1[0-2])[0-3]\d[0-2]\d+$/.source)})`;
  const faults: [Fault, string][] = [['wrong-unit', `NOT ${isCompactDate} AND (${units.join(' OR ')})`]];
  if (isDate || isShifted || familyOf(input.type) !== 'string') return faults;
  const hasZone = `match(${text}, ${quoteString(/^\d{4}-\d\d-\d\d[T ]\d\d:\d\d[:.,\d]* ?(Z|[-+]\d\d(:?\d\d)?)$/.source)})`;
  const late = `(toFloat64(parseDateTime64BestEffortOrNull(${text}, 3, 'UTC')) - ${seconds})`;
  // Text that is cut after the day, the hour or the minute gives the start of that.
  const bucket = `multiIf(toSecond(${sql}) > 0, 1, toMinute(${sql}) % 10 > 0, 60, toMinute(${sql}) > 0, 600, toHour(${sql}) > 0, 3600, ${366 * DAY})`;
  const isMoved = `if(${bucket} > 3600, abs(${late}) > ${bucket}, ${late} < -0.01 OR ${late} >= ${bucket})`;
  return [...faults, ['wrong-zone', `${hasZone} AND ${seconds} > ${DAY} AND ${isMoved}`]];
}

/** SQL for a `VERDICT` on each fault that a conversion can have. `from` is its operand's type. */
export function faultsOf(conversion: Conversion, from: SqlType, inputs: readonly Read[]): [Fault, string][] {
  const { call, operand, sql, type } = conversion;
  // A quotient of Decimals has only as many digits after the point as its dividend.
  if (call && shiftsPoint(call))
    return familyOf(from) === 'decimal' && !conversion.isRounded
      ? [['cuts-digits', `ifNull(${sql} * ${call.args[1]?.sql} != ${operand.sql}, 0)`]]
      : [];
  const leaves = call && leavesYears(operand.sql, from, sql, type);
  if (leaves) return [['wraps', leaves]];
  const isText = familyOf(from) === 'string';
  if (!isText && !isNumeric(from)) return [];
  const parsing = isText && parsingVerdict(conversion, inputs);
  const conditions = isTemporal(type)
    ? timeFaults(conversion, inputs)
    : isText || !call
      ? []
      : numberFaults(conversion, from, inputs);
  const faults = conditions.map(([fault, holds]): [Fault, string] => [fault, `ifNull(${holds}, 0)`]);
  return parsing ? [...faults, ['unparsed', parsing]] : faults;
}
