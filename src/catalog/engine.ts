import type { Table, TableName } from '../model/flow.js';
import { Cursor } from '../sql/cursor.js';

interface EngineOptions {
  /** Positional arguments: a string's or a name's value, or else the text as written. */
  readonly args: readonly string[];
  /** `name = value` pairs, from the arguments and from SETTINGS. */
  readonly settings: ReadonlyMap<string, string>;
}

/** Reads `Engine(arguments) … SETTINGS name = value`. Values can be secrets. */
export function engineOptions(table: Pick<Table, 'engineFull'>): EngineOptions {
  const cursor = new Cursor(table.engineFull);
  const args: string[] = [];
  const settings = new Map<string, string>();
  const readValue = (): string => {
    const first = cursor.peek();
    const span = cursor.skipTo(',', ')', '=');
    return first?.end === span.end ? first.value : cursor.text(span);
  };
  const readOption = (): void => {
    const name = readValue();
    if (cursor.take('=')) settings.set(name, readValue());
    else args.push(name);
  };
  if (!cursor.done) cursor.next();
  if (cursor.take('(') && !cursor.take(')')) cursor.list(readOption);
  cursor.skipTo('SETTINGS');
  if (cursor.take('SETTINGS')) cursor.list(readOption);
  return { args, settings };
}

interface Distribution {
  readonly cluster: string;
  readonly local: TableName;
  readonly shardingKey: string | null;
}

export function distributionOf(table: Pick<Table, 'database' | 'engine' | 'engineFull'>): Distribution | null {
  if (table.engine !== 'Distributed') return null;
  const [cluster = '', database = '', name = '', shardingKey = null] = engineOptions(table).args;
  return { cluster, local: { database: database || table.database, name }, shardingKey };
}

/** The table that a Distributed or Buffer table passes its rows on to. */
export function forwardOf(table: Pick<Table, 'database' | 'engine' | 'engineFull'>): TableName | undefined {
  if (table.engine !== 'Buffer') return distributionOf(table)?.local;
  const [database, name] = engineOptions(table).args;
  return name ? { database: database || table.database, name } : undefined;
}

interface Element {
  /** `column`, or the keyword in lower case, as in `index`. */
  readonly kind: string;
  readonly name: string;
  /** What follows the name. Of a column only its TTL, from that word on. */
  readonly body: string;
}

/** The columns, indexes, projections and constraints between the brackets of a CREATE TABLE. */
export function elementsOf(table: Pick<Table, 'createQuery'>): Element[] {
  const cursor = new Cursor(table.createQuery);
  cursor.skipTo('(');
  if (!cursor.take('(')) return [];
  return cursor.list(() => {
    // The server quotes the name of every column, so a bare word is a keyword.
    const first = cursor.next();
    const [kind, name] =
      first.kind === 'word' ? [first.text.toLowerCase(), cursor.next().value] : ['column', first.value];
    // It prints keywords in upper case, which tells this one from a column named ttl.
    while (kind === 'column' && !['TTL', ',', ')'].includes(cursor.peek()?.text ?? ')')) cursor.skip();
    return { kind, name, body: cursor.text(cursor.skipTo(',', ')')) };
  });
}
