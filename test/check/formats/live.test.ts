// Holds the verdict of `check` against what a live consumer does with the same messages. All the consumers of a
// format run side by side, and one `check` covers them.
import { expect, test } from 'vitest';
import { wellKnownFile } from '../../../src/messages/binary/protobuf/well-known.js';
import { formatPath } from '../../../src/model/path.js';
import { summarize, useLab } from '../../support/lab.js';
import { proto, record, typedFlow, useRegistry } from '../../support/registry.js';
import { AVRO_CASES } from './avro-cases.js';
import { PROTOBUF_CASES } from './protobuf-cases.js';

const lab = useLab();
const registry = useRegistry();

/** Its rows as text, or the code of the error that it stalls on; `null` while it has done neither. */
async function outcomeOf(table) {
  const rows = await lab.sql(`SELECT * FROM lake.${table} FORMAT TabSeparatedRaw`);
  if ((await lab.count(`lake.${table}`)) > 0)
    return rows
      .replaceAll('\t', ' ')
      .replaceAll('\\N', 'NULL')
      .split(/\n(?!\cC)/)
      .sort()
      .join('|');
  const errors = await lab.sql(`SELECT exceptions.text FROM system.kafka_consumers WHERE table = '${table}'`);
  return Number(/Code: (\d+)/.exec(errors)?.[1]) || null;
}

/** Among this many consumers, one can sit idle for a minute. It has read nothing then, so it is started anew, once. */
async function untilDecided(table, message) {
  const decided = () => expect.poll(() => outcomeOf(table), { timeout: 60_000, message }).not.toBeNull();
  try {
    await decided();
  } catch {
    await lab.sql(`DETACH TABLE inbox.${table} SYNC`, `ATTACH TABLE inbox.${table}`);
    await decided();
  }
}

const matches = (outcome, expected) =>
  expected instanceof RegExp
    ? expected.test(outcome) && typeof outcome === 'string'
    : expected === true
      ? typeof outcome === 'number'
      : outcome === expected;

async function holdAgainstConsumers(cases, args) {
  for (const [index, { columns, messages, settings }] of cases.entries()) {
    const [name, topic] = [`t${index}`, `${lab.topic}-${index}`];
    const records = messages(topic).map((value) => ({ value, partition: 0 }));
    await lab.produce([], { topic, messages: records });
    await typedFlow(lab, columns, settings, { name, topic });
  }
  for (const [index, { name, consumer }] of cases.entries()) {
    await untilDecided(`t${index}`, name);
    const outcome = await outcomeOf(`t${index}`);
    expect.soft(matches(outcome, consumer), `${name}: the consumer gives ${JSON.stringify(outcome)}`).toBe(true);
  }
  const { flows } = await lab.check(['--brokers', lab.broker, '--schema-registry', registry.url, ...args]);
  for (const [index, { name, findings }] of cases.entries()) {
    const flow = flows.find(({ target }) => target === `lake.t${index}`);
    const infos = flow.findings
      .filter(({ severity }) => severity === 'info')
      .map(({ rule, path }) => `info ${rule} ${formatPath(path ?? [])}`);
    const found = [
      ...summarize(flow.findings.filter(({ rule }) => rule !== 'broken-flow')),
      ...infos.filter((one) => findings.includes(one)),
    ];
    expect.soft({ found, reason: flow.reason }, name).toEqual({ found: findings, reason: null });
  }
}

test('Avro', { timeout: 300_000 }, () => {
  const table = `kafka_format = 'AvroConfluent', format_avro_schema_registry_url = '${registry.url}'`;
  const encode = (subject) => (one) =>
    Array.isArray(one) ? registry.avro(subject, record('Trip', one[0]), one[1]) : one(registry, subject);
  const cases = AVRO_CASES.map(([name, columns, sent, consumer, findings, more]) => {
    return {
      name,
      columns,
      consumer,
      findings,
      messages: (subject) => sent.map(encode(subject)),
      settings: [table, more ?? []].flat().join(', '),
    };
  });
  return holdAgainstConsumers(cases, []);
});

test('Protobuf', { timeout: 300_000 }, async () => {
  // The embedded engine lacks the files that a server has built in.
  for (const name of ['google/protobuf/timestamp.proto', 'google/protobuf/wrappers.proto'])
    lab.write(`schemas/${name}`, await wellKnownFile(name));
  const encode = (subject) => (one) =>
    Array.isArray(one) ? registry.proto(subject, proto(one[0]), one[1]) : one(registry, subject);
  const cases = PROTOBUF_CASES.map(([name, columns, fields, sent, consumer, findings, more = ''], index) => {
    const file = lab.write(`schemas/t${index}.proto`, proto(fields));
    const skip = more.includes('skip_bytes') ? '' : 'kafka_schema_registry_skip_bytes = 6';
    const settings = [`kafka_format = 'ProtobufSingle', kafka_schema = '${file}:Trip'`, skip, more]
      .filter(Boolean)
      .join(', ');
    return { name, columns, consumer, findings, settings, messages: (subject) => sent.map(encode(subject)) };
  });
  await holdAgainstConsumers(cases, ['--format-schemas', 'schemas']);
});
