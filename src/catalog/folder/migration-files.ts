import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { decodeText } from '../../model/encoding.js';
import { DriftError, fileProblem } from '../../model/error.js';
import type { Direction, Runner } from '../../model/step.js';
import { compareText } from '../../model/text.js';
import { isToken, SqlSyntaxError, type Token, tokenize } from '../../sql/tokens.js';
import { fillVariables, linesWithVariables, type WhenUnset, withBraces } from './variables.js';

export interface MigrationFile {
  readonly path: string;
  readonly text: string;
}

export interface Statement {
  /** Without the comments before it and the `;` after it. */
  readonly sql: string;
  /** Where goose's ENVSUB has changed `sql`: the statement with its variables, each as `${NAME}`. */
  readonly written?: string;
  readonly file: string;
  readonly line: number;
}

const SECTION = /^[ \t]*--[ \t]*(\+goose[ \t]+|migrate:)(up|down)\b.*/gim;

export async function readMigration(path: string): Promise<MigrationFile> {
  try {
    return { path, text: decodeText(await readFile(path)) };
  } catch (error) {
    throw new DriftError(`Cannot read the migration ${path}: ${fileProblem(error)}.`);
  }
}

/** The folder's numbered files, oldest first. Like the runners, it does not look into subfolders. */
export async function listMigrations(folder: string): Promise<{ version: string; path: string }[]> {
  const names = await readdir(folder).catch((error: unknown) => {
    throw new DriftError(`Cannot read the migrations folder ${folder}: ${fileProblem(error)}.`);
  });
  return names
    .flatMap((name) => {
      const version = /^\d+(?=.*\.(sql|go)$)/s.exec(name)?.[0];
      return version ? [{ version, path: join(folder, name) }] : [];
    })
    .sort((left, right) => Number(BigInt(left.version) - BigInt(right.version)) || compareText(left.path, right.path));
}

const isDownFile = (path: string): boolean => path.endsWith('.down.sql');

/** The folder's files that hold up migrations, oldest first. */
export async function readUpMigrations(folder: string): Promise<MigrationFile[]> {
  const files: MigrationFile[] = [];
  for (const { path } of await listMigrations(folder))
    if (path.endsWith('.sql') && !isDownFile(path)) files.push(await readMigration(path));
  return files;
}

/** The runner that a file is written for, where it shows. */
export function runnerOf({ path, text }: MigrationFile): Runner | undefined {
  const [section] = text.matchAll(SECTION);
  if (section) return section[1]?.startsWith('+') ? 'goose' : 'dbmate';
  return /\.(up|down)\.sql$/.test(path) ? 'golang-migrate' : undefined;
}

/** What the file does unless told otherwise. */
export const directionOf = ({ path }: MigrationFile): Direction => (isDownFile(path) ? 'down' : 'up');

function sectionsOf(file: MigrationFile, direction: Direction): { start: number; end: number }[] {
  const marks = [...file.text.matchAll(SECTION)];
  if (marks.length === 0) return directionOf(file) === direction ? [{ start: 0, end: file.text.length }] : [];
  return marks.flatMap((mark, index) =>
    mark[2]?.toLowerCase() === direction
      ? [{ start: mark.index, end: marks[index + 1]?.index ?? file.text.length }]
      : [],
  );
}

/** The statements for one direction, as they are written. */
function splitStatements(file: MigrationFile, direction: Direction): Statement[] {
  let [line, counted] = [1, 0];
  const lineAt = (position: number): number => {
    for (; counted < position; counted++) if (file.text[counted] === '\n') line++;
    return line;
  };
  return sectionsOf(file, direction).flatMap(({ start, end }) => {
    const section = file.text.slice(start, end);
    const groups: Token[][] = [[]];
    try {
      for (const token of tokenize(section))
        if (isToken(token, ';')) groups.push([]);
        else groups.at(-1)?.push(token);
    } catch (error) {
      if (!(error instanceof SqlSyntaxError)) throw error;
      throw new DriftError(`${file.path}:${lineAt(start + error.position)}: ${error.problem}.`);
    }
    return groups.flatMap((tokens) => {
      const [first] = tokens;
      if (!first) return [];
      return {
        sql: section.slice(first.start, tokens.at(-1)?.end),
        file: file.path,
        line: lineAt(start + first.start),
      };
    });
  });
}

/** The statements that a file of any runner has for one direction. By default, a variable that is not set is refused. */
export function statementsOf(file: MigrationFile, direction: Direction, whenUnset?: WhenUnset): Statement[] {
  const lines = linesWithVariables(file.text);
  return splitStatements(file, direction).map((statement) => {
    const refuse: WhenUnset = (name) => {
      throw new DriftError(`${file.path}:${statement.line} needs the environment variable ${name}, which is not set.`);
    };
    const rewrite = (change: (text: string) => string): string =>
      statement.sql
        .split('\n')
        .map((text, index) => (lines.has(statement.line + index) ? change(text) : text))
        .join('\n');
    const sql = rewrite((text) => fillVariables(text, whenUnset ?? refuse));
    return sql === statement.sql ? statement : { ...statement, sql, written: rewrite(withBraces) };
  });
}
