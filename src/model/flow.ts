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

export interface Table extends TableName {
  readonly engine: string;
  /** With arguments, keys and settings. Like `createQuery`, it can hold a secret. */
  readonly engineFull: string;
  readonly createQuery: string;
  readonly partitionKey: string;
  readonly sortingKey: string;
  readonly totalRows: number | null;
  readonly columns: readonly Column[];
}

/** A materialized view. */
export interface View extends Table {
  /** The SELECT as the server stores it. */
  readonly select: string;
  readonly source: TableName;
  readonly target: TableName;
  /** It has no `TO`, so dropping it drops its rows. */
  readonly ownsTarget: boolean;
}

/** A view with the table that it writes to. */
export interface Link {
  readonly view: View;
  readonly target: Table;
}

export interface Consumer {
  /** The Kafka table. Never select from it: that takes messages from the consumer group. */
  readonly table: Table;
  /** With macros expanded. Empty where a named collection holds the topic. */
  readonly topics: readonly string[];
  readonly unexpandedTopics: readonly string[];
  /** `null` where a named collection holds the format. */
  readonly format: string | null;
  /** The streams view; `null` where the flow's own view reads the Kafka table. */
  readonly view: View | null;
  /** Every other view that the Kafka table feeds. */
  readonly otherViews: readonly View[];
}

export interface Flow extends Link {
  readonly source: Table;
  /** Where the target's rows are: the local table of a Distributed target, else the target itself. */
  readonly storage: Table;
  /** The Kafka tables that feed the source. */
  readonly consumers: readonly Consumer[];
  /** Views that write to the source from a table that is missing or detached. */
  readonly strandedViews: readonly View[];
  /** The other flows on the same source. */
  readonly siblings: readonly Link[];
  /** The views that read the target, and those that read theirs, nearest first. */
  readonly dependents: readonly Link[];
  /** The other views that write to the target. */
  readonly otherWriters: readonly View[];
  readonly cluster: string | null;
  /** Where a Distributed target keeps its rows on other hosts than the flow runs on. */
  readonly storageCluster?: string;
  /** Why the cluster could not be detected. Only this server is read then. */
  readonly clusterProblem?: string;
}

/** Messages that reach no target, because a link is missing. */
export interface BrokenChain {
  readonly consumers: readonly Consumer[];
  readonly source: TableName | null;
  readonly view: TableName | null;
  readonly target: TableName | null;
  /** A sentence that names the missing link. */
  readonly problem: string;
}

export interface Catalog {
  /** As in `26.7.1.1`. */
  readonly version: string;
  readonly timeZone: string;
  /** The server's clock, in seconds since 1970. */
  readonly now: number;
  /** Every table and view outside the system databases. */
  readonly tables: readonly Table[];
  /** Sorted by target. */
  readonly flows: readonly Flow[];
  readonly broken: readonly BrokenChain[];
}

/** `db.name`, for people and reports; SQL takes `quoteTable`. */
export const fullName = (table: TableName): string => `${table.database}.${table.name}`;

export const sameTable = (left: TableName, right: TableName): boolean =>
  left.database === right.database && left.name === right.name;

export const isKafka = (table: Table): boolean => table.engine === 'Kafka';

export const findColumn = (table: Table, name: string): Column | undefined =>
  table.columns.find((column) => column.name === name);

/** Whether the server's release is from before this year, as in `24`. */
export const isOlderThan = ({ version }: Pick<Catalog, 'version'>, major: number): boolean =>
  Number.parseInt(version, 10) < major;
