// What an AvroConfluent table makes of a producer's change, and what `check` has to say of it.
import { choice, decimal, encodeAvro, framed, list, logical, record, units } from '../../support/registry.js';

const [MILLIS, MICROS] = [logical('long', 'timestamp-millis'), logical('long', 'timestamp-micros')];
const [DATE, UUID] = [logical('int', 'date'), logical('string', 'uuid')];
/** 2025-06-15 15:06:40.250 in UTC, and that day. */
const [AT, DAY] = [1_750_000_000_250, 20_254];
const AN_ID = '7d444840-9dc0-11d1-b245-5ffdce74fad2';
const LENIENT = 'input_format_avro_allow_missing_fields = 1';

const stop = (fields) => record('Stop', fields);
const [PLACE, PLACE_VALUE] = [
  { city: 'string', zone: 'int' },
  { city: 'Porto', zone: 4 },
];
const TUPLE = 'Tuple(city String, zone Int32)';
const [DOTTED, NESTED] = ['`v.city` String, `v.zone` Int32', '`v.city` Array(String), `v.zone` Array(Int32)'];

/** One message whose only field is `v`. */
const one = (type, value) => [[{ v: type }, { v: value }]];
const STALLS = ['view-throws v'];
const LOSES = ['value-loss v'];
/** A column that the parser refuses has no value either. */
const BOTH = [...LOSES, ...STALLS];
const MISMATCHES = ['type-mismatch v', ...STALLS];

const [BEFORE, AFTER] = [
  [
    { n: 'int', v: 'int' },
    { n: 1, v: 8 },
  ],
  [{ n: 'int' }, { n: 2 }],
];

/**
 * Each case is its name, the columns, the messages, what the consumer does, the findings and more Kafka settings. A
 * message is a record's fields and values, or a function of the registry and the subject. The consumer stores rows,
 * given as text, or stalls with an error's code.
 */
export const AVRO_CASES = [
  ['a field is added', 'n Int32', [BEFORE], '1', ['new-field v'], 'input_format_skip_unknown_fields = 0'],
  ['a field is removed', 'n Int32, v Nullable(Int32)', [AFTER], 8, STALLS],
  [
    'a field is renamed, with an alias',
    'v Int32',
    [
      (registry, subject) =>
        registry.avro(
          subject,
          { type: 'record', name: 'Trip', fields: [{ name: 'seats', type: 'int', aliases: ['v'] }] },
          { seats: 3 },
        ),
    ],
    8,
    ['new-field seats', ...STALLS],
  ],
  ['a field changes its case', 'v Int32', [[{ V: 'int' }, { V: 3 }]], 8, ['possible-rename v', ...STALLS]],
  [
    'a field is removed, where that is allowed',
    'n Int32, v Nullable(Int32)',
    [BEFORE, AFTER],
    '1 8|2 NULL',
    ['presence-drop v'],
    LENIENT,
  ],
  [
    'a field is renamed, where that is allowed',
    'n Int32, v Int32',
    [
      BEFORE,
      [
        { n: 'int', seats: 'int' },
        { n: 2, seats: 3 },
      ],
    ],
    '1 8|2 0',
    ['new-field seats', 'presence-drop v'],
    LENIENT,
  ],
  [
    'a field is in no version, where that is allowed',
    'n Int32, v DateTime',
    [AFTER],
    '2 1970-01-01 00:00:00',
    ['vanished-field v'],
    LENIENT,
  ],
  [
    'an older version lacks a field, where that is allowed',
    'n Int32, v Int32',
    [AFTER, BEFORE],
    '1 8|2 0',
    [],
    LENIENT,
  ],
  ['a long outgrows Int32', 'v Int32', one('long', 4e9), '-294967296', LOSES],
  ['an int outgrows UInt8', 'v UInt8', one('int', 700), '188', LOSES],
  ['a negative long in UInt64', 'v UInt64', one('long', -2), '18446744073709551614', LOSES],
  ['a double in Float32', 'v Float32', one('double', 7654321.123), '7654321', LOSES],
  ['a fraction in Int64', 'v Int64', one('double', 8.75), '8', LOSES],
  ['a double beyond Float32', 'v Float32', one('double', 1e200), 321, BOTH],
  ['a double beyond Int64', 'v Int64', one('double', 1e25), 321, BOTH],
  ['a double in a Decimal', 'v Decimal(10, 2)', one('double', 8.75), '0.08', LOSES],
  ['a long in a Decimal', 'v Decimal(10, 2)', one('long', 8), '0.08', LOSES],
  ['a string for a number', 'v Int32', one('string', 'many'), 44, MISMATCHES],
  ['a number for a string', 'v String', one('int', 3), 44, MISMATCHES],
  ['a string for a time', 'v DateTime', one('string', '2025-06-15 15:06:40'), 44, BOTH],
  ['a string for an Enum', "v Enum8('walk' = 1)", one('string', 'walk'), 44, STALLS],
  ['a null in Int32', 'v Int32', one(['null', 'int'], null), '0', ['info missing-as-default v']],
  [
    'a null in Int32, where that is not allowed',
    'v Int32',
    one(['null', 'int'], null),
    36,
    STALLS,
    'input_format_null_as_default = 0',
  ],
  [
    "a null in Int32, under Avro's own setting",
    'v Int32',
    one(['null', 'int'], null),
    '0',
    ['info missing-as-default v'],
    'input_format_avro_null_as_default = 0',
  ],
  ['a union of two types in one', 'v Nullable(Int64)', one(['null', 'long', 'string'], 5), 44, BOTH],
  ['a union in a Variant', 'v Variant(Int64, String)', one(['null', 'long', 'string'], 'x'), 'x', []],
  [
    'a union outgrows its Variant',
    'v Variant(Int64, String)',
    one(['null', 'long', 'string', 'boolean'], true),
    44,
    STALLS,
  ],
  [
    'a union outgrows its columns',
    '`v.long` Nullable(Int64), `v.string` Nullable(String)',
    [...one(['long', 'string'], 5), ...one(['long', 'string', 'boolean'], true)],
    '5 NULL|NULL NULL',
    ['new-field v.boolean'],
  ],
  ['an enum gains a symbol that is not sent', "v Enum8('walk' = 1)", one(choice('walk', 'ride'), 'walk'), 691, STALLS],
  ['an enum in a String', 'v String', one(choice('walk', 'ride'), 'ride'), 'ride', []],
  ['an enum is reordered', "v Enum8('walk' = 1, 'ride' = 2)", one(choice('ride', 'walk'), 'ride'), 'ride', []],
  ['microseconds in a column of milliseconds', "v DateTime64(3, 'UTC')", one(MICROS, AT * 1000), /^9999/, LOSES],
  ['milliseconds in a column of microseconds', "v DateTime64(6, 'UTC')", one(MILLIS, AT), /^1970-01-21/, LOSES],
  ['ticks in Int64 change their unit', 'v Int64', [...one(MILLIS, 5), ...one(MICROS, 5000)], '5|5000', LOSES],
  ['milliseconds in DateTime', "v DateTime('UTC')", one(MILLIS, AT), /^(?!2025-06)\d/, LOSES],
  ['a plain day number in DateTime', "v DateTime('UTC')", one('int', DAY), /^1970-01-01/, LOSES],
  ['milliseconds in Date', 'v Date', one(MILLIS, AT), /^(?!2025-06)\d/, LOSES],
  ['a date before 1970 in Date', 'v Date', one(DATE, -5000), /^21/, LOSES],
  ['a date in DateTime', "v DateTime('UTC')", one(DATE, DAY), /^1970-01-01/, LOSES],
  ['a decimal of another scale', 'v Decimal(18, 4)', one(decimal(18, 2), units(875)), 36, BOTH],
  ['a decimal in a wider column', 'v Decimal(18, 2)', one(decimal(10, 2), units(875)), 36, BOTH],
  ['a decimal in a String', 'v String', one(decimal(18, 2), Buffer.from('AB')), 'AB', LOSES],
  ['a decimal in Float64', 'v Float64', one(decimal(18, 2), units(875)), 44, BOTH],
  ['a uuid', 'v UUID', one(UUID, AN_ID), AN_ID, []],
  ['a string that is no uuid', 'v UUID', one('string', 'unknown'), 376, MISMATCHES],
  [
    "a tuple's record gains a field",
    `v ${TUPLE}`,
    one(stop({ ...PLACE, gate: 'int' }), { ...PLACE_VALUE, gate: 2 }),
    117,
    ['new-field v.gate', ...STALLS],
    LENIENT,
  ],
  [
    "a listed tuple's record loses a field",
    `v Array(${TUPLE})`,
    one(list(stop({ city: 'string' })), [{ city: 'Porto' }]),
    117,
    STALLS,
  ],
  [
    "a tuple's record renames a field",
    `v ${TUPLE}`,
    one(stop({ city: 'string', area: 'int' }), { city: 'Porto', area: 4 }),
    10,
    ['new-field v.area', ...STALLS],
  ],
  [
    "a tuple's record is reordered",
    `v ${TUPLE}`,
    one(stop({ zone: 'int', city: 'string' }), PLACE_VALUE),
    "('Porto',4)",
    [],
  ],
  [
    'a record under dotted columns gains a field',
    DOTTED,
    one(stop({ ...PLACE, gate: 'int' }), { ...PLACE_VALUE, gate: 2 }),
    'Porto 4',
    ['new-field v.gate'],
  ],
  [
    'a record under dotted columns becomes nullable',
    '`v.zone` Int32',
    one(['null', stop({ zone: 'int' })], { zone: 4 }),
    8,
    ['value-loss v.zone', 'view-throws v.zone'],
  ],
  [
    'the same, where missing fields are allowed',
    '`v.zone` Int32',
    one(['null', stop({ zone: 'int' })], { zone: 4 }),
    '0',
    ['value-loss v.zone'],
    LENIENT,
  ],
  [
    'the same, with the branch in the name',
    '`v.Stop.zone` Int32',
    one(['null', stop({ zone: 'int' })], { zone: 4 }),
    '4',
    [],
  ],
  [
    'a null record in a Tuple',
    `v ${TUPLE}`,
    one(['null', stop(PLACE)], null),
    "('',0)",
    ['info missing-as-default v.zone'],
  ],
  ['a list of records in Nested columns', NESTED, one(list(stop(PLACE)), [PLACE_VALUE]), "['Porto'] [4]", []],
  [
    'a Nested record gains a last field',
    NESTED,
    one(list(stop({ ...PLACE, gate: 'int' })), [{ ...PLACE_VALUE, gate: 2 }]),
    '[] []',
    ['new-field v.gate', 'value-loss v.city[]', 'value-loss v.zone[]'],
  ],
  [
    'a Nested record gains a first field',
    NESTED,
    one(list(stop({ gate: 'int', ...PLACE })), [{ ...PLACE_VALUE, gate: 2 }]),
    8,
    ['new-field v.gate', 'view-throws v.city', 'view-throws v.zone'],
  ],
  [
    'the same, where missing fields are allowed too',
    NESTED,
    one(list(stop({ gate: 'int', ...PLACE })), [{ ...PLACE_VALUE, gate: 2 }]),
    '[] []',
    ['new-field v.gate', 'value-loss v.city[]', 'value-loss v.zone[]'],
    LENIENT,
  ],
  [
    "a record's two lists differ in length, which a Nested target refuses",
    NESTED,
    one(stop({ city: list('string'), zone: list('int') }), { city: ['Porto'], zone: [] }),
    190,
    ['view-throws v.zone'],
  ],
  ['wider items', 'v Array(Int32)', one(list('long'), [1, 4e9]), '[1,-294967296]', ['value-loss v[]']],
  [
    'wider values of a map',
    'v Map(String, Int32)',
    one({ type: 'map', values: 'long' }, { toll: 4e9 }),
    "{'toll':-294967296}",
    ['value-loss v.*'],
  ],
  ['a record in JSON', 'v JSON', one(stop(PLACE), PLACE_VALUE), 44, BOTH],
  ['a record in a String', 'v String', one(stop(PLACE), PLACE_VALUE), 44, MISMATCHES],
  [
    'a schema with references',
    `v ${TUPLE}`,
    [
      (registry, subject) => {
        registry.register(`${subject}-stop`, stop(PLACE));
        const references = [{ name: 'Stop', subject: `${subject}-stop`, version: 1 }];
        return framed(
          registry.register(subject, record('Trip', { v: 'Stop' }), { references }),
          encodeAvro(stop(PLACE), PLACE_VALUE),
        );
      },
    ],
    117,
    ['view-throws'],
  ],
  [
    'a default of another type than its field',
    'v Int32',
    [
      (registry, subject) => {
        const schema = { ...record('Trip', {}), fields: [{ name: 'v', type: 'int', default: null }] };
        return framed(registry.register(subject, schema), Buffer.of(2));
      },
    ],
    true,
    ['view-throws'],
  ],
  [
    'a union at the top',
    'zone Int32',
    [(registry, subject) => registry.avro(subject, ['null', stop(PLACE)], PLACE_VALUE)],
    53,
    ['view-throws'],
  ],
  [
    'an unknown id, although broken messages are skipped',
    'n Int32, v Int32',
    [() => framed(99_999, Buffer.of(2, 2)), BEFORE],
    true,
    ['malformed-message'],
    'kafka_skip_broken_messages = 10',
  ],
  [
    'a missing field, although broken messages are skipped',
    'n Int32, v Int32',
    [AFTER],
    8,
    STALLS,
    'kafka_skip_broken_messages = 10',
  ],
  ['no magic byte', 'n Int32, v Int32', [() => Buffer.from('{"n":1,"v":2}'), BEFORE], true, ['malformed-message']],
  ['a tombstone', 'n Int32, v Int32', [() => null, BEFORE], '1 8', []],
  [
    'a missing field in the error mode stream',
    'n Int32, v Int32',
    [AFTER],
    '0 0',
    ['malformed-message v'],
    "kafka_handle_error_mode = 'stream'",
  ],
  [
    'every type in the column that holds it',
    `a Bool, b Float32, c Float64, d Int64, e DateTime64(6, 'UTC'), f Date32, g Decimal(18, 2), h String, i FixedString(3), j Int64, k Array(String), l Map(String, Nullable(Float64)), m LowCardinality(Nullable(String))`,
    [
      [
        {
          a: 'boolean',
          b: 'float',
          c: 'double',
          d: 'long',
          e: MICROS,
          f: DATE,
          g: decimal(18, 2),
          h: 'bytes',
          i: { type: 'fixed', name: 'Code', size: 3 },
          j: MILLIS,
          k: list('bytes'),
          l: { type: 'map', values: ['null', 'double'] },
          m: ['null', 'string'],
        },
        {
          a: true,
          b: 0.3,
          c: 1e20,
          d: -(2 ** 52 - 1),
          e: -86_400_000_001,
          f: -5000,
          g: units(-999_999_999_999_999_999n),
          h: Buffer.of(255, 254, 34, 0, 200),
          i: Buffer.of(200, 0, 0),
          j: AT,
          k: [Buffer.of(128, 129)],
          l: { 7: Number.NaN, b: null },
          m: 'Ñandú\n',
        },
      ],
    ],
    /true 0.3 100000000000000000000 /,
    [],
  ],
];
