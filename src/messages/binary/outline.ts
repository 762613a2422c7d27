// What a schema says of each path of its JSON: the type for a new column, and the shape for `--schema`.
import { ANY_KEY, ELEMENTS, formatPath, keyOf, type Path, pathId, segmentOf } from '../../model/path.js';
import { ANYTHING, type Form, type ScalarForm, type Shape } from '../../model/shape.js';
import { familyOf, formatType, isNumeric, type SqlType, scalar, withNullable } from '../../sql/types.js';
import type { DeclaredField, Misfit, Misreading, ProtoAddition } from '../writer.js';
import { avroMisfits } from './avro/misfits.js';
import type { Bound, BoundRecord, Matching, Member } from './bind.js';
import { type Field, lastName } from './declared.js';
import { isOpaque } from './to-json.js';

const recordIn = (bound: Bound): BoundRecord | undefined =>
  bound.kind === 'record' ? bound : bound.kind === 'spread' ? bound.record : undefined;

/** The keys of an object, where a member that stands inline gives way to its own. */
const membersOf = (bound: Bound): Member[] =>
  recordIn(bound)?.members.flatMap((member) => (member.isInline ? membersOf(member.bound) : member)) ?? [];

/** Only a Protobuf field can be left out. An Avro field is null instead. */
const mayBeAbsent = ({ number, implied }: Field): boolean => number !== undefined && implied === undefined;

const valueBranches = (bound: Bound): Bound[] =>
  bound.kind === 'union' ? bound.branches.flatMap((one) => (one.bound.kind === 'null' ? [] : one.bound)) : [bound];

const mayBeNull = (bound: Bound): boolean =>
  bound.kind === 'null' || (bound.kind === 'union' && bound.branches.some((one) => one.bound.kind === 'null'));

/** A tuple cannot be NULL, so its elements are. */
const orNull = (type: SqlType): SqlType =>
  type.kind === 'tuple'
    ? { ...type, elements: type.elements.map((one) => ({ ...one, type: orNull(one.type) })) }
    : withNullable(type, true);

const hasNoNull = <Item>(items: readonly (Item | null)[]): items is Item[] => items.every((item) => item !== null);

function typeOf(bound: Bound): SqlType | null {
  switch (bound.kind) {
    case 'leaf':
      // An Enum would stall the consumer as soon as the schema gains a symbol.
      return bound.declared.kind === 'enum' ? { ...scalar('String'), lowCardinality: true } : bound.declared.type;
    case 'timestamp':
      return scalar('DateTime64', '9', "'UTC'");
    case 'wrapper':
      return typeOf(bound.inner);
    case 'single':
    case 'array': {
      const element = typeOf(bound.kind === 'array' ? bound.items : bound.inner);
      return element && { kind: 'array', element };
    }
    case 'map': {
      const [key, value] = [typeOf(bound.keys), typeOf(bound.values)];
      return key && value && { kind: 'map', key, value };
    }
    case 'record':
    case 'spread': {
      const elements = membersOf(bound).map((member) => {
        const type = typeOfMember(member);
        return type && { name: member.key, type };
      });
      return elements.length > 0 && hasNoNull(elements) ? { kind: 'tuple', elements } : null;
    }
    case 'union': {
      const types = valueBranches(bound).map(typeOf);
      if (!hasNoNull(types) || !types[0]) return null;
      if (types.length === 1) return mayBeNull(bound) ? orNull(types[0]) : types[0];
      const names = types.map(formatType);
      return new Set(names).size === names.length ? scalar('Variant', ...names.sort()) : null;
    }
    default:
      return null;
  }
}

/** In Protobuf a Nullable column would turn every plain 0 into NULL, so only a field that can be absent gets one. */
function typeOfMember({ bound, field }: Member): SqlType | null {
  const type = typeOf(bound);
  return type && mayBeAbsent(field) ? withNullable(type, true) : type;
}

export interface Outline {
  readonly fields: Map<string, DeclaredField>;
  readonly misreadings: Misreading[];
  readonly misfits: Misfit[];
  readonly additions: (ProtoAddition & { readonly isTaken: boolean; readonly field: Field })[];
  readonly doubts: string[];
  /** The paths at which each Protobuf field shows. */
  readonly paths: Map<Field, Path[]>;
}

/** `root` is where a connector finds the row. Paths start there, and what lies outside it is left out. */
export function outlineOf(whole: Bound, root: Path, matching: Matching): Outline {
  const outline: Outline = {
    fields: new Map(),
    misreadings: [],
    misfits: [],
    additions: [],
    doubts: [],
    paths: new Map(),
  };
  const prefixes = new Map<string, string>();
  /** What the names of the columns under a path start with. */
  const prefixAt = (path: Path): string => prefixes.get(pathId(path)) ?? columnAt(path);
  const columnAt = (path: Path): string =>
    (path.length > 1 ? `${prefixAt(path.slice(0, -1))}.` : '') + keyOf(path.at(-1) ?? '');
  const declare = (bound: Bound, path: Path, own: Pick<DeclaredField, 'type' | 'description' | 'isOptional'>): void => {
    const [only, second] = valueBranches(bound);
    const isRecord = only !== undefined && !second && recordIn(only) !== undefined;
    const columnName = columnAt(path);
    if (bound.kind === 'union' && only?.kind === 'record' && !second && bound.branches.every(({ keys }) => !keys[0]))
      prefixes.set(pathId(path), `${columnName}.${lastName(only.declared.name)}`);
    const fillsDottedColumns = recordIn(bound) !== undefined || prefixes.has(pathId(path));
    outline.fields.set(pathId(path), { ...own, path, isRecord, fillsDottedColumns, columnName });
    visit(bound, path, own.isOptional);
  };
  const element = (bound: Bound, path: Path): void =>
    declare(bound, path, { type: typeOf(bound), description: '', isOptional: mayBeNull(bound) });
  const visitMember = (member: Member, parent: Path, isOptional: boolean): void => {
    const { key, field, bound, isInline, isTaken } = member;
    const path = [...parent, segmentOf(key)];
    const paths = isInline ? membersOf(bound).map((one) => [...parent, segmentOf(one.key)]) : [path];
    outline.paths.set(field, [...(outline.paths.get(field) ?? []), ...paths]);
    for (const path of paths) {
      if (field.misreading) outline.misreadings.push({ ...field.misreading, path });
      if (field.misfit) outline.misfits.push({ ...field.misfit, path });
      if (field.addition) outline.additions.push({ ...field.addition, path, isTaken, field });
    }
    const mayLack = isOptional || mayBeAbsent(field) || mayBeNull(bound);
    if (isInline) visit(bound, parent, mayLack);
    else declare(bound, path, { type: typeOfMember(member), description: field.description, isOptional: mayLack });
  };
  const visit = (bound: Bound, path: Path, isOptional: boolean): void => {
    for (const member of recordIn(bound)?.members ?? []) visitMember(member, path, isOptional);
    if (matching === 'Avro') outline.misfits.push(...avroMisfits(bound, path, prefixAt(path)));
    if (bound.kind === 'array') element(bound.items, [...path, ELEMENTS]);
    if (bound.kind === 'single') element(bound.inner, [...path, ELEMENTS]);
    if (bound.kind === 'map') element(bound.values, [...path, ANY_KEY]);
    if (bound.kind === 'leaf' && bound.declared.kind === 'scalar' && isOpaque(bound.declared, bound.column))
      outline.doubts.push(`the schema does not say how the bytes of ${formatPath(path)} make a ${bound.column?.name}`);
    for (const { keys, bound: inner } of bound.kind === 'union' ? bound.branches : []) {
      if (keys.length === 0) visit(inner, path, true);
      else declare(inner, [...path, ...keys], { type: typeOf(inner), description: '', isOptional: true });
    }
  };
  const rows = root.reduce<Bound[]>(
    (bounds, segment) =>
      bounds
        .flatMap(valueBranches)
        .flatMap(membersOf)
        .flatMap(({ key, bound }) => (segmentOf(key) === segment ? bound : [])),
    [whole],
  );
  for (const row of rows.flatMap(valueBranches)) visit(row, [], false);
  return outline;
}

const scalarForm = (kind: ScalarForm['kind'], isOpen: boolean): Form => ({ kind, values: [], isOpen });

const objectForm = (properties: readonly (readonly [string, Shape])[], others: Shape | null = null): Form => ({
  kind: 'object',
  properties: new Map(properties),
  required: new Set(properties.map(([key]) => key)),
  others,
});

/** A bare number or string may well mean less than its type allows, such as an epoch or an id. A logical type is exact. */
function leafForm({ declared, column }: Bound & { kind: 'leaf' }): Form {
  const asNumber = column !== undefined && isNumeric(column);
  if (declared.kind === 'enum') return scalarForm(asNumber ? 'integer' : 'string', false);
  const family = familyOf(declared.type);
  if (family === 'bool') return scalarForm('boolean', false);
  if (family === 'integer' || family === 'string') return scalarForm(family, !declared.counts);
  if (family === 'float' || family === 'decimal') return scalarForm('number', family === 'float');
  return scalarForm(asNumber ? 'integer' : 'string', false);
}

function formsOf(bound: Bound): readonly Form[] {
  switch (bound.kind) {
    case 'null':
      return [scalarForm('null', false)];
    case 'leaf':
      return [leafForm(bound)];
    case 'timestamp':
      return [scalarForm('string', false)];
    case 'wrapper':
      return formsOf(bound.inner);
    case 'single':
    case 'array':
      return [{ kind: 'array', elements: [shapeOf(bound.kind === 'array' ? bound.items : bound.inner)] }];
    case 'map':
      return [objectForm([], shapeOf(bound.values))];
    case 'again':
      return [objectForm([], ANYTHING)];
    case 'union':
      return bound.branches.flatMap(({ keys, bound: inner }) =>
        keys.reduceRight((forms, key) => [objectForm([[key, { forms, description: '' }]])], formsOf(inner)),
      );
    default: {
      const members = membersOf(bound).map(
        ({ key, bound: inner, field }) => [key, shapeOf(inner, field.description)] as const,
      );
      const choices = recordIn(bound)?.choices.map(({ key }) => [key, ANYTHING] as const) ?? [];
      return [objectForm([...members, ...choices])];
    }
  }
}

export const shapeOf = (bound: Bound, description = ''): Shape => ({ forms: formsOf(bound), description });
