// Takes a computed column apart into the calls that lie between the values it reads and what it stores.

import { quoteString } from '../../../sql/quote.js';
import { isCondition, isConditional, isFallback } from '../../view/conversion.js';
import { isExtraction } from '../../view/extraction.js';
import type { Output } from '../../view/read-view.js';
import type { Enclosure, Read } from '../../view/reads.js';
import { type CallTerm, callsIn, effective, type LambdaTerm, type Term } from '../../view/term.js';
import type { Field } from '../../view/value.js';
import { searchesIn } from './lookups.js';

/** A call whose result no read is compared with. */
export interface Part {
  readonly call: CallTerm;
  readonly enclosures: readonly Enclosure[];
  /** `value`: its result goes into the column. `test`: it decides. `option`: another argument stands in where it fails. */
  readonly use: 'value' | 'test' | 'option';
  /** Where the call is a read that conditions or a search pick. It is compared with the message only where they hold. */
  readonly field?: Field;
}

export const isHash = ({ name }: CallTerm): boolean => /hash|^((half)?MD[45]|SHA\d|CRC\d|BLAKE3)/i.test(name);

const TESTS =
  /^(and|or|not|xor|(not)?(equals|in|i?like|empty)|(less|greater)(OrEquals)?|is(Not)?Null|match|(starts|ends)With|has\w*)$/i;

/** The SQL of a term and of all that it is made of, but for what lies inside the calls that `skips` picks. */
export function piecesOf(term: Term, skips: (call: CallTerm) => boolean = () => false): Set<string> {
  const seen = new Set([effective(term)]);
  for (const node of seen) {
    if (node.kind === 'call' && !skips(node)) for (const arg of node.args) seen.add(effective(arg));
    if (node.kind === 'lambda') seen.add(effective(node.body));
    if (node.kind === 'variable' && node.array) seen.add(effective(node.array));
  }
  return new Set([...seen].map(({ sql }) => sql));
}

const CUTS_TIME =
  /^(toStartOf(?!Milli|Micro|Nano)\w+|toLastDayOf\w+|toMonday|toYYYY\w+|to(ISO)?(Year|Quarter|Month|Week|Hour|Minute|Second)|toDayOf\w+|toDate(32|Time)?|toUnixTimestamp|date_?(Trunc|Diff)|timeSlot)$/i;

export const cutsTime = ({ name }: CallTerm): boolean => CUTS_TIME.test(name);

/** Tells whether a piece of SQL reaches the output only through one of the calls that `picks` takes. */
export function onlyThrough({ term }: Output, picks: (call: CallTerm) => boolean): (sql: string) => boolean {
  const [all, plain] = [piecesOf(term), piecesOf(term, picks)];
  return (sql) => all.has(sql) && !plain.has(sql);
}

export const variablesOf = (enclosures: readonly Enclosure[]): string[] =>
  enclosures.flatMap((one) => ('each' in one ? one.each.map(([variable]) => variable) : []));

/** The reads that a term is made from, as far as their JSON text can be named inside these enclosures. */
export function inputsOf(term: Term, enclosures: readonly Enclosure[], reads: readonly Read[]): Read[] {
  const [pieces, bound] = [piecesOf(term), variablesOf(enclosures)];
  const inputs = reads.filter(
    ({ field, typePath, enclosures: own }) =>
      typePath.length === 0 &&
      field.raws.length > 0 &&
      pieces.has(field.sql) &&
      variablesOf(own).every((variable) => bound.includes(variable)),
  );
  return [...new Map(inputs.map((read) => [read.field.sql, read])).values()];
}

export const rawsOf = (reads: readonly Read[]): string[] => reads.flatMap(({ field }) => field.raws);

/** Go, .NET and MySQL write "no time" like this. */
const NO_TIME = ['0001-01-01T00:00:00Z', '0001-01-01T00:00:00', '0000-00-00 00:00:00', '0000-00-00'];
const BLANKS = ['', 'null', '""', '0', '"0"', 'false', '[]', '{}', ...NO_TIME.map((time) => `"${time}"`)]
  .map(quoteString)
  .join(', ');

/** SQL for whether one of these JSON texts is more than a blank. With none to go by, the message always has something. */
export const hasSomething = (raws: readonly string[]): string =>
  `(${raws.map((raw) => `${raw} NOT IN (${BLANKS})`).join(' OR ') || '1'})`;

/** The loop of a lambda. That of a read inside it also binds the JSON text of the elements. */
function loopOf({ params }: LambdaTerm, reads: readonly Read[]): Enclosure | undefined {
  const isOwn = (one: Enclosure): boolean => variablesOf([one]).includes(params[0]?.sql ?? '');
  const each = params.flatMap(({ sql, array }) => (array ? [[sql, array.sql] as const] : []));
  if (each.length < params.length) return undefined;
  return reads.flatMap(({ enclosures }) => enclosures).find(isOwn) ?? { each };
}

/** The condition on which a conditional gives its argument at `index`. */
function branchOf(call: CallTerm, index: number): Enclosure {
  const passed = call.args.slice(0, index).filter((_, nth) => isCondition(call, nth));
  const isTaken = (nth: number): boolean => nth === passed.length - 1 && index < call.args.length - 1;
  const when = passed.map(({ sql }, nth) => `${isTaken(nth) ? '' : 'NOT '}ifNull(${sql}, 0)`).join(' AND ');
  return { when: passed.every(({ isReplayable }) => isReplayable) ? when : '0' };
}

/** The parts of an output, outermost first. `reads` are its own. What goes into a hash is left out. */
export function partsOf(output: Output, reads: readonly Read[]): Part[] {
  const parts = new Map<string, Part>();
  const fields = new Map(reads.map(({ field }) => [field.sql, field]));
  const readsMessage = (term: Term): boolean => fields.has(term.sql) || callsIn(term).some(isExtraction);
  const visited = new Set<string>();
  const visit = (written: Term, enclosures: readonly Enclosure[], use: Part['use']): void => {
    const term = effective(written);
    const key = JSON.stringify([term.sql, use, enclosures.at(-1)]);
    if (term.columns.size === 0 || visited.has(key)) return;
    visited.add(key);
    const field = fields.get(term.sql);
    if (field) {
      if (
        term.kind === 'call' &&
        term.isReplayable &&
        (callsIn(term).some(isConditional) || searchesIn(term).length > 0)
      )
        parts.set(key, { call: term, enclosures, use, field });
      for (const condition of field.conditions) visit(condition, enclosures, 'test');
    } else if (term.kind === 'lambda') {
      const loop = loopOf(term, reads);
      if (loop) visit(term.body, [...enclosures, loop], use);
    } else if (term.kind === 'call' && !isHash(term) && !isExtraction(term)) {
      const bound = variablesOf(enclosures);
      const own = TESTS.test(term.name) ? 'test' : use;
      if (term.isReplayable && [...term.variables].every(({ sql }) => bound.includes(sql)))
        parts.set(key, { call: term, enclosures, use: own });
      const hasOptions = own === 'value' && isFallback(term) && term.args.filter(readsMessage).length > 1;
      for (const [index, arg] of term.args.entries()) {
        const picks = arg.kind === 'lambda' && term.name !== 'arrayMap';
        if (picks || (isConditional(term) && isCondition(term, index))) visit(arg, enclosures, 'test');
        else if (isConditional(term)) visit(arg, [...enclosures, branchOf(term, index)], own);
        else visit(arg, enclosures, hasOptions ? 'option' : own);
      }
    }
  };
  visit(output.term, output.enclosures, 'value');
  return [...parts.values()];
}
