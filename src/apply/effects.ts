// What a statement of a migration file does, as far as `apply` has to know: to which table, and with which grants.
import { BACKFILL_PREFIX } from '../catalog/locks.js';
import { type Engine, isKafka, isView, sameTable, type Table, type TableName } from '../model/table.js';
import { Cursor } from '../sql/cursor.js';
import { readEngine } from '../sql/definition.js';
import { parseQuery } from '../sql/parse.js';
import { sourceTables } from '../sql/source.js';
import { isToken, SqlSyntaxError, tokenize } from '../sql/tokens.js';
import { type Grant, grantOn } from './grants.js';
import { kafkaGrants } from './preflight.js';

export interface Effect {
  readonly verb: (typeof VERBS)[number];
  readonly isView: boolean;
  readonly table: TableName;
  readonly cluster: string | null;
  /** The second table of a RENAME or an EXCHANGE. */
  readonly other?: TableName;
  /** The first two words of each command of an ALTER or a SYSTEM, as in `ADD COLUMN`. */
  readonly commands: readonly string[];
  /** Of a table that it creates. */
  readonly engine?: Engine;
  /** Of a view that it creates: whose inserts it sees, where it writes to, and with whose rights. */
  readonly source?: TableName | undefined;
  readonly to?: TableName | undefined;
  readonly definer?: string | undefined;
  /** The `db.name` after each FROM and JOIN. */
  readonly reads: readonly TableName[];
}

const VERBS = ['CREATE', 'ALTER', 'DROP', 'DETACH', 'ATTACH', 'RENAME', 'EXCHANGE', 'SYSTEM'] as const;

const PRIVILEGES: Readonly<Record<string, readonly string[]>> = {
  'ADD COLUMN': ['ALTER ADD COLUMN'],
  'MODIFY COLUMN': ['ALTER MODIFY COLUMN'],
  'DROP COLUMN': ['ALTER DROP COLUMN'],
  'MODIFY QUERY': ['ALTER VIEW MODIFY QUERY'],
  'MODIFY SETTING': ['ALTER SETTINGS'],
  'RESET SETTING': ['ALTER SETTINGS'],
  'REPLACE PARTITION': ['INSERT', 'ALTER DELETE'],
};

function qualifiedName(cursor: Cursor): TableName {
  const { database, name } = cursor.tableName();
  return database === null ? cursor.fail('expected a database') : { database, name };
}

const tablesRead = (sql: string): TableName[] =>
  tokenize(sql).flatMap((token, index, tokens) => {
    const [database, dot, name] = tokens.slice(index + 1, index + 4);
    const isRead = isToken(token, 'FROM') || (isToken(token, 'JOIN') && !isToken(tokens[index - 1], 'ARRAY'));
    return isRead && database && name && isToken(dot, '.') ? { database: database.value, name: name.value } : [];
  });

function readCommands(cursor: Cursor): string[] {
  if (cursor.sees('MODIFY', 'QUERY')) return ['MODIFY QUERY'];
  return cursor.list(() => {
    const command = `${cursor.peek()?.text} ${cursor.peek(1)?.text}`.toUpperCase();
    cursor.skipTo(',');
    return command;
  });
}

/** The table that a view's SELECT reads, as against one in a subquery that stands before it. */
function readSource(cursor: Cursor): TableName | undefined {
  cursor.skipTo('AS');
  cursor.take('AS');
  const select = cursor.sees('(') ? cursor.text(cursor.skip()).slice(1, -1) : cursor.sql.slice(cursor.start);
  try {
    const [table] = sourceTables(parseQuery(select));
    return table?.database ? { database: table.database, name: table.name } : undefined;
  } catch (error) {
    if (error instanceof SqlSyntaxError) return undefined;
    throw error;
  }
}

function readEffect(cursor: Cursor): Effect | null {
  const verb = VERBS.find((word) => cursor.take(word));
  if (verb === 'SYSTEM') {
    const command = ['STOP', 'START'].find((word) => cursor.take(word, 'MERGES'));
    if (!command) return null;
    return {
      verb,
      isView: false,
      table: qualifiedName(cursor),
      cluster: null,
      commands: [`${command} MERGES`],
      reads: [],
    };
  }
  const isView = cursor.take('MATERIALIZED', 'VIEW') || cursor.take('VIEW');
  if (!verb || (!isView && !cursor.take('TABLE') && !cursor.take('TABLES'))) return null;
  if (!cursor.take('IF', 'NOT', 'EXISTS')) cursor.take('IF', 'EXISTS');
  const table = qualifiedName(cursor);
  const other = cursor.take(verb === 'RENAME' ? 'TO' : 'AND') ? { other: qualifiedName(cursor) } : {};
  const cluster = cursor.take('ON', 'CLUSTER') ? cursor.next().value : null;
  const effect = { verb, isView, table, ...other, cluster, commands: [], reads: tablesRead(cursor.sql) };
  if (verb === 'ALTER') return { ...effect, commands: readCommands(cursor) };
  if (verb !== 'CREATE') return effect;
  if (isView) {
    const to = cursor.take('TO') ? qualifiedName(cursor) : undefined;
    const definer = cursor.take('DEFINER', '=') ? cursor.next().value : undefined;
    return { ...effect, to, definer, source: readSource(cursor) ?? effect.reads[0] };
  }
  cursor.skipTo('ENGINE');
  return cursor.take('ENGINE', '=') ? { ...effect, engine: readEngine(cursor) } : effect;
}

/** `null` for a statement that defines no table, or that names its table without a database. */
export function effectOf(sql: string): Effect | null {
  try {
    return readEffect(new Cursor(sql));
  } catch (error) {
    if (error instanceof SqlSyntaxError) return null;
    throw error;
  }
}

export const altersColumns = ({ commands }: Effect): boolean => commands.some((one) => one.endsWith(' COLUMN'));

export const convertsColumn = ({ commands }: Effect): boolean => commands.includes('MODIFY COLUMN');

export const isStaging = ({ table }: Effect): boolean => table.name.startsWith(BACKFILL_PREFIX);

/** The grants that the statement takes. `tables` are those on the server, and `user` is the one who runs it. */
export function grantsFor(effect: Effect, tables: readonly Table[], user: string): Grant[] {
  const { verb, table, other, cluster, commands, engine, to, definer, reads } = effect;
  const known = tables.find((one) => sameTable(one, table));
  const kind = effect.isView || (known && isView(known)) ? 'VIEW' : 'TABLE';
  const moving = ['SELECT', 'INSERT', `CREATE ${kind}`, `DROP ${kind}`];
  const own = {
    CREATE: [`CREATE ${kind}`],
    ATTACH: [`CREATE ${kind}`],
    DROP: [`DROP ${kind}`],
    DETACH: [`DROP ${kind}`],
    RENAME: moving,
    EXCHANGE: moving,
    SYSTEM: ['SYSTEM MERGES'],
    ALTER: commands.flatMap((command) => PRIVILEGES[command] ?? []),
  }[verb];
  const started = verb === 'ATTACH' && known && isKafka(known) ? known.definition.engine : engine;
  return [
    ...grantOn(table, ...own),
    ...(other ? grantOn(other, ...own) : []),
    ...reads.flatMap((read) => grantOn(read, 'SELECT')),
    ...(to ? grantOn(to, 'SELECT', 'INSERT') : []),
    ...(engine?.name.endsWith('MergeTree') ? [{ privilege: 'TABLE ENGINE', parameter: engine.name }] : []),
    ...(started?.name === 'Kafka' ? kafkaGrants(started) : []),
    ...(definer && ![user, 'CURRENT_USER'].includes(definer) ? [{ privilege: 'SET DEFINER', parameter: definer }] : []),
    ...(cluster === null ? [] : [{ privilege: 'CLUSTER' }]),
  ];
}
