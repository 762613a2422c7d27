import { distinctBy } from '../../model/distinct.js';
import { advice } from '../../model/remedy.js';
import { fullName } from '../../model/table.js';
import type { DroppedRows } from '../measure/rows/dropped-rows.js';
import type { Rule } from './rule.js';

const CAUSES: Readonly<Record<DroppedRows['cause'], readonly [what: string, role: string, effect: string]>> = {
  key: ['rows replace each other', 'is in the key of', 'merges the rows that share one'],
  version: ['an update loses to an older row', 'is the version of', 'keeps the row with the highest'],
  'version-unit': ['an update loses to an older row', 'is the version of', 'keeps the row with the highest'],
  sum: ['rows are removed', 'is added up in', 'removes a row whose sums are all zero'],
  ttl: ['rows expire on arrival', 'sets the TTL of', 'takes a blank for long ago'],
  'column-ttl': ['a column is erased on arrival', 'sets the TTL of a column of', 'takes a blank for long ago'],
};

export const rowsDropped: Rule = {
  id: 'rows-dropped',
  severity: 'error',
  needsRealMessages: true,
  find: ({ dropped, flow }) =>
    distinctBy(dropped?.filter(({ inDoubt }) => !inDoubt) ?? [], ({ column }) => column).map(
      ({ cause, column, path, tally, isEstimate }) => {
        const [what, role, effect] = CAUSES[cause];
        const isUnit = cause === 'version-unit';
        return {
          ...{ path, column, tally, isEstimate },
          message: isUnit ? `${what} whose ${column} is an epoch in a finer unit` : `${what} for want of ${column}`,
          detail: `${column} ${role} ${fullName(flow.storage)}, which ${effect}`,
          fix: advice(
            isUnit
              ? `Have the producer keep to the finer unit, or have the view convert ${column} into it.`
              : `Have the producer send a value that the view can read, or have the view give ${column} a fallback of its own.`,
          ),
        };
      },
    ),
};
