import { advice } from '../../model/remedy.js';
import type { Rule } from './rule.js';

export const noMessages: Rule = {
  id: 'no-messages',
  severity: 'warning',
  acceptance: 'never',
  find: ({ window, messages, reading, filterError, filtering, rejections }) => {
    // There are messages, and `view-throws` says why none of them gives a row.
    if (rejections.some(({ cause }) => cause === 'schema')) return [];
    if (window.messages > 0 || filterError || filtering?.isQuiet) return [];
    return [
      {
        message: `${messages.name} has no message${reading.filter ? ' that the view admits' : ''} (${messages.description})`,
        detail: 'so nothing was checked',
        fix: advice(
          messages.hasStoredRows
            ? 'Check the producer and the consumer, or widen the window with --since.'
            : 'Give it messages of this flow.',
        ),
      },
    ];
  },
};
