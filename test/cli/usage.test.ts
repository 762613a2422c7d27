import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { CLI, useLab } from '../support/lab.js';

const lab = useLab();

/** The packages that a run loads: V8's coverage lists every script. */
async function packagesLoadedBy(args) {
  const folder = join(lab.folder, `coverage-${args.length}`);
  await lab.succeed(args, { env: { NODE_V8_COVERAGE: folder } });
  const scripts = readdirSync(folder).flatMap((file) => JSON.parse(readFileSync(join(folder, file), 'utf8')).result);
  return [...new Set(scripts.flatMap(({ url }) => /.*node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(url)?.[1] ?? []))];
}

test('--help and a check against a server load neither the embedded engine nor kafkajs', async () => {
  await lab.flow({ id: 'Int64' });
  await lab.load([{ id: 1, tier: 'gold' }]);
  const [help, check] = [await packagesLoadedBy(['--help']), await packagesLoadedBy(['check', '--fail-on', 'never'])];
  expect(help).toContain('yargs');
  expect(help).not.toContain('@clickhouse/client');
  expect(check).toContain('@clickhouse/client');
  expect([...help, ...check].filter((name) => /chdb|kafkajs|zod|yaml/.test(name))).toEqual([]);
  // The engine's process is killed, and so leaves no coverage. It cannot start without a temporary folder.
  await lab.succeed(['check', '--fail-on', 'never'], { env: { TMPDIR: join(lab.folder, 'missing') } });
});

test("each command's --help has examples, whose options it knows", async () => {
  const { stdout } = await lab.succeed(['--help']);
  const commands = [...stdout.matchAll(/^ {2}drift (\w+)/gm)].map(([, name]) => name);
  expect(commands).toHaveLength(10);
  for (const command of commands) {
    const [options, examples] = (await lab.succeed([command, '--help'])).stdout.split('Examples:');
    expect(examples).toContain(`\n  drift ${command}`);
    for (const option of examples.match(/--[\w-]+/g) ?? []) expect(options).toContain(` ${option} `);
  }
});

test.each([
  ['ba', 'backfill'],
  ['check --fa', '--fail-on'],
  ['plan --strategy pa', 'pause'],
])('bash completes "drift %s" to %s', (line, word) => {
  const script = `drift() { "${process.execPath}" "${CLI}" "$@"; }
    eval "$(drift completion)"
    COMP_WORDS=(drift ${line}) COMP_CWORD=${line.split(' ').length}
    $(complete -p drift | sed 's/.*-F //; s/ .*//')
    echo "\${COMPREPLY[*]}"`;
  const env = { PATH: process.env.PATH, SHELL: 'bash' };
  expect(execFileSync('bash', ['--norc', '-c', script], { encoding: 'utf8', env })).toBe(`${word}\n`);
});

test('a skipped flow that is named is refused, not called clean', async () => {
  await lab.flow({ id: 'Int64' });
  lab.write('drift.yaml', 'flows: { lake.events: { skip: true } }');
  const { code, stderr } = await lab.drift(['check', '--topic', 'events']);
  expect([code, stderr]).toEqual([2, expect.stringContaining('names a flow that drift.yaml skips')]);
});

test.each([
  ['check', 'http://me:s3cret@host:8123'],
  ['http://me:s3/cret @x@host:8123'],
  ['verify', 'https://host:8443/?user=me&password=s3cret'],
  ['check', '--since=me:s3cret@host:8123'],
  ['check', '--format', 'http://s3cret@host'],
  ['check', '--config', 'http://me:s3cret@host/'],
])('a password in the wrong place is not repeated (%#)', async (...args) => {
  const { code, stdout, stderr } = await lab.drift(args);
  expect([code, stdout + stderr]).toEqual([2, expect.stringMatching(/^(?![\s\S]*cret)[\s\S]*host/)]);
});
