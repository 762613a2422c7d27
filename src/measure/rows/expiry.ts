import { findColumn, type Table } from '../../model/flow.js';
import { descendantsOf } from '../../sql/ast.js';
import { Cursor } from '../../sql/cursor.js';
import { applyEdits, type Edit } from '../../sql/edit.js';
import { parseExpression } from '../../sql/parse.js';
import { quoteName } from '../../sql/quote.js';
import type { Pairing } from './pairing.js';

const ACTIONS = ['DELETE', 'WHERE', 'GROUP', 'TO', 'RECOMPRESS'];

/** The times at which a table's TTL deletes or merges rows. A move or a recompression does neither. */
function deadlinesOf(engineFull: string): string[] {
  const cursor = new Cursor(engineFull);
  cursor.skipTo('TTL', 'SETTINGS');
  if (!cursor.take('TTL')) return [];
  const deadlines: string[] = [];
  do {
    const deadline = cursor.text(cursor.skipTo(',', 'SETTINGS', ...ACTIONS));
    if (!cursor.sees('TO') && !cursor.sees('RECOMPRESS')) deadlines.push(deadline);
    // The commas after GROUP BY are its own.
    cursor.skipTo(...(cursor.sees('GROUP') ? [] : [',']), 'SETTINGS');
  } while (cursor.take(','));
  return deadlines;
}

/** The columns whose values a TTL of their own resets. */
export function columnsWithTtl({ createQuery }: Table): string[] {
  const cursor = new Cursor(createQuery);
  cursor.skipTo('(');
  if (!cursor.take('(')) return [];
  const definitions = cursor.list(() => {
    const { value } = cursor.next();
    cursor.skipTo('TTL', ',', ')');
    const hasTtl = cursor.sees('TTL');
    cursor.skipTo(',', ')');
    return hasTtl ? [value] : [];
  });
  return definitions.flat();
}

/** SQL over the source for what a column of the target gets, where that is one value a message. */
function sourceSqlOf(name: string, { branches, flow, loadTime }: Pairing): string | undefined {
  const [output, other] = branches.flat().filter((one) => one.name === name);
  if (output?.stored && output.isDeterministic && output.term.variables.size === 0)
    return !other || other.stored === output.stored ? output.stored : undefined;
  const given = output?.term.sql ?? findColumn(flow.storage, name)?.defaultExpression ?? '';
  return /^now\w*\([^()]*\)$/i.test(given) ? quoteName(loadTime.name) : undefined;
}

/** SQL over the source for whether the target's TTL may have removed a row: `0` with no TTL, `null` if none can tell. */
export function expiryOf(pairing: Pairing): string | null {
  const conditions = ['0'];
  for (const deadline of deadlinesOf(pairing.flow.storage.engineFull)) {
    const edits: Edit[] = [];
    for (const node of descendantsOf(parseExpression(deadline))) {
      if (node.kind !== 'name') continue;
      const text = sourceSqlOf(node.parts.join('.'), pairing);
      if (text === undefined) return null;
      edits.push({ start: node.start, end: node.end, text });
    }
    // A row can expire while the query runs.
    conditions.push(`${applyEdits(deadline, edits)} <= now() + 600`);
  }
  return conditions.join(' OR ');
}
