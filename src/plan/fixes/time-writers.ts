// The ways to read a time or a date. A replay cannot tell 03/04 from 04/03, nor the zone of a time with no offset, so
// each way keeps the format and the zones of the expression that it replaces.

import { convertedType, isCast } from '../../check/view/conversion.js';
import { extractedType, isExtraction } from '../../check/view/extraction.js';
import { type CallTerm, callsIn, stringOf } from '../../check/view/term.js';
import { familyOf, isNullable, isTemporal, type SqlType, scalar, scaleOf, withNullable } from '../../sql/types.js';
import { callAt, type Place, parseTime, plainExtraction, type Writer } from '../infer/expression.js';

const EPOCH_UNITS = ['Milli', 'Micro', 'Nano'];

const movesZone = ({ name }: CallTerm): boolean => /^toTimeZone$/i.test(name);

const takesFormat = ({ name }: CallTerm): boolean => /^parseDateTime(64)?(InJodaSyntax)?(Or\w+)?$/.test(name);

const typeOf = (call: CallTerm): SqlType | undefined =>
  isExtraction(call) ? extractedType(call) : convertedType(call);

const zoneIn = (type: SqlType | undefined): string | undefined =>
  type?.kind === 'scalar' ? type.args.find((arg) => arg.startsWith("'")) : undefined;

/** SQL for the zone that a call names. `null` where that is computed. */
function zoneOf(call: CallTerm): string | null | undefined {
  if (isCast(call) || isExtraction(call)) return zoneIn(typeOf(call));
  const others = call.args.slice(takesFormat(call) ? 2 : 1);
  const isComputed = !call.name.endsWith('OrDefault') && others.some(({ columns }) => columns.size > 0);
  return isComputed ? null : others.find((arg) => stringOf(arg))?.sql;
}

/** `replaced` are the calls that give way, outermost first. */
export function timeWriters(isDate: boolean, replaced: readonly CallTerm[]): Writer[] {
  const steps = replaced.filter((call) => movesZone(call) || isTemporal(typeOf(call) ?? scalar('String')));
  const parsers = steps.filter(
    (call) =>
      call.columns.size > 0 &&
      !callsIn(call)
        .slice(1)
        .some((one) => steps.includes(one)),
  );
  const [parser] = parsers;
  const formats = parsers.filter(takesFormat);
  const zones = steps.map(zoneOf);
  if (zones.includes(null) || formats.some(({ args }) => stringOf(args[1]) === undefined)) return [];
  const dayZone = zones.find(Boolean);
  const isMonthFirst = parsers.some(
    ({ name, args }) =>
      name.includes('BestEffortUS') || (/^(%[mcD]|M)/.test(stringOf(args[1]) ?? '') && formats.length > 0),
  );

  const finish = (sql: string, type: SqlType): string =>
    isDate && type.kind === 'scalar' ? `to${type.name}(${sql}${dayZone ? `, ${dayZone}` : ''})` : sql;
  const number = (place: Place, type: SqlType): string =>
    plainExtraction(place, withNullable(scalar('Int64'), isNullable(type)));
  // It takes ISO 8601, and epochs in seconds and in milliseconds alike.
  const bestEffort: Writer = (place, type) => {
    const text = callAt('JSONExtractString', place);
    const zone = parser ? zoneOf(parser) : zoneIn(type);
    const scale = type.kind === 'scalar' && familyOf(type) === 'time' ? scaleOf(type) : 3;
    const time = { ...scalar('DateTime64', String(scale), ...(zone ? [zone] : [])), nullable: isNullable(type) };
    const own = formats.map(
      ({ name, args }) =>
        `${name.replace(/(Or\w+)?$/, 'OrNull')}(${[text, ...args.slice(1).map(({ sql }) => sql)].join(', ')})`,
    );
    const ways = [...own, parseTime(text, time, isMonthFirst)];
    return finish(own.length > 0 ? `coalesce(${ways.join(', ')})` : ways.join(), type);
  };
  return [
    bestEffort,
    ...EPOCH_UNITS.map(
      (unit): Writer =>
        (place, type) =>
          finish(`fromUnixTimestamp64${unit}(${number(place, type)})`, type),
    ),
    // A date takes a small number for a day.
    ...(isDate ? [(place: Place, type: SqlType): string => finish(number(place, type), type)] : []),
    ...(dayZone || isMonthFirst || formats.length > 0 ? [] : [plainExtraction]),
  ];
}
