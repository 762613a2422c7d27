import { formatDuration } from './progress.js';
import { formatBytes, formatCount, listSome, plural } from './text.js';

/** What a reviewer should weigh before a step runs. Tables are named as `db.name`. */
export type Hazard =
  | { readonly kind: 'pauses-consumer'; readonly table: string }
  | { readonly kind: 'skips-other-writers'; readonly source: string }
  | { readonly kind: 'rewrites-column'; readonly table: string; readonly column: string; readonly rows: number | null }
  | {
      readonly kind: 'copies-table';
      readonly table: string;
      readonly rows: number | null;
      readonly bytes: number | null;
    }
  | { readonly kind: 'refuses-inserts'; readonly table: string }
  | { readonly kind: 'keeps-old-table'; readonly table: string; readonly keptAs: string }
  | { readonly kind: 'deletes-data'; readonly table: string; readonly columns: readonly string[] }
  | { readonly kind: 'stores-defaults'; readonly column: string }
  | { readonly kind: 'narrows-reader'; readonly reader: string; readonly column: string; readonly type: string }
  | { readonly kind: 'affects-dependent'; readonly view: string; readonly column: string }
  | { readonly kind: 'names-environment'; readonly table: string; readonly literals: readonly string[] };

export interface Step {
  /** One statement, with no `;` at its end. */
  readonly sql: string;
  /** It holds `${VARIABLES}` for goose to fill in. */
  readonly hasVariables?: boolean;
  /** What it does and why, a line each. */
  readonly notes: readonly string[];
  readonly hazards: readonly Hazard[];
}

export interface ReversibleStep {
  /** `null` where only down has something to do. */
  readonly up: Step | null;
  /** `null` where there is nothing to undo. */
  readonly down: Step | null;
}

export interface Migration {
  /** For the file's name, which keeps only its letters and digits. */
  readonly name: string;
  /** Comment lines for the top of the file. */
  readonly header: readonly string[];
  /** Reads that throw unless it is safe to go on. They come first in both directions. */
  readonly guard: readonly Step[];
  /** Down undoes them last to first. */
  readonly steps: readonly ReversibleStep[];
}

export type Direction = 'up' | 'down';

export const RUNNERS = ['golang-migrate', 'goose', 'dbmate'] as const;
export type Runner = (typeof RUNNERS)[number];

export const STRATEGIES = ['recreate', 'pause', 'online'] as const;
export type Strategy = (typeof STRATEGIES)[number];

export const step = (sql: string, note: string, ...hazards: readonly Hazard[]): Step => ({
  sql,
  notes: [note],
  hazards,
});

/** The steps of one direction in the order to run them, without the guard. */
export function stepsOf(steps: readonly ReversibleStep[], direction: Direction): Step[] {
  return direction === 'up' ? steps.flatMap(({ up }) => up ?? []) : steps.flatMap(({ down }) => down ?? []).reverse();
}

/** A cautious pace for a copy, in bytes on disk. */
const COPIED_PER_SECOND = 20 * 1024 ** 2;

export function describeHazard(hazard: Hazard): string {
  switch (hazard.kind) {
    case 'pauses-consumer':
      return `pauses the consumer ${hazard.table}, and messages wait in Kafka until it resumes`;
    case 'skips-other-writers':
      return `a row that a client inserts straight into ${hazard.source} while the view is away stays there, and needs a backfill to reach the target`;
    case 'rewrites-column': {
      const rows = hazard.rows === null ? 'every row' : plural(hazard.rows, 'row');
      return `rewrites the column ${hazard.column} in ${rows} of ${hazard.table}`;
    }
    case 'copies-table': {
      const { rows, bytes, table } = hazard;
      const space = bytes === null ? 'as much disk space again' : `up to ${formatBytes(bytes)} more disk space`;
      const time = bytes === null ? '' : `, roughly ${formatDuration(bytes / COPIED_PER_SECOND)}`;
      return `copies ${rows === null ? 'every row' : plural(rows, 'row')} of ${table}, which takes ${space}. The pause lasts as long as the copy${time}`;
    }
    case 'refuses-inserts':
      return `an insert into ${hazard.table} fails while its rows are copied, so any other writer has to retry`;
    case 'keeps-old-table':
      return `the old table stays as ${hazard.keptAs}, without the row policies of ${hazard.table}. Drop it after the backfill`;
    case 'deletes-data': {
      const { columns, table } = hazard;
      const which = columns.length > 5 ? `${formatCount(columns.length)} columns` : listSome(columns);
      return `deletes the data in ${which} of ${table}`;
    }
    case 'stores-defaults':
      return `stores a default in ${hazard.column} for each value that throws today, so only the message still has that value`;
    case 'narrows-reader':
      return `${hazard.reader} goes on giving ${hazard.column} as ${hazard.type}, which loses the new values, until you create it again`;
    case 'affects-dependent':
      return `${hazard.view} uses ${hazard.column}, so check that its own types hold the new values`;
    case 'names-environment':
      return `writes ${listSome(hazard.literals)} of ${hazard.table} into the file, so it fits this environment only`;
  }
}
