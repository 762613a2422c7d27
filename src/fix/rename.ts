import { callAt, extractionOf, keysOf } from '../infer/expression.js';
import type { Evidence } from '../measure/evidence.js';
import { formatPath, isWildcard, type Path, samePath, startsWith } from '../model/path.js';
import { hasKind, nodeAt } from '../model/profile.js';
import { formatType, parseType } from '../sql/types.js';
import type { Read } from '../view/reads.js';
import type { Origin } from '../view/value.js';
import { type Fix, type Operation, replace, textAt } from './patch.js';
import type { Renaming } from './requests.js';
import { argumentSite, placeOf } from './rewrite.js';

/** The extraction, among those that lead to this origin, which takes the step to the last key of `path`. */
function crossing(origin: Origin | undefined, path: Path): Origin | undefined {
  return origin && origin.base.length >= path.length ? crossing(origin.via, path) : origin;
}

/** `if(the message has the old path, as before, the same from the new path)`. */
function readEither({ field }: Read, start: Origin, { from, to }: Renaming, hasNulls: boolean): Operation | undefined {
  const origin = crossing(start, from);
  const place = origin && placeOf(origin);
  const extraction = origin?.extraction;
  if (!origin || !place || !extraction?.site || !startsWith(to, origin.base)) return undefined;
  const isInsideType = origin.extracted.length < from.length;
  const written = (path: Path): string[] | undefined => {
    const keys = path.slice(origin.base.length).map((segment, index) => {
      const isShared =
        index < place.keys.length &&
        samePath(path.slice(0, origin.base.length + index + 1), from.slice(0, origin.base.length + index + 1));
      return isShared ? place.keys[index] : isWildcard(segment) ? undefined : keysOf([segment])[0];
    });
    return keys.every((key) => key !== undefined) ? keys : undefined;
  };
  const [oldKeys, newKeys] = [written(from), written(to)];
  const site = isInsideType ? field.site : extraction.site;
  // An element of a tuple can be swapped only where it is taken out by itself, in sight of the message.
  if (!oldKeys || !newKeys || !site || (isInsideType && (!origin.projection || site.select !== extraction.site.select)))
    return undefined;
  const rest = isInsideType ? keysOf(origin.path.slice(from.length)) : place.keys.slice(oldKeys.length);
  const moved = { text: place.text, keys: [...newKeys, ...rest] };
  const last = /^JSONExtract(KeysAndValues)?$/.test(extraction.name) ? argumentSite(extraction, -1) : undefined;
  const suffix = /^(?:JSONExtract|(?:simpleJSON|visitParam)Extract)(\w*)$/.exec(extraction.name)?.[1];
  const alternative = isInsideType
    ? extractionOf(moved, parseType(formatType(field.type)))
    : suffix === undefined
      ? callAt(field.isPresence ? extraction.name : 'JSONExtractString', moved)
      : callAt(`JSONExtract${suffix}`, moved, ...(last ? [textAt(last)] : []));
  const old = { text: place.text, keys: oldKeys };
  const hasOld = hasNulls ? `${callAt('JSONType', old)} != 'Null'` : callAt('JSONHas', old);
  return replace(site, `if(${hasOld}, ${textAt(site)}, ${alternative})`);
}

/** The fixes for those of the renamings whose old path this flow reads. */
export function renameFixes({ reading, documents }: Evidence, renamings: readonly Renaming[]): Fix[] {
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
    const edits = isDone
      ? []
      : reads.flatMap((read) => under(read, from).map((origin) => readEither(read, origin, renaming, hasNulls)));
    const [old, fresh] = [formatPath(from), formatPath(to)];
    return [
      {
        subject: old,
        evidence: `${column || 'the filter'} reads ${fresh} where a message has no ${old}, as --rename asks`,
        output: column,
        goal: 'runs',
        patches: edits.every((edit) => edit !== undefined) ? [edits] : [],
        request: option,
        otherwise: `the view reads ${old} in a way that cannot be given a second path, such as inside a stored tuple. Add ${fresh} with --add, or edit the view by hand`,
      },
    ];
  });
}
