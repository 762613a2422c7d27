import avsc from 'avsc';
import { DriftError, messageOf } from '../../../model/error.js';
import { type ScalarType, scalar } from '../../../sql/types.js';
import { type Declared, type Field, plain, requireBounded, requireSmall, type Schema } from '../declared.js';
import { readDatum, writeDatum } from './datum.js';

/** What avsc does not keep of a type's definition. */
interface Attributes {
  readonly logicalType?: string;
  readonly 'connect.name'?: string;
  readonly precision?: number;
  readonly scale?: number;
  readonly fields?: readonly { readonly doc?: unknown }[];
}

const PRIMITIVES: Readonly<Record<string, string>> = {
  boolean: 'Bool',
  int: 'Int32',
  long: 'Int64',
  float: 'Float32',
  double: 'Float64',
  string: 'String',
  bytes: 'String',
};

const TIME_DIGITS: Readonly<Record<string, string>> = { millis: '3', micros: '6', nanos: '9' };
/** Debezium gives its times no logical type, only these names. */
const DEBEZIUM_TIMES: ReadonlyMap<string | undefined, string> = new Map([
  ['io.debezium.time.Date', 'date'],
  ['io.debezium.time.Timestamp', 'timestamp-millis'],
  ['io.debezium.time.MicroTimestamp', 'timestamp-micros'],
  ['io.debezium.time.NanoTimestamp', 'timestamp-nanos'],
]);
const MOST_DIGITS = 76;
const UUID_BYTES = 16;
const LONGEST_FIXED = 1024 * 1024;
const LONGEST_PROBLEM = 200;

/** The specification has a reader pass over a logical type that is unknown, or on the wrong type. */
function logicalTypeOf(encoding: string, size: number | undefined, attributes: Attributes): ScalarType | undefined {
  const { logicalType = '', precision = 0, scale = 0 } = attributes;
  const digits = TIME_DIGITS[/^(?:local-)?timestamp-(\w+)$/.exec(logicalType)?.[1] ?? ''];
  if (digits && encoding === 'long') return scalar('DateTime64', digits, "'UTC'");
  if (logicalType === 'date' && encoding === 'int') return scalar('Date32');
  if (logicalType === 'uuid' && (encoding === 'string' || size === UUID_BYTES)) return scalar('UUID');
  if (logicalType !== 'decimal' || !/^(bytes|fixed)$/.test(encoding) || !(precision > 0 && scale <= precision))
    return undefined;
  if (precision > MOST_DIGITS) throw new DriftError(`it has a decimal of more than ${MOST_DIGITS} digits`);
  return scalar('Decimal', `${precision}`, `${scale}`);
}

/** Has avsc check the definitions and resolve their names. The last is the one that is wanted. */
function parseTypes(texts: readonly string[], attributes: Map<avsc.Type, Attributes>): avsc.Type | undefined {
  const seen = new WeakSet<object>();
  const typeHook: avsc.ForSchemaOptions['typeHook'] = (schema, options) => {
    if (typeof schema !== 'object' || Array.isArray(schema) || seen.has(schema)) return undefined;
    const own = schema as Attributes;
    // Defaults play no part in reading, and registries take some that avsc refuses.
    const fields = Array.isArray(own.fields) && own.fields.map((field) => ({ ...field, default: undefined }));
    const copy = { ...own, ...(fields && { fields }), default: undefined };
    seen.add(copy);
    const type = avsc.Type.forSchema(copy as unknown as avsc.Schema, options);
    attributes.set(type, own);
    return type;
  };
  const options = { typeHook, registry: Object.create(null), wrapUnions: true, omitRecordMethods: true };
  return texts.map((text) => avsc.Type.forSchema(JSON.parse(text), options)).at(-1);
}

function declare(root: avsc.Type, attributes: ReadonlyMap<avsc.Type, Attributes>): Declared {
  const records = new Map<avsc.Type, Declared>();
  const visit = (type: avsc.Type): Declared => {
    const { types } = avsc;
    const own = attributes.get(type) ?? {};
    const name = type.name ?? '';
    if (type instanceof types.RecordType) {
      const known = records.get(type);
      if (known) return known;
      const fields: Field[] = [];
      const record = { kind: 'record', name, fields } as const;
      records.set(type, record);
      for (const [index, field] of type.fields.entries()) {
        const doc = own.fields?.[index]?.doc;
        fields.push({ name: field.name, type: visit(field.type), description: typeof doc === 'string' ? doc : '' });
      }
      return record;
    }
    if (type instanceof types.WrappedUnionType)
      return { kind: 'union', branches: type.types.map((one) => ({ name: one.branchName ?? '', type: visit(one) })) };
    if (type instanceof types.ArrayType) return { kind: 'array', items: visit(type.itemsType) };
    if (type instanceof types.MapType)
      return { kind: 'map', keys: plain('string', 'String'), values: visit(type.valuesType) };
    if (type instanceof types.EnumType) return { kind: 'enum', name, symbols: new Map(type.symbols.entries()) };
    const encoding = type.typeName;
    if (encoding === 'null') return { kind: 'null' };
    const size = type instanceof types.FixedType ? type.size : undefined;
    if (size && size > LONGEST_FIXED) throw new DriftError('it has a fixed of more than 1 MiB');
    const bare = size ? scalar('FixedString', `${size}`) : scalar(PRIMITIVES[encoding] ?? 'String');
    const counts = logicalTypeOf(encoding, size, { logicalType: DEBEZIUM_TIMES.get(own['connect.name']) });
    return { kind: 'scalar', encoding, size, counts, type: logicalTypeOf(encoding, size, own) ?? bare };
  };
  return visit(root);
}

/** `references` define the names that `text` uses, each after those that it uses itself. */
export function parseAvro(text: string, references: readonly string[], identity: Pick<Schema, 'id' | 'label'>): Schema {
  requireSmall(text);
  const attributes = new Map<avsc.Type, Attributes>();
  let root: Declared;
  try {
    root = declare(parseTypes([...references, text], attributes) as avsc.Type, attributes);
  } catch (error) {
    if (error instanceof DriftError) throw error;
    const problem = error instanceof RangeError ? 'it is nested too deeply' : messageOf(error);
    throw new DriftError(`it is no valid Avro schema: ${problem.slice(0, LONGEST_PROBLEM)}`);
  }
  requireBounded(root);
  return {
    ...identity,
    format: 'Avro',
    root,
    text,
    hasReferences: references.length > 0,
    read: (bytes) => readDatum(root, bytes),
    write: (value) => writeDatum(root, value),
  };
}
