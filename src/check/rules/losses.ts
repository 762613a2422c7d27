// What `value-loss` and `type-mismatch` share.

import { distinctBy } from '../../model/distinct.js';
import { type Path, pathId, samePath } from '../../model/path.js';
import { hasKind, type ProfileNode } from '../../model/profile.js';
import { countOf } from '../../model/tally.js';
import { formatType, isNullable } from '../../sql/types.js';
import { type Evidence, rootIn } from '../measure/evidence.js';
import { nodesAt } from '../measure/loss/proof.js';
import type { Loss } from '../measure/loss/replay.js';
import { extractedType, isInTypedPairs, UNKNOWN } from '../view/extraction.js';
import { takesValue } from '../view/read-tree.js';
import type { Read } from '../view/reads.js';
import { type CallTerm, callsIn } from '../view/term.js';

export interface PlacedLoss extends Loss {
  readonly path: Path | undefined;
  /** What the messages hold there. */
  readonly nodes: readonly ProfileNode[];
}

/** Several `JSONExtractKeysAndValues` over one object are how people part its values by kind. */
function isParted(read: Read, reads: readonly Read[]): boolean {
  const path = read.field.origins[0]?.path ?? [];
  const sharesIt = (other: Read): boolean =>
    other.column !== read.column &&
    takesValue(other) &&
    formatType(other.field.type) !== formatType(read.field.type) &&
    other.field.origins.some((origin) => samePath(origin.path, path));
  return isInTypedPairs(read.field, 1) && reads.some(sharesIt);
}

/** The losses with this verdict, each at the path that it is about, once for a path and a column. */
export function placeLosses({ losses, documents, reading }: Evidence, verdict: Loss['verdict']): PlacedLoss[] {
  const rootOf = rootIn(documents);
  const placed = losses.flatMap((loss) => {
    const own = reading.reads.filter((one) => one.column === loss.output.name && takesValue(one));
    const inputs = loss.inputs?.length ? loss.inputs : own.filter(({ typePath }) => typePath.length === 0);
    // What goes wrong with the product of two values is the fault of neither.
    const isJoint = distinctBy(inputs, ({ field }) => pathId(field.origins[0]?.path ?? [])).length > 1;
    const read = loss.read ?? (isJoint ? undefined : (inputs[0] ?? own[0]));
    const origins = read?.field.origins ?? [];
    // An object that is read by position is left to `positional-tuple`.
    const isPositional = origins.some(
      (origin) =>
        origin.positional && nodesAt(rootOf, origin, origin.positional).some((node) => hasKind(node, ['object'])),
    );
    // Under a shadowed name the view reads nothing at all, whatever the kind.
    const judged = origins.some(({ shadow }) => shadow) ? 'lost' : loss.verdict;
    if (judged !== verdict || isPositional || (read && isParted(read, reading.reads))) return [];
    const origin = origins.find((one) => nodesAt(rootOf, one, one.path).length > 0) ?? origins[0];
    return [{ ...loss, path: origin?.path, nodes: origins.flatMap((one) => nodesAt(rootOf, one, one.path)) }];
  });
  const worstFirst = placed.sort((left, right) => countOf(right.tally) - countOf(left.tally));
  return distinctBy(worstFirst, ({ path, output }) => pathId([output.name, ...(path ?? [])]));
}

/** The arguments of a `coalesce` that are never NULL although more follow. */
export function deadEndsOf({ output, read }: PlacedLoss): CallTerm[] {
  const extractions = read?.field.origins.map(({ extraction }) => extraction) ?? [];
  return callsIn(output.term)
    .filter(({ name }) => /^(coalesce|ifNull)$/i.test(name))
    .flatMap(({ args }) => args.slice(0, -1).flatMap((arg) => (arg.kind === 'call' ? [arg] : [])))
    .filter((arg) => extractions.length > 1 && extractions.includes(arg) && !isNullable(extractedType(arg) ?? UNKNOWN));
}
