// Made-up messages have to put some value wherever a schema leaves it open. What comes of those values is no finding.
import type { DocumentEvidence } from '../measure/document.js';
import type { Evidence } from '../measure/evidence.js';
import type { Column } from '../model/flow.js';
import type { Path } from '../model/path.js';
import { nodesMatching } from '../model/profile.js';
import { type Form, isScalar, type Shape, shapesAt } from '../model/shape.js';
import { tokenize } from '../sql/tokens.js';
import { type Family, familyOf, parseType } from '../sql/types.js';
import { takesValue } from '../view/read-tree.js';
import type { Read } from '../view/reads.js';

/** Columns whose values are a part of all strings, or of all numbers: a schema that says no more may mean that part. */
const NARROWER: Readonly<Record<string, readonly Family[]>> = {
  string: ['date', 'time', 'id', 'enum', 'string', 'other'],
  integer: ['date', 'time', 'bool', 'enum', 'id'],
  number: ['date', 'time'],
};

const isOpen = (form: Form): boolean => isScalar(form) && form.isOpen;

/** The forms at a path other than `null`. */
const formsAt = (root: Shape, path: Path): Form[] =>
  shapesAt(root, path).flatMap(({ forms }) => forms?.filter(({ kind }) => kind !== 'null') ?? []);

const formsRead = (root: Shape, { field }: Read): Form[] => field.origins.flatMap(({ path }) => formsAt(root, path));

function mayFit(form: Form, { type, field }: Read): boolean {
  // A view that takes a string and converts it knows something of the string that the schema does not say.
  const isParsed =
    form.kind === 'string' && field.origins.some(({ extraction }) => extraction?.name === 'JSONExtractString');
  return isOpen(form) && (isParsed || (NARROWER[form.kind]?.includes(familyOf(type)) ?? false));
}

function withinSchema(document: DocumentEvidence, root: Shape, isShared: boolean): DocumentEvidence {
  const lacks = (path: Path): boolean => shapesAt(root, path).length === 0;
  const isShown = (path: Path): boolean =>
    nodesMatching(document.profile.root, path).length > 0 && formsAt(root, path).length > 0;
  return {
    ...document,
    malformed: new Map(),
    presences: document.presences.filter(({ paths }) => paths.every(lacks) || paths.some(isShown)),
    renames: document.renames.filter(({ from }) => lacks(from.path)),
    // One list of fields for several kinds of message does not say which kind has which.
    unread: document.unread.filter(({ node }) => !isShared || !document.coverage.isRead(node.path)),
  };
}

/** What the made-up messages show that holds for any message of the schema. */
export function keepCertain(evidence: Evidence, root: Shape): Evidence {
  const { reading, documents, flow } = evidence;
  const readsOpenValue = (column: string): boolean =>
    reading.reads.some((read) => read.column === column && takesValue(read) && formsRead(root, read).some(isOpen));
  const isShared = flow.siblings.length > 0 && root.forms?.length === 1;
  return {
    ...evidence,
    unrouted: null,
    documents: documents.slice(0, 1).map((document) => withinSchema(document, root, isShared)),
    throws: evidence.throws.filter(({ output }) => !readsOpenValue(output.name)),
    losses: evidence.losses.filter(({ read, output }) =>
      read ? !formsRead(root, read).every((form) => mayFit(form, read)) : !readsOpenValue(output.name),
    ),
  };
}

/** Whether the schema lists every value that the view's filter looks at, so that the filter can be tried on them. */
export function decidesFilter({ reading }: Evidence, root: Shape): boolean {
  const looked = reading.reads.filter(({ column }) => column === null).map((read) => formsRead(root, read));
  return looked.length > 0 && looked.every((forms) => forms.length > 0 && !forms.some(isOpen));
}

const PARSEABLE: Readonly<Record<string, string>> = {
  Date: '2024-01-02',
  Date32: '2024-01-02',
  DateTime: '2024-01-02 03:04:05',
  DateTime64: '2024-01-02 03:04:05',
  UUID: '00000000-0000-4000-8000-000000000001',
  IPv4: '192.0.2.1',
  IPv6: '2001:db8::1',
};

function parseableFor(column: Column | undefined): string | undefined {
  const type = column && parseType(column.type);
  if (type?.kind !== 'scalar') return undefined;
  return familyOf(type) === 'enum' ? tokenize(type.args[0] ?? '')[0]?.value : PARSEABLE[type.name];
}

/** A typed Kafka table rejects a whole row for one value, so its open strings are given values that it takes. */
export function fittedTo(root: Shape, columns: readonly Column[]): Shape {
  const fit = (key: string, shape: Shape): Shape => {
    const value = parseableFor(columns.find(({ name }) => name === key));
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
