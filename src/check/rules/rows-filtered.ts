import { formatPath, startsWith } from '../../model/path.js';
import { advice, command } from '../../model/remedy.js';
import { countOf } from '../../model/tally.js';
import type { FilterLoss } from '../measure/filter/filtering.js';
import type { FilterCause } from '../measure/filter/repairs.js';
import type { Rule } from './rule.js';

function explain({ cause, path, to }: FilterLoss): readonly [why: string, fix: string] {
  const subject = path ? formatPath(path) : 'what the view tests';
  const texts: Record<FilterCause, readonly [string, string]> = {
    'encoded-twice': ['the message is JSON encoded twice', 'Have the producer encode it once.'],
    unreadable: ['the message no longer parses', 'Find the producer, or a size limit on the way.'],
    spacing: ['the view searches the text, and a space follows the colon', 'Have the view test with JSONExtract.'],
    renamed: [`${subject} is now ${to ? formatPath(to) : 'spelled in another way'}`, 'Have the view read both keys.'],
    missing: [`${subject} is missing`, 'Find the producer that stopped sending it.'],
    retyped: [`${subject} has another type`, 'Mend the producer, or have the view take both types.'],
    respelled: [
      `the value of ${subject} is spelled in another way`,
      'Mend the producer, or have the view take both spellings.',
    ],
    rescaled: [`${subject} is an epoch in another unit`, 'Mend the producer, or have the view take both units.'],
    replaced: [
      `the value of ${subject} gave way to another`,
      'Have the view take the new value too, or accept this if it is another kind of message.',
    ],
    unmatched: [
      `the join no longer finds a row for every ${path ? subject : 'key'}`,
      'Compare such a key with the table that the view joins, or make it a LEFT JOIN.',
    ],
  };
  return texts[cause];
}

export const rowsFiltered: Rule = {
  id: 'rows-filtered',
  severity: 'error',
  needsRealMessages: true,
  find: ({ filtering, documents }) => {
    if (!filtering) return [];
    const renamed = documents.flatMap(({ renames }) => renames.map(({ from }) => from.path));
    return filtering.losses
      .filter(({ path }) => !path || !renamed.some((from) => startsWith(path, from)))
      .map((loss) => {
        const { cause, path, to, tally } = loss;
        const [detail, fix] = explain(loss);
        return {
          ...(path ? { path } : { qualifier: cause }),
          ...(to && { to }),
          tally,
          outOf: countOf(filtering.seen),
          message: 'the view leaves out rows of a sort that it took',
          detail,
          fix: path && to ? command('plan', '--rename', `${formatPath(path)}=${formatPath(to)}`) : advice(fix),
        };
      });
  },
};
