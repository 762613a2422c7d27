// SQL that compares a value's JSON text with what was stored for it. Nothing here can throw.
import { quoteString } from '../../../sql/quote.js';
import { familyOf, type ScalarType, type SqlType, scaleOf } from '../../../sql/types.js';
import type { Field } from '../../view/value.js';

/** Ordered, so that the least is the best of several fallbacks and the greatest is the worst of several elements. */
export const VERDICT = { kept: 0, lost: 1, mismatched: 2 } as const;
const NOT_THERE = 9;

const { kept, lost, mismatched } = VERDICT;
const RAW = '_drift_json';
const STORED = '_drift_stored';
/** The value without its quotes. */
const TEXT = '_drift_plain';
const IS_STRING = `startsWith(${RAW}, '"')`;
const SPELLED = `toString(${STORED})`;

const matches = (pattern: RegExp): string => `match(${TEXT}, ${quoteString(pattern.source)})`;
const IS_NUMBER = matches(/^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$/);
const NUMBER = `toFloat64OrZero(${TEXT})`;
const AS_BIT = `multiIf(${TEXT} = 'true', '1', ${TEXT} = 'false', '0', ${TEXT})`;
const equalsExactly = `toDecimal256OrNull(${TEXT}, 30) = toDecimal256OrNull(${SPELLED}, 30)`;

/** Conditions with their verdicts, of which the first that holds decides. */
type Cases = readonly (readonly [condition: string, verdict: number])[];

function numberCases(type: ScalarType): Cases {
  // ClickHouse's own parsing of a fraction can be off in the last bit.
  const isClose = `NOT ${matches(/^[-+]?\d+$/)} AND abs(toFloat64(${STORED}) - ${NUMBER}) <= 1e-15 * abs(${NUMBER})`;
  return [
    [`${SPELLED} = ${AS_BIT}`, kept],
    // JSON has no NaN or Infinity, so producers send them as strings.
    [`${SPELLED} IN ('nan', 'inf', '-inf') AND ${matches(/^[-+]?(NaN|[iI]nf(inity)?)$/)}`, kept],
    [`NOT ${IS_NUMBER}`, mismatched],
    [familyOf(type) === 'float' ? `${equalsExactly} OR ${isClose}` : equalsExactly, kept],
  ];
}

const BOOL_CASES: Cases = [
  [`${SPELLED} = lower(${TEXT})`, kept],
  [`${IS_NUMBER} AND ${NUMBER} = toUInt8(${STORED})`, kept],
  [`lower(${TEXT}) IN ('true', 'false') OR ${IS_NUMBER}`, lost],
  [`${STORED} AND ${IS_STRING}`, kept],
  [`${IS_STRING} AND lower(${TEXT}) IN ('no', 'n', 'f', 'off')`, kept],
  ['1', mismatched],
];

function stringCases(type: ScalarType): Cases {
  const stored = type.name === 'String' ? SPELLED : `toStringCutToZero(${STORED})`;
  return [
    [`${stored} = ${TEXT} OR ${stored} = ${RAW} OR ${stored} = ${AS_BIT} OR JSONExtractRaw(${stored}) = ${RAW}`, kept],
    // Bytes that are no UTF-8 are mended in the JSON of their row.
    [`toValidUTF8(${SPELLED}) = ${TEXT}`, kept],
    [`${IS_NUMBER} AND ${equalsExactly}`, kept],
    [`NOT ${IS_STRING} AND ${stored} = ''`, mismatched],
    // A conversion on the way may have spelled an id or an address in its own manner.
    [`lower(${stored}) = lower(${TEXT})`, kept],
    [`${IS_STRING} AND NOT ${IS_NUMBER} AND ${stored} = '0'`, mismatched],
  ];
}

function idCases({ name }: ScalarType): Cases {
  const digits = (text: string): string => `lower(replaceAll(${text}, '-', ''))`;
  if (name === 'UUID')
    return [
      [`${digits(SPELLED)} = ${digits(TEXT)}`, kept],
      [`NOT ${matches(/[\da-fA-F-]{32}/)}`, mismatched],
    ];
  return [
    [`${SPELLED} = ${TEXT} OR toIPv6OrNull(${TEXT}) = toIPv6OrNull(${SPELLED})`, kept],
    [name === 'IPv4' ? `toString(toUInt32(${STORED})) = ${TEXT}` : '0', kept],
    [`isNull(toIPv6OrNull(${TEXT}))`, mismatched],
  ];
}

/** By number, since `JSONExtract` gives 0 for an unknown name, and an enum with no such member cannot be spelled. */
function enumCases({ args }: ScalarType): Cases {
  const members = args.map((member) => /^(.*?)\s*(?:=\s*(-?\d+))?$/s.exec(member) ?? []);
  const names = members.map(([, name]) => name);
  const numbers = members.map(([, , number], index) => number ?? index + 1);
  const number = `toInt32(${STORED})`;
  const isSame = `[${names}][indexOf([${numbers}], ${number})] = ${TEXT} OR toString(${number}) = ${TEXT}`;
  return [
    [`has([${numbers}], ${number}) AND (${isSame})`, kept],
    [`NOT ${IS_STRING} AND NOT ${IS_NUMBER}`, mismatched],
  ];
}

export const DAY = 86_400;
/** An epoch from 2000 to 2100 has the size of one unit only. */
export const [PLAUSIBLE_FROM, PLAUSIBLE_TO] = [946_684_800, 4_102_444_800];
/** The end of DateTime64's range. */
const LAST_SECOND = 10_413_792_000;
export const UNITS = [1, 1e3, 1e6, 1e9];

/** SQL for a date or a time as seconds since 1970. */
export const secondsOf = (sql: string, type: SqlType): string =>
  familyOf(type) === 'date' ? `(toInt64(toDate32(${sql})) * ${DAY})` : `toFloat64(${sql})`;

function timeCases(type: ScalarType, isScaled: boolean): Cases {
  const isDate = familyOf(type) === 'date';
  const scale = scaleOf(type);
  const seconds = secondsOf(STORED, type);
  // A Date keeps the day, in a time zone that is not known here.
  const slack = isDate ? 1.6 * DAY : 1;
  const isNear = (expected: string): string => `abs(${seconds} - ${expected}) < ${slack}`;
  const plausible = UNITS.map((unit) => `${NUMBER} / ${unit} BETWEEN ${PLAUSIBLE_FROM} AND ${PLAUSIBLE_TO}`);
  const isExactly = (unit: number): string => `abs(${seconds} * ${unit} - ${NUMBER}) <= 1e-15 * abs(${NUMBER})`;
  const inUnit = UNITS.map((unit) => (isDate || isScaled ? isNear(`${NUMBER} / ${unit}`) : isExactly(unit)));
  const parsed = `toFloat64(parseDateTime64BestEffortOrNull(${TEXT}, 3, 'UTC'))`;
  const distance = isScaled ? `abs(floor(${seconds}) - floor(${parsed}))` : `round(abs(${seconds} - ${parsed}), 2)`;
  const hasZone = matches(/:\d\d[.,\d]* ?(Z|UTC|GMT|[-+]\d\d(:?\d\d)?)$/);
  const isIso = matches(/^\d{4}-\d\d-\d\d/);
  const fraction = `length(extract(${TEXT}, ${quoteString(/:\d\d[.,](\d*[1-9])/.source)}))`;
  const inUtc = `toString(${STORED}, 'UTC')`;
  const wholeSecond = scale > 0 ? `replaceOne(${inUtc}, '.${'0'.repeat(scale)}', '')` : inUtc;
  const spaced = `replaceOne(${TEXT}, 'T', ' ')`;
  return [
    // The commonest spelling comes first, since the cases after it cost several times as much.
    [isDate ? '0' : `concat(${inUtc}, 'Z') = ${spaced} OR concat(${wholeSecond}, 'Z') = ${spaced}`, kept],
    [`${SPELLED} = ${TEXT}`, kept],
    [`${matches(/^(19|20)\d{6}(\d{6})?$/)} AND startsWith(replaceRegexpAll(${SPELLED}, '\\\\D', ''), ${TEXT})`, kept],
    ...plausible.map((condition, index) => [`${IS_NUMBER} AND ${condition} AND NOT ${inUnit[index]}`, lost] as const),
    // Day numbers, as Debezium and Avro send them, would all pass for seconds of the first day.
    [isDate ? `${IS_NUMBER} AND abs(${NUMBER}) >= 1 AND ${seconds} = 0` : '0', lost],
    [`${IS_NUMBER} AND ${seconds} < ${LAST_SECOND} AND (${[...inUnit, isExactly(1 / DAY)].join(' OR ')})`, kept],
    [IS_NUMBER, lost],
    [`NOT ${IS_STRING} OR NOT ${matches(/\d\D*\d\D*\d\D*\d/)}`, mismatched],
    // Go and MySQL write "no time" like this.
    [`${matches(/^(0001-01-01|0000-00-00)/)} AND ${seconds} <= 0`, kept],
    // In another format the day and the month are the view's to tell apart, so only a default is surely wrong.
    [`NOT ${isIso} AND abs(${seconds}) > ${DAY} AND toYear(${STORED}) > 1900`, kept],
    [`NOT ${isIso} OR abs(toYear(${STORED}) - toInt32OrZero(substring(${TEXT}, 1, 4))) > 1`, lost],
    [
      isDate
        ? isNear(parsed)
        : `${isScaled ? 1 : `${fraction} <= ${scale}`} AND (${distance} = 0 OR NOT ${hasZone} AND ${distance} <= ${14 * 3600} AND toUInt32(${distance}) % 900 = 0)`,
      kept,
    ],
  ];
}

function casesFor(type: ScalarType, isScaled: boolean): Cases | null {
  switch (familyOf(type)) {
    case 'integer':
    case 'float':
    case 'decimal':
      return numberCases(type);
    case 'bool':
      return BOOL_CASES;
    case 'string':
      return stringCases(type);
    case 'date':
    case 'time':
      return timeCases(type, isScaled);
    case 'enum':
      return enumCases(type);
    case 'id':
      return idCases(type);
    default:
      return null;
  }
}

/** SQL for the `VERDICT` on one stored value; `null` where its type cannot be judged. */
export function verdictOn(
  stored: string,
  type: ScalarType,
  field: Pick<Field, 'raws' | 'blanks' | 'isScaled'>,
): string | null {
  const cases = casesFor(type, field.isScaled ?? false);
  if (!cases || field.raws.length === 0) return null;
  const blanks = field.blanks.map((blank) => ` OR ${TEXT} = ${quoteString(blank)}`).join('');
  const branches = cases.map(([condition, verdict]) => `ifNull(${condition}, 0), ${verdict}`);
  // A NULL is judged as the type's default would be, except that it never counts as the value.
  const verdict = `multiIf(${branches.join(', ')}, ${lost})`;
  const isNothing = `${RAW} IN ('', 'null')${blanks}`;
  const judged = `if(${isNothing}, ${NOT_THERE}, greatest(${verdict}, _drift_isNull AND ${TEXT} != ''))`;
  const raws = `[${field.raws.join(', ')}]`;
  const repeated = (value: string): string => `[${field.raws.map(() => value).join(', ')}]`;
  const texts = `arrayMap(${RAW} -> if(${IS_STRING}, JSONExtractString(${RAW}), ${RAW}), ${raws})`;
  const value = `if(isNull(${stored}), defaultValueOfArgumentType(assumeNotNull(${stored})), assumeNotNull(${stored}))`;
  return `arrayMin(arrayMap((${RAW}, ${TEXT}, ${STORED}, _drift_isNull) -> ${judged}, ${raws}, ${texts},
    ${repeated(type.nullable ? value : stored)}, ${repeated(`isNull(${stored})`)})) % ${NOT_THERE}`;
}
