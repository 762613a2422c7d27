import { once } from 'node:events';
import { createServer } from 'node:net';
import { expect, onTestFinished, test, vi } from 'vitest';
import { kafkaSettings } from '../../src/messages/kafka/settings.js';
import { readNewest, shareOut } from '../../src/messages/kafka/topic.js';

async function listen(onConnection) {
  const server = createServer(onConnection).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => {
    server.close();
    vi.unstubAllEnvs();
  });
  return { server, brokers: `127.0.0.1:${server.address().port}` };
}
const read = (brokers, signal) => readNewest({ brokers, topics: ['t'], maxMessages: 1, signal }, async () => {});

test('a port where nothing listens is named', async () => {
  const { server, brokers } = await listen();
  await once(server.close(), 'close');
  await expect(read(brokers)).rejects.toThrow(
    `Cannot read from Kafka at ${brokers}: Connection error: connect ECONNREFUSED`,
  );
});

test('an interrupt ends the wait for a silent broker, and closes the socket', async () => {
  const controller = new AbortController();
  const closings = [];
  const { brokers } = await listen((socket) => {
    closings.push(once(socket.resume(), 'close'));
    controller.abort(new Error('stop'));
  });
  await expect(read(brokers, controller.signal)).rejects.toThrow('stop');
  expect(await Promise.all(closings)).toHaveLength(1);
});

test('a user name turns TLS on, and the password is in no error', async () => {
  const firstBytes = new Set();
  const { brokers } = await listen((socket) =>
    socket.once('data', ([byte]) => firstBytes.add(byte) && socket.destroy()),
  );
  vi.stubEnv('KAFKA_SASL_USERNAME', 'ada');
  vi.stubEnv('KAFKA_SASL_PASSWORD', 'open-sesame');
  const { message } = await read(brokers).catch((error) => error);
  const TLS_HANDSHAKE = 0x16;
  expect([...firstBytes]).toEqual([TLS_HANDSHAKE]);
  expect(message).toContain('KAFKA_SECURITY_PROTOCOL');
  expect(message).not.toContain('open-sesame');
});

test('settings come from the environment', () => {
  expect(kafkaSettings('a, b:9093', {})).toEqual({ brokers: ['a:9092', 'b:9093'], ssl: false });
  const login = { KAFKA_SASL_USERNAME: 'u', KAFKA_SASL_PASSWORD: 'p', KAFKA_SASL_MECHANISM: 'SCRAM-SHA-512' };
  expect(kafkaSettings('a', { ...login, KAFKA_SECURITY_PROTOCOL: 'SASL_PLAINTEXT' })).toMatchObject({
    ssl: false,
    sasl: { mechanism: 'scram-sha-512', username: 'u', password: 'p' },
  });
});

test.each([
  ['user:secret@a:9092', {}, /^--brokers takes host:port(?!.*secret)/],
  ['a:99999', {}, /--brokers/],
  ['a', { KAFKA_SASL_USERNAME: 'u' }, /KAFKA_SASL_PASSWORD/],
  ['a', { KAFKA_SECURITY_PROTOCOL: 'TLS' }, /KAFKA_SECURITY_PROTOCOL must be one of PLAINTEXT, SSL/],
  ['a', { KAFKA_SSL_KEY_LOCATION: '-----BEGIN secret' }, /^KAFKA_SSL_KEY_LOCATION must be the path(?!.*secret)/],
])('%s with %j is refused', (brokers, env, problem) => expect(() => kafkaSettings(brokers, env)).toThrow(problem));

test('partitions share the limit', () => {
  expect(shareOut([100, 0, 3, 100], 20)).toEqual([8, 0, 3, 9]);
  expect(shareOut([100, 3], Infinity)).toEqual([100, 3]);
});
