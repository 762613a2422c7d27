import type { Misfit } from '../../messages/writer.js';
import type { Flow } from '../../model/flow.js';
import { startsWith } from '../../model/path.js';
import { hasKind, NUMBER_KINDS, TEXT_KINDS } from '../../model/profile.js';
import { advice, command, type Remedy } from '../../model/remedy.js';
import { findColumn, fullName } from '../../model/table.js';
import { familyOf, formatType, isNumeric, isTemporal, withNullable } from '../../sql/types.js';
import type { Evidence } from '../measure/evidence.js';
import type { Fault } from '../measure/loss/computed.js';
import { isJsonType } from '../view/trace.js';
import { deadEndsOf, type PlacedLoss, placeLosses } from './losses.js';
import { fateOf } from './rejected-rows.js';
import { type Observation, pathLabel, type Rule } from './rule.js';
import { converterOf } from './wording.js';

export interface ValueLoss extends Observation {
  readonly loss: PlacedLoss;
  /** What an Avro or Protobuf schema shows to be the cause. */
  readonly misfit?: Misfit | undefined;
}

const FAULTS: Readonly<Record<Fault, string>> = {
  unparsed: 'does not keep the value of the text that it is given',
  wraps: 'is given a value that its type has no room for',
  'falls-short': 'cuts off a float that is just short of the right value, as 19.99 * 100 is of 1999',
  'cuts-digits': 'keeps only as many digits after the point as the Decimal that it divides',
  'wrong-unit': 'is given an epoch in another unit than the expression reckons with',
  'wrong-zone': "gives another moment than the message has, as where the time's offset is cut off",
};

/** `plan` has no mend for these. */
const BY_HAND = new Map<Fault | undefined, Remedy>([
  ['cuts-digits', advice('Have the view convert the dividend to a Decimal with more digits after the point.')],
  ['wrong-zone', advice('Have the view parse the whole text, offset included, as parseDateTime64BestEffort does.')],
]);

const READ_DAYS = advice('Have the view read such a number with toDate32, into a column of dates.');

function causeOf(loss: PlacedLoss): string {
  const { read, nodes, output, step } = loss;
  if (step) return `${converterOf(step)} ${FAULTS[step.fault]}`;
  if (!read) return `the result wraps around or is rounded in the cast to ${output.column?.type}`;
  const { field, type } = read;
  const name = formatType(withNullable(type, false));
  if (loss.isOfDayNumbers) return `a day number, which ${name} takes for a moment of 1970`;
  const has = (...kinds: Parameters<typeof hasKind>[1]): boolean => nodes.some((node) => hasKind(node, kinds));
  const shadowed = field.origins.find(({ shadow }) => shadow)?.document.column;
  if (shadowed) return `an output named ${shadowed} hides the source's column of that name, so this reads the output`;
  if (field.origins.some(({ isLoose }) => isLoose))
    return 'simpleJSON functions miss a value after a space, and take the first key of that name at any depth';
  if (type.kind === 'tuple') return 'a list with more elements than the tuple';
  const [deadEnd] = deadEndsOf(loss);
  if (deadEnd) return `${deadEnd.name} never gives NULL, so the fallback after it is never taken`;
  if (isJsonType(type)) return 'an object that the JSON type refuses, and that is stored as {}';
  const isRawText =
    field.conversions.length > 0 && field.origins.some(({ extraction }) => extraction?.name.endsWith('Raw'));
  if (isRawText && has(...TEXT_KINDS) && familyOf(type) !== 'string')
    return `a value in quotes, which raw JSON text keeps and ${field.conversions[0]?.name} cannot parse`;
  if (familyOf(type) === 'date' && has(...NUMBER_KINDS))
    return `a day number or an epoch that ${name} takes for something else`;
  if (isTemporal(type))
    return has(...NUMBER_KINDS)
      ? `an epoch in another unit than ${name} takes`
      : `a time that is not parsed, or is finer or further off than ${name} holds`;
  if (familyOf(type) === 'enum') return 'a value that is no member of the enum';
  if (familyOf(type) === 'bool') return 'a boolean in quotes, or a number other than 0 and 1';
  // A narrower type on the way is to blame, as in `toUInt64(JSONExtractFloat(…))`.
  const extraction =
    field.origins.length === 1 && field.conversions.some(({ site }) => site)
      ? field.origins[0]?.extraction?.name
      : undefined;
  if (isNumeric(type) && /^JSONExtract(U?Int|Float)$/.test(extraction ?? ''))
    return `a value that does not survive ${extraction}, or the way from there into ${name}`;
  if (isNumeric(type) && has('float')) return `a fraction or digits that are lost on the way into ${name}`;
  if (type.kind === 'scalar' && type.name === 'String') return 'a value that the view changes or drops on the way';
  return `a value that does not fit on the way into ${name}`;
}

/** Names the source's own column, where its default is what loses the value. */
function whereIn({ source, target }: Flow, { read }: PlacedLoss): string {
  const script = read?.field.origins[0]?.extraction?.site?.script;
  const isOfSource = script?.column && findColumn(target, script.column)?.defaultExpression !== script.text;
  return isOfSource ? `, in the column ${script.column} of ${fullName(source)}` : '';
}

const misfitBehind = ({ path = [] }: PlacedLoss, { messages: { writers = [] } }: Evidence): Misfit | undefined =>
  writers.flatMap(({ misfits }) => misfits).find((one) => !one.isOfShape && startsWith(path, one.path));

export const valueLoss: Rule<ValueLoss> = {
  id: 'value-loss',
  severity: 'error',
  hasFixer: true,
  find: (evidence) =>
    placeLosses(evidence, 'lost').map((loss) => ({
      loss,
      misfit: misfitBehind(loss, evidence),
      path: loss.path,
      column: loss.output.name,
      tally: loss.tally,
      message: `${loss.path ? pathLabel(loss.path) : loss.output.name} ${fateOf(evidence, loss.read, 'is stored wrong')}`,
      detail: (misfitBehind(loss, evidence)?.why ?? causeOf(loss)) + whereIn(evidence.flow, loss),
      fix: loss.isOfDayNumbers ? READ_DAYS : (BY_HAND.get(loss.step?.fault) ?? command('plan')),
    })),
};
