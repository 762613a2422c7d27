// The live tests against the real servers of docker-compose.yml, with ON CLUSTER and ReplicatedMergeTree.
import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { fileURLToPath } from 'node:url';
import { describe } from 'vitest';
import { useLab } from '../support/lab.js';
import { liveTests } from '../support/live-tests.js';

const hasDocker = spawnSync('docker', ['info']).status === 0;
if (!hasDocker)
  process.stderr.write('\nSKIPPED: "docker info" failed, so nothing was tested against real servers.\n\n');

/** Kafka tells clients its own address, so its port has to be known before it starts. */
async function freePort() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return String(port);
}

async function startContainers() {
  const { DockerComposeEnvironment, Wait } = await import('testcontainers');
  const ports = { CLICKHOUSE_PORT: await freePort(), KAFKA_PORT: await freePort() };
  const root = fileURLToPath(new URL('../..', import.meta.url));
  const servers = await new DockerComposeEnvironment(root, 'docker-compose.yml')
    .withEnvironment(ports)
    .withWaitStrategy('clickhouse-1', Wait.forHealthCheck())
    .withWaitStrategy('kafka-1', Wait.forHealthCheck())
    .up();
  return {
    broker: `127.0.0.1:${ports.KAFKA_PORT}`,
    engine: { url: `http://127.0.0.1:${ports.CLICKHOUSE_PORT}`, statements: [], stop: () => servers.down() },
    onCluster: ' ON CLUSTER solo',
    mergeTree: 'ReplicatedMergeTree',
  };
}

describe.runIf(hasDocker)('real servers', () => liveTests(useLab({ start: startContainers })));
