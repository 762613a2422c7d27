import type { Form, Shape } from '../../model/shape.js';
import type { Column } from '../../model/table.js';
import { tokenize } from '../../sql/tokens.js';
import { familyOf, parseType, type SqlType } from '../../sql/types.js';

const PARSEABLE: Readonly<Record<string, string>> = {
  Date: '2024-01-02',
  Date32: '2024-01-02',
  DateTime: '2024-01-02 03:04:05',
  DateTime64: '2024-01-02 03:04:05',
  UUID: '00000000-0000-4000-8000-000000000001',
  IPv4: '192.0.2.1',
  IPv6: '2001:db8::1',
};

/** A text that this type takes, where it does not take any. */
export function parseableAs(type: SqlType | undefined): string | undefined {
  if (type?.kind !== 'scalar') return undefined;
  return familyOf(type) === 'enum' ? tokenize(type.args[0] ?? '')[0]?.value : PARSEABLE[type.name];
}

/** A typed Kafka table rejects a whole row for one value, so its open strings are given values that it takes. */
export function fittedTo(root: Shape, columns: readonly Column[]): Shape {
  const fit = (key: string, shape: Shape): Shape => {
    const column = columns.find(({ name }) => name === key);
    const value = parseableAs(column && parseType(column.type));
    const fitForm = (form: Form): Form =>
      value !== undefined && form.kind === 'string' && form.isOpen
        ? { ...form, values: [JSON.stringify(value)] }
        : form;
    return { ...shape, forms: shape.forms?.map(fitForm) ?? null };
  };
  const fitObject = (form: Form): Form =>
    form.kind === 'object'
      ? { ...form, properties: new Map([...form.properties].map(([key, shape]) => [key, fit(key, shape)])) }
      : form;
  return { ...root, forms: root.forms?.map(fitObject) ?? null };
}
