// The cases of migrations-fixtures/, which docs/testing.md describes.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { piecesOf } from './changes.js';

const FOLDER = fileURLToPath(new URL('../../migrations-fixtures', import.meta.url));

export const FIXTURES = readdirSync(FOLDER);

/** What `check` finds, as `report.txt` has it. */
export async function findingsIn(lab, source) {
  const { findings } = await lab.check(source);
  // The state of the consumers is no part of a case.
  const lines = findings
    .filter(({ rule }) => rule !== 'broken-flow')
    .map(({ severity, rule, count, message }) => `  ${severity} ${rule} (${count}): ${message}\n`);
  return lines.join('') || '  nothing\n';
}

/** Creates a case's tables and loads its messages. */
export async function setUp(lab, name) {
  const path = (file) => join(FOLDER, name, file);
  const read = (file, otherwise = '') => (existsSync(path(file)) ? readFileSync(path(file), 'utf8') : otherwise);
  const wordsIn = (file) => read(file).split(/\s+/).filter(Boolean);
  const insert = read('insert.sql', 'INSERT INTO raw.events (message) FORMAT LineAsString').trim();
  const load = () => lab.sql(`${insert}\n${read('messages.ndjson')}`);
  lab.write('messages.ndjson', read('messages.ndjson'));
  await lab.sql(...piecesOf(path('schema.sql')));
  await load();
  return { path, load, source: wordsIn('source.txt'), options: wordsIn('options.txt') };
}
