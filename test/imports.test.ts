import { spawnSync } from 'node:child_process';
import { copyFileSync, mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';

test('between any two folders of src/, the linter allows imports in exactly one direction', () => {
  const root = mkdtempSync(join(tmpdir(), 'drift-imports-'));
  onTestFinished(() => rmSync(root, { recursive: true }));
  for (const file of ['biome.json', 'biome.imports.jsonc', '.gitignore']) copyFileSync(file, join(root, file));
  const folders = readdirSync('src').filter((name) => !name.endsWith('.ts'));
  const pairs = folders.flatMap((from) => folders.flatMap((to) => (from === to ? [] : [[from, to]])));
  for (const [from, to] of pairs) {
    mkdirSync(join(root, 'src', from), { recursive: true });
    writeFileSync(join(root, 'src', from, `${to}.ts`), `export { x } from '../${to}/x.js';\n`);
  }
  const { stdout } = spawnSync(resolve('node_modules/.bin/biome'), ['lint', '--reporter=github', 'src'], {
    cwd: root,
    encoding: 'utf8',
  });
  const isRefused = (from, to) => new RegExp(`noRestrictedImports,file=\\S*src/${from}/${to}\\.ts`).test(stdout);
  expect(pairs.filter(([from, to]) => isRefused(from, to) === isRefused(to, from))).toEqual([]);
});
