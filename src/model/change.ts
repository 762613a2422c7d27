import type { Flow } from './flow.js';
import { type Column, findColumn, sameTable, type Table } from './table.js';

export interface AddColumn {
  readonly kind: 'add';
  readonly name: string;
  readonly type: string;
  /** The column that it follows, which may be new too; `null` puts it first. */
  readonly after: string | null;
  /** As in `MATERIALIZED expression`, where the table itself fills the column. */
  readonly defaultClause?: string;
  /** As in `CODEC(ZSTD(1))`, or empty. */
  readonly codec: string;
  readonly comment: string;
  /** Why, for the reviewer, as in `customer.tier is new in 12% of 1,000 messages`. It holds no message value. */
  readonly evidence: string;
}

export interface ModifyColumn {
  readonly kind: 'modify';
  readonly name: string;
  readonly from: string;
  /** The same as `from` where only the default changes. */
  readonly type: string;
  /** A new expression for a DEFAULT or MATERIALIZED column. */
  readonly defaultExpression?: string;
  readonly evidence: string;
}

export type ColumnChange = AddColumn | ModifyColumn;

/** What one migration does to one flow, before it is put in order. `changeBetween` derives the rest from the two flows. */
export interface Change {
  readonly before: Flow;
  /** As it will be. No server has seen it, so only its SELECT, its tables' `columns` and a Kafka table's settings are new. */
  readonly after: Flow;
  /** Why the SELECT changes, a line an edit. */
  readonly evidence: readonly string[];
  readonly columns: readonly ColumnChange[];
  /** Changes to the typed Kafka or Null table that the view reads. */
  readonly sourceColumns: readonly ColumnChange[];
  /** The columns that get a default for a value on which the flow throws today. */
  readonly defaulted?: readonly string[];
  /** The target is built anew rather than altered. `bytes` is the disk space that this takes, where it is known. */
  readonly rebuild?: { readonly bytes: number | null };
  /** What a person has to know or do besides, such as a change to a file on the server. */
  readonly cautions?: readonly string[];
}

/** The changes that turn one list of columns into the other. Nothing is ever dropped. */
export function columnChanges(before: Table, after: Table, evidenceFor: (column: string) => string): ColumnChange[] {
  const known = new Map(before.columns.map((column) => [column.name, column]));
  return after.columns.flatMap(
    ({ name, type, codec, comment, defaultKind, defaultExpression }, index): ColumnChange[] => {
      const old = known.get(name);
      const evidence = evidenceFor(name);
      if (!old) {
        const filled = defaultKind ? { defaultClause: `${defaultKind} ${defaultExpression}` } : {};
        return [
          {
            kind: 'add',
            name,
            type,
            ...filled,
            codec,
            comment,
            after: after.columns[index - 1]?.name ?? null,
            evidence,
          },
        ];
      }
      const hasNewDefault = defaultExpression !== old.defaultExpression;
      if (type === old.type && !hasNewDefault) return [];
      return [{ kind: 'modify', name, from: old.type, type, ...(hasNewDefault && { defaultExpression }), evidence }];
    },
  );
}

/** `edited` has the new SELECT, and the new columns of the target and of the source. */
export function changeBetween(
  before: Flow,
  edited: Flow,
  evidence: readonly string[] = [],
  evidenceFor: (column: string) => string = () => '',
): Change {
  const { target } = edited;
  const columns = columnChanges(before.target, target, evidenceFor);
  const changed = target.columns.filter(({ name }) => columns.some((change) => change.name === name));
  // The local table of a Distributed target has keys, defaults and perhaps columns of its own.
  const localColumn = (column: Column): Column => {
    const change = columns.find(({ name }) => name === column.name);
    if (change?.kind !== 'modify') return column;
    return { ...column, type: change.type, defaultExpression: change.defaultExpression ?? column.defaultExpression };
  };
  const added = changed.filter(({ name }) => !findColumn(before.storage, name));
  const storage = sameTable(before.storage, target)
    ? target
    : { ...before.storage, columns: [...before.storage.columns.map(localColumn), ...added] };
  // With no view, the source is the target itself.
  const hasView = before.mapping.kind === 'view';
  const source = hasView ? edited.source : target;
  const sourceColumns = hasView ? columnChanges(before.source, source, evidenceFor) : [];
  return { before, after: { ...edited, source, storage }, evidence, columns, sourceColumns };
}

/** Whether the flow has a view, and that view gets another SELECT. */
export const changesView = ({ before, after }: Change): boolean =>
  before.mapping.kind === 'view' && before.mapping.select !== after.mapping.select;

export const isEmpty = (change: Change): boolean =>
  !changesView(change) && change.columns.length + change.sourceColumns.length === 0;

/** Something that `plan` saw and would not change by itself. */
export interface LeftToPerson {
  /** A column or a dotted path. */
  readonly subject: string;
  /** Why, and the way forward. */
  readonly reason: string;
}
