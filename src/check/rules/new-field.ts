import { unnamedNumberOf } from '../../messages/writer.js';
import { ANY_KEY, formatPath } from '../../model/path.js';
import { holdsValues, nodesUnder, type ProfileNode } from '../../model/profile.js';
import { advice, command } from '../../model/remedy.js';
import { plural } from '../../model/text.js';
import type { DocumentEvidence } from '../measure/document.js';
import type { Observation, Rule } from './rule.js';

/** `plan` adds no more to one flow without `--add-all`. */
export const MOST_NEW_COLUMNS = 50;

export const NAME_THE_FIELD =
  "Give plan the producer's .proto with --schema, or its registry with --schema-registry, for the field's name and type.";

export interface NewField extends Observation {
  readonly node: ProfileNode;
  readonly within: DocumentEvidence;
}

const countLeaves = (node: ProfileNode): number =>
  nodesUnder(node).filter(({ children }) => children.size === 0).length;

function describe(node: ProfileNode): string {
  const path = formatPath(node.path);
  if (node.path.at(-1) === ANY_KEY) return `${path} (keys that look like data) is new`;
  if (node.children.size === 1 && node.children.has(ANY_KEY)) return `${path} is new (a map)`;
  const leaves = countLeaves(node);
  return leaves > 1 ? `${path} is new (${plural(leaves, 'field')})` : `${path} is new`;
}

export const newField: Rule<NewField> = {
  id: 'new-field',
  severity: 'warning',
  acceptance: 'by-paths',
  hasFixer: true,
  find: ({ documents, messages }) =>
    documents.flatMap((within, index) =>
      within.unread
        .filter(({ node }) => !within.renames.some(({ to }) => to === node))
        .map(({ node, tally }): NewField => {
          const place = index > 0 ? ` in ${within.document.column}` : '';
          const unread = nodesUnder(node).map(({ path }) => path);
          const seen = { node, within, tally, unread, path: node.path, message: describe(node) + place };
          const number = unnamedNumberOf(node.path, messages.writers);
          if (number)
            return {
              ...seen,
              detail: `the table's .proto has no field with the number ${number}`,
              fix: advice(NAME_THE_FIELD),
            };
          // Only what is past the depth limit ends in an object or a list that has no children.
          const isCut = nodesUnder(node).some(
            ({ kinds, children }) => children.size === 0 && (kinds.has('object') || kinds.has('array')),
          );
          const all = countLeaves(node) > MOST_NEW_COLUMNS ? ['--add-all'] : [];
          const fix = { ...command('plan', '--add', formatPath(node.path), ...all), label: 'take' };
          // The examples of a type that contains itself stop short of its values.
          const isDeclared = messages.shape !== null && Boolean(messages.writers?.length);
          if (holdsValues(node) || isCut || isDeclared) return { ...seen, fix };
          return { ...seen, severity: 'info', detail: 'it holds only null, [] or {} so far, so it has no type yet' };
        }),
    ),
  // A field that holds only nulls so far gets its type from the schema.
  yieldsToSchema: ({ severity }, { alike }) => severity === 'info' && alike.some((one) => one.severity !== 'info'),
};
