import { DriftError } from '../../model/error.js';
import type { Flow } from '../../model/flow.js';
import { sameTable } from '../../model/table.js';
import type { Evidence } from '../measure/evidence.js';
import { columnsIn } from '../measure/rows/substitute.js';
import { takesValue } from '../view/read-tree.js';
import { resolveView } from '../view/resolve.js';

/** The columns of the target that its views use; `null` where one of those cannot be followed. */
function takenFrom({ target, dependents }: Flow): Set<string> | null {
  try {
    const terms = dependents
      .filter(({ view }) => view.source && sameTable(view.source, target))
      .flatMap(({ view }) =>
        resolveView({ text: view.select, column: null }, target, { definitions: new Map(), variableCount: 0 }),
      )
      .flatMap(({ outputs, filters, otherTerms, joins }) => [
        ...outputs.map(({ term }) => term),
        ...joins.flatMap(({ variables }) => variables),
        ...filters,
        ...otherTerms,
      ]);
    const taken = new Set(terms.flatMap(({ columns }) => [...columns]));
    for (const name of taken) {
      const expression = target.columns.find((column) => column.name === name)?.defaultExpression ?? '';
      for (const column of columnsIn(target, expression)) taken.add(column.name);
    }
    return taken;
  } catch (error) {
    if (error instanceof DriftError) return null;
    throw error;
  }
}

/** The values that the view reads into a Null table, and that no view takes from there. */
export function untakenColumns({ flow, reading: { outputs, reads } }: Evidence): string[] {
  const taken = flow.target.engine === 'Null' ? takenFrom(flow) : null;
  // With no view at all on it, the flow is broken.
  if (!taken?.size) return [];
  const parsed = outputs.filter(
    ({ name, column }) => column && reads.some((read) => read.column === name && takesValue(read)),
  );
  return [...new Set(parsed.map(({ name }) => name))].filter((name) => !taken.has(name));
}
