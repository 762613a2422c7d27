import { isVersionColumn, whyPinned } from '../../catalog/rebuilds.js';
import type { ColumnChange, ModifyColumn } from '../../model/change.js';
import { distributionOf } from '../../model/engine.js';
import { type Catalog, type Flow, isOlderThan } from '../../model/flow.js';
import { findColumn, fullName, sameTable, type Table, type View } from '../../model/table.js';
import type { Expression, Query } from '../../sql/ast.js';
import { applyEdits } from '../../sql/edit.js';
import { mentions } from '../../sql/mentions.js';
import { parseQuery } from '../../sql/parse.js';
import { SqlSyntaxError, tokenize } from '../../sql/tokens.js';

/** What else in the table's definition may not take the column's new type, each as in `has a DEFAULT expression`. */
export function tiesOf({ storage }: Flow, name: string): string[] {
  const column = findColumn(storage, name);
  const { engine, elements } = storage.definition;
  const isIn = (parts: readonly { text: string }[] = []): boolean => parts.some(({ text }) => mentions(text, name));
  const tie = (holds: unknown, text: string): string[] => (holds ? [text] : []);
  return [
    ...elements.flatMap((one) =>
      one.kind === 'column'
        ? tie(mentions(one.ttl ?? '', name), `is in the TTL of ${one.name}`)
        : tie(mentions(one.clauses, name), `is in the ${one.kind} ${one.name}`),
    ),
    ...tie(isIn(engine?.args), `is an argument of ${storage.engine}`),
    ...tie(isIn(engine?.ttl), "is in the table's TTL"),
    ...tie(/Delta|Gorilla|T64|FPC|GCD|ALP/.test(column?.codec ?? ''), `has ${column?.codec}`),
    ...tie(column?.defaultKind, `has a ${column?.defaultKind} expression`),
    ...storage.columns.flatMap((other) =>
      tie(mentions(other.defaultExpression, name), `is in the ${other.defaultKind} of ${other.name}`),
    ),
  ];
}

/** Why only a rebuild can make this change, as in `is in the sorting key`, or `null` where an ALTER may. */
export function whyOnlyByRebuild({ storage }: Flow, change: ColumnChange, catalog: Catalog): string | null {
  if (change.kind === 'add' || change.from === change.type) return null;
  const { name, from, type } = change;
  // The embedded engine rebuilds an index, which older servers refuse to do.
  const index = storage.definition.elements.find(({ kind, clauses }) => kind === 'index' && mentions(clauses, name));
  const staysInteger = /^(UInt\d+ UInt|Int\d+ Int)\d+$/.test(`${from} ${type}`);
  const reasons = [
    whyPinned(storage, name),
    index && isOlderThan(catalog, 26) && `is in the index ${index.name}`,
    isVersionColumn(storage, name) && !staysInteger && `is the version of ${storage.engine}`,
  ];
  return reasons.find(Boolean) || null;
}

/** Whether a Distributed target might send a value to another shard than it did, once the column has its new type. */
export function movesShards({ target }: Flow, { name, from, type }: ModifyColumn): boolean {
  const key = distributionOf(target)?.shardingKey ?? '';
  const isByValue = ['', 'cityHash64', 'intHash32', 'intHash64'].some(
    (hash) => key.replaceAll('`', '') === (hash ? `${hash}(${name})` : name),
  );
  return mentions(key, name) && !(isByValue && /^UInt(8|16|32) UInt(16|32|64)$/.test(`${from} ${type}`));
}

/** Whether a TTL would give a DateTime64 or a Date32, which the embedded engine takes and servers before 25.6 do not. */
export function outgrowsTtl({ storage }: Flow, { name, type }: ModifyColumn, { version }: Catalog): boolean {
  const [major = 0, minor = 0] = version.split('.').map(Number);
  const { engine, elements } = storage.definition;
  const deadlines = [
    ...(engine?.ttl ?? []).map(({ deadline }) => deadline),
    ...elements.flatMap(({ ttl }) => ttl ?? []),
  ];
  const isBare = (deadline: string): boolean =>
    mentions(deadline, name) && !/\bto(Date|DateTime|StartOf\w+)\(/.test(deadline);
  return major * 100 + minor < 2506 && /^Date(32|Time64)/.test(type) && deadlines.some(isBare);
}

/** The other views that read this column of the target, or write to it. */
export function viewsUsing(flow: Flow, column: string): View[] {
  const readers = flow.dependents
    .map(({ view }) => view)
    .filter(({ source }) => sameTable(source, flow.target) || sameTable(source, flow.storage));
  return [...readers, ...flow.otherWriters].filter(({ select }) => mentions(select, column));
}

/** The plain views and dictionaries that read the column, and convert it to a type that was fixed when they were created. */
export function readersAs(flow: Flow, column: string, type: string, { tables }: Catalog): Table[] {
  return tables.filter((reader) => {
    if (!/^(View|Dictionary)$/.test(reader.engine) || findColumn(reader, column)?.type !== type) return false;
    const words = new Set([reader.database, ...tokenize(reader.definition.rest).map(({ value }) => value)]);
    return [flow.target, flow.storage].some(({ database, name }) => words.has(database) && words.has(name));
  });
}

/** The SELECT without the conditions on other columns, so that a made-up row gets through it. */
export function withoutOtherFilters(sql: string, column: string): string {
  const conjuncts = (filter: Expression): Expression[] => {
    if (filter.kind === 'brackets') return conjuncts(filter.inner);
    return filter.kind === 'call' && filter.name === 'and' ? filter.args.flatMap(conjuncts) : [filter];
  };
  const filtersOf = (query: Query): Expression[] =>
    query.flatMap(({ filters, from }) => [...filters, ...(from?.kind === 'subquery' ? filtersOf(from.query) : [])]);
  // An alias that a condition defines may be needed elsewhere.
  const isOther = ({ start, end }: Expression): boolean => {
    const text = sql.slice(start, end);
    return !mentions(text, column) && !mentions(text, 'AS');
  };
  try {
    const others = filtersOf(parseQuery(sql)).flatMap(conjuncts).filter(isOther);
    return applyEdits(
      sql,
      others.map(({ start, end }) => ({ start, end, text: '1' })),
    );
  } catch (error) {
    if (error instanceof SqlSyntaxError) return sql;
    throw error;
  }
}

/** Why no column of this flow's target can be changed from here, or `null`. */
export function whyUnalterable({ storage }: Flow): string | null {
  if (/MergeTree$|^(Memory|Null)$/.test(storage.engine)) return null;
  return storage.engine === 'Distributed'
    ? `the local table of ${fullName(storage)} is not on this server. Change it by hand, or plan against a server that has it`
    : `${fullName(storage)} is a ${storage.engine} table, which an ALTER cannot change safely. Change it by hand`;
}
