import { distinctBy } from '../../model/distinct.js';
import { countOf } from '../../model/tally.js';
import { isTemporal, parseType } from '../../sql/types.js';
import type { Output } from '../view/read-view.js';
import { blankedColumns } from './presence-drop.js';
import type { Observation, Rule } from './rule.js';

const doubtAbout = ({ name }: Output, detail: string): Observation => ({
  column: name,
  message: `the column ${name} is not verified`,
  detail,
});

const blankOf = ({ column }: Output): string =>
  column && isTemporal(parseType(column.type)) ? 'blank or in 1970' : 'blank';

const UNFOLLOWED =
  'drift cannot follow how its expression reads the message, so it sees only whether the column turns blank';

export const unverifiedColumn: Rule = {
  id: 'unverified-column',
  severity: 'info',
  find: (evidence) => {
    const { reading, unjudged, blanks } = evidence;
    const lost = blankedColumns(evidence).map(({ column }) => column);
    return distinctBy(
      [
        ...reading.outputs.filter(({ isUnverified }) => isUnverified).map((output) => doubtAbout(output, UNFOLLOWED)),
        ...unjudged.map((output) => doubtAbout(output, 'drift cannot compare what it stores with the message')),
        ...blanks
          .filter(
            ({ missing, output, isQuestion }) => !isQuestion && countOf(missing) > 0 && !lost.includes(output.name),
          )
          .map(({ output }) =>
            doubtAbout(
              output,
              `it is ${blankOf(output)} for some messages, and drift cannot tell whether that is meant`,
            ),
          ),
      ],
      ({ column }) => column ?? '',
    );
  },
};
