// CSV and TSV, which differ only in how a cell is set off and spelled.
import { quoteString } from '../../sql/quote.js';
import { parseType } from '../../sql/types.js';
import { type Batches, type Frame, framesOf, type Message, within } from '../message.js';
import { cellsAsJson } from '../parse/cells.js';
import { RowFramer, type RowSyntax, TAB_SEPARATED } from '../parse/row-framer.js';
import { isOn, type Settings, settingsClause } from '../parse/settings.js';
import type { TextFile, TextLayout } from '../parse/text-file.js';
import { loadTextRows } from '../parse/text-rows.js';
import type { Decoder, Decoding, Parser } from './decoder.js';

export interface DelimitedDecoder extends Decoder {
  syntaxOf(settings: Settings): RowSyntax;
  /** Loads the rows of a file. With no header, their cells go by position. */
  loadRows(decoding: Decoding, parser: Parser, rows: Batches<Frame>, header?: Frame): Promise<void>;
}

interface Dialect {
  readonly name: 'CSV' | 'TSV';
  syntaxOf(settings: Settings): RowSyntax;
  /** A column's name as a cell. */
  spell(name: string): string;
}

const AS_TEXT: Settings = {
  input_format_csv_use_best_effort_in_schema_inference: '0',
  input_format_tsv_use_best_effort_in_schema_inference: '0',
  input_format_csv_detect_header: '0',
  input_format_tsv_detect_header: '0',
  input_format_tsv_crlf_end_of_line: '1',
};

/** The header that a text's rows are read under: its own, or the table's columns where cells go by position. */
function headerOf(dialect: Dialect, { columns, settings }: Parser, written?: Frame): string {
  if (written && isOn(settings.input_format_with_names_use_header ?? '1'))
    return written.value.toString('latin1').replace(/^\xef\xbb\xbf/, '');
  const names = columns.map(({ name }) => dialect.spell(name));
  return Buffer.from(names.join(dialect.syntaxOf(settings).delimiter)).toString('latin1');
}

function rowsOfMessage(dialect: Dialect, parser: Parser, message: Message): Frame[] {
  const frames = framesOf(new RowFramer(dialect.syntaxOf(parser.settings)), message.value);
  const written = parser.hasHeader ? frames.shift() : undefined;
  // A producer that sends no header has its only row taken for one.
  if (written && frames.length === 0 && !parser.columns.some(({ name }) => written.value.includes(name)))
    return [{ ...message, isWhole: false, header: headerOf(dialect, parser) }];
  return frames.map(within(message, headerOf(dialect, parser, written)));
}

async function namesInHeader({ name }: Dialect, { bench, parser, header = '' }: TextFile): Promise<string[]> {
  const line = quoteString(`${Buffer.from(header, 'latin1')}\n`);
  const [cells = {}] = await bench.connection.rows<Record<string, string | null>>(
    `SELECT * FROM format(${name}, ${line}) ${settingsClause({ ...parser.settings, ...AS_TEXT })}`,
  );
  return Object.values(cells).map((cell) => cell ?? '');
}

function decoderOf(dialect: Dialect, names: RegExp): DelimitedDecoder {
  const layoutOf = ({ settings }: Parser): TextLayout => {
    const { delimiter } = dialect.syntaxOf(settings);
    return {
      withId: (text, id) => `${id}${delimiter}${text}\n`,
      asJson: async (file) => cellsAsJson(file, await namesInHeader(dialect, file)),
    };
  };
  return {
    format: `${dialect.name}WithNames`,
    label: dialect.name,
    names,
    canSkipBroken: true,
    loadMessages: (decoding, parser, messages) =>
      loadTextRows(decoding, parser, layoutOf(parser), messages, (message) => rowsOfMessage(dialect, parser, message)),
    syntaxOf: dialect.syntaxOf,
    loadRows(decoding, parser, rows, written) {
      const header = headerOf(dialect, parser, written);
      return loadTextRows(decoding, parser, layoutOf(parser), rows, (row) => ({ ...row, header }));
    },
  };
}

const CSV: Dialect = {
  name: 'CSV',
  syntaxOf(settings) {
    const double = isOn(settings.format_csv_allow_double_quotes ?? '1') ? '"' : '';
    const single = isOn(settings.format_csv_allow_single_quotes) ? "'" : '';
    return { delimiter: settings.format_csv_delimiter ?? ',', quotes: double + single };
  },
  spell: (name) => `"${name.replaceAll('"', '""')}"`,
};

const TSV: Dialect = { name: 'TSV', syntaxOf: () => TAB_SEPARATED, spell: (name) => name.replace(/[\\\t\n]/g, '\\$&') };

export const csv: DelimitedDecoder = {
  ...decoderOf(CSV, /^CSV(WithNames)?$/i),
  whyUnreadable(columns) {
    const tuple = columns.find(({ type }) => parseType(type).kind === 'tuple');
    return tuple && `spreads the tuple ${tuple.name} over several CSV cells, which drift cannot read`;
  },
};

export const tsv = decoderOf(TSV, /^(TSV|TabSeparated)(WithNames)?$/i);
