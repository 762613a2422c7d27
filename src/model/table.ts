export interface TableName {
  readonly database: string;
  readonly name: string;
}

export interface Column {
  readonly name: string;
  readonly type: string;
  readonly defaultKind: '' | 'DEFAULT' | 'MATERIALIZED' | 'ALIAS' | 'EPHEMERAL';
  readonly defaultExpression: string;
  /** As in `CODEC(ZSTD(1))`, or empty. */
  readonly codec: string;
  readonly comment: string;
  readonly inPartitionKey: boolean;
  /** In the sorting, primary or sampling key. */
  readonly inSortingKey: boolean;
}

/** An argument or a setting of an engine. It can hold a secret. */
export interface EngineOption {
  /** `null` for a positional argument. */
  readonly name: string | null;
  /** Without its quotes, where it is one string or one name. */
  readonly value: string;
  /** As the server prints it, with its name. */
  readonly text: string;
}

/** One rule of a table's TTL. */
export interface TtlRule {
  /** The expression for the time at which the rule applies to a row. */
  readonly deadline: string;
  /** `merge` is a GROUP BY. `keep` moves or recompresses rows, and changes none. */
  readonly action: 'delete' | 'merge' | 'keep';
  /** The condition that limits the rule to some rows. */
  readonly where: string | null;
  readonly text: string;
}

/** What follows `ENGINE =`. */
export interface Engine {
  readonly name: string;
  readonly args: readonly EngineOption[];
  /** The clauses from PARTITION BY to SAMPLE BY, as the server prints them. */
  readonly keys: string;
  readonly ttl: readonly TtlRule[];
  readonly settings: readonly EngineOption[];
}

/** An entry between the brackets of a CREATE statement. */
export interface TableElement {
  /** `column`, or the keyword in lower case, as in `index`. */
  readonly kind: string;
  readonly name: string;
  /** Of a column; empty for any other element. */
  readonly type: string;
  /** What follows the name and the type. */
  readonly clauses: string;
  /** The expression of a column's own TTL. */
  readonly ttl: string | null;
}

/** A CREATE statement as the server stores it, in parts. `sql/definition.ts` parses and prints it. */
export interface TableDefinition {
  /** Up to the column list, as in `CREATE MATERIALIZED VIEW raw.x_mv TO lake.x`. */
  readonly heading: string;
  readonly elements: readonly TableElement[];
  /** `null` for a dictionary, and for a view that has no table of its own. */
  readonly engine: Engine | null;
  /** A view's DEFINER and SQL SECURITY, or empty. */
  readonly security: string;
  /** All that follows, such as a view's `AS SELECT` and the COMMENT clause. */
  readonly rest: string;
  readonly comment: string;
}

export interface Table extends TableName {
  /** The engine's name, which a view and a dictionary have too. */
  readonly engine: string;
  readonly definition: TableDefinition;
  readonly partitionKey: string;
  readonly sortingKey: string;
  readonly totalRows: number | null;
  readonly columns: readonly Column[];
}

/** A materialized view. */
export interface View extends Table {
  readonly kind: 'view';
  /** The SELECT as the server stores it. */
  readonly select: string;
  readonly source: TableName;
  readonly target: TableName;
  /** It has no `TO`, so dropping it drops its rows. */
  readonly ownsTarget: boolean;
}

/** `db.name`, for people and reports; SQL takes `quoteTable`. */
export const fullName = (table: TableName): string => `${table.database}.${table.name}`;

export const sameTable = (left: TableName, right: TableName): boolean =>
  left.database === right.database && left.name === right.name;

export const isView = (table: Table): table is View => 'source' in table;

export const isKafka = (table: Table): boolean => table.engine === 'Kafka';

export const findColumn = (table: Table, name: string): Column | undefined =>
  table.columns.find((column) => column.name === name);

export const storedColumns = ({ columns }: Table): Column[] =>
  columns.filter(({ defaultKind }) => defaultKind !== 'ALIAS' && defaultKind !== 'EPHEMERAL');
