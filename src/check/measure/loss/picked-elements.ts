// A view that takes a list's first element may want no other, or may have been written when there was no other.
import { ELEMENTS, formatPath, startsWith } from '../../../model/path.js';
import { perMessage } from '../../view/enclose.js';
import { takesValue } from '../../view/read-tree.js';
import type { Output } from '../../view/read-view.js';
import type { Read } from '../../view/reads.js';
import type { Picked } from '../../view/value.js';
import { BLANK, type BlankProbe, FILLED } from './blanks.js';

const picksOf = ({ field }: Read): Picked[] => field.origins.flatMap(({ picked }) => picked ?? []);

/** Whether a read takes the list whole, or each of its elements. */
const takesAll = (read: Read, { path: list }: Picked): boolean =>
  takesValue(read) &&
  read.field.origins.some(
    ({ path, isIndexed }) =>
      !isIndexed && (startsWith(path, [...list, ELEMENTS]) || (read.type.kind === 'scalar' && startsWith(list, path))),
  );

/** A probe for each list that this output is the first to pick from: whether it has more elements than the view takes. */
export function surplusProbes(output: Output, own: readonly Read[], all: readonly Read[]): BlankProbe[] {
  return own.flatMap((read) =>
    picksOf(read).flatMap((pick): BlankProbe[] => {
      const isSame = ({ list }: Picked): boolean => list === pick.list;
      const readers = all.filter((one) => takesValue(one) && picksOf(one).some(isSame));
      if (readers[0] !== read || all.some((one) => takesAll(one, pick))) return [];
      const taken = new Set(readers.flatMap(picksOf).flatMap((one) => (isSame(one) ? one.index : []))).size;
      const sql = `multiIf(NOT startsWith(${pick.list}, '['), 0, JSONLength(${pick.list}) > ${taken}, ${BLANK}, ${FILLED})`;
      const doubt = `whether the view should take more of ${formatPath(pick.path)}, which has grown`;
      return [{ output, cause: doubt, isDesigned: true, isQuestion: true, sql: perMessage(sql, read.enclosures) }];
    }),
  );
}
