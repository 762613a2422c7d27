import type { Evidence } from '../../check/measure/evidence.js';
import type { Loss } from '../../check/measure/loss/replay.js';
import { openObservations } from '../../check/rules/judge.js';
import type { PlacedLoss } from '../../check/rules/losses.js';
import { valueLoss } from '../../check/rules/value-loss.js';
import { convertedType, isCast } from '../../check/view/conversion.js';
import { isExtraction } from '../../check/view/extraction.js';
import type { Output } from '../../check/view/read-view.js';
import type { Read } from '../../check/view/reads.js';
import { callsIn, effective, type Site, type Term } from '../../check/view/term.js';
import { INTEGER_KINDS } from '../../model/profile.js';
import { familyOf, parseType, type ScalarType, type SqlType, scaleOf } from '../../sql/types.js';
import { mapScalars } from '../infer/types.js';
import { widenings } from '../infer/widen.js';
import { Declarations, mayBreakUnseenVersions, UNSEEN_VERSIONS } from './declared.js';
import { describeObservation } from './evidence.js';
import { openDeadEnds, withoutRepeats } from './fallbacks.js';
import { type Fix, type Operation, type Patch, replace, surround, textAt } from './patch.js';
import { argumentSite, isInside, placeOf, qualified, recasts, retypeColumn, rewrites, writersFor } from './rewrite.js';

const MILLISECOND_DIGITS = 12;

const isUnitFactor = (term: Term): boolean => term.kind === 'constant' && /^1(000)+\.?0*$/.test(term.value);

const needsExactType = (type: SqlType): boolean => ['time', 'decimal'].includes(familyOf(type));

function mendRead(read: Read, type: ScalarType, { nodes }: PlacedLoss, declared: SqlType | null | undefined): Patch[] {
  const shadow = read.field.origins.find((origin) => origin.shadow)?.shadow;
  if (shadow) {
    const name = shadow.select && qualified(shadow.select, textAt(shadow));
    return name ? [[replace(shadow, name)]] : [];
  }
  const asItIs = rewrites(read, type);
  // Avro fills a Decimal or a time only where the column has the very digits that the schema declares.
  const isExact = declared?.kind === 'scalar' && familyOf(declared) === familyOf(type) && needsExactType(type);
  const exact = isExact
    ? [
        {
          ...declared,
          nullable: type.nullable,
          args: declared.args
            .map((arg) => (arg.startsWith("'") ? (type.args.find((own) => own.startsWith("'")) ?? '') : arg))
            .filter(Boolean),
        },
      ]
    : [];
  const widened = [...exact, ...widenings(type, nodes)].flatMap((wider) => {
    const column = retypeColumn(read, wider);
    const isExtractionNarrow =
      read.field.isBare && read.field.type.kind === 'scalar' && read.field.type.name === type.name;
    return [
      ...(column.length > 0 && !isExtractionNarrow ? [column] : []),
      ...[...rewrites(read, wider), ...recasts(read, wider)].map((patch) => [...patch, ...column]),
    ];
  });
  // Milliseconds that all happen to be whole seconds today will not be tomorrow.
  const hasFineEpochs = nodes.some(({ kinds }) =>
    INTEGER_KINDS.some((kind) => (kinds.get(kind)?.longest ?? 0) >= MILLISECOND_DIGITS),
  );
  const needsFiner = familyOf(type) === 'time' && scaleOf(type) < 3 && hasFineEpochs;
  return needsFiner ? [...widened, ...asItIs] : [...asItIs, ...widened];
}

/** Widens the column of a computed value, and the conversion that the value ends in. */
function mendFinalCast({ name, column, term }: Output): Patch[] {
  const innermost = (outer: SqlType): SqlType => (outer.kind === 'array' ? innermost(outer.element) : outer);
  const whole = column && parseType(column.type);
  const type = whole && innermost(whole);
  if (!whole || type?.kind !== 'scalar') return [];
  const call = effective(term);
  const isConversion =
    call.kind === 'call' && familyOf(convertedType(call) ?? type) === 'integer' && convertedType(call) && !isCast(call);
  const operand = call.kind === 'call' && isConversion ? argumentSite(call, 0) : undefined;
  return widenings(type, []).map((wider): Operation[] => [
    { kind: 'retype', holder: { targetColumn: name }, change: () => mapScalars(whole, () => wider) },
    ...(call.kind === 'call' && call.site && operand
      ? [replace({ ...call.site, end: operand.start }, `to${wider.name}(`)]
      : []),
  ]);
}

/** Mends one conversion inside a computed value. */
function mendConversion({ call, fault, input }: NonNullable<Loss['step']>): Patch[] {
  const [operand, type] = [call && argumentSite(call, 0), call && convertedType(call)];
  if (!call?.site || !operand) return [];
  const { site } = call;
  if (fault === 'falls-short') {
    // A Decimal is made exactly only from text.
    if (type?.kind === 'scalar' && familyOf(type) === 'decimal')
      return [surround(operand, 'toString(round(', `, ${scaleOf(type)}))`)];
    return [surround(operand, 'round(', ', 6)'), surround(operand, 'round(', ')')];
  }
  // Parsing the message's own value replaces arithmetic that only changes the unit.
  const [origin] = input?.field.origins ?? [];
  const place = origin?.extraction?.site && isInside(origin.extraction.site, site) && placeOf(origin);
  const onlyScales = callsIn(call).every(
    (one) =>
      isExtraction(one) || convertedType(one) || (/^(multiply|divide)$/.test(one.name) && one.args.some(isUnitFactor)),
  );
  if (fault !== 'wrong-unit' || !place || !type || !onlyScales) return [];
  return writersFor(type, callsIn(call)).map((write) => [replace(site, write(place, type))]);
}

function mendsOf(loss: PlacedLoss, declared: Declarations): Patch[] {
  const { read, output, step } = loss;
  if (read?.type.kind === 'scalar')
    return [...openDeadEnds(loss), ...mendRead(read, read.type, loss, declared.at(loss.path ?? [])?.type)].map((one) =>
      withoutRepeats(one, output.term),
    );
  const isFinal = !step?.call || step.call === effective(output.term);
  return [
    ...(step ? mendConversion(step) : []),
    ...(isFinal && step?.fault !== 'falls-short' && step?.fault !== 'cuts-digits' ? mendFinalCast(output) : []),
  ];
}

/** For a date that is taken from a stored time: that time's output, and the extractions that the two share. */
function timesBehind({ read }: PlacedLoss, { reading }: Evidence): { name: string | null; site: Site }[] {
  if (!read || familyOf(read.type) !== 'date') return [];
  const sitesOf = ({ field }: Read): Site[] => field.origins.flatMap(({ extraction }) => extraction?.site ?? []);
  return reading.reads
    .filter(({ type, role }) => role === 'stored' && familyOf(type) === 'time')
    .flatMap((time) => sitesOf(time).map((site) => ({ name: time.column, site })))
    .filter(({ site }) => sitesOf(read).some((own) => isInside(own, site)));
}

export function lossFixes(evidence: Evidence, schema?: Evidence): Fix[] {
  const declared = new Declarations(schema ?? evidence);
  const open = openObservations(valueLoss, evidence, schema);
  // Such a date comes right when its time does.
  const followsAnother = (loss: PlacedLoss): boolean =>
    timesBehind(loss, evidence).some(({ name }) => open.some((other) => other.loss.output.name === name));
  const causes = open.filter(({ loss }) => !followsAnother(loss));
  return causes.map((seen) => {
    const { read, output, path } = seen.loss;
    // Making the shared extraction give a date would take the time of day from the other column, and count as no loss.
    const shared = timesBehind(seen.loss, evidence);
    const keepsTimes = (patch: Patch): boolean =>
      !patch.some((one) => one.kind === 'replace' && shared.some(({ site }) => isInside(site, one.site)));
    const isUntried = mayBreakUnseenVersions(evidence) && read !== null && needsExactType(read.field.type);
    const whyLeft = seen.misfit
      ? `${seen.detail}. ${seen.misfit.fix}`
      : `${seen.detail}, and no wider type or other expression keeps every value. Mend it by hand, or choose a type with --retype`;
    return {
      subject: output.name,
      evidence: `${describeObservation(seen, evidence)}: ${seen.detail}`,
      output: output.name,
      path: read ? path : undefined,
      goal: 'keeps',
      patches: output.isUnverified || isUntried ? [] : mendsOf(seen.loss, declared).filter(keepsTimes),
      otherwise: isUntried ? UNSEEN_VERSIONS : whyLeft,
    };
  });
}
