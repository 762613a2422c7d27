// Has the engine's own parser read records. One bad record fails its whole file, so the columns and the records to
// blame are found by halving.

import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { QueryError } from '../../clickhouse/errors.js';
import { groupBy } from '../../model/distinct.js';
import { DriftError } from '../../model/error.js';
import { byHalves } from '../../model/halves.js';
import { quoteString } from '../../sql/quote.js';
import type { Decoding } from '../decoders/decoder.js';
import { ENVELOPE, fileTable, parsedColumn, stageEnvelopes, type TypedColumn } from '../envelopes.js';
import type { Message } from '../message.js';
import { CULPRIT_SEPARATOR } from '../message-source.js';
import { memberOf } from '../parse/json-member.js';
import { settingsClause } from '../parse/settings.js';
import { ALLOW_MISSING_FIELDS, misfitOf } from '../writer.js';
import type { EngineInput } from './reading.js';

/** A record, whose `value` is its JSON. */
export interface Row extends Message {
  readonly bytes: Buffer;
}

/** Each failed try is a query. Past this many, records that fail together are not told apart. */
const MAX_FAILURES = 400;
const PARSED = 'default._drift_parsed_binary';

/** Errors that say nothing of a record. */
const NOT_OF_RECORDS =
  /^(CANNOT_PARSE_PROTOBUF_SCHEMA|UNKNOWN_(SETTING|FORMAT)|NOT_ENOUGH_SPACE|MEMORY_LIMIT_EXCEEDED)$/;
const NO_COLUMN_MATCHES = 'NO_COLUMNS_SERIALIZED_TO_PROTOBUF_FIELDS';

const firstKey = ({ name }: TypedColumn): string => name.split('.', 1)[0] ?? name;

const blankOf = ({ type }: TypedColumn): string => `defaultValueOfTypeName(${quoteString(type)})`;

/** A Tuple that is refused for its shape alone keeps its values, so that none of them is taken for lost. */
function standInFor(column: TypedColumn, { misfits = [] }: EngineInput): string {
  if (!misfitOf(misfits, column.name)?.isOfShape) return blankOf(column);
  const keys = column.name.split('.').map(quoteString);
  return `JSONExtract(toValidUTF8(_drift_value), ${keys}, ${quoteString(column.type)})`;
}

/** Hands on messages that give no row, with this as their `REJECTION_COLUMN`. */
export async function loadRefused(
  { bench, sink }: Decoding,
  columns: readonly TypedColumn[],
  messages: readonly Message[],
  rejection: string,
): Promise<void> {
  const blanks = columns.map((column, index) => `${blankOf(column)} AS ${parsedColumn(index)}`);
  const verdict = `'' AS _drift_text, ${quoteString(rejection)} AS _drift_rejection, '' AS _drift_culprit`;
  await sink(`SELECT ${[ENVELOPE, verdict, ...blanks]} FROM ${await stageEnvelopes(bench, messages)}`);
}

export class Replay {
  private failures = 0;
  /** Some rows that the parser takes were counted with those that it rejects. */
  isRough = false;

  constructor(
    private readonly decoding: Decoding,
    private readonly columns: readonly TypedColumn[],
  ) {}

  /** Hands on every row, with its verdict. They are all of one schema. */
  async load(input: EngineInput, rows: readonly Row[]): Promise<void> {
    const error = input.refusesSchema ? null : await this.handOn(input, rows, [], []);
    if (input.refusesSchema || error?.type === NO_COLUMN_MATCHES || (error && (await this.failsOnSchema(input))))
      return loadRefused(this.decoding, this.columns, rows, 'schema');
    if (!error) return;

    // The columns of a Nested structure are parsed together, so they are tried together.
    const culprits = new Map<Row, TypedColumn[]>();
    const units = await byHalves([...groupBy(this.columns, firstKey).values()], async (some) =>
      (await this.attempt(input, rows, some.flat())) ? (some.length === 1 ? some : null) : [],
    );
    for (const unit of units) {
      const failing = await this.failingRows(input, rows, unit);
      const named = await this.culpritsIn(input, failing, unit);
      for (const row of failing) culprits.set(row, [...(culprits.get(row) ?? []), ...named]);
    }
    for (const alike of groupBy(rows, (row) => `${culprits.get(row)?.map(({ name }) => name)}`).values()) {
      const named = (alike[0] && culprits.get(alike[0])) ?? [];
      // Where the rest of a structure can be read without its culprits, it keeps its real values.
      const whole = units.filter((unit) => unit.some((column) => named.includes(column))).flat();
      if (!(await this.handOn(input, alike, named, named))) continue;
      const broken = await this.search(alike, (some) => this.handOn(input, some, named, whole));
      if (broken.length > 0) await loadRefused(this.decoding, this.columns, broken, 'malformed');
    }
  }

  /** Whether the parser fails with no record and no field to read, as on a default of the wrong type. */
  private async failsOnSchema(input: EngineInput): Promise<boolean> {
    const lenient = { ...input, settings: { ...input.settings, [ALLOW_MISSING_FIELDS]: '1' } };
    return (await this.attempt(lenient, [], [{ name: '_drift_none', type: 'UInt8' }])) !== null;
  }

  private async failingRows(
    input: EngineInput,
    rows: readonly Row[],
    unit: readonly TypedColumn[],
  ): Promise<readonly Row[]> {
    const ofSchema = await this.attempt(
      input,
      input.blanks.map((bytes) => ({ bytes })),
      unit,
    );
    if (ofSchema && ofSchema.type !== 'PROTOBUF_BAD_CAST') return rows;
    // Rows that have the same value there share their fate.
    const key = firstKey(unit[0] as TypedColumn);
    const alike = groupBy(rows, (row) => memberOf({ ...row, isWhole: true }, key)?.value.toString('latin1') ?? row);
    const failing = await this.search([...alike.values()], (some) =>
      this.attempt(
        input,
        some.flatMap((group) => group[0] ?? []),
        unit,
      ),
    );
    return failing.flat();
  }

  private async culpritsIn(
    input: EngineInput,
    rows: readonly Row[],
    unit: readonly TypedColumn[],
  ): Promise<readonly TypedColumn[]> {
    const alone: TypedColumn[] = [];
    for (const column of unit.length > 1 ? unit : []) {
      const others = unit.filter((other) => other !== column);
      if (!(await this.attempt(input, rows, others))) return [column];
      if (await this.attempt(input, rows, [column])) alone.push(column);
    }
    return alone.length > 0 ? alone : unit;
  }

  /** The items that `attempt` fails on. */
  private search<Item>(items: readonly Item[], attempt: (some: readonly Item[]) => Promise<unknown>): Promise<Item[]> {
    return byHalves(items, async (some) => {
      if (!(await attempt(some))) return [];
      if (some.length === 1) return some;
      if (++this.failures <= MAX_FAILURES) return null;
      this.isRough = true;
      return some;
    });
  }

  /** Gives the error where the parser fails. */
  private async run(
    input: EngineInput,
    rows: readonly Pick<Row, 'bytes'>[],
    columns: readonly TypedColumn[],
    start: string,
  ): Promise<QueryError | null> {
    const { folder, connection } = this.decoding.bench;
    const path = join(folder, 'records');
    await writeFile(path, input.fileOf(rows.map(({ bytes }) => bytes)));
    // One thread keeps the rows in their order.
    const settings = settingsClause({ ...input.settings, max_threads: '1' });
    try {
      await connection.execute(`${start} FROM ${fileTable(path, input.format, columns)} ${settings}`);
      return null;
    } catch (error) {
      if (!(error instanceof QueryError)) throw error;
      if (!NOT_OF_RECORDS.test(error.type)) return error;
      throw new DriftError(`the embedded engine cannot replay its ${input.format} messages: ${error.message}`);
    }
  }

  private async attempt(
    input: EngineInput,
    rows: readonly Pick<Row, 'bytes'>[],
    columns: readonly TypedColumn[],
  ): Promise<QueryError | null> {
    const error = await this.run(input, rows, columns, 'SELECT sum(ignore(*))');
    return error?.type === NO_COLUMN_MATCHES ? null : error;
  }

  /** Parses all columns but the `blank` ones. It gives the error, and hands on nothing, where that fails. */
  private async handOn(
    input: EngineInput,
    rows: readonly Row[],
    culprits: readonly TypedColumn[],
    blank: readonly TypedColumn[],
  ): Promise<QueryError | null> {
    const { bench, sink } = this.decoding;
    const nameOf = (column: TypedColumn): string => parsedColumn(this.columns.indexOf(column));
    const parsed = this.columns.filter((column) => !blank.includes(column));
    const definitions = ['_drift_id UInt32', ...parsed.map((column) => `${nameOf(column)} ${column.type}`)];
    await bench.connection.execute(`CREATE OR REPLACE TABLE ${PARSED} (${definitions}) ENGINE = Memory`);
    const insert = `INSERT INTO ${PARSED} SELECT rowNumberInAllBlocks() + 1, *`;
    const error = parsed.length > 0 ? await this.run(input, rows, parsed, insert) : null;
    if (error && !(error.type === NO_COLUMN_MATCHES && blank.length > 0)) return error;
    if (parsed.length > 0 && !error) await this.requireRows(rows.length);

    const culprit = quoteString(culprits.map(({ name }) => name).join(CULPRIT_SEPARATOR));
    const items = [
      ENVELOPE,
      `toValidUTF8(_drift_value) AS _drift_text, '${culprits.length > 0 ? 'value' : ''}' AS _drift_rejection, ${culprit} AS _drift_culprit`,
      ...parsed.map(nameOf),
      ...blank.map((column) => `${standInFor(column, input)} AS ${nameOf(column)}`),
    ];
    await sink(
      `SELECT ${items} FROM ${await stageEnvelopes(bench, rows)} AS envelopes LEFT JOIN ${PARSED} AS parsed USING (_drift_id)`,
    );
    return null;
  }

  /** Rows are paired with their records by their places, which is sound only where each record gave one. */
  private async requireRows(count: number): Promise<void> {
    const [row] = await this.decoding.bench.connection.rows<{ rows: number }>(
      `SELECT toUInt32(count()) AS rows FROM ${PARSED}`,
    );
    if (row?.rows !== count) throw new DriftError(`ClickHouse makes ${row?.rows} rows of ${count} of its records`);
  }
}
