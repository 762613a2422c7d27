import type { MessageFacts } from '../../messages/message-source.js';
import { advice } from '../../model/remedy.js';
import type { Cause } from '../measure/paths/malformed.js';
import { rejectedRows } from './rejected-rows.js';
import type { Rule } from './rule.js';

const CAUSES: Readonly<Record<Cause, readonly [what: string, fix: string]>> = {
  'encoded-twice': ['is JSON encoded twice', 'Have the producer encode it once.'],
  scalar: ['is a bare string, number or null', 'Have the producer send an object, or filter these out in the view.'],
  empty: ['is empty', 'Filter empty messages out in the view.'],
  'confluent-prefix': [
    'starts with the 5-byte Confluent prefix',
    'Have the view read substring(message, 6), or the producer send plain JSON.',
  ],
  'byte-order-mark': ['starts with a byte order mark', 'Have the producer write UTF-8 without one.'],
  'invalid-utf8': ['is invalid UTF-8', 'Mend the producer, or have the view read toValidUTF8(message).'],
  'not-json': ['is not JSON', 'Find the producer, or filter these out in the view.'],
  'cut-off': ['is cut off', 'Look for a size limit between the producer and the table.'],
  'several-values': ['holds more than one JSON value', 'Have the producer send one a message.'],
  'not-a-number': ['holds NaN, Infinity or a number beyond Float64', 'Have the producer send null or a string.'],
  'integer-too-large': ['holds an integer too large for 64 bits', 'Have the producer send it as a string.'],
  'lone-surrogate': [
    'holds half of a UTF-16 surrogate pair',
    'Stop the producer from cutting strings inside a character.',
  ],
  syntax: ['has a JSON syntax error', 'Find the producer.'],
};

/** A sample cannot show who put its messages in quotes. */
function fixOf(cause: Cause, { hasStoredRows }: MessageFacts): string {
  const [, fix] = CAUSES[cause];
  return cause === 'encoded-twice' && !hasStoredRows ? `${fix} If jq wrote a sample so, give it -r.` : fix;
}

export const malformedMessage: Rule = {
  id: 'malformed-message',
  severity: 'warning',
  needsRealMessages: true,
  find: (evidence) => [
    ...rejectedRows(evidence, 'malformed-message'),
    ...evidence.documents.flatMap(({ malformed, document }, index) =>
      [...malformed]
        // A second JSON column is often left empty.
        .filter(([cause]) => index === 0 || cause !== 'empty')
        .map(([cause, tally]) => ({
          qualifier: index === 0 ? cause : `${document.column}:${cause}`,
          tally,
          message: `${index === 0 ? 'the message' : document.column} ${CAUSES[cause][0]}`,
          detail: 'ClickHouse reads nothing from it, so every column gets its default',
          fix: advice(fixOf(cause, evidence.messages)),
        })),
    ),
  ],
};
