import type { Finding } from './finding.js';
import type { Path } from './path.js';
import type { TableName } from './table.js';

/** Where a new flow goes. */
export interface FlowLayout {
  readonly topic: string;
  readonly group: string;
  /** The named collection that has the brokers. */
  readonly collection: string;
  readonly kafka: TableName;
  readonly raw: TableName;
  readonly target: TableName;
  readonly cluster: string | null;
}

/** What a new flow's view takes out of the messages. */
export interface Extraction {
  readonly columns: readonly {
    readonly name: string;
    readonly path: Path;
    readonly type: string;
    readonly expression: string;
    readonly comment?: string;
  }[];
  /** What the expressions share, to follow WITH. */
  readonly shared?: string;
  /** Where the Kafka table parses the messages. Then there is no raw table. */
  readonly parsing?: Parsing;
}

export interface Parsing {
  readonly columns: readonly { readonly name: string; readonly type: string }[];
  /** As in `kafka_format = 'AvroConfluent'`. */
  readonly settings: readonly string[];
  /** What a person has to do before the table can consume. */
  readonly steps: readonly string[];
}

/** What `scaffold` wrote. */
export interface Scaffold extends FlowLayout, Pick<Extraction, 'columns' | 'parsing'> {
  readonly inspected: number;
  /** What `check` says of the new flow and the same messages. */
  readonly findings: readonly Finding[];
  /** What was not inspected. */
  readonly notes: readonly string[];
  readonly files: readonly string[];
}
