import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { COMPOSE, here, run } from './fetch.js';

test('Docker Compose accepts docker-compose.yml, whose files exist and whose ports are on loopback', async () => {
  const args = ['--file', here('../../docker-compose.yml'), 'config', '--format', 'json'];
  const { clickhouse, kafka } = JSON.parse(await run(join(COMPOSE, 'bin/docker-compose'), args)).services;
  expect([...clickhouse.ports, ...kafka.ports].map((port) => port.host_ip)).toEqual(['127.0.0.1', '127.0.0.1']);
  expect(clickhouse.volumes.map(({ source }) => existsSync(source))).toEqual([true, true]);
});
