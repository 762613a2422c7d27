// The read side of a schema registry, and messages as its serializers write them.
import { once } from 'node:events';
import { createServer } from 'node:http';
import avsc from 'avsc';
import protobuf from 'protobufjs';
import { afterAll, beforeAll, beforeEach } from 'vitest';

/** An Avro record from `{ field: type }`. A type may be `{ doc, of: type }`. */
export const record = (name, fields) => ({
  type: 'record',
  name,
  fields: Object.entries(fields).map(([name, type]) =>
    type.of ? { name, type: type.of, doc: type.doc } : { name, type },
  ),
});
export const logical = (type, logicalType, more) => ({ type, logicalType, ...more });
export const decimal = (precision, scale) => logical('bytes', 'decimal', { precision, scale });
export const list = (items) => ({ type: 'array', items });
export const choice = (...symbols) => ({ type: 'enum', name: 'Choice', symbols });

/** The bytes of a decimal with this many of its smallest units. */
export function units(count) {
  const bytes = Buffer.alloc(8);
  bytes.writeBigInt64BE(BigInt(count));
  return bytes;
}

export const encodeAvro = (schema, value) => avsc.Type.forSchema(schema).toBuffer(value);

/** An Avro container, as a file or as one message. */
export async function container(schema, values, options) {
  const encoder = new avsc.streams.BlockEncoder(schema, options);
  for (const value of values) encoder.write(value);
  return Buffer.concat(await encoder.end().toArray());
}

/** A .proto whose first message is `Trip`. It imports the well-known types that it names. */
export function proto(fields, more = '') {
  const imports = [fields.includes('.Timestamp') && 'timestamp', /google\S+Value/.test(fields) && 'wrappers'];
  const lines = imports.filter(Boolean).map((name) => `import "google/protobuf/${name}.proto";\n`);
  return `syntax = "proto3";\n${lines.join('')}message Trip { ${fields} }\n${more}`;
}

export function encodeProto(text, value, name = 'Trip') {
  const root = new protobuf.Root();
  for (const file of protobuf.parse(text, root, { keepCase: true }).imports ?? [])
    root.addJSON(protobuf.common.get(file).nested);
  const type = root.resolveAll().lookupType(name);
  return Buffer.from(type.encode(type.fromObject(value)).finish());
}

export const delimited = (...messages) =>
  Buffer.from(messages.reduce((writer, one) => writer.bytes(one), protobuf.Writer.create()).finish());

export function framed(id, ...parts) {
  const head = Buffer.alloc(5);
  head.writeUInt32BE(id, 1);
  return Buffer.concat([head, ...parts]);
}

/** Call once at the top of a test file. Ids are never given out twice, since ClickHouse caches them. */
export function useRegistry() {
  const entries = [];
  const versionsOf = (subject) => entries.filter((entry) => entry.subject === subject);
  const find = (path) => {
    const [, id, wantsVersions] = /^\/schemas\/ids\/(\d+)(\/versions)?$/.exec(path) ?? [];
    const [, subject, version] = /^\/subjects\/(.+)\/versions\/(\d+)$/.exec(path) ?? [];
    const entry = subject ? versionsOf(decodeURIComponent(subject))[version - 1] : entries[id - 1];
    return (
      entry &&
      (wantsVersions ? [{ subject: entry.subject, version: versionsOf(entry.subject).indexOf(entry) + 1 }] : entry.body)
    );
  };
  const server = createServer((request, response) => {
    registry.requests.push(request.url);
    if (registry.intercept(request, response)) return;
    const body = find(request.url);
    response.writeHead(body ? 200 : 404).end(JSON.stringify(body ?? { error_code: 40403 }));
  });
  const registry = {
    url: '',
    requests: [],
    /** Gives true where it has answered the request itself. */
    intercept: (_request, _response) => false,
    register(subject, schema, { schemaType, references } = {}) {
      const body = { schemaType, references, schema: typeof schema === 'string' ? schema : JSON.stringify(schema) };
      const known = entries.findIndex((entry) => entry.subject === subject && entry.body.schema === body.schema);
      return known + 1 || entries.push({ subject, body });
    },
    avro: (subject, schema, value) => framed(registry.register(subject, schema), encodeAvro(schema, value)),
    proto: (subject, text, value) =>
      framed(registry.register(subject, text, { schemaType: 'PROTOBUF' }), Buffer.of(0), encodeProto(text, value)),
  };
  beforeAll(async () => {
    await once(server.listen(0, '127.0.0.1'), 'listening');
    registry.url = `http://127.0.0.1:${server.address().port}`;
  });
  beforeEach(() => {
    registry.requests.length = 0;
    registry.intercept = () => false;
  });
  afterAll(() => {
    server.closeAllConnections();
    server.close();
  });
  return registry;
}

/** Creates `inbox.NAME → inbox.NAME_mv → lake.NAME`, where the Kafka table parses these columns. */
export function typedFlow(
  lab,
  columns,
  settings,
  { name = 'trips', topic = lab.topic, target = columns, select = '*' } = {},
) {
  return lab.sql(
    `CREATE TABLE inbox.${name} (${columns}) ENGINE = Kafka(kafka)
      SETTINGS kafka_topic_list = '${topic}', kafka_group_name = '${topic}', ${settings}`,
    `CREATE TABLE lake.${name} (${target}) ENGINE = MergeTree ORDER BY tuple()`,
    `CREATE MATERIALIZED VIEW inbox.${name}_mv TO lake.${name} AS SELECT ${select} FROM inbox.${name}`,
  );
}
