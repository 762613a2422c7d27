import { distinctBy } from '../../model/distinct.js';
import { formatPath, pathId, startsWith } from '../../model/path.js';
import { findColumn } from '../../model/table.js';
import { countOf } from '../../model/tally.js';
import { familyOf } from '../../sql/types.js';
import { kafkaColumnOf } from '../measure/loss/dotted-columns.js';
import type { Read } from '../view/reads.js';
import { openPresences } from './presence.js';
import { presenceDrop } from './presence-drop.js';
import type { Rule } from './rule.js';
import { vanishedField } from './vanished-field.js';
import { defaultOf } from './wording.js';

function storesZero({ role, type, field }: Read): boolean {
  if (role !== 'stored' || type.kind !== 'scalar' || familyOf(type) === 'other') return false;
  return field.whenMissing === 'zero' && !field.origins.some(({ isIndexed }) => isIndexed);
}

export const missingAsDefault: Rule = {
  id: 'missing-as-default',
  severity: 'info',
  find: (evidence) => {
    const reported = [...vanishedField.find(evidence), ...presenceDrop.find(evidence)];
    const { source, intake } = evidence.flow;
    const takesDefault = (read: Read): boolean =>
      intake.kind === 'parsed' && findColumn(source, kafkaColumnOf(read) ?? '')?.defaultKind === 'DEFAULT';
    // A schema that lacks the field has its whole row refused, so nothing is stored.
    const isRefused = (column = ''): boolean =>
      evidence.rejections.some((one) => one.column === column) &&
      Boolean(evidence.messages.writers?.some(({ lacks }) => lacks.includes(column)));
    const seen = evidence.documents.flatMap((document) =>
      openPresences(document)
        .filter(
          ({ read, paths: [path] }) =>
            storesZero(read) &&
            !takesDefault(read) &&
            !isRefused(kafkaColumnOf(read)) &&
            !reported.some((other) => other.path && startsWith(path, other.path)),
        )
        .map((presence) => ({
          path: presence.paths[0],
          column: presence.read.column,
          tally: presence.missing,
          isEstimate: !presence.isExact,
          message: `${formatPath(presence.paths[0])} is missing or null, and stored as ${defaultOf(presence.read)}`,
        })),
    );
    return distinctBy(seen, ({ path }) => pathId(path)).filter(({ tally }) => countOf(tally) > 0);
  },
};
