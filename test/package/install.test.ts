// The package as a stranger gets it. Everything happens in a temporary folder, on a commit of the working tree.
import { execFile } from 'node:child_process';
import { cpSync, existsSync, lstatSync, mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { times, useLab } from '../support/lab.js';

const lab = useLab();
const scratch = mkdtempSync(join(tmpdir(), 'drift-package-'));
const [repository, clone] = [join(scratch, 'repository'), join(scratch, 'clone')];
const sources = { git: `git+${pathToFileURL(repository)}`, tarball: '' };
let packed = [];

// `npm run` puts the checkout's tools on the path, and a stranger has none of them.
const PATH = process.env.PATH.split(delimiter).filter((folder) => !folder.includes('node_modules'));
const env = { ...process.env, PATH: PATH.join(delimiter), npm_config_audit: 'false', npm_config_fund: 'false' };
const run = async (cwd, command, ...args) => (await promisify(execFile)(command, args, { cwd, env })).stdout;

const filesUnder = (folder) => readdirSync(folder, { recursive: true });
const bytesUnder = (folder) => filesUnder(folder).reduce((sum, file) => sum + lstatSync(join(folder, file)).size, 0);

async function install(...args) {
  const project = mkdtempSync(join(scratch, 'project-'));
  writeFileSync(join(project, 'package.json'), '{ "type": "module" }');
  await run(project, 'npm', 'install', ...args);
  return project;
}
const binOf = (project) => join(project, 'node_modules/.bin/drift');

beforeAll(async () => {
  const files = await run('.', 'git', 'ls-files', '-z', '--cached', '--others', '--exclude-standard');
  for (const file of files.split('\0').filter(existsSync)) cpSync(file, join(repository, file));
  await run(repository, 'git', 'init');
  await run(repository, 'git', 'add', '.');
  await run(repository, 'git', '-c', 'user.name=test', '-c', 'user.email=test@example.com', 'commit', '-m', 'Snapshot');
  await run(scratch, 'git', 'clone', repository, clone);
  await run(clone, 'npm', 'install');
  mkdirSync(join(clone, 'dist/removed'));
  writeFileSync(join(clone, 'dist/removed/stale.js'), '');
  const [tarball] = JSON.parse(await run(clone, 'npm', 'pack', '--json', '--silent'));
  [packed, sources.tarball] = [tarball.files, join(clone, tarball.filename)];
});
afterAll(() => rmSync(scratch, { recursive: true }));

test('installing and packing change no file of a fresh clone, and the lock file names no registry', async () => {
  expect(await run(clone, 'git', 'status', '--porcelain')).toBe('');
  await expect(run(clone, 'git', 'grep', '"resolved"', 'package-lock.json')).rejects.toMatchObject({ code: 1 });
});

test('the tarball has what src/ compiles to, the manual, nothing stale, and an executable command', () => {
  const compiled = filesUnder(join(clone, 'src'))
    .filter((file) => file.endsWith('.ts') && !file.endsWith('.d.ts'))
    .flatMap((file) => ['.js', '.d.ts'].map((ending) => `dist/${file.replace(/\.ts$/, ending)}`));
  const manual = ['docs', 'examples'].flatMap((folder) =>
    filesUnder(join(clone, folder)).flatMap((file) => (file.includes('.') ? `${folder}/${file}` : [])),
  );
  const others = ['CHANGELOG.md', 'LICENSE', 'README.md', 'drift.schema.json', 'package.json'];
  expect(packed.map(({ path }) => path).sort()).toEqual([...compiled, ...others, ...manual].sort());
  expect(packed.find(({ path }) => path === 'dist/cli.js').mode & 0o111).toBe(0o111);
});

describe.each(['tarball', 'git'])('from the %s', (source) => {
  test('the demo runs', async () => {
    const project = await install(sources[source]);
    expect(await run(project, binOf(project), 'demo')).toMatch(/1 losing data[\s\S]*1 rebuilt[\s\S]*1 ok/);
    rmSync(project, { recursive: true });
  });

  describe('with --omit=optional', () => {
    let project = '';
    beforeAll(async () => {
      project = await install('--omit=optional', sources[source]);
      lab.cli = binOf(project);
    });

    test('the install is under 30 MB', () => {
      expect(bytesUnder(join(project, 'node_modules'))).toBeLessThan(30e6);
    });

    test('check, plan, apply and backfill work against a server', async () => {
      await lab.flow({ id: 'UInt8' });
      await lab.load(times(300, (id) => ({ id, tier: 'gold' })));
      expect((await lab.check()).summary).toEqual(['new-field tier', 'value-loss id']);
      expect((await lab.mend()).stdout).toMatch(/not rehearsed.*npm install chdb/);
      await lab.succeed(['backfill', '--all', '--execute', '--writers-stopped']);
      expect(await lab.sql("SELECT max(id), countIf(tier = 'gold') FROM lake.events")).toBe('299\t300');
      expect((await lab.check()).summary).toEqual([]);
    });

    test('what needs the embedded engine says how to get it', async () => {
      await lab.flow({ id: 'Int64' });
      lab.write('next.ndjson', [{ id: 1 }]);
      lab.write('schema.json', '{ "type": "object", "properties": { "id": { "type": "integer" } } }');
      lab.write('migrations/1_start.up.sql', 'CREATE DATABASE lake;');
      for (const line of [
        'demo',
        'check --sample next.ndjson',
        'check --schema schema.json',
        `check --brokers ${lab.broker}`,
        'flows --migrations migrations',
        'flows --url embedded:.',
        'scaffold --topic orders --sample next.ndjson --out out',
      ]) {
        const result = await lab.drift(line.split(' '));
        expect(result, line).toEqual({ code: 2, stdout: '', stderr: expect.stringContaining('npm install chdb') });
      }
    });

    test('the library imports by name, with its types', async () => {
      const program = `import * as drift from 'clickhouse-drift';
        export const later = (): Promise<drift.Report> => drift.check({ topic: ['orders'] });
        // @ts-expect-error plan needs a folder
        export const wrong = () => drift.plan({});
        console.log(Object.keys(drift).join());`;
      writeFileSync(join(project, 'main.ts'), program);
      await run(project, resolve('node_modules/.bin/tsc'), '--strict', '--module', 'nodenext', 'main.ts');
      expect(await run(project, 'node', 'main.js')).toBe('backfill,check,plan\n');
    });

    test('chdb without its binary counts as missing, and the advice brings the engine', async () => {
      await run(project, 'npm', 'install', '--omit=optional', 'chdb');
      expect((await lab.drift(['demo'])).stderr).toContain('npm install chdb');
      await run(project, 'npm', 'install', 'chdb');
      await lab.succeed(['demo']);
      rmSync(project, { recursive: true });
    });
  });
});
