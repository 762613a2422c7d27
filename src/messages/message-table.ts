import { QueryError } from '../clickhouse/errors.js';
import type { Column, View } from '../model/table.js';
import { parseQuery } from '../sql/parse.js';
import { quoteName, quoteString } from '../sql/quote.js';
import { SqlSyntaxError, tokenize } from '../sql/tokens.js';
import { selectOver } from './carry.js';
import { parsedColumn, type Sink, type TypedColumn, type Workbench } from './envelopes.js';

export type TableColumn = TypedColumn & Partial<Pick<Column, 'defaultExpression'>>;

/** What the table knows of each row besides the source's columns. */
const CARRIED: Readonly<Record<string, string>> = {
  _drift_line: 'UInt64',
  _drift_partition: 'UInt64',
  _drift_offset: 'UInt64',
  _drift_sent: 'DateTime',
  _drift_rejection: 'String',
  _drift_culprit: 'String',
  _drift_writer: 'UInt32',
};

const VIRTUAL: Readonly<Record<string, string>> = {
  _topic: '_drift_topic',
  _key: '_drift_key',
  _offset: '_drift_offset',
  _partition: '_drift_partition',
  _timestamp: 'toNullable(toDateTime(_drift_sent))',
  _timestamp_ms: 'toNullable(_drift_sent)',
  '_headers.name': 'arrayMap(header -> header.1, _drift_headers)',
  '_headers.value': 'arrayMap(header -> header.2, _drift_headers)',
  _raw_message: "if(_drift_rejection = '', '', _drift_text)",
  // Left empty, so that a view's `WHERE _error = ''` does not hide a rejected row's new fields.
  _error: "''",
};

/** The way from a row of a message to a row of the source. */
export interface Passage {
  /** The Kafka table's columns. */
  readonly columns: readonly TableColumn[];
  /** Whether a parser has filled them. Otherwise the only one takes the message whole, and several stay empty. */
  readonly isParsed: boolean;
  /** The streams view, which gives the source's columns their names and values. */
  readonly view: View | null;
  /** A sample is what the source would hold: the streams view neither filters nor rewrites it. */
  readonly isSample: boolean;
}

function kafkaRows(select: string, { columns, isParsed }: Passage): string {
  const fill = ({ type }: TypedColumn, index: number): string => {
    // Text is mended as it is in the row's JSON, or bytes that are stored rightly would differ from it.
    if (isParsed)
      return /^(LowCardinality\(|Nullable\()*String\)*$/.test(type)
        ? `toValidUTF8(${parsedColumn(index)})`
        : parsedColumn(index);
    return columns.length === 1
      ? `CAST(_drift_text, ${quoteString(type)})`
      : `defaultValueOfTypeName(${quoteString(type)})`;
  };
  // A connector's table fills a column that the row lacks from its DEFAULT.
  const orDefault = (column: TableColumn, index: number): string =>
    isParsed && column.defaultExpression
      ? `if(JSONType(_drift_text, ${quoteString(column.name)}) = 'Null', _CAST(${column.defaultExpression}, ${quoteString(column.type)}), ${fill(column, index)})`
      : fill(column, index);
  const values = {
    ...VIRTUAL,
    ...Object.fromEntries(columns.map((column, index) => [column.name, orDefault(column, index)])),
  };
  const items = Object.entries(values).map(([name, value]) => `${value} AS ${quoteName(name)}`);
  return `SELECT ${[...items, ...Object.keys(CARRIED), '_drift_text']} FROM (${select})`;
}

const mentions = (sql: string, names: ReadonlySet<string>): boolean =>
  tokenize(sql).some(({ kind, value }) => kind !== 'string' && names.has(value));

/** The source's columns that a sample, which has no key, headers or time, gives real values. */
function madeOfMessage({ columns, isParsed, view }: Passage): string[] {
  const names = isParsed || columns.length === 1 ? columns.map(({ name }) => name) : [];
  if (!view) return names;
  const [{ items }] = parseQuery(view.select);
  return items.flatMap((item) =>
    item.kind === 'alias' && mentions(view.select.slice(item.inner.start, item.inner.end), new Set(names))
      ? [item.name]
      : [],
  );
}

let tables = 0;

/** A table with the source's columns, on the sandbox. */
export class MessageTable {
  /** The columns that were given real values. */
  private readonly filled = new Set<string>();
  readonly name = `default._drift_messages_${tables++}`;

  constructor(
    private readonly bench: Workbench,
    private readonly columns: readonly TableColumn[],
    /** The column that takes each message's text. */
    private readonly textColumn: string,
  ) {}

  async create(): Promise<void> {
    const own = this.columns.map(({ name, type, defaultExpression }) => {
      return `${quoteName(name)} ${type}${defaultExpression ? ` DEFAULT ${defaultExpression}` : ''}`;
    });
    const carried = Object.entries(CARRIED).map((column) => column.join(' '));
    // In a Kafka table, the arrays `car.seats` and `car.plates` may differ in length.
    await this.bench.connection.execute(
      `CREATE TABLE ${this.name} (${[...own, ...carried, '_drift_serial UInt64 DEFAULT rowNumberInAllBlocks()']})
      ENGINE = MergeTree ORDER BY tuple() SETTINGS share_nested_offsets = 0`,
    );
  }

  /** The columns with real values, and those whose default is made from one. */
  get knownColumns(): Set<string> {
    const known = new Set([this.textColumn, ...this.filled]);
    for (const { name, defaultExpression = '' } of this.columns)
      if (mentions(defaultExpression, known)) known.add(name);
    return known;
  }

  sink(passage: Passage): Sink {
    let { view } = passage;
    return async (select) => {
      const rows = kafkaRows(select, passage);
      try {
        if (view)
          return await this.insert(
            selectOver(view.select, rows, [...Object.keys(CARRIED), '_drift_text'], { admitsAll: passage.isSample }),
            passage,
          );
      } catch (error) {
        const isBeyondSandbox = error instanceof QueryError && (passage.isSample || !error.isCausedByData);
        if (!isBeyondSandbox && !(error instanceof SqlSyntaxError)) throw error;
        view = null;
      }
      // Without the view, columns go by their names.
      await this.insert(rows, { ...passage, view: null });
    };
  }

  private async insert(select: string, passage: Passage): Promise<void> {
    const { connection } = this.bench;
    const outputs = new Set((await connection.rows<TypedColumn>(`DESCRIBE (${select})`)).map(({ name }) => name));
    const given = [...this.columns.map(({ name }) => name), ...Object.keys(CARRIED)].filter((name) =>
      outputs.has(name),
    );
    const values = new Map(given.map((name) => [quoteName(name), quoteName(name)]));
    if (passage.isSample || !outputs.has(this.textColumn)) values.set(quoteName(this.textColumn), '_drift_text');
    await connection.execute(
      `INSERT INTO ${this.name} (${[...values.keys()]}) SELECT ${[...values.values()]} FROM (${select})`,
    );
    for (const name of passage.isSample ? madeOfMessage(passage) : given) this.filled.add(name);
  }
}
