import type { Evidence } from '../../check/measure/evidence.js';
import { extractedType } from '../../check/view/extraction.js';
import type { Read } from '../../check/view/reads.js';
import type { CallTerm } from '../../check/view/term.js';
import { chainOf, type Field, type Origin } from '../../check/view/value.js';
import { ANY_KEY, formatPath, isWildcard, keyOf, type Path, samePath, startsWith } from '../../model/path.js';
import { hasKind, nodeAt } from '../../model/profile.js';
import { formatType, type SqlType } from '../../sql/types.js';
import { callAt, extractionOf, keysOf, overEach, type Place, plainExtraction, tupleOf } from '../infer/expression.js';
import { type Fix, type Operation, replace, textAt } from './patch.js';
import { readEitherColumn } from './rename-column.js';
import type { Renaming } from './requests.js';
import { argumentSite, placeOf } from './rewrite.js';

/** SQL for whether the message has the old path at this place. */
type HasOld = (place: Place) => string;

/** Where an extraction's first argument has this path, with the keys that they share spelled as the view does. */
function placeFor(origin: Origin, path: Path): Place | undefined {
  const place = placeOf(origin);
  if (!place || !startsWith(path, origin.base)) return undefined;
  const keys = path.slice(origin.base.length).map((segment, index) => {
    const isShared = startsWith(origin.extracted, path.slice(0, origin.base.length + index + 1));
    return isShared ? place.keys[index] : isWildcard(segment) ? undefined : keysOf([segment])[0];
  });
  return keys.every((key) => key !== undefined) ? { text: place.text, keys } : undefined;
}

/** The same extraction from another place. */
function repeatAt(extraction: CallTerm, place: Place, { isPresence }: Field): string {
  const type = /^JSONExtract(KeysAndValues)?$/.test(extraction.name) ? argumentSite(extraction, -1) : undefined;
  const suffix = /^(?:JSONExtract|(?:simpleJSON|visitParam)Extract)(\w*)$/.exec(extraction.name)?.[1];
  if (suffix === undefined) return callAt(isPresence ? extraction.name : 'JSONExtractString', place);
  return callAt(`JSONExtract${suffix}`, place, ...(type ? [textAt(type)] : []));
}

/** `if(the message has the old path, as before, the same from the new path)`. */
function readEither(field: Field, origin: Origin, { from, to }: Renaming, hasOld: HasOld): Operation | undefined {
  const { extraction } = origin;
  const isInsideType = origin.extracted.length < from.length;
  // An element of a tuple, or the value under a key of a map.
  const isPicked = origin.projection || (field.site !== extraction?.site && !origin.path.some(isWildcard));
  const site = isInsideType ? (isPicked ? field.site : undefined) : extraction?.site;
  const inSight = chainOf(origin).filter((one) => one.extraction?.site?.select === site?.select);
  const old = inSight.includes(origin) ? placeFor(origin, from) : undefined;
  const fresh = inSight.map((one) => placeFor(one, to)).find(Boolean);
  const rest = isInsideType ? origin.path.slice(from.length) : [];
  if (!extraction || !site || !old || !fresh || rest.some(isWildcard)) return undefined;
  const further = isInsideType ? keysOf(rest) : (placeOf(origin)?.keys.slice(old.keys.length) ?? []);
  const moved = { ...fresh, keys: [...fresh.keys, ...further] };
  const alternative = isInsideType ? extractionOf(moved, field.type) : repeatAt(extraction, moved, field);
  return replace(site, `if(${hasOld(old)}, ${textAt(site)}, ${alternative})`);
}

/** Spells out an extraction into tuples, so that one of their elements can take either of two sibling keys. */
function buildEither(origin: Origin, { from, to }: Renaming, hasOld: HasOld): Operation | undefined {
  const build = (place: Place, type: SqlType, [step, ...rest]: Path, depth: number): string => {
    if (step === undefined) {
      const fresh = { ...place, keys: [...place.keys.slice(0, -1), ...keysOf(to.slice(-1))] };
      return `if(${hasOld(place)}, ${plainExtraction(place, type)}, ${plainExtraction(fresh, type)})`;
    }
    if (type.kind === 'scalar') return plainExtraction(place, type);
    if (type.kind === 'tuple') {
      return tupleOf(place, type, (inner, element) =>
        element.name === keyOf(step) ? build(inner, element.type, rest, depth) : plainExtraction(inner, element.type),
      );
    }
    const element = type.kind === 'array' ? type.element : type.value;
    return overEach(place, type, depth, (inner) => build(inner, element, rest, depth + 1));
  };
  const { extraction, extracted, positional } = origin;
  const place = placeOf(origin);
  const type = extraction?.name === 'JSONExtract' ? extractedType(extraction) : undefined;
  const isSibling = samePath(from.slice(0, -1), to.slice(0, -1));
  // A key that is picked out of a map is no part of the type.
  if (type && formatType(type).includes('Map(') && !from.includes(ANY_KEY)) return undefined;
  if (!extraction?.site || !place || !type || positional || !isSibling || extracted.length >= from.length)
    return undefined;
  return replace(extraction.site, build(place, type, from.slice(extracted.length), 0));
}

/** The fixes for those of the renamings whose old path this flow reads. */
export function renameFixes(evidence: Evidence, renamings: readonly Renaming[]): Fix[] {
  const { reading, documents } = evidence;
  return renamings.flatMap((renaming): Fix[] => {
    const { option, from, to } = renaming;
    const under = (read: Read, path: Path): Origin[] =>
      read.field.origins.filter((origin) => startsWith(origin.path, path));
    const reads = reading.reads.filter((read) => under(read, from).length > 0);
    const column = reads.find((read) => read.column !== null)?.column ?? '';
    if (reads.length === 0) return [];
    const isDone = reads.some((read) => under(read, to).length > 0);
    const hasNulls = documents.some(({ profile }) =>
      hasKind(nodeAt(profile.root, from) ?? { ...profile.root, kinds: new Map() }, ['null']),
    );
    const hasOld: HasOld = (place) => (hasNulls ? `${callAt('JSONType', place)} != 'Null'` : callAt('JSONHas', place));
    // Of the extractions on the way, the one that takes the step to the old key.
    const crossings = (isDone ? [] : reads).flatMap((read) =>
      under(read, from).map((origin) => ({
        field: read.field,
        origin: chainOf(origin).find(({ base }) => base.length < from.length) ?? origin,
      })),
    );
    const ways = [
      crossings.map(({ field, origin }) => readEither(field, origin, renaming, hasOld)),
      crossings.map(
        ({ field, origin }) => buildEither(origin, renaming, hasOld) ?? readEither(field, origin, renaming, hasOld),
      ),
    ];
    const ofColumns = isDone ? null : readEitherColumn(evidence, renaming);
    const [old, fresh] = [formatPath(from), formatPath(to)];
    return [
      {
        subject: old,
        evidence: `${column || 'the filter'} reads ${fresh} where a message has no ${old}, as --rename asks`,
        output: column,
        goal: 'runs',
        patches: ofColumns ? [ofColumns] : ways.filter((edits): edits is Operation[] => !edits.includes(undefined)),
        request: option,
        otherwise: `the view reads ${old} in a way that cannot be given a second path, such as inside a typed column or through a connector. Add ${fresh} with --add, or edit the view by hand`,
      },
    ];
  });
}
