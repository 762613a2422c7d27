// The files that a server, a registry or a compiler has built in. The embedded engine has none of them.
import { readFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import protobuf from 'protobufjs';

interface Definition {
  readonly values?: Readonly<Record<string, number>>;
  readonly oneofs?: Readonly<Record<string, { readonly oneof: readonly string[] }>>;
  readonly fields?: Readonly<
    Record<string, { type: string; id: number; rule?: string; keyType?: string; protoName?: string }>
  >;
}

function printDefinition(name: string, { values, fields = {}, oneofs = {} }: Definition): string {
  if (values)
    return `enum ${name} { ${Object.entries(values)
      .map((pair) => `${pair.join(' = ')};`)
      .join(' ')} }`;
  const lines = Object.entries(fields).map(([key, { type, id, rule = '', keyType, protoName = key }]) => {
    return `${keyType ? `map<${keyType}, ${type}>` : `${rule} ${type}`} ${protoName} = ${id};`;
  });
  // The only one of these messages that has a oneof has no other field.
  const [oneof] = Object.keys(oneofs);
  return `message ${name} { ${oneof ? `oneof ${oneof} { ${lines.join(' ')} }` : lines.join(' ')} }`;
}

/** Confluent's serializers import this for the options that carry a field's tags. */
const CONFLUENT_META = `syntax = "proto3"; package confluent; import "google/protobuf/descriptor.proto";
message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
${['File', 'Message', 'Field', 'Enum', 'EnumValue']
  .map((of) => `extend google.protobuf.${of}Options { Meta ${of.replace(/\B(?=V)/, '_').toLowerCase()}_meta = 1088; }`)
  .join('\n')}`;

/** Kafka Connect's converter uses these for decimals and times. A registry knows them, and lists no reference to them. */
const REGISTRY_TYPES: Readonly<Record<string, string>> = {
  'confluent/type/decimal.proto': 'Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }',
  'google/type/date.proto': 'Date { int32 year = 1; int32 month = 2; int32 day = 3; }',
  'google/type/timeofday.proto':
    'TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }',
  'google/type/money.proto': 'Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }',
  'google/type/latlng.proto': 'LatLng { double latitude = 1; double longitude = 2; }',
};

/** protobufjs has the commonest as descriptions, and the others as files. */
export async function wellKnownFile(name: string): Promise<string | undefined> {
  if (name === 'confluent/meta.proto') return CONFLUENT_META;
  if (Object.hasOwn(REGISTRY_TYPES, name))
    return `syntax = "proto3"; package ${dirname(name).replace('/', '.')}; message ${REGISTRY_TYPES[name]}`;
  if (!/^google\/(protobuf|api)\/\w+\.proto$/.test(name)) return undefined;
  const described = protobuf.common.get(name);
  if (!described) {
    const folder = dirname(createRequire(import.meta.url).resolve('protobufjs'));
    return readFile(join(folder, name), 'utf8').catch(() => undefined);
  }
  type Nested = { nested: Record<string, Nested & Definition> };
  const definitions = (described as Nested).nested.google?.nested.protobuf?.nested ?? {};
  const lines = Object.entries(definitions).map(([type, definition]) => printDefinition(type, definition));
  return ['syntax = "proto3";', 'package google.protobuf;', ...lines].join('\n');
}
