// A list of pairs, as OpenTelemetry's attributes are, has its keys in its values. No path goes missing when such a key
// is renamed: the search for it just finds nothing.
import { isConditional } from '../../view/conversion.js';
import { type CallTerm, callsIn, effective, stringOf, type Term } from '../../view/term.js';

/** The call that searches a list, where `call` takes one element of it by some text. */
function searchIn(call: CallTerm): CallTerm[] {
  const inner = call.name === 'arrayElement' && call.args[0] ? effective(call.args[0]) : call;
  if (inner.kind !== 'call' || !(inner === call ? /^array(First|Last)(OrNull)?$/ : /^arrayFilter$/).test(inner.name))
    return [];
  const [test] = inner.args;
  const namesText = (one: CallTerm): boolean => /^(equals|in)$/.test(one.name) && one.args.some(isText);
  return test?.kind === 'lambda' && callsIn(test).some(namesText) ? [inner] : [];
}

const isText = (term: Term): boolean =>
  term.kind === 'call' && /^(tuple|array)$/.test(term.name) ? term.args.some(isText) : Boolean(stringOf(term));

/** The searches by key in a term. */
export const searchesIn = (term: Term): CallTerm[] => [...new Set(callsIn(term).flatMap(searchIn))];

/** SQL for whether the searches in a value are due, and for whether all of them find nothing. */
export function searchOutcome(value: CallTerm): readonly [isDue: string, isInVain: string] | undefined {
  const searches = searchesIn(value);
  const isOwn = ({ variables }: Term): boolean => [...variables].every((one) => value.variables.has(one));
  const conditionals = callsIn(value).filter(isConditional);
  // A condition on something else may leave the search out for the messages that do not have the key.
  const isFree = conditionals.every(({ args: [condition] }) => condition && searchesIn(condition).length > 0);
  if (searches.length === 0 || !searches.every(isOwn) || !isFree) return undefined;
  return [
    searches.map(({ args }) => `notEmpty(${args[1]?.sql})`).join(' OR '),
    searches.map(({ args }) => `NOT arrayExists(${args.map(({ sql }) => sql).join(', ')})`).join(' AND '),
  ];
}
