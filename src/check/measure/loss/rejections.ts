import type { Refusal } from '../../../messages/binary/declared.js';
import { CULPRITS, REJECTION_COLUMN } from '../../../messages/message-source.js';
import type { Tally } from '../../../model/tally.js';
import { quoteName, quoteString } from '../../../sql/quote.js';
import { ask } from '../probes.js';
import type { Scan } from '../scan.js';

/** Rows that a typed Kafka table's parser refuses for one cause. */
export interface Rejection {
  /** With `schema` the parser fails on an Avro or Protobuf schema as a whole. */
  readonly cause: Refusal | 'schema' | 'unknown-field' | 'value';
  /** What is wrong with the row's JSON, where that is the true cause. */
  readonly flaw: 'prefixed' | 'encoded-twice' | '';
  /** The Kafka table's column that cannot take the value. */
  readonly column: string | null;
  readonly stalls: boolean;
  readonly tally: Tally;
}

/** `all` must be over every row, since the parser comes before any view's filter. */
export async function measureRejections(all: Scan, rowColumn: string | undefined): Promise<Rejection[]> {
  const { parsing } = all.messages;
  if (!parsing) return [];
  const cause = quoteName(REJECTION_COLUMN);
  const scan = all.where(`${cause} != ''`);
  const row = rowColumn ? quoteName(rowColumn) : "''";
  const flaw = `multiIf(startsWith(${row}, '\\0'), 'prefixed', JSONType(${row}) = 'String', 'encoded-twice', '')`;
  const kinds = await scan.rows<Pick<Rejection, 'cause' | 'flaw'> & { culprit: string }>(
    `SELECT _drift_cause AS cause, _drift_blamed AS culprit, _drift_flaw AS flaw
    FROM (${scan.select(`DISTINCT ${cause} AS _drift_cause, arrayJoin(${CULPRITS}) AS _drift_blamed, ${flaw} AS _drift_flaw`)}) ORDER BY cause, culprit, flaw`,
  );
  const probes = kinds.map((kind) => ({
    kind,
    sql: `${cause} = ${quoteString(kind.cause)} AND has(${CULPRITS}, ${quoteString(kind.culprit)}) AND ${flaw} = ${quoteString(kind.flaw)}`,
    example: rowColumn && `toValidUTF8(${quoteName(rowColumn)})`,
  }));
  return (await ask(scan, probes)).flatMap(([{ kind }, answers]) =>
    [...answers.values()].map((tally) => ({
      cause: kind.cause,
      flaw: kind.flaw,
      column: kind.culprit || null,
      // The consumer passes over an empty message without a word.
      stalls: parsing.stalls && kind.cause !== 'malformed-empty',
      tally,
    })),
  );
}
