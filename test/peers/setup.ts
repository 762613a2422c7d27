// Vitest's global setup for this tier: fetches the peers, starts Kafka, and prints what each peer calls itself.
import { mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Kafka, logLevel } from 'kafkajs';
import { COMPOSE, fetchPeers, RUNNERS, run, WHEELS } from './fetch.js';
import { startKafka } from './kafka.js';
import { openWheel } from './wheel.js';

async function clickHouseVersion(release) {
  const folder = mkdtempSync(join(tmpdir(), 'drift-wheel-'));
  writeFileSync(join(folder, 'config.xml'), '<clickhouse/>');
  const wheel = openWheel(release, folder);
  try {
    const version = String(await wheel.run({ settings: [], sql: 'SELECT version()', format: 'TSV' })).trim();
    if (!version.startsWith(`${release}.`)) throw new Error(`The wheel for ClickHouse ${release} holds ${version}.`);
    return version;
  } finally {
    await wheel.close();
    rmSync(folder, { recursive: true });
  }
}

async function moduleVersion(program, name) {
  const modules = await run('go', ['version', '-m', join(RUNNERS, program)]);
  return new RegExp(`/${name}/v\\d\\s+(\\S+)`).exec(modules)[1];
}

/** A new broker creates the topic of its groups when it is first asked for one, which is slow on a busy machine. */
async function awaitCoordinator(broker) {
  const admin = new Kafka({ brokers: [broker], logLevel: logLevel.NOTHING }).admin();
  const deadline = Date.now() + 120_000;
  // kafkajs itself does not try again while the coordinator is loading.
  for (;;) {
    try {
      await admin.connect();
      await admin.fetchOffsets({ groupId: 'first' });
      return;
    } catch (error) {
      if (Date.now() > deadline) throw error;
      await sleep(250);
    } finally {
      await admin.disconnect();
    }
  }
}

export default async function setup(project) {
  console.log('Fetching the peers that .peers/ lacks');
  await fetchPeers();
  for (const release of Object.keys(WHEELS)) console.log('ClickHouse', await clickHouseVersion(release));
  console.log('goose', await moduleVersion('goose', 'goose'));
  console.log('golang-migrate', await moduleVersion('migrate', 'migrate'));
  // This build calls itself "dev", so its package has to tell.
  console.log('Docker Compose', /docker-compose-([\d.]+)/.exec(readdirSync(join(COMPOSE, 'conda-meta')).join())[1]);
  const { version, addresses, certificates, stop } = await startKafka();
  console.log('Apache Kafka', version);
  await awaitCoordinator(addresses.plain).catch(async (error) => {
    await stop();
    throw error;
  });
  project.provide('kafka', { addresses, certificates });
  return stop;
}
