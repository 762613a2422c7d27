// Which shapes a read treats alike throughout. Whether it keeps them is not decided here: the server is asked.
import { ANY_KEY, ELEMENTS, keyOf } from '../../../model/path.js';
import { familyOf, isNumeric, isTemporal, type ScalarType, type SqlType, scaleOf } from '../../../sql/types.js';
import { convertedType } from '../../view/conversion.js';
import { extractedType } from '../../view/extraction.js';
import type { Read } from '../../view/reads.js';
import type { CallTerm } from '../../view/term.js';
import { chainOf, type Origin } from '../../view/value.js';
import {
  ADDRESSES,
  BOOLEANS,
  bareOrQuoted,
  codes,
  DATES,
  epochs,
  fractions,
  integers,
  TEXT,
  times,
  UUIDS,
  type ValueShape,
  words,
} from './shape.js';

/** The decimal digits that survive the way through a float. The JSON functions read each fraction as a Float64. */
const FLOAT_DIGITS: Readonly<Record<string, number>> = { Float32: 6, Float64: 15 };
const EXACT_DIGITS = 15;
const MOST_MEMBERS = 200;
const LONGEST_CODE = 64;

/** The type that an extraction gives the value at the origin's path. */
function extractedAt({ extraction, path, extracted }: Origin): SqlType | undefined {
  return path.slice(extracted.length).reduce(
    (type, segment) => {
      if (type?.kind === 'array' && segment === ELEMENTS) return type.element;
      return type?.kind === 'tuple' ? type.elements.find(({ name }) => name === keyOf(segment))?.type : undefined;
    },
    extraction ? extractedType(extraction) : undefined,
  );
}

/** A format, or an argument from the message, can treat one value of a shape unlike the next. */
const isPlain = ({ name, args }: CallTerm): boolean =>
  (!name.startsWith('parse') || name.includes('BestEffort')) &&
  args.slice(1).every(({ columns }) => columns.size === 0);

/** The types that a value passes through, from its extraction to its column; nothing where more than that happens to it. */
function stagesOf({ field, type, enclosures, jsonPath }: Read): ScalarType[] | undefined {
  const [origin, fallback] = field.origins;
  if (!origin || fallback || jsonPath || field.raws.length !== 1 || field.conditions.length > 0) return undefined;
  const isDirect =
    !origin.isIndexed &&
    !origin.shadow &&
    origin.embedded.length === 0 &&
    !origin.path.includes(ANY_KEY) &&
    chainOf(origin).every(({ extraction }) => extraction?.name.startsWith('JSONExtract'));
  if (!isDirect || enclosures.some((one) => 'when' in one) || !field.conversions.every(isPlain)) return undefined;
  const stages = [extractedAt(origin), ...field.conversions.map(convertedType), type];
  if (!stages.every((stage) => stage?.kind === 'scalar')) return undefined;
  // `nullIf(x, 5)` also takes the "5.0" that nothing excuses.
  const blanks = stages.some((stage) => ['float', 'decimal'].includes(familyOf(stage))) ? [''] : ['', '0'];
  return field.blanks.every((blank) => blanks.includes(blank)) ? stages : undefined;
}

const least = (numbers: readonly bigint[]): bigint => numbers.toSorted((left, right) => Number(left - right))[0] ?? 0n;
const precisionOf = ({ name, args }: ScalarType): number =>
  name === 'Decimal' ? Number(args[0] ?? 10) : ({ Decimal32: 9, Decimal64: 18 }[name] ?? 38);
const wholeDigitsOf = (type: ScalarType): number =>
  Math.min(
    EXACT_DIGITS,
    familyOf(type) === 'decimal' ? precisionOf(type) - scaleOf(type) : (FLOAT_DIGITS[type.name] ?? 0),
  );

/** How far above and below zero a type holds every whole number. */
function rangeOf(type: ScalarType): readonly [bigint, bigint] {
  if (familyOf(type) !== 'integer') {
    const most = 10n ** BigInt(type.name === 'String' ? EXACT_DIGITS : wholeDigitsOf(type)) - 1n;
    return [most, most];
  }
  const bits = BigInt(Math.min(64, Number(/\d+$/.exec(type.name)?.[0])));
  return type.name.startsWith('U') ? [2n ** bits - 1n, 0n] : [2n ** (bits - 1n) - 1n, 2n ** (bits - 1n) - 1n];
}

function integerShapes(stages: readonly ScalarType[]): ValueShape[] {
  const ranges = stages.map(rangeOf);
  const [above, below] = [least(ranges.map(([most]) => most)), least(ranges.map(([, most]) => most))];
  return above > 0n ? bareOrQuoted(integers(above, below)) : [];
}

function numberShapes(stages: readonly ScalarType[], numbers: readonly ScalarType[]): ValueShape[] {
  const families = new Set(numbers.map(familyOf));
  // Between a float and a Decimal, some values change and most do not.
  if (families.has('float') && families.has('decimal')) return [];
  if (families.has('integer')) return integerShapes(numbers);
  const whole = Math.min(...numbers.map(wholeDigitsOf));
  if (whole < 1) return [];
  if (families.has('decimal')) {
    const scale = Math.min(...numbers.map(scaleOf));
    const [bare, quoted] = [fractions(whole, scale, EXACT_DIGITS), fractions(whole, scale, whole + scale)];
    return [bare, ...bareOrQuoted(quoted).slice(1)];
  }
  // Text is parsed into a float less exactly than a JSON number is, which shows in a Float32.
  const isFromText = stages.some(({ name }) => name === 'String');
  if (numbers.some(({ name }) => name === 'Float32')) return isFromText ? [] : [fractions(whole, whole, whole)];
  const short = bareOrQuoted(fractions(whole, EXACT_DIGITS, EXACT_DIGITS));
  return isFromText ? short : [fractions(whole, 2 * EXACT_DIGITS, 3 * EXACT_DIGITS), ...short.slice(1)];
}

function timeShapes(stages: readonly ScalarType[], { field }: Read): ValueShape[] {
  const before = stages.slice(0, stages.findIndex(isTemporal));
  const after = stages.slice(before.length);
  if (!after.every(isTemporal) || !before.every(({ name }) => /^(String|U?Int(32|64)|Float64)$/.test(name))) return [];
  const isDate = after.some((stage) => familyOf(stage) === 'date');
  // A float keeps an epoch to the microsecond.
  const finest = before.some(({ name }) => name === 'Float64') ? 6 : 9;
  const scale = isDate || field.isScaled ? 9 : Math.min(finest, ...after.map(scaleOf));
  const numbers = [0, 3, 6, 9].filter((finer) => finer <= scale).flatMap((finer) => bareOrQuoted(epochs(finer)));
  if (before.some(isNumeric) || field.isScaled) return numbers;
  return [...times(scale), ...(isDate ? DATES : DATES.slice(0, 1)), ...numbers];
}

function shapesThrough(stages: readonly ScalarType[], read: Read): ValueShape[] {
  const last = stages.at(-1) as ScalarType;
  const typed = stages.filter(({ name }) => name !== 'String');
  const areAll = (pattern: RegExp): boolean => typed.every(({ name }) => pattern.test(name));
  const members = typed
    .flatMap((stage) => (familyOf(stage) === 'enum' ? stage.args : []))
    .flatMap((member) => /^'([^'"\\\p{Cc}\uFFFD]*)'(?!')/u.exec(member)?.[1] ?? []);
  if (members.length > 0) return [words([...new Set(members)].slice(0, MOST_MEMBERS))];
  if (isTemporal(last)) return timeShapes(stages, read);
  if (typed.length === 0) return [TEXT, ...integerShapes(stages).slice(0, 1)];
  if (areAll(/^UUID$/)) return [UUIDS];
  if (areAll(/^IPv[46]$/)) return [ADDRESSES];
  if (areAll(/^FixedString$/)) return [codes(Math.min(LONGEST_CODE, ...typed.map(({ args }) => Number(args[0]))))];
  if (familyOf(last) === 'bool') return bareOrQuoted(integers(1n, 0n));
  if (last.name === 'String') return areAll(/^U?Int\d+$/) ? integerShapes(stages) : [];
  return typed.every(isNumeric) ? numberShapes(stages, typed) : [];
}

/** The shapes to try for a read's values. None where the read does more than convert one value. */
export function shapesOf(read: Read): ValueShape[] {
  const stages = stagesOf(read);
  return stages ? [...shapesThrough(stages, read), BOOLEANS, words([''])] : [];
}
