// Writes fields as .proto text.
import { type Declared, type Field, lastName } from '../declared.js';

/**
 * A field, with the types that it uses defined beside it, so that it needs no import. Where `isProto2`, every single
 * field has to say `optional`.
 */
export function printField(field: Field, isProto2: boolean): string {
  const names = new Map<Declared, string>();
  const definitions: string[] = [];
  const nameOf = (type: Declared): string => {
    if (type.kind === 'scalar') return type.encoding;
    if (type.kind === 'array') return `repeated ${nameOf(type.items)}`;
    if (type.kind === 'map') return `map<${nameOf(type.keys)}, ${nameOf(type.values)}>`;
    if (type.kind !== 'record' && type.kind !== 'enum') return '';
    const known = names.get(type);
    if (known) return known;
    // The field's number keeps the name apart from those that the message or another added field defines.
    const name = `${lastName(type.name)}_${field.number}${names.size > 0 ? `_${names.size}` : ''}`;
    const symbols = type.kind === 'enum' && [...type.symbols].map(([number, symbol]) => `${symbol} = ${number};`);
    // The symbols of an enum belong to the scope around it, so it gets one of its own.
    names.set(type, symbols ? `${name}.Value` : name);
    const body = type.kind === 'record' ? type.fields.map(lineOf) : ['enum Value {', ...(symbols || []), '}'];
    definitions.push(`message ${name} { ${body.join(' ')} }`);
    return names.get(type) ?? '';
  };
  const lineOf = ({ name, type, number, implied }: Field): string => {
    const isSingle = type.kind !== 'array' && type.kind !== 'map';
    const isOptional = isSingle && (isProto2 || (implied === undefined && type.kind !== 'record'));
    return `${isOptional ? 'optional ' : ''}${nameOf(type)} ${name} = ${number};`;
  };
  const line = lineOf(field);
  return [line, ...definitions].join(' ');
}
