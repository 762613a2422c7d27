// ClickHouse finds a field by the number that the table's .proto gives its column's name, and believes that .proto
// about its type. So the producer's schema has to be laid over the table's.
import type { Declared, Field, RecordType } from '../declared.js';
import type { TableProto } from './files.js';
import { printField } from './print.js';
import { elementOf } from './wire.js';

/** The types whose bytes mean the same. Whether a value is too large for the other one is left to the engine. */
const ALIKE = [/^(u?int(32|64)|bool|enum)$/, /^sint(32|64)$/, /^(string|bytes)$/];

const encodingOf = (type: Declared): string => (type.kind === 'scalar' ? type.encoding : type.kind);

const isList = ({ kind }: Declared): boolean => kind === 'array' || kind === 'map';

export function nameOfType(type: Declared): string {
  if (type.kind === 'array') return `repeated ${nameOfType(type.items)}`;
  if (type.kind === 'map') return `map<${nameOfType(type.keys)}, ${nameOfType(type.values)}>`;
  return 'name' in type ? type.name : encodingOf(type);
}

function areAlike(sent: Declared, read: Declared): boolean {
  if (isList(sent) && !isList(read)) return false;
  if (sent.kind === 'map' && read.kind === 'map')
    return areAlike(sent.keys, read.keys) && areAlike(sent.values, read.values);
  const [one, other] = [encodingOf(elementOf(sent)), encodingOf(elementOf(read))];
  return one === other || ALIKE.some((pattern) => pattern.test(one) && pattern.test(other));
}

const isNumber = (type: Declared): boolean => type.kind === 'scalar' && /Int|Float/.test(type.type.name);

export const mendProto = ({ files, reload }: TableProto): string =>
  `Have the producer undo the change and use a new number, or change ${files.main} ${reload}.`;

/** Only a column of numbers takes a value that the table's .proto has no name for. */
function enumMisfit(sent: Declared, read: Declared, { reload }: TableProto): Field['misfit'] {
  if (sent.kind !== 'enum' || read.kind !== 'enum') return undefined;
  const lines = [...sent.symbols].flatMap(([number, name]) => (read.symbols.has(number) ? [] : `${name} = ${number};`));
  if (lines.length === 0) return undefined;
  return {
    why: `the table's .proto lacks a value of the enum ${read.name}`,
    fix: `Add "${lines.join(' ')}" to that enum ${reload}. A column of the type Enum needs the member too.`,
  };
}

/** A field to add to a message of the table's .proto. */
export interface Insertion {
  readonly message: RecordType;
  readonly text: string;
}

export interface Alignment {
  /** The producer's types under the table's names, with what goes wrong marked on each field. */
  readonly root: RecordType;
  readonly insertions: ReadonlyMap<NonNullable<Field['addition']>, Insertion>;
  /** The numbers that have another name for the producer, as in `2 (page, path)`. */
  readonly renamed: readonly string[];
}

/** The file that defines a message, and the place just inside its opening brace. */
export function findDefinition({ files }: TableProto, { name }: RecordType): { file: string; at: number } | undefined {
  for (const [file, text] of files.texts) {
    const code = text.replace(/\/\/.*|\/\*[\s\S]*?\*\/|"(?:[^"\\\n]|\\.)*"/g, (skipped) => ' '.repeat(skipped.length));
    const scopes = [/\bpackage\s+([\w.]+)/.exec(code)?.[1]];
    for (const match of code.matchAll(/(?:\bmessage\s+(\w+)\s*)?\{|\}/g)) {
      if (match[0] === '}') scopes.pop();
      else scopes.push(match[1]);
      if (match[1] && scopes.filter(Boolean).join('.') === name) return { file, at: match.index + match[0].length };
    }
  }
  return undefined;
}

export function align(sentRoot: RecordType, table: TableProto): Alignment {
  const { main, texts } = table.files;
  const insertions = new Map<NonNullable<Field['addition']>, Insertion>();
  const renamed: string[] = [];
  const done = new Map<RecordType, Map<RecordType, RecordType>>();
  const misread = (rule: 'value-loss' | 'type-mismatch', why: string) => ({ rule, why, fix: mendProto(table) });

  const alignType = (sent: Declared, read: Declared): Declared => {
    if (sent.kind === 'map' && read.kind === 'map') return { ...sent, values: alignType(sent.values, read.values) };
    if (sent.kind === 'array') return { ...sent, items: alignType(sent.items, elementOf(read)) };
    const inner = elementOf(read);
    return sent.kind === 'record' && inner.kind === 'record' ? alignRecord(sent, inner) : sent;
  };

  const added = (field: Field, message: RecordType): Field => {
    const file = findDefinition(table, message)?.file ?? main;
    const isProto2 = !/syntax\s*=\s*["']proto3|edition\s*=/.test(texts.get(file) ?? '');
    const addition = { place: `${message.name} in ${file}`, text: printField(field, isProto2) };
    insertions.set(addition, { message, text: addition.text });
    return { ...field, addition };
  };

  const alignField = (field: Field, sent: RecordType, read: RecordType): Field => {
    const own = read.fields.find(({ number }) => number === field.number);
    const namesake = read.fields.find(({ name }) => name === field.name);
    if (namesake && namesake !== own) {
      const why = `the producer sends it as number ${field.number}, and ${main} reads number ${namesake.number}`;
      return { ...field, misreading: misread('value-loss', why) };
    }
    if (!own) return added(field, read);
    // The field that had this number has moved, and is marked itself.
    if (!namesake && sent.fields.some(({ name }) => name === own.name)) return field;
    if (areAlike(field.type, own.type)) {
      if (!namesake) renamed.push(`${own.number} (${own.name}, ${field.name})`);
      const misfit = enumMisfit(elementOf(field.type), elementOf(own.type), table);
      return { ...field, name: own.name, type: alignType(field.type, own.type), misfit };
    }
    const why = `the producer sends number ${own.number} as ${nameOfType(field.type)}, and ${main} reads it as ${nameOfType(own.type)}`;
    const rule = isNumber(field.type) && isNumber(own.type) ? 'value-loss' : 'type-mismatch';
    return { ...field, name: own.name, misreading: misread(rule, why) };
  };

  const alignRecord = (sent: RecordType, read: RecordType): RecordType => {
    const pairs = done.get(sent) ?? new Map<RecordType, RecordType>();
    const known = pairs.get(read);
    if (known) return known;
    const fields: Field[] = [];
    const record = { ...sent, fields };
    done.set(sent, pairs.set(read, record));
    for (const field of sent.fields) fields.push(alignField(field, sent, read));
    // A field whose number has gone to one that moved gets that one's values. It has no value of its own.
    for (const own of read.fields) {
      const taker = fields.find(({ number, name }) => number === own.number && name !== own.name);
      if (!taker || fields.some(({ name }) => name === own.name)) continue;
      const why = `the producer has given its number ${own.number} to ${taker.name}`;
      fields.push({ name: own.name, type: { kind: 'null' }, description: '', misreading: misread('value-loss', why) });
    }
    return record;
  };

  return { root: alignRecord(sentRoot, table.schema.root), insertions, renamed };
}
