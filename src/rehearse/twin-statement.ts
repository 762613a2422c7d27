// Rewrites a production statement, spelled as the engine prints it, into one that touches nothing but the twin.

import { distributionOf } from '../catalog/engine.js';
import { DriftError } from '../model/error.js';
import { Cursor } from '../sql/cursor.js';
import { applyEdits, type Edit } from '../sql/edit.js';
import { quoteName, quoteTable } from '../sql/quote.js';
import { isToken, type Token, tokenize } from '../sql/tokens.js';
import { PLAIN_STORAGE, readShapingSettings, readStorage, type Storage } from './twin-engines.js';

const VERBS = ['CREATE', 'ATTACH', 'REPLACE', 'ALTER', 'DROP', 'DETACH', 'RENAME', 'EXCHANGE'];
const KINDS = ['TABLE', 'TABLES', 'VIEW', 'DICTIONARY', 'DICTIONARIES', 'DATABASE', 'FUNCTION', 'INDEX'];

/** The commands of ALTER that change a definition, as against data, disks or access. */
const SHAPING_COMMAND =
  /^(ADD|DROP|MODIFY|RENAME|COMMENT|ALTER|REMOVE) (?!PART|DETACHED|SETTING|SQL SECURITY|DEFINER|REFRESH)/;

export type WrittenName = ReturnType<Cursor['tableName']>;

export interface HarmlessStatement {
  readonly sql: string;
  readonly verb: string;
  /** As in `TABLE`; a materialized view is a `VIEW`. */
  readonly kind: string;
  readonly subject: WrittenName;
  readonly cluster: string | null;
  /** The engine that a CREATE names. */
  readonly storage?: Storage;
  /** The table whose definition a CREATE copies with `AS`. */
  readonly model?: WrittenName;
  /** A view's `DEFINER` and `SQL SECURITY`. */
  readonly security?: string;
}

/** The statement needs something that only the real server can reach. */
export class OutOfReachError extends DriftError {}

function readHead(cursor: Cursor): { verb: string; kind: string } | null {
  const verb = VERBS.find((word) => cursor.take(word));
  cursor.take('OR', 'REPLACE');
  cursor.take('MATERIALIZED');
  const kind = KINDS.find((word) => cursor.take(word));
  return verb && kind ? { verb, kind } : null;
}

/** Whether the statement defines tables. Guards, INSERT, GRANT, users, SYSTEM and the like do not. */
export const shapesTables = (sql: string): boolean => readHead(new Cursor(sql)) !== null;

const spanOf = (first: Token, last: Token | undefined) => ({ start: first.start, end: (last ?? first).end });

/** The edits that apply to any statement. */
function* commonEdits(tokens: readonly Token[]): Generator<Edit> {
  for (const [index, token] of tokens.entries()) {
    const [second, third, , fifth] = tokens.slice(index + 1, index + 5);
    if (token.text === 'TO' && (second?.text === 'DISK' || second?.text === 'VOLUME')) {
      // Still a TTL rule, so that the engine holds its columns to the same limits.
      yield { ...spanOf(token, isToken(third, 'IF') ? fifth : third), text: 'RECOMPRESS CODEC(LZ4)' };
    } else if (token.text === 'getMacro' && isToken(second, '(')) {
      yield { ...spanOf(token, token), text: 'toString' };
    }
  }
}

function takeCluster(sql: string): { sql: string; cluster: string | null } {
  const tokens = tokenize(sql);
  const index = tokens.findIndex((token, at) => token.text === 'ON' && tokens[at + 1]?.text === 'CLUSTER');
  const [on, , name] = index < 0 ? [] : tokens.slice(index);
  if (!on || !name) return { sql, cluster: null };
  return { sql: applyEdits(sql, [{ ...spanOf(on, name), text: '' }]), cluster: name.value };
}

/** The engine prints each command of an ALTER in brackets. */
function harmlessAlter(cursor: Cursor): string | null {
  const head = cursor.sql.slice(0, cursor.end);
  const commands = cursor
    .list(() => cursor.text(cursor.skip()).slice(1, -1))
    .flatMap((command) => {
      const inner = new Cursor(command);
      if (inner.take('MODIFY', 'SETTING')) return readShapingSettings(inner).map((one) => `MODIFY SETTING ${one}`);
      return SHAPING_COMMAND.test(command) ? [command] : [];
    });
  if (commands.length === 0) return null;
  return `${head} ${commands.map((command) => `(${command})`).join(', ')}${cursor.sql.slice(cursor.end)}`;
}

type Created = Pick<HarmlessStatement, 'sql' | 'storage' | 'model' | 'security'>;

function harmlessCreate(cursor: Cursor, kind: string, subject: WrittenName): Created {
  const edits: Edit[] = [];
  const found: { storage?: Storage; model?: WrittenName; security?: string } = {};
  let hasColumns = false;
  const replace = (start: number, text: string): unknown => edits.push({ start, end: cursor.end, text });
  const startsQuery = (): boolean => ['SELECT', 'WITH', '('].some((word) => cursor.sees('AS', word));
  while (!cursor.done && !startsQuery()) {
    const start = cursor.start;
    if (cursor.take('ENGINE', '=')) {
      const storage = readStorage(cursor);
      found.storage = storage;
      const table = { engine: storage.engine, engineFull: storage.full, database: subject.database ?? 'default' };
      // A Distributed table may leave its columns to be read from the cluster.
      const local = hasColumns || found.model ? undefined : distributionOf(table)?.local;
      // A MergeTree made AS another would take over its keys.
      const engine =
        !hasColumns && storage.harmless === PLAIN_STORAGE && !storage.keepsKeys ? 'Memory' : storage.harmless;
      replace(start, `${local ? `AS ${quoteTable(local)} ` : ''}ENGINE = ${engine}`);
    } else if (cursor.take('DEFINER', '=') || cursor.take('SQL', 'SECURITY')) {
      cursor.list(() => cursor.next());
      if (cursor.take('@')) cursor.next();
      found.security = [found.security, cursor.text({ start, end: cursor.end })].filter(Boolean).join(' ');
      replace(start, '');
    } else if (kind === 'DICTIONARY' && cursor.take('SOURCE')) {
      cursor.skip();
      replace(start, 'SOURCE(NULL())');
    } else if (cursor.take('POPULATE') || cursor.take('EMPTY')) {
      replace(start, '');
    } else if (cursor.take('TO') && !cursor.sees('INNER', 'UUID')) {
      cursor.tableName();
    } else if (cursor.take('AS')) {
      const model = cursor.tableName();
      if (!cursor.sees('(')) found.model = model;
      else if (hasColumns && cursor.skip()) replace(start, `ENGINE = ${PLAIN_STORAGE}`);
    } else {
      hasColumns ||= cursor.sees('(');
      cursor.skip();
    }
  }
  if (kind === 'TABLE' && !cursor.done) {
    // The rows of CREATE TABLE … AS SELECT are of no use here; only its columns may be.
    const { start } = cursor;
    edits.push(hasColumns ? { start, end: cursor.sql.length, text: '' } : { start, end: start, text: 'EMPTY ' });
  }
  return { ...found, sql: applyEdits(cursor.sql, edits) };
}

function refuseOutreach(sql: string, forbidden: ReadonlySet<string>): void {
  const tokens = tokenize(sql);
  const call = tokens.find((token, index) => {
    const isCall = isToken(tokens[index + 1], '(') && tokens[index + 1]?.start === token.end;
    return isCall && tokens[index - 1]?.text !== '.' && forbidden.has(token.value.toLowerCase());
  });
  if (call) throw new OutOfReachError(`it calls ${call.value}(), which reaches outside the embedded engine`);
}

/** `null` where nothing is left to run. `forbidden` has the functions that reach out, in lower case. */
export function makeHarmless(printed: string, forbidden: ReadonlySet<string>): HarmlessStatement | null {
  const { sql: local, cluster } = takeCluster(printed);
  const cursor = new Cursor(applyEdits(local, [...commonEdits(tokenize(local))]));
  const head = readHead(cursor);
  if (!head) return null;
  if (!cursor.take('IF', 'NOT', 'EXISTS') && !cursor.take('IF', 'EXISTS')) cursor.take('IF', 'EMPTY');
  const subject = cursor.tableName();
  const creates = ['CREATE', 'REPLACE', 'ATTACH'].includes(head.verb);
  let rewritten: Created | null = { sql: cursor.sql };
  if (head.kind === 'DATABASE' && head.verb === 'ALTER') {
    rewritten = null;
  } else if (head.kind === 'DATABASE' && creates && (head.verb === 'CREATE' || !cursor.done)) {
    rewritten = { sql: `CREATE DATABASE IF NOT EXISTS ${quoteName(subject.name)}` };
  } else if (head.verb === 'ALTER') {
    const sql = harmlessAlter(cursor);
    rewritten = sql === null ? null : { sql };
  } else if (creates && head.kind !== 'FUNCTION' && head.kind !== 'INDEX') {
    rewritten = harmlessCreate(cursor, head.kind, subject);
  }
  if (!rewritten) return null;
  refuseOutreach(rewritten.sql, forbidden);
  return { ...head, subject, cluster, ...rewritten };
}
