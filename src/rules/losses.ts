// What `value-loss` and `type-mismatch` share.
import { type Evidence, rootsIn } from '../measure/evidence.js';
import type { Loss } from '../measure/loss/replay.js';
import { type Path, pathId } from '../model/path.js';
import { hasKind, nodesMatching, type ProfileNode } from '../model/profile.js';
import { countOf } from '../model/tally.js';
import { takesValue } from '../view/read-tree.js';
import type { Origin } from '../view/value.js';
import { distinctBy } from './rule.js';

export interface PlacedLoss extends Loss {
  readonly path: Path | undefined;
  /** What the messages hold there. */
  readonly nodes: readonly ProfileNode[];
}

/** The losses with this verdict, each at the path that it is about, once for a path and a column. */
export function placeLosses({ losses, documents, reading }: Evidence, verdict: Loss['verdict']): PlacedLoss[] {
  const nodesAt = ({ document }: Origin, path: Path): ProfileNode[] =>
    rootsIn(documents)(document).flatMap((root) => nodesMatching(root, path));
  const placed = losses.flatMap((loss) => {
    const read = loss.read ?? reading.reads.find((one) => one.column === loss.output.name && takesValue(one));
    const origins = read?.field.origins ?? [];
    // Those are `positional-tuple`'s.
    const isPositional = origins.some(
      (origin) => origin.positional && nodesAt(origin, origin.positional).some((node) => hasKind(node, ['object'])),
    );
    // Under a shadowed name the view reads nothing at all, whatever the kind.
    const own = origins.some(({ shadow }) => shadow) ? 'lost' : loss.verdict;
    if (own !== verdict || isPositional) return [];
    const origin = origins.find((one) => nodesAt(one, one.path).length > 0) ?? origins[0];
    return [{ ...loss, path: origin?.path, nodes: origins.flatMap((one) => nodesAt(one, one.path)) }];
  });
  const worstFirst = placed.sort((left, right) => countOf(right.tally) - countOf(left.tally));
  return distinctBy(worstFirst, ({ path, output }) => pathId([output.name, ...(path ?? [])]));
}
