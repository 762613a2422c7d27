// Fetches the peers into .peers/, each with its language's own client. What is there already is kept.
import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

export const here = (path) => fileURLToPath(new URL(path, import.meta.url));
const PEERS = here('../../.peers');

/** The chdb wheel that carries each release of ClickHouse. */
export const WHEELS = { '23.10': '1.4.1', '24.8': '3.1.2', '25.8': '4.0.2' };
const COMPOSE_VERSION = '5.5.1';

/** Leaves out goose's drivers for other databases, which take minutes to build. */
const GOOSE_TAGS = 'no_azuresql,no_libsql,no_mssql,no_mysql,no_postgres,no_sqlite3,no_vertica,no_ydb';

/** A folder is named after the files that pin its content, so a change to them fetches anew. */
function pinnedBy(name, ...files) {
  const hash = createHash('sha256');
  for (const file of files) hash.update(readFileSync(here(file)));
  return join(PEERS, `${name}-${hash.digest('hex').slice(0, 8)}`);
}

export const wheelFolder = (release) => join(PEERS, `chdb-${WHEELS[release]}`);
export const KAFKA = pinnedBy('kafka', 'kafka/pom.xml', 'kafka/Node.java');
export const RUNNERS = pinnedBy('runners', 'runners/go.mod', 'runners/main.go');
export const COMPOSE = join(PEERS, `compose-${COMPOSE_VERSION}`);

/** Runs a program to its end, and gives what it printed. */
export async function run(program, args, options = {}) {
  try {
    return (await promisify(execFile)(program, args, { maxBuffer: Infinity, ...options })).stdout;
  } catch (error) {
    if (error.code === 'ENOENT') throw new Error(`The peers tier needs ${program}, which is not on the PATH.`);
    throw new Error(`${error.message}\n${error.stdout}`);
  }
}

/** The folder gets its name only when it is whole. A registry can fail for a moment, so each fetch has three tries. */
async function fetchInto(folder, fetch) {
  const partial = `${folder}.partial`;
  for (let tries = 1; !existsSync(folder); tries++) {
    rmSync(partial, { recursive: true, force: true });
    try {
      await fetch(partial);
      renameSync(partial, folder);
    } catch (error) {
      if (tries === 3) throw error;
    }
  }
}

const fetchWheel = (version) => (folder) =>
  run('python3', [
    ...'-m pip install --no-deps --no-compile --only-binary :all:'.split(' '),
    `--target=${folder}`,
    `chdb==${version}`,
  ]);

async function fetchKafka(folder) {
  await run('mvn', ['-q', '-B', 'dependency:copy-dependencies', `-DoutputDirectory=${folder}`], { cwd: here('kafka') });
  await run('javac', ['-cp', join(folder, '*'), '-d', folder, here('kafka/Node.java')]);
}

async function fetchRunners(folder) {
  const build = (name, ...args) => run('go', ['build', '-o', join(folder, name), ...args], { cwd: here('runners') });
  await build('migrate', '.');
  await build('goose', '-tags', GOOSE_TAGS, 'github.com/pressly/goose/v3/cmd/goose');
}

const fetchCompose = (folder) =>
  run('micromamba', ['create', '-y', '-p', folder, '-c', 'conda-forge', `docker-compose=${COMPOSE_VERSION}`]);

export async function fetchPeers() {
  mkdirSync(PEERS, { recursive: true });
  const outcomes = await Promise.allSettled([
    ...Object.entries(WHEELS).map(([release, version]) => fetchInto(wheelFolder(release), fetchWheel(version))),
    fetchInto(KAFKA, fetchKafka),
    fetchInto(RUNNERS, fetchRunners),
    fetchInto(COMPOSE, fetchCompose),
  ]);
  const failure = outcomes.find(({ status }) => status === 'rejected');
  if (failure) throw failure.reason;
}
