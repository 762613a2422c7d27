// Turns a JSON Schema into a Shape: references followed, `allOf` merged, and every alternative spelled out.
import { DriftError, fileProblem } from '../../model/error.js';
import { ANYTHING, type Form, type ScalarForm, type Shape } from '../../model/shape.js';
import { formatCount } from '../../model/text.js';
import { readDocument } from './document.js';
import { References } from './references.js';
import { integerForm, integerText, type Keywords, numberForm, stringForm } from './scalars.js';

const MAX_PLACES = 50_000;
const MAX_DEPTH = 100;
const TOO_DEEP = `it is nested more than ${MAX_DEPTH} levels deep`;

const isKeywords = (value: unknown): value is Keywords =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

const listOf = (value: unknown): unknown[] => (value === undefined ? [] : [value].flat());

const entriesOf = (value: unknown): [string, unknown][] => (isKeywords(value) ? Object.entries(value) : []);

/** Schemas that all hold at once. */
type Conjunction = readonly Keywords[];

/** The types that a schema names, or else the ones that its keywords are about. */
function typesOf(all: Conjunction): string[] {
  const named = all.filter(({ type }) => type !== undefined).map(({ type }) => listOf(type).map(String));
  const allows = (types: string[], type: string): boolean =>
    types.includes(type) || (type === 'integer' && types.includes('number'));
  if (named.length > 0) return [...new Set(named.flat())].filter((type) => named.every((types) => allows(types, type)));
  const has = (...keywords: string[]): boolean => all.some((schema) => keywords.some((keyword) => keyword in schema));
  if (has('properties', 'additionalProperties', 'patternProperties')) return ['object'];
  return has('items', 'prefixItems') ? ['array'] : [];
}

function literalForm(value: unknown): ScalarForm[] {
  const form = (kind: ScalarForm['kind'], text = JSON.stringify(value)) => [{ kind, values: [text], isOpen: false }];
  if (value === null) return form('null');
  if (typeof value === 'number') return Number.isInteger(value) ? form('integer', integerText(value)) : form('number');
  return typeof value === 'string' ? form('string') : typeof value === 'boolean' ? form('boolean') : [];
}

/** The values that every `enum` and `const` lists, if there is one. */
function listedValues(all: Conjunction): unknown[] | undefined {
  const lists = all.flatMap((schema) =>
    'const' in schema ? [[schema.const]] : Array.isArray(schema.enum) ? [schema.enum] : [],
  );
  const others = lists.slice(1).map((list) => new Set(list));
  return lists[0]?.filter((value) => others.every((list) => list.has(value)));
}

class SchemaReader {
  private places = 0;

  constructor(private readonly references: References) {}

  /** `around` holds the schemas of the enclosing places, where a reference back to one of them ends. */
  shape(schemas: readonly unknown[], around: readonly Conjunction[]): Shape {
    if (around.length > MAX_DEPTH) throw new DriftError(TOO_DEEP);
    const alternatives = this.allOf(schemas, []);
    const description = alternatives.flat().find((schema) => typeof schema.description === 'string')?.description;
    const forms = alternatives.map((all) => this.forms(all, around));
    const isKnown = forms.every((some) => some !== null);
    return { forms: isKnown ? forms.flat() : null, description: String(description ?? '').trim() };
  }

  private spend(places: number): void {
    this.places += places;
    if (this.places > MAX_PLACES)
      throw new DriftError(
        `it has more than ${formatCount(MAX_PLACES)} fields once its references and alternatives are spelled out`,
      );
  }

  private allOf(schemas: readonly unknown[], through: readonly Keywords[]): Conjunction[] {
    let result: Conjunction[] = [[]];
    for (const schema of schemas) {
      const alternatives = this.alternatives(schema, through);
      if (result.length > 1 && alternatives.length > 1) this.spend(result.length * alternatives.length);
      result = result.flatMap((before) => alternatives.map((next) => [...before, ...next]));
    }
    return result;
  }

  private alternatives(schema: unknown, through: readonly Keywords[]): Conjunction[] {
    if (schema === false) return [];
    if (!isKeywords(schema) || through.includes(schema)) return [[]];
    if (through.length > MAX_DEPTH) throw new DriftError(TOO_DEEP);
    this.spend(1);
    const { $ref, allOf, anyOf, oneOf } = schema;
    const inside = [...through, schema];
    const branches = 'if' in schema ? [{ allOf: [schema.then] }, { allOf: [schema.else] }] : undefined;
    const choices = [anyOf, oneOf, branches].filter(Array.isArray);
    if (choices.length === 1 && $ref === undefined && allOf === undefined)
      return choices.flat().flatMap((choice) => this.alternatives(choice, inside).map((all) => [schema, ...all]));
    const parts = [...($ref ? [this.references.target(schema)] : []), ...listOf(allOf)];
    return this.allOf([...parts, ...choices.map((list) => ({ anyOf: list }))], inside).map((all) => [schema, ...all]);
  }

  /** `null` where anything is allowed. */
  private forms(all: Conjunction, around: readonly Conjunction[]): Form[] | null {
    const nulls = all.some(({ nullable }) => nullable === true) ? literalForm(null) : [];
    const listed = listedValues(all);
    if (listed)
      return listed.some((value) => literalForm(value).length === 0)
        ? null
        : [...listed.flatMap(literalForm), ...nulls];
    const types = typesOf(all);
    if (types.length === 0) return all.some(({ type }) => type !== undefined) ? [] : null;
    const containers = all.filter((schema) => typesOf([{ ...schema, type: undefined }]).length > 0);
    const isSame = (outer: Conjunction): boolean =>
      outer.length === containers.length && containers.every((one) => outer.includes(one));
    if (containers.length > 0 && around.some(isSame)) return null;
    return [...types.flatMap((type) => this.form(type, all, [...around, containers])), ...nulls];
  }

  private form(type: string, all: Conjunction, around: readonly Conjunction[]): Form | Form[] {
    switch (type) {
      case 'null':
        return literalForm(null);
      case 'boolean':
        return { kind: 'boolean', values: ['true', 'false'], isOpen: false };
      case 'integer':
        return integerForm(all);
      case 'number':
        return numberForm(all);
      case 'string':
        return stringForm(all);
      case 'array': {
        const positions = all.map((schema) => schema.prefixItems ?? schema.items).find(Array.isArray);
        const elements = positions?.map((one) => [one]) ?? [all.map(({ items }) => items)];
        return { kind: 'array', elements: elements.map((schemas) => this.shape(schemas, around)) };
      }
      case 'object':
        return this.objectForm(all, around);
      default:
        throw new DriftError(`"${type}" is not a type of JSON Schema`);
    }
  }

  private objectForm(all: Conjunction, around: readonly Conjunction[]): Form {
    const required = new Set(
      all.flatMap((schema) => (Array.isArray(schema.required) ? schema.required.map(String) : [])),
    );
    const schemas = new Map<string, unknown[]>();
    for (const [key, schema] of all.flatMap(({ properties }) => entriesOf(properties)))
      schemas.set(key, [...(schemas.get(key) ?? []), schema]);
    const unnamed = all.flatMap((schema) => [
      ...entriesOf(schema.patternProperties).map(([, one]) => one),
      ...listOf(schema.additionalProperties ?? schema.unevaluatedProperties).filter(Boolean),
    ]);
    const isFree = schemas.size === 0 && !all.some(({ additionalProperties }) => additionalProperties === false);
    const others = unnamed.length > 0 ? this.shape([{ anyOf: unnamed }], around) : isFree ? ANYTHING : null;
    const properties = new Map([...schemas].map(([key, list]) => [key, this.shape(list, around)]));
    // A key that is required without being described is there all the same.
    if (!others) for (const key of required) if (!properties.has(key)) properties.set(key, ANYTHING);
    return { kind: 'object', properties, required, others };
  }
}

export function parseSchema(schema: unknown, path = 'schema.json'): Shape {
  const shape = isKeywords(schema) ? new SchemaReader(new References(schema, path)).shape([schema], []) : ANYTHING;
  if (shape.forms?.some(({ kind }) => kind === 'object' || kind === 'array')) return shape;
  throw new DriftError('it describes no object or array. Give the JSON Schema of a whole message');
}

export async function readSchema(path: string): Promise<Shape> {
  try {
    return parseSchema(readDocument(path), path);
  } catch (error) {
    const problem =
      error instanceof SyntaxError
        ? `it is not one JSON document (${error.message})`
        : error instanceof RangeError
          ? TOO_DEEP
          : fileProblem(error);
    throw new DriftError(`--schema: cannot use ${path}: ${problem}.`);
  }
}
