// `--brokers` against Apache Kafka. kafka/Node.java has the users, and wrote the topics with Kafka's own producer.
import { Kafka, logLevel } from 'kafkajs';
import { expect, inject, onTestFinished, test } from 'vitest';
import { KEY_PASSWORD } from '../support/certificates.js';
import { useLab } from '../support/lab.js';

const { addresses, certificates } = inject('kafka');
const lab = useLab({ consumes: false, broker: addresses.plain });

const TRUST = { KAFKA_SSL_CA_LOCATION: certificates.authority };
const CERTIFICATE = {
  ...TRUST,
  KAFKA_SSL_CERTIFICATE_LOCATION: certificates.client.cert,
  KAFKA_SSL_KEY_LOCATION: certificates.client.lockedKey,
  KAFKA_SSL_KEY_PASSWORD: KEY_PASSWORD,
};
const login = (more) => ({ ...TRUST, KAFKA_SASL_USERNAME: 'drift', KAFKA_SASL_PASSWORD: 's3cret,=', ...more });

/** Checks the topic for a view that reads only `id`, so that every other field is a finding. */
async function checkTopic(topic, listener = 'plain', env = {}) {
  lab.topic = topic;
  await lab.flow({ id: 'Int64' }, { consumer: true });
  const result = await lab.drift(['check', '--format', 'json', '--brokers', addresses[listener]], { env });
  expect(result.stdout + result.stderr).not.toContain('s3cret');
  const [flow] = result.stdout ? JSON.parse(result.stdout).flows : [];
  const fields = flow?.findings.filter(({ rule }) => rule === 'new-field').map(({ path, count }) => `${path} ${count}`);
  return { code: result.code, fields, notes: flow?.notes, problem: flow?.reason ?? result.stderr };
}

async function connectAdmin() {
  const admin = new Kafka({ brokers: [addresses.plain], logLevel: logLevel.NOTHING }).admin();
  await admin.connect();
  onTestFinished(() => admin.disconnect());
  return admin;
}

test.each([
  ['gzip', 'TLS', 'tls', TRUST],
  ['snappy', 'mutual TLS', 'mutual', CERTIFICATE],
  ['lz4', 'SASL PLAIN', 'sasl', login()],
  ['zstd', 'SCRAM-SHA-256', 'sasl', login({ KAFKA_SASL_MECHANISM: 'SCRAM-SHA-256' })],
  ['none', 'SCRAM-SHA-512', 'sasl', login({ KAFKA_SASL_MECHANISM: 'SCRAM-SHA-512' })],
  ['none', 'SASL without TLS', 'clear', login({ KAFKA_SECURITY_PROTOCOL: 'SASL_PLAINTEXT' })],
  ['none', 'another group prefix', 'sasl', login({ KAFKA_SASL_USERNAME: 'team', KAFKA_GROUP_PREFIX: 'team-' })],
])('batches with the codec %s are read whole, with %s', async (codec, _, listener, env) => {
  const { problem, fields, notes } = await checkTopic(`open-${codec}`, listener, env);
  expect({ fields, notes }, problem).toEqual({ fields: ['kept 5000'], notes: [] });
});

test.each([
  ['an unknown authority', 'tls', { KAFKA_SECURITY_PROTOCOL: 'SSL' }, /KAFKA_SSL_CA_LOCATION/],
  ['no client certificate', 'mutual', TRUST, /client certificate/],
  ['no TLS', 'tls', {}, /KAFKA_SECURITY_PROTOCOL/],
  ['no login', 'sasl', TRUST, /KAFKA_SASL_USERNAME/],
  ['a wrong password', 'sasl', login({ KAFKA_SASL_PASSWORD: 's3cret' }), /KAFKA_SASL_PASSWORD/],
  [
    'a wrong SCRAM password',
    'sasl',
    login({ KAFKA_SASL_PASSWORD: 's3cret', KAFKA_SASL_MECHANISM: 'SCRAM-SHA-512' }),
    /KAFKA_SASL_PASSWORD/,
  ],
  ['no right to the group', 'sasl', login({ KAFKA_SASL_USERNAME: 'team' }), /KAFKA_GROUP_PREFIX/],
])('%s is named', async (_, listener, env, advice) => {
  expect(await checkTopic('open-none', listener, env)).toMatchObject({
    code: 2,
    problem: expect.stringMatching(advice),
  });
});

test('a topic that the user may not read is named', async () => {
  expect((await checkTopic('closed', 'sasl', login())).problem).toMatch(/"closed". Grant Describe and Read/);
});

test('a missing topic is named and not created, though the broker would create it', async () => {
  expect(await checkTopic('absent')).toMatchObject({ code: 2, problem: expect.stringContaining('no topic "absent"') });
  expect(await (await connectAdmin()).listTopics()).not.toContain('absent');
});

test('aborted transactions are left out', async () => {
  expect(await checkTopic('open-aborted')).toMatchObject({ fields: ['kept 200'], notes: [] });
});

test('a read ends before a transaction that is still open', async () => {
  expect((await checkTopic('open-unfinished')).fields).toEqual(['kept 200']);
});

test('a compacted topic gives the latest message of each key, and no group keeps an offset', async () => {
  expect(await checkTopic('open-compacted')).toMatchObject({ fields: ['kept 900'], notes: [] });
  const admin = await connectAdmin();
  const groups = (await admin.listGroups()).groups.filter(({ groupId }) => groupId.startsWith('drift-'));
  for (const { groupId } of groups) expect(await admin.fetchOffsets({ groupId })).toEqual([]);
});
