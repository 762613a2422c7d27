// What a Protobuf table makes of a producer's change, and what `check` has to say of it.
import { encodeProto, framed, proto } from '../../support/registry.js';

const [TIMESTAMP, TEXT] = ['google.protobuf.Timestamp', 'google.protobuf.StringValue'];
const mode = (...symbols) =>
  `enum Mode { ${symbols.map((name, index) => `${name} = ${index};`).join(' ')} } Mode v = 1;`;
const [TWO_MODES, THREE_MODES] = [mode('WALK', 'RIDE'), mode('WALK', 'RIDE', 'FLY')];
const FARE = 'oneof fare { int32 cash = 1; string card = 2; }';
const LOSES = ['value-loss v'];
const MISMATCHES = ['type-mismatch v'];
const BOTH = [...LOSES, 'view-throws v'];

/** The table's .proto has `v` as one type, and the producer sends it as another. */
const retyped = (from, to, value) => [`${from} v = 1;`, [[`${to} v = 1;`, { v: value }]]];
const same = (fields, ...values) => [fields, values.map((value) => [fields, value])];
const bare = (fields, value) => () => encodeProto(proto(fields), value);
const UNFRAMED = 'kafka_schema_registry_skip_bytes = 0';

/**
 * As the Avro cases, with the fields of the table's .proto before the messages. A message is the fields of the
 * producer's .proto and their values, which go in a registry's framing.
 */
export const PROTOBUF_CASES = [
  [
    'a field is added',
    'n Int32',
    'int32 n = 1;',
    [['int32 n = 1; string v = 2;', { n: 1, v: 'x' }]],
    '1',
    ['new-field v'],
  ],
  [
    'a nested field is added',
    '`v.zone` Int32',
    'message Stop { int32 zone = 1; } Stop v = 1;',
    [['message Stop { int32 zone = 1; int32 gate = 2; } Stop v = 1;', { v: { zone: 4, gate: 2 } }]],
    '4',
    ['new-field v.gate'],
  ],
  [
    'a oneof gains a branch',
    'cash Int32, card String',
    FARE,
    [[FARE.replace('}', 'string pass = 3; }'), { pass: 'x' }]],
    '0 ',
    ['new-field pass'],
  ],
  [
    'a field is removed',
    'n Int32, v Int32',
    'int32 n = 1; int32 v = 2;',
    [
      ['int32 n = 1; int32 v = 2;', { n: 1, v: 8 }],
      ['int32 n = 1;', { n: 2 }],
    ],
    '1 8|2 0',
    ['presence-drop v'],
  ],
  [
    'a type that the registry has built in is added',
    'n Int32',
    'int32 n = 1;',
    [
      (registry, subject) => {
        const text = proto('int32 n = 1; google.type.Date v = 2;', 'import "google/type/date.proto";');
        return framed(registry.register(subject, text, { schemaType: 'PROTOBUF' }), Buffer.of(0, 8, 1, 18, 2, 16, 6));
      },
    ],
    '1',
    ['new-field v'],
  ],
  ['a field is renumbered', 'v Nullable(Int32)', 'int32 v = 1;', [['int32 v = 2;', { v: 8 }]], 'NULL', LOSES],
  ['a field is renamed', 'v Int32', 'int32 v = 1;', [['int32 seats = 1;', { seats: 8 }]], '8', []],
  [
    "the table's .proto follows a rename, and its column does not",
    'n Int32, v Int32',
    ...same('int32 n = 1; int32 seats = 2;', { n: 1, seats: 8 }),
    '1 0',
    ['new-field seats', 'vanished-field v'],
  ],
  [
    'a number goes to another field of its type',
    'n Int32, v Int32',
    'int32 n = 1; int32 v = 2;',
    [['int32 n = 2;', { n: 8 }]],
    '0 8',
    ['value-loss n', 'value-loss v'],
  ],
  ['a number is reused for a string', 'v Int32', ...retyped('int32', 'string', 'xyz'), '122', MISMATCHES],
  [
    'a number is reused for an int',
    'v String',
    ...retyped('string', 'int32', 61),
    444,
    [...MISMATCHES, 'view-throws v'],
  ],
  ['a float becomes a double', 'v Float32', ...retyped('float', 'double', 8.3), /^(?!8\.3$)./, LOSES],
  ['an int64 becomes a double', 'v Int64', ...retyped('int64', 'double', 8.3), '64', LOSES],
  ['an int32 becomes a sint32', 'v Int32', ...retyped('int32', 'sint32', 7), '14', LOSES],
  ['an int32 becomes an int64', 'v Int32', ...retyped('int32', 'int64', 4e9), 436, BOTH],
  [
    'the same in a map',
    'v Map(String, Int32)',
    ...retyped('map<string, int32>', 'map<string, int64>', { toll: 4e9 }),
    436,
    ['value-loss v.*', 'view-throws v'],
  ],
  ['the same in Int64', 'v Int64', ...retyped('int32', 'int64', 4e9), '4000000000', []],
  [
    'an int64 becomes a Timestamp',
    'v Int64',
    ...retyped('int64', TIMESTAMP, { seconds: 1_750_000_000, nanos: 250 }),
    '250',
    MISMATCHES,
  ],
  ['a string becomes a wrapper', 'v String', ...retyped('string', TEXT, { value: 'xyz' }), /^.+xyz$/s, MISMATCHES],
  ['a number becomes a list', 'v Int32', ...retyped('int32', 'repeated int32', [4, 5, 6]), '6', MISMATCHES],
  ['a string becomes a list', 'v String', ...retyped('string', 'repeated string', ['x', 'y']), '', MISMATCHES],
  [
    'a new value of an enum in an Enum',
    "v Enum8('WALK' = 0, 'RIDE' = 1)",
    TWO_MODES,
    [[THREE_MODES, { v: 'FLY' }]],
    436,
    BOTH,
  ],
  ['the same in a String', 'v String', TWO_MODES, [[THREE_MODES, { v: 'FLY' }]], 436, BOTH],
  ['the same in Int32', 'v Int32', TWO_MODES, [[THREE_MODES, { v: 'FLY' }]], '2', []],
  [
    'a column has no field of its name',
    'rider_id Int32, FARE Int32',
    ...same('int32 riderId = 1; int32 fare = 2;', { riderId: 8, fare: 3 }),
    '0 3',
    ['possible-rename rider_id'],
  ],
  [
    'a plain 0 in a Nullable column',
    'n Int32, v Nullable(Int32)',
    ...same('int32 n = 1; int32 v = 2;', { n: 1 }),
    '1 NULL',
    LOSES,
  ],
  [
    'an optional 0 in a Nullable column',
    'n Int32, v Nullable(Int32)',
    ...same('int32 n = 1; optional int32 v = 2;', { n: 1, v: 0 }, { n: 2 }),
    '1 0|2 NULL',
    [],
  ],
  ['a word in Int64', 'v Int64', ...same('string v = 1;', { v: 'none' }), '0', MISMATCHES],
  ['digits in Int64', 'v Int64', ...same('string v = 1;', { v: '61' }), '61', []],
  ['a fraction in Int64', 'v Int64', ...same('double v = 1;', { v: 8.75 }), '8', LOSES],
  ['a double in Float32', 'v Float32', ...same('double v = 1;', { v: 7654321.123 }), '7654321', LOSES],
  ['a double in a Decimal', 'v Decimal(10, 2)', ...same('double v = 1;', { v: 8.125 }), '8.12', LOSES],
  [
    'milliseconds in DateTime64',
    "v DateTime64(3, 'UTC')",
    ...same('int64 v = 1;', { v: 1_750_000_000_250 }),
    /^9999/,
    LOSES,
  ],
  ['milliseconds in DateTime', "v DateTime('UTC')", ...same('int64 v = 1;', { v: 1_750_000_000_250 }), 436, BOTH],
  [
    'a Timestamp in DateTime64',
    "v DateTime64(3, 'UTC')",
    ...same(`${TIMESTAMP} v = 1;`, { v: { seconds: 1_750_000_000 } }),
    570,
    BOTH,
  ],
  [
    'a Timestamp in two columns and in a Tuple',
    '`v.seconds` Int64, `v.nanos` Int32, w Tuple(seconds Int64, nanos Int32)',
    ...same(`${TIMESTAMP} v = 1; ${TIMESTAMP} w = 2;`, { v: { seconds: 5, nanos: 6 }, w: { seconds: 7 } }),
    '5 6 (7,0)',
    [],
  ],
  ['a wrapper', 'v Nullable(String)', ...same(`${TEXT} v = 1;`, { v: { value: 'xyz' } }), 570, BOTH],
  [
    'a wrapper that is flattened',
    'v Nullable(String)',
    ...same(`${TEXT} v = 1;`, { v: { value: 'xyz' } }),
    'xyz',
    [],
    'input_format_protobuf_flatten_google_wrappers = 1',
  ],
  [
    'a oneof, with a column for its branch',
    "cash Int32, card String, fare Enum8('none' = 0, 'cash' = 1, 'card' = 2)",
    ...same(FARE, { card: 'visa' }),
    '0 visa card',
    [],
    'input_format_protobuf_oneof_presence = 1',
  ],
  [
    'a message of no bytes',
    'v Int32',
    'int32 v = 1;',
    [bare('int32 v = 1;', {}), bare('int32 v = 1;', { v: 8 })],
    '8',
    ['malformed-message'],
    UNFRAMED,
  ],
  [
    "a registry's framing that is not skipped",
    'v Int32',
    ...same('int32 v = 1;', { v: 8 }),
    444,
    ['malformed-message', 'no-messages'],
    UNFRAMED,
  ],
  [
    "the framing of a file's second message",
    'v Int32',
    'int32 v = 1;',
    [
      (registry, subject) => {
        const text = proto('string s = 1;', 'message Leg { int32 v = 1; }');
        return framed(
          registry.register(subject, text, { schemaType: 'PROTOBUF' }),
          Buffer.of(2, 2),
          encodeProto(text, { v: 8 }, 'Leg'),
        );
      },
    ],
    true,
    ['malformed-message', 'no-messages'],
  ],
  [
    'a short message with no framing',
    'v Int32',
    'int32 v = 1;',
    [bare('int32 v = 1;', { v: 7 }), ['int32 v = 1;', { v: 8 }]],
    '8',
    ['malformed-message'],
  ],
  [
    'a corrupt message, although broken messages are skipped',
    'v String',
    'string v = 1;',
    [() => Buffer.of(10, 90, 1), bare('string v = 1;', { v: 'x' })],
    true,
    ['malformed-message'],
    `${UNFRAMED}, kafka_skip_broken_messages = 10`,
  ],
  [
    'with no framing, a field is added',
    'n Int32',
    'int32 n = 1;',
    [bare('int32 n = 1; string v = 9;', { n: 1, v: 'x' })],
    '1',
    ['new-field #9'],
    UNFRAMED,
  ],
  [
    'with no framing, a float becomes a double',
    'v Float32',
    'float v = 1;',
    [bare('double v = 1;', { v: 8.3 })],
    /^(?!8\.3$)./,
    MISMATCHES,
    UNFRAMED,
  ],
  [
    'with no framing, a string becomes a list',
    'v String',
    'string v = 1;',
    [bare('repeated string v = 1;', { v: ['x', 'y'] })],
    '',
    MISMATCHES,
    UNFRAMED,
  ],
  [
    'every type in the column that holds it',
    'a Bool, b Float32, c UInt64, d Int64, e String, f Array(Int32), g Map(Int32, String), home_city String, `legs.km` Array(Float64), `legs.by` Array(String), h Array(Tuple(km Float64, by String)), i UUID',
    ...same(
      'message Leg { double km = 1; string by = 2; } message Place { string city = 1; } bool a = 1; float b = 2; fixed64 c = 3; sint64 d = 4; bytes e = 5; repeated int32 f = 6; map<int32, string> g = 7; Place home = 8; repeated Leg legs = 9; repeated Leg h = 10; string i = 11;',
      {
        a: true,
        b: 0.3,
        c: '18446744073709551615',
        d: '-9223372036854775808',
        e: Buffer.of(255, 0, 200),
        f: [-1, 0],
        g: { 9: 'x', 2: '' },
        home: { city: 'Porto' },
        legs: [{ km: 1.5 }, { by: 'tram' }],
        h: [{ km: 2 }],
        i: '7d444840-9dc0-11d1-b245-5ffdce74fad2',
      },
    ),
    /^true 0.3 18446744073709551615 -9223372036854775808 .* Porto \[1.5,0\]/s,
    [],
  ],
];
