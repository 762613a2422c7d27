// Apache Kafka as one KRaft node on loopback, with a listener for each kind of security. See kafka/Node.java.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, openSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { makeCertificates } from '../support/certificates.js';
import { KAFKA } from './fetch.js';

const PROTOCOLS = {
  controller: 'PLAINTEXT',
  plain: 'PLAINTEXT',
  tls: 'SSL',
  mutual: 'SSL',
  sasl: 'SASL_SSL',
  clear: 'SASL_PLAINTEXT',
};
const LOGINS = 'user_drift="s3cret,=" user_team="s3cret,="';
const START_SECONDS = 180;

/** Kafka tells clients its own addresses, so its ports have to be known before it starts. */
async function freeAddresses() {
  const servers = Object.keys(PROTOCOLS).map((name) => [name, createServer().listen(0, '127.0.0.1')]);
  await Promise.all(servers.map(([, server]) => once(server, 'listening')));
  const addresses = servers.map(([name, server]) => [name, `127.0.0.1:${server.address().port}`]);
  await Promise.all(servers.map(([, server]) => once(server.close(), 'close')));
  return Object.fromEntries(addresses);
}

function propertiesFor(folder, addresses, certificates) {
  const each = (values, between) => Object.entries(values).map(([name, value]) => name.toUpperCase() + between + value);
  const keyStore = join(folder, 'keystore.pem');
  writeFileSync(keyStore, Buffer.concat(Object.values(certificates.server).map((path) => readFileSync(path))));
  const sasl = (listener) => `
    listener.name.${listener}.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required ${LOGINS};
    listener.name.${listener}.scram-sha-256.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
    listener.name.${listener}.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;`;
  return `
    node.id=1
    process.roles=broker,controller
    log.dirs=${join(folder, 'data')}
    controller.quorum.voters=1@${addresses.controller}
    controller.listener.names=CONTROLLER
    inter.broker.listener.name=PLAIN
    listeners=${each(addresses, '://')}
    listener.security.protocol.map=${each(PROTOCOLS, ':')}

    ssl.keystore.type=PEM
    ssl.keystore.location=${keyStore}
    ssl.truststore.type=PEM
    ssl.truststore.location=${certificates.authority}
    ssl.principal.mapping.rules=RULE:^CN=(.*)$/$1/
    listener.name.mutual.ssl.client.auth=required
    sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
    ${sasl('sasl')}
    ${sasl('clear')}
    authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
    super.users=User:ANONYMOUS

    num.partitions=3
    offsets.topic.num.partitions=1
    offsets.topic.replication.factor=1
    transaction.state.log.num.partitions=1
    transaction.state.log.replication.factor=1
    transaction.state.log.min.isr=1
    transaction.max.timeout.ms=3600000
    group.initial.rebalance.delay.ms=0
    group.min.session.timeout.ms=1000
    broker.session.timeout.ms=120000
    log.cleaner.backoff.ms=200
    log.cleaner.dedupe.buffer.size=4000000
    log.initial.task.delay.ms=0
    log.index.size.max.bytes=65536`;
}

async function start() {
  const folder = mkdtempSync(join(tmpdir(), 'drift-kafka-'));
  const [addresses, certificates] = [await freeAddresses(), makeCertificates(folder)];
  const [properties, log] = ['node.properties', 'node.log'].map((name) => join(folder, name));
  writeFileSync(properties, propertiesFor(folder, addresses, certificates));
  const options = '-Xmx400m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Dorg.slf4j.simpleLogger.defaultLogLevel=warn';
  const classes = [KAFKA, join(KAFKA, '*')].join(delimiter);
  const child = spawn('java', [...options.split(' '), '-cp', classes, 'Node', properties, addresses.plain], {
    stdio: ['pipe', 'pipe', openSync(log, 'w')],
  });
  const exited = once(child, 'exit');
  const stop = async () => {
    child.kill('SIGKILL');
    await exited;
    rmSync(folder, { recursive: true });
  };
  const version = await Promise.race([
    once(child.stdout, 'data').then(([line]) => String(line).trim()),
    exited.then(() => null),
    sleep(START_SECONDS * 1000, null, { ref: false }),
  ]);
  if (version) return { version, addresses, certificates, stop };
  const complaints = readFileSync(log, 'utf8').slice(-4000);
  await stop();
  throw new Error(`Kafka did not start:\n${complaints}`);
}

/** It tries twice, since another program can take a port between its choice and its use. */
export const startKafka = () => start().catch(start);
