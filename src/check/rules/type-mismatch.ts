import { samePath } from '../../model/path.js';
import { type Kind, kindsOf } from '../../model/profile.js';
import { advice, command } from '../../model/remedy.js';
import { countOf, NO_MESSAGES } from '../../model/tally.js';
import { familyOf, formatType, isNullable } from '../../sql/types.js';
import type { DocumentEvidence } from '../measure/document.js';
import type { Evidence } from '../measure/evidence.js';
import { keepsAnything } from '../measure/loss/proof.js';
import { isInTypedPairs } from '../view/extraction.js';
import type { Read } from '../view/reads.js';
import { type PlacedLoss, placeLosses } from './losses.js';
import { fateOf } from './rejected-rows.js';
import { type Observation, pathLabel, type Rule } from './rule.js';
import { converterOf, defaultOf, nameKinds } from './wording.js';

/** Below this share of the messages, a mismatch is a warning. */
export const RARE_SHARE = 0.001;

/** Made-up messages say nothing of how often a value comes. */
const isRare = ({ tally }: Observation, { messages, inspected }: Evidence): boolean =>
  !messages.shape && countOf(tally ?? NO_MESSAGES) < RARE_SHARE * inspected;

const describeKinds = ({ messages }: Evidence, kinds: readonly Kind[]): string =>
  `${messages.shape ? 'the schema has' : 'the messages have'} ${nameKinds(kinds)}`;

/** A nullable number beside a column with the same value as text is how people store a field of several kinds. */
function isKeptAsText({ reading }: Evidence, { read, path }: PlacedLoss): boolean {
  const keepsIt = (other: Read): boolean =>
    other.role === 'stored' &&
    (keepsAnything(other) ||
      (other.field.isBare && familyOf(other.field.type) === 'string' && familyOf(other.type) === 'string')) &&
    other.field.origins.some((origin) => samePath(origin.path, path ?? []));
  return read !== null && isNullable(read.type) && reading.reads.some((other) => other !== read && keepsIt(other));
}

function scalarMismatches(evidence: Evidence): Observation[] {
  return placeLosses(evidence, 'mismatched')
    .filter((loss) => !isKeptAsText(evidence, loss))
    .flatMap(({ read, path, output, tally, nodes, step }) => {
      if (!read || !path) {
        return {
          path,
          column: output.name,
          tally,
          message: `${path ? pathLabel(path) : output.name} is stored as a default`,
          detail: `${converterOf(step)} is given text that it cannot parse`,
          fix: advice('Mend the producer, or the expression that prepares the text.'),
        };
      }
      const isWholeColumn = read.role === 'stored' && read.typePath.length === 0;
      return {
        path,
        column: output.name,
        tally,
        message: `${pathLabel(path)} ${fateOf(evidence, read, isInTypedPairs(read.field, 1) ? 'is left out' : `is stored as ${defaultOf(read)}`)}`,
        detail: `the view reads ${formatType(read.type)}, and ${describeKinds(evidence, nodes.flatMap(kindsOf))}`,
        fix: isWholeColumn
          ? command('plan', '--retype', `${output.name}:${isNullable(read.type) ? 'Nullable(String)' : 'String'}`)
          : advice('Mend the producer, or change the type with plan --retype.'),
      };
    });
}

function containerMismatches(evidence: Evidence, { wrongContainers }: DocumentEvidence): Observation[] {
  // Under an ARRAY JOIN, an empty list may give no row to store.
  const fate = `is ${evidence.reading.isRowForRow ? 'stored' : 'read'} as empty`;
  return wrongContainers.map(({ path, expects, kinds, read, tally }) => ({
    path,
    column: read.column,
    tally,
    message: `${pathLabel(path)} ${fateOf(evidence, read, fate)}`,
    detail: `the view reads ${expects === 'object' ? 'an object' : 'a list'}, and ${describeKinds(evidence, kinds)}`,
    fix: advice('Mend the producer, or change the type with plan --retype.'),
  }));
}

export const typeMismatch: Rule = {
  id: 'type-mismatch',
  severity: 'error',
  find: (evidence) =>
    [...scalarMismatches(evidence), ...evidence.documents.flatMap((one) => containerMismatches(evidence, one))].map(
      (seen) => (isRare(seen, evidence) ? { ...seen, severity: 'warning' } : seen),
    ),
};
