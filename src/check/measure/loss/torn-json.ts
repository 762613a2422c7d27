// `JSONExtractString` gives a list or an object as JSON text. A view that cuts the string up then stores scraps of that
// text, such as `["a"`, which are not blank and so pass for values.
import { hasKind } from '../../../model/profile.js';
import { quoteString } from '../../../sql/quote.js';
import { familyOf, parseType } from '../../../sql/types.js';
import { perMessage } from '../../view/enclose.js';
import type { Output } from '../../view/read-view.js';
import type { Read } from '../../view/reads.js';
import { BLANK, type BlankProbe, FILLED } from './blanks.js';
import { hasSomething, inputsOf, type Part, rawsOf } from './parts.js';
import { nodesAt, type RootOf } from './proof.js';

const CUTS_TEXT = /^(splitBy\w+|substr(ing)?(Index)?|left|right)(UTF8)?$/i;
const JSON_EDGE = quoteString(/^[[{]|[\]}]$/.source);

/** It asks nothing unless some message has a list or an object where the output cuts a string. */
export function tornProbes(
  output: Output,
  parts: readonly Part[],
  reads: readonly Read[],
  rootOf: RootOf,
): BlankProbe[] {
  const { column, stored, enclosures } = output;
  const meetsJson = ({ field }: Read): boolean =>
    !field.isJson &&
    familyOf(field.type) === 'string' &&
    field.origins.flatMap((one) => nodesAt(rootOf, one, one.path)).some((node) => hasKind(node, ['array', 'object']));
  const raws = rawsOf(
    parts
      .filter(({ call, use }) => use === 'value' && CUTS_TEXT.test(call.name))
      .flatMap(({ call }) => inputsOf(call, enclosures, reads))
      .filter(meetsJson),
  );
  if (!column || !stored || raws.length === 0) return [];
  const type = parseType(column.type);
  if (familyOf(type.kind === 'array' ? type.element : type) !== 'string') return [];

  const piece = "ifNull(toString(_drift_piece), '')";
  const isTorn = `arrayExists(_drift_piece -> match(${piece}, ${JSON_EDGE}) AND NOT isValidJSON(${piece}), ${type.kind === 'array' ? stored : `[${stored}]`})`;
  const isJson = raws.map((raw) => `match(${raw}, '^[[{]')`).join(' OR ');
  // JSON that stays whole is not counted, so a view that has always cut long JSON short shows no change.
  const sql = perMessage(
    `multiIf(NOT ${hasSomething(raws)}, 0, ${isJson}, ${BLANK} * ${isTorn}, ${FILLED})`,
    enclosures,
  );
  return [{ output, sql, isDesigned: false, cause: 'its expression cuts up the JSON text of a list or an object' }];
}
