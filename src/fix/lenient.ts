// Rewrites the calls of an expression that can throw as their twins that cannot.
import { applyEdits } from '../sql/edit.js';
import { familyOf } from '../sql/types.js';
import { convertedType, isCast } from '../view/conversion.js';
import { extractedType } from '../view/extraction.js';
import { lenientName } from '../view/harmless.js';
import { type CallTerm, callsIn, effective, type Site, type Term } from '../view/term.js';
import { type Operation, replace } from './patch.js';
import { isInside } from './rewrite.js';

/** What a twin gives in place of the error. */
type Fallback = 'Null' | 'Zero';

const ARITHMETIC = /^(plus|minus|multiply|divide|intDiv|modulo|negate|abs|round|floor|ceil|trunc|length|pow|log|sqrt)/;

/** A wrong guess is found when the patch is tried. */
function isText(written: Term): boolean {
  const term = effective(written);
  if (term.kind !== 'call') return term.kind !== 'constant';
  const type = convertedType(term) ?? extractedType(term);
  return type ? familyOf(type) === 'string' : !ARITHMETIC.test(term.name);
}

/** SQL for the call's twin, over these arguments. */
function twinOf(call: CallTerm, args: readonly string[], fallback: Fallback): string | undefined {
  const { name } = call;
  const named = (twin: string, ...more: readonly string[]): string => `${twin}(${[...args, ...more].join(', ')})`;
  const orDefault = fallback === 'Null' ? 'OrNull' : 'OrDefault';
  if (/^(intDiv|modulo)$/.test(name)) return named(`${name}OrZero`);
  if (/^IPv[46]StringToNum$/.test(name)) return named(name + orDefault);
  if (/^base\d\d(URL)?Decode$/.test(name)) return named(name.replace('base', 'tryBase'));
  if (!call.args[0] || !isText(call.args[0])) {
    const type = convertedType(call);
    const isQuotient = call.args[0] && callsIn(call.args[0]).some((inner) => inner.name === 'divide');
    // An accurate cast would drop each value that has a fraction.
    if (type && isQuotient) return `${name}(${[`ifNotFinite(${args[0]}, 0)`, ...args.slice(1)].join(', ')})`;
    if (!isCast(call)) return undefined;
  }
  if (isCast(call) && convertedType(call)?.kind !== 'scalar')
    return call.args[0] && isText(call.args[0]) ? named('JSONExtract') : undefined;
  if (name === 'toBool') return named(`accurateCast${orDefault}`, "'Bool'");
  if (name === 'toUnixTimestamp') return `${name}(${named(`toDateTimeOr${fallback}`)})`;
  const twin = lenientName(call, fallback);
  return twin && named(twin);
}

export function lenientCalls(term: Term, fallback: Fallback): Operation[] {
  const lengthOf = ({ site }: CallTerm): number => (site ? site.end - site.start : 0);
  const innermostFirst = callsIn(term).sort((left, right) => lengthOf(left) - lengthOf(right));
  let edits: (Site & { text: string })[] = [];
  for (const call of innermostFirst) {
    const { site, argSpans, columns } = call;
    if (!site || columns.size === 0 || argSpans.length !== call.args.length) continue;
    const args = argSpans.map(({ start, end }) => {
      const inner = edits.filter((edit) => isInside(edit, { ...site, start, end }));
      return applyEdits(site.script.text, inner, { start, end });
    });
    const text = twinOf(call, args, fallback);
    if (text) edits = [...edits.filter((edit) => !isInside(edit, site)), { ...site, text }];
  }
  return edits.map(({ text, ...site }) => replace(site, text));
}
