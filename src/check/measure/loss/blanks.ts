// Counts where a part of an expression comes away with nothing although the message had something there. That takes no
// understanding of the part, and the rules then tell a change from what was always so.
import { samePath } from '../../../model/path.js';
import { addTallies, NO_MESSAGES } from '../../../model/tally.js';
import { comparesSize, convertedType, isCondition, isConditional, isFallback } from '../../view/conversion.js';
import { perMessage } from '../../view/enclose.js';
import { takesValue } from '../../view/read-tree.js';
import type { Output } from '../../view/read-view.js';
import type { Read } from '../../view/reads.js';
import { type CallTerm, callsIn, stringOf, type Term } from '../../view/term.js';
import { cannotThrow } from '../../view/throwing.js';
import type { Origin } from '../../view/value.js';
import type { Gaps } from '../drops.js';
import type { Answers, Probe } from '../probes.js';
import type { Scan } from '../scan.js';
import { searchOutcome } from './lookups.js';
import { hasSomething, inputsOf, type Part, rawsOf } from './parts.js';

/** A probe's answers. A message that has nothing there gives 0. */
export const [FILLED, BLANK] = [1, 2];

export const gapsIn = (answers: Answers): Gaps => ({
  expected: addTallies([...answers.values()]),
  missing: answers.get(BLANK) ?? NO_MESSAGES,
});

interface Watched {
  readonly output: Output;
  /** A clause that says what comes away blank. */
  readonly cause: string;
  /** The view's writer foresaw a blank, as in the ELSE of a CASE. */
  readonly isDesigned: boolean;
  /** A blank may be the right result however it began, so it is never a finding. */
  readonly isFair?: boolean;
  /** The column is not blank at all. Only a change counts, as a doubt that `cause` words. */
  readonly isQuestion?: boolean;
}

export type BlankProbe = Watched & Probe;
export interface Blank extends BlankProbe, Gaps {
  /** The probe for other messages, where its SQL names those that it is asked of. */
  readonly sqlOver?: (scan: Scan) => string;
}

/** Functions that give something for anything, or for which zero is as good a result as any other. */
const NEVER_BLANK =
  /^((lower|upper)(UTF8)?|trim\w*|concat\w*|format\w*|hex|base\d+Encode|reverse\w*|toValidUTF8|to[A-Z]\w*|(add|subtract)[A-Z]\w*|date_?(Diff|Trunc|Add|Sub)|age|plus|minus|multiply|divide|intDiv\w*|modulo\w*|negate|abs|round\w*|floor|ceil\w*|trunc\w*|pow\w*|exp\w*|log\w*|sqrt|least|greatest|bit\w+|length\w*|count\w*|tuple\w*|array|map|array(Map|Sum|Count|Min|Max|Avg|Sort|ReverseSort|Reverse|Distinct|Zip|Enumerate\w*|Exists|All)|splitBy\w+|assumeNotNull|materialize|nullIf|if)$/i;
const MAY_LEAVE_NOTHING = /^(transform|caseWithExpr\w*|multiIf|array(Filter|Intersect|First\w*|Last\w*)|mapFilter)$/i;
const COMPARES = /^((not)?(equals|in)|(less|greater)(OrEquals)?)$/i;

const answer = (isExpected: string, isBlank: string): string =>
  `if(ifNull(${isExpected}, 0), ${FILLED} + ifNull(${isBlank}, 0), 0)`;

const givesBlank = ({ sql }: Term): string => `match(ifNull(toString(${sql}), ''), '^(0?|false|1970-01-01.*)$')`;

export const membersOf = (term: Term): readonly Term[] =>
  term.kind === 'call' && /^(tuple|array)$/.test(term.name) ? term.args : [term];

/** What a test or a table of cases looks for in its first argument. */
export function soughtBy({ name, args }: CallTerm): readonly Term[] {
  if (/^caseWithExpr/i.test(name)) return args.slice(0, -1).filter((_, index) => index % 2 === 1);
  return /^(equals|in|transform)$/.test(name) && args[1] ? membersOf(args[1]) : [];
}

/** A test for some text is blank where the message has that text in another case, or with other separators. */
function respellingOf(call: CallTerm): string | undefined {
  const [[subject], members] = [call.args, soughtBy(call)];
  const isOfText = members.length > 0 && members.every((member) => /[a-z]/i.test(stringOf(member) ?? ''));
  if (!subject || !isOfText || !cannotThrow(subject)) return undefined;
  const fold = (text: string): string => `lower(replaceRegexpAll(${text}, '[-_. ]', ''))`;
  const [text, texts] = [`toString(${subject.sql})`, members.map(({ sql }) => sql)];
  return answer(`has([${texts.map(fold).join(', ')}], ${fold(text)})`, `NOT has([${texts.join(', ')}], ${text})`);
}

/** SQL for the JSON text that an extraction reads, whatever conditions stand around it. */
function rawOf({ extraction, base, extracted, path }: Origin): string[] {
  if (!extraction?.name.startsWith('JSONExtract') || path.length > extracted.length) return [];
  const place = extraction.args.slice(0, 1 + extracted.length - base.length).map(({ sql }) => sql);
  return [`ifNull(JSONExtractRaw(${place.join(', ')}), '')`];
}

/**
 * A condition may well leave a value out. That is counted only where the condition lacks what it tests, or where it
 * tests the form of that very value, as in `if(match(code, '^[A-Z]+$'), code, '')`.
 */
function withheldBy({ call, enclosures, field }: Part, reads: readonly Read[]): string | undefined {
  const conditions = field?.conditions ?? call.args.filter((_, index) => isCondition(call, index));
  const branches = call.args.filter((arg) => !conditions.includes(arg));
  const taken = field ? [] : branches.flatMap((branch) => inputsOf(branch, enclosures, reads));
  const origins = (field ? [field] : taken.map((read) => read.field)).flatMap((one) => one.origins);
  const tested = conditions.flatMap((condition) => inputsOf(condition, enclosures, reads));
  const raws = field ? origins.flatMap(rawOf) : rawsOf(taken);
  if (raws.length === 0 || tested.length === 0) return undefined;

  const isTaken = (read: Read): boolean =>
    read.field.origins.every(({ path }) => origins.some((origin) => samePath(origin.path, path)));
  const values = tested.filter((read) => !read.field.isPresence);
  const comparesValue = ({ name, args }: CallTerm): boolean =>
    COMPARES.test(name) && args.some(({ sql }) => values.some((read) => read.field.sql === sql));
  const testsForm = tested.every(isTaken) && !conditions.flatMap(callsIn).some(comparesValue);
  const lacks = rawsOf(values.filter((read) => !isTaken(read))).map((raw) => `${raw} IN ('', 'null')`);
  if (!testsForm && lacks.length === 0) return undefined;
  const holds = conditions.map(({ sql }) => `ifNull(${sql}, 0)`);
  const isFixed = branches.flatMap((branch, index) => {
    const failed = holds.slice(0, index).map((condition) => `NOT ${condition}`);
    return branch.columns.size > 0 ? [] : [[...failed, ...holds.slice(index, index + 1)].join(' AND ')];
  });
  // A blank counts only from a branch that is a constant, since any other may give a real zero.
  const isWithheld = isConditional(call) ? `(${isFixed.join(' OR ') || '0'})` : '1';
  return answer(
    hasSomething(raws),
    `${isWithheld} AND ${givesBlank(call)} AND (${testsForm ? '1' : lacks.join(' OR ')})`,
  );
}

/** Whether a call gives 0 for a key that it does not know, and for no key that it does. */
function isZeroForUnknown(call: CallTerm): boolean {
  if (/^(dictGet|joinGet)/.test(call.name)) return true;
  const isZero = (term: Term | undefined): boolean => term?.kind === 'constant' && term.value === '0';
  if (!/^(transform|caseWithExpr\w*|multiIf)$/i.test(call.name) || !isZero(call.args.at(-1))) return false;
  const known = call.args.slice(0, -1).filter((_, index) => (isConditional(call) ? index % 2 === 1 : index > 0));
  return known.flatMap(membersOf).every((term) => term.columns.size === 0 && !isZero(term));
}

function canGoBlank({ call, use, field }: Part): boolean {
  if (field || use !== 'value' || convertedType(call) || NEVER_BLANK.test(call.name)) return false;
  // A CASE over sizes sorts values into bands, and any band may fill up.
  return !isConditional(call) || !callsIn(call).some(comparesSize);
}

/** `reads` are the output's own. */
export function blankProbes(output: Output, parts: readonly Part[], reads: readonly Read[]): BlankProbe[] {
  const watched = new Set<CallTerm>();
  const respellings = parts.flatMap(({ call, enclosures }): BlankProbe[] => {
    const respelling = respellingOf(call);
    const cause = 'the text that its expression tests for now comes in another spelling';
    return respelling ? [{ output, cause, isDesigned: false, sql: perMessage(respelling, enclosures) }] : [];
  });
  const blanks = parts.flatMap((part): BlankProbe[] => {
    const { call, enclosures } = part;
    const outcome = part.use === 'value' && part.field && !watched.has(call) && searchOutcome(call);
    if (outcome) {
      const cause = 'their list has no element with the key that its expression looks for';
      const isBlank = part.field.origins.every(({ isIndexed }) => isIndexed)
        ? outcome[1]
        : `(${outcome[1]}) AND ${givesBlank(call)}`;
      return [{ output, cause, isDesigned: false, sql: perMessage(answer(outcome[0], isBlank), enclosures) }];
    }
    const isGuarded = part.field ? callsIn(call).some(isConditional) : isConditional(call);
    const withheld = part.use === 'value' && isGuarded && withheldBy(part, reads);
    if (withheld) {
      const cause = 'a condition in its expression now fails, although the message has the value';
      return [{ output, cause, isDesigned: true, sql: perMessage(withheld, enclosures) }];
    }
    const divisor = part.use === 'value' && /^(intDiv|modulo|divide)Or(Zero|Null)$/.test(call.name) && call.args[1];
    if (divisor && divisor.columns.size > 0) {
      const sql = perMessage(answer(`${call.args[0]?.sql} != 0`, `${divisor.sql} = 0`), enclosures);
      return [{ output, cause: `${call.name} divides by zero`, isDesigned: true, isFair: true, sql }];
    }
    if (!canGoBlank(part) || watched.has(call)) return [];
    const isDesigned = MAY_LEAVE_NOTHING.test(call.name);
    // What lies inside may be blank by the way, as long as this call gives something.
    if (!isConditional(call) && !isFallback(call)) for (const inner of callsIn(call)) watched.add(inner);
    const nothing = `'', '[]', '{}'${isZeroForUnknown(call) ? ", '0'" : ''}`;
    const inputs = inputsOf(call, enclosures, reads.filter(takesValue));
    const sql = answer(hasSomething(rawsOf(inputs)), `ifNull(toString(${call.sql}), '') IN (${nothing})`);
    const cause = `${call.name} gives nothing for those messages${inputs.length > 0 ? ', although they have what it reads' : ''}`;
    return [{ output, cause, isDesigned, sql: perMessage(sql, enclosures) }];
  });
  return [...respellings, ...blanks];
}
