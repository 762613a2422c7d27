import type { ViewReading } from '../../check/view/read-view.js';
import type { Level } from '../../check/view/resolve.js';
import { effective, type Site } from '../../check/view/term.js';
import type { Flow } from '../../model/flow.js';
import type { Column, Table } from '../../model/table.js';
import type { Expression, Select } from '../../sql/ast.js';
import { applyEdits, type Edit, overlap } from '../../sql/edit.js';
import { quoteName, quoteString } from '../../sql/quote.js';
import { tokenize } from '../../sql/tokens.js';
import { formatType, parseType, type SqlType } from '../../sql/types.js';
import { forOlderSchemas } from './declared.js';
import { type Operation, type Patch, type TypeHolder, textAt } from './patch.js';

export const siteOf = (operation: Operation): Site | undefined =>
  operation.kind === 'replace'
    ? operation.site
    : operation.kind === 'retype' && 'literal' in operation.holder
      ? operation.holder.literal
      : undefined;

/** Whether two patches edit the same text in different ways. */
export function conflict(left: Patch, right: Patch): boolean {
  return left.some((one) =>
    right.some((other) => {
      const [here, there] = [siteOf(one), siteOf(other)];
      if (!here || !there || here.script.column !== there.script.column || !overlap(here, there)) return false;
      const isSameSpan = here.start === there.start && here.end === there.end;
      return (
        !isSameSpan ||
        one.kind !== other.kind ||
        (one.kind === 'replace' && other.kind === 'replace' && one.text !== other.text)
      );
    }),
  );
}

function newColumn(name: string, type: SqlType, more: Partial<Column> = {}): Column {
  const plain = {
    defaultKind: '',
    defaultExpression: '',
    codec: '',
    comment: '',
    inPartitionKey: false,
    inSortingKey: false,
  } as const;
  return { ...plain, ...more, name, type: formatType(type) };
}

/** The commonest compression among these columns, without the codecs that suit one type only. */
function sharedCodec(columns: readonly Column[]): string {
  const general = columns.map(({ codec }) => codec.match(/\b(ZSTD|LZ4HC|LZ4|NONE)\b(\(\d+\))?/g)?.join(', ') ?? '');
  const counts = new Map<string, number>();
  for (const codec of general) counts.set(codec, (counts.get(codec) ?? 0) + 1);
  const [commonest] = general.toReversed().sort((left, right) => (counts.get(right) ?? 0) - (counts.get(left) ?? 0));
  return commonest ? `CODEC(${commonest})` : '';
}

/** Puts new columns after the last one that comes from the message. */
function withNewColumns({ target, mapping }: Flow, reading: ViewReading, operations: readonly Operation[]): Column[] {
  const fromMessage = new Set([
    ...reading.reads.map(({ column }) => column),
    ...reading.outputs.flatMap(({ name, isUnverified }) => (isUnverified ? name : [])),
  ]);
  // In a connector's table, a column with a default is mostly one that no message fills.
  const neighbours = target.columns.filter(
    ({ name, defaultKind }) => fromMessage.has(name) && !(mapping.kind === 'by-name' && defaultKind),
  );
  const codec = sharedCodec(neighbours);
  const defaultKind = neighbours.findLast((column) => column.defaultKind === 'DEFAULT') ? 'DEFAULT' : 'MATERIALIZED';
  const defaultFor = (name: string): Partial<Column> => {
    const output = operations.filter((one) => one.kind === 'output').find((one) => one.name === name);
    return mapping.kind === 'defaults' && output ? { defaultKind, defaultExpression: output.sql } : {};
  };
  const added = operations.flatMap((one) =>
    one.kind === 'column'
      ? newColumn(one.name, one.type, { codec, comment: one.comment ?? '', ...defaultFor(one.name) })
      : [],
  );
  return target.columns.toSpliced(
    target.columns.findLastIndex((column) => neighbours.includes(column)) + 1,
    0,
    ...added,
  );
}

/** The item after which new ones go: the last that is more than a copy of a source column. */
function lastMessageItem({ select, outputs }: Level): Expression | null | undefined {
  const item = outputs.findLast(
    ({ term }) => term.columns.size > 0 && effective(term).kind !== 'column' && !isMetadata(term.columns),
  )?.item;
  return item ?? select.items.at(-1);
}

const isMetadata = (columns: ReadonlySet<string>): boolean => [...columns].every((name) => name.startsWith('_'));

function outputEdits(levels: readonly Level[], operations: readonly Operation[]): Edit[] {
  const depthOf = (select: Select): number => levels.findIndex((level) => level.select === select);
  return levels.flatMap((level, depth) => {
    const handsAllOn = level.select.items.some((item) => item.kind === 'star' && item.pattern === null);
    const items = operations.flatMap((operation) => {
      if (operation.kind !== 'output') return [];
      const { name, sql, select } = operation;
      const inner = depthOf(select);
      // A `*` over the source takes in a new column of the source too.
      if (inner === depth && sql === quoteName(name)) return handsAllOn ? [] : [sql];
      if (inner === depth) return [`${sql} AS ${quoteName(name)}`];
      return inner > depth && !handsAllOn ? [quoteName(name)] : [];
    });
    const at = lastMessageItem(level)?.end ?? 0;
    return items.length > 0 ? [{ start: at, end: at, text: `, ${items.join(', ')}` }] : [];
  });
}

function aliasEdits(operations: readonly Operation[]): Edit[] {
  const aliases = [...new Map(operations.flatMap((one) => (one.kind === 'alias' ? [[one.name, one]] : []))).values()];
  return [...new Set(aliases.map(({ select }) => select))].map((select) => {
    const items = aliases
      .filter((alias) => alias.select === select)
      .map(({ name, sql }) => `${sql} AS ${name}`)
      .join(', ');
    const hasWith = select.withItems.length + select.namedQueries.size > 0;
    const at = select.start + (hasWith ? 'WITH'.length : 0);
    return { start: at, end: at, text: hasWith ? ` ${items},` : `WITH ${items} ` };
  });
}

/** Keeps a `*` from handing on the source's new columns that the view only takes apart, renames or converts. */
function starEdits(added: readonly Column[], operations: readonly Operation[]): Edit[] {
  const outputs = operations.filter((operation) => operation.kind === 'output');
  const names = added.map(({ name }) => quoteName(name));
  const hidden = names.filter(
    (name) => !outputs.some((output) => output.sql === name && quoteName(output.name) === name),
  );
  const items = [...new Set(outputs.map(({ select }) => select))].flatMap((select) => select.items);
  return items
    .filter((item) => item.kind === 'star' && item.pattern === null && hidden.length > 0)
    .map(({ end }) => ({ start: end, end, text: ` EXCEPT (${hidden.join(', ')})` }));
}

function holderKey(holder: TypeHolder): string {
  return JSON.stringify('literal' in holder ? [holder.literal.script.column, holder.literal.start] : holder);
}

/** Where a connector fills the target, a column of the source is the target's column of the same name. */
function onBothSides(operation: Operation): Operation[] {
  if (operation.kind !== 'retype' || 'literal' in operation.holder) return [operation];
  const name = 'sourceColumn' in operation.holder ? operation.holder.sourceColumn : operation.holder.targetColumn;
  return [{ sourceColumn: name }, { targetColumn: name }].map((holder) => ({ ...operation, holder }));
}

/** The flow as it would be with these patches. It exists only here: the server has not seen it. */
export function applyPatches(flow: Flow, reading: ViewReading, patches: readonly Patch[]): Flow {
  const { kind } = flow.mapping;
  const operations = kind === 'by-name' ? patches.flat().flatMap(onBothSides) : patches.flat();
  const typeIn = (table: Table, name: string): string | undefined =>
    table.columns.find((column) => column.name === name)?.type;
  const writtenType = (holder: TypeHolder): string | undefined => {
    if ('literal' in holder) return tokenize(textAt(holder.literal))[0]?.value;
    return 'sourceColumn' in holder
      ? typeIn(flow.source, holder.sourceColumn)
      : typeIn(flow.target, holder.targetColumn);
  };
  const types = new Map<string, readonly [TypeHolder, SqlType]>();
  for (const operation of operations) {
    if (operation.kind !== 'retype') continue;
    const { holder, change } = operation;
    const before = types.get(holderKey(holder))?.[1];
    const written = before ? undefined : writtenType(holder);
    types.set(holderKey(holder), [holder, change(before ?? (written ? parseType(written) : null))]);
  }

  const replacements = [
    ...operations.flatMap((one) => (one.kind === 'replace' ? { ...one.site, text: one.text } : [])),
    ...[...types.values()].flatMap(([holder, type]) =>
      'literal' in holder ? { ...holder.literal, text: quoteString(formatType(type)) } : [],
    ),
  ];
  const editsOf = (column: string | null): Edit[] => [
    ...new Map(
      replacements.filter(({ script }) => script.column === column).map((edit) => [`${edit.start} ${edit.end}`, edit]),
    ).values(),
  ];
  const retyped = (column: Column, holder: TypeHolder): Column => {
    const type = types.get(holderKey(holder))?.[1];
    const isSame = !type || formatType(type) === formatType(parseType(column.type));
    return isSame ? column : { ...column, type: formatType(type) };
  };
  const newSourceColumns = [...types.values()].flatMap(([holder, type]) =>
    'sourceColumn' in holder && !typeIn(flow.source, holder.sourceColumn) ? newColumn(holder.sourceColumn, type) : [],
  );
  // The SELECT of a table that parses its own messages only lists what the table is given, and stays as it is.
  const select =
    kind === 'defaults'
      ? flow.mapping.select
      : applyEdits(flow.mapping.select, [
          ...editsOf(null),
          ...aliasEdits(operations),
          ...starEdits(newSourceColumns, operations),
          ...outputEdits(reading.branches[0]?.levels ?? [], operations),
        ]);
  const targetColumns = withNewColumns(flow, reading, operations).map((column) => ({
    ...retyped(column, { targetColumn: column.name }),
    defaultExpression: applyEdits(column.defaultExpression, editsOf(column.name)),
  }));
  const sourceColumns = flow.source.columns.map((column) => retyped(column, { sourceColumn: column.name }));
  const source = { ...flow.source, columns: [...sourceColumns, ...newSourceColumns] };
  return {
    ...flow,
    mapping: { ...flow.mapping, select },
    target: { ...flow.target, columns: targetColumns },
    source: newSourceColumns.length > 0 ? forOlderSchemas(source) : source,
  };
}
