// The definition of a table that is rebuilt, and how a guard knows it on a server.
import { fingerprint, fingerprintInSql, withServerEscapes } from '../../apply/fingerprint.js';
import { type Precondition, someRows } from '../../apply/precondition.js';
import { named } from '../../catalog/cluster.js';
import { INSERT_LIMIT } from '../../catalog/rebuilds.js';
import type { ColumnChange } from '../../model/change.js';
import { findColumn, type Table, type TableDefinition, type TableName } from '../../model/table.js';
import { printDefinition } from '../../sql/definition.js';
import { quoteString, quoteTable } from '../../sql/quote.js';
import { addedClauses, reverseOf } from './columns.js';

/** The table's definition with these changes made, as the server would store it after an ALTER. */
export function definitionWith(table: Table, changes: readonly ColumnChange[]): TableDefinition {
  const elements = table.definition.elements.map((element) => {
    const change = element.kind === 'column' && changes.findLast(({ name }) => name === element.name);
    const column = findColumn(table, element.name);
    if (!change || change.kind === 'add' || !column) return element;
    const { defaultKind: kind, defaultExpression: old } = column;
    const clauses = element.clauses.replace(`${kind} ${old}`, () => `${kind} ${change.defaultExpression ?? old}`);
    return { ...element, type: change.type, clauses };
  });
  for (const change of changes) {
    if (change.kind !== 'add') continue;
    const position = elements.findIndex(({ kind, name }) => kind === 'column' && name === change.after) + 1;
    const { name, type } = change;
    elements.splice(position, 0, { kind: 'column', name, type, clauses: addedClauses(change), ttl: null });
  }
  return { ...table.definition, elements };
}

/** Types that a server takes, or keeps whole, only under a setting that the table's definition does not show. */
const NEEDED_SETTINGS: readonly (readonly [type: RegExp, name: string, value: string])[] = [
  [/^(Nested|Array\(Tuple)\(/, 'flatten_nested', '0'],
  [/LowCardinality\((?!(Nullable\()?(Fixed)?String)/, 'allow_suspicious_low_cardinality_types', '1'],
];

export function createTable(name: TableName, definition: TableDefinition): string {
  const needed = NEEDED_SETTINGS.filter(([pattern]) => definition.elements.some(({ type }) => pattern.test(type))).map(
    ([, setting, value]) => ({ name: setting, value, text: `${setting} = ${value}` }),
  );
  const engine = definition.engine && { ...definition.engine, settings: [...definition.engine.settings, ...needed] };
  return printDefinition({ ...definition, engine, heading: `CREATE TABLE IF NOT EXISTS ${quoteTable(name)}` });
}

/** The name, the setting that a rebuild changes for a while, and the one that a server adds by itself. */
const INCIDENTAL = `^[^(]*|( SETTINGS|,) (${INSERT_LIMIT} = [0-9]+|index_granularity = 8192)| SETTINGS|,`;

const fingerprintOf = (definition: TableDefinition): string =>
  fingerprint(
    withServerEscapes(printDefinition({ ...definition, heading: '' })).replace(new RegExp(INCIDENTAL, 'g'), ''),
    'loose',
  );

/** The table is there, and has one of these definitions. */
export function hasDefinition(table: TableName, known: readonly TableDefinition[], problem: string): Precondition {
  const stored = `replaceRegexpAll(create_table_query, ${quoteString(INCIDENTAL)}, '')`;
  const fingerprints = [...new Set(known.map(fingerprintOf))].map(quoteString).join(', ');
  return someRows(
    'system.tables',
    [named(table), `${fingerprintInSql(stored, 'loose')}\n            IN (${fingerprints})`],
    problem,
  );
}

/** Every definition that the table passes through, in up and in down. */
export function statesOf(table: Table, changes: readonly ColumnChange[]): TableDefinition[] {
  const added = changes.filter((change) => change.kind === 'add');
  const modified = changes.filter((change) => change.kind === 'modify');
  const undone = modified.flatMap((change) => reverseOf(table, change));
  // Down sets no type that it need not, so after an up that failed a column can still have its old one.
  const widened = undone.filter(({ from, type }) => from !== type);
  return [[], widened, modified, [...modified, ...undone]].flatMap((state) => [
    definitionWith(table, state),
    definitionWith(table, [...state, ...added]),
  ]);
}
