import { quoteString } from '../../sql/quote.js';
import { familyOf, parseType } from '../../sql/types.js';
import { fileTable, parsedColumn } from '../envelopes.js';
import { isOn, type Settings, settingsClause } from './formats.js';
import type { TextFile } from './text-file.js';

/** SQL for each row as a JSON object, and the join that it needs. */
interface RowJson {
  readonly expression: string;
  readonly join: string;
}

/** JSONEachRow takes invalid UTF-8 and integers of any size, where the JSON functions give up on the whole text. */
const READABLE_JSON = `if(_drift_rejection != '' OR isValidJSON(_drift_value), _drift_value,
  replaceRegexpAll(toValidUTF8(_drift_value), ${quoteString('([:,[]\\s*)(-\\d{19,}|\\d{20,})\\b')}, ${quoteString('\\1"\\2"')}))`;

const AS_TEXT: Settings = {
  input_format_csv_use_best_effort_in_schema_inference: '0',
  input_format_tsv_use_best_effort_in_schema_inference: '0',
  input_format_csv_detect_header: '0',
  input_format_tsv_detect_header: '0',
  input_format_tsv_crlf_end_of_line: '1',
};

async function fieldNames({ bench: { connection }, parser, header, path }: TextFile): Promise<string[]> {
  if (header === undefined) {
    const keys = await connection.rows<{ name: string }>(`SELECT DISTINCT
      arrayJoin(extractAll(line, ${quoteString('\\t([^\\t=]+)=')})) AS name FROM ${fileTable(path, 'LineAsString')}`);
    return keys.map(({ name }) => name.replace(/\\(.)/g, '$1'));
  }
  const line = quoteString(`${Buffer.from(header, 'latin1')}\n`);
  const [cells = {}] = await connection.rows<Record<string, string | null>>(
    `SELECT * FROM format(${parser.format.replace('WithNames', '')}, ${line})
    ${settingsClause({ ...parser.settings, ...AS_TEXT })}`,
  );
  return Object.values(cells).map((name) => name ?? '');
}

/**
 * A cell is typed by its own spelling, which it keeps. A type inferred for the whole column would round a long number,
 * drop a leading zero, or turn every number into text for the sake of one "N/A".
 */
function cellAsJson(cell: string, name: string, { parser: { columns, settings } }: TextFile): string {
  const index = columns.findIndex((column) => column.name === name);
  const type = columns[index] && parseType(columns[index].type);
  const asText = `toJSONString(toValidUTF8(${cell}))`;
  const when = (condition: string, value: string): string => `${condition}, ${value}`;
  const spelledAs = (start: RegExp): string =>
    when(`match(${cell}, ${quoteString(start.source)}) AND isValidJSON(assumeNotNull(${cell}))`, cell);
  const empty = when(`${cell} = ''`, 'NULL');
  // ClickHouse's own spellings, such as `yes` and `['a']`, mean what its parser makes of them.
  const parsed = when("_drift_rejection = ''", `toJSONString(${parsedColumn(index)})`);
  const cases = (): string[] => {
    if (columns.length === 0) return [empty, spelledAs(/^(-?\d|true$|false$|\[)/)];
    const scalar = spelledAs(/^(-?\d|true$|false$)/);
    // A new field's kind becomes a Kafka column's type, and only String is sure to take a JSON list or an empty text.
    if (!type) return isOn(settings.input_format_tsv_empty_as_default) ? [empty, scalar] : [scalar];
    if (familyOf(type) === 'string') return [];
    if (familyOf(type) === 'bool') return [empty, parsed];
    return [empty, spelledAs(/^(-?\d|true$|false$|\[|\{)/), ...(type.kind === 'scalar' ? [] : [parsed])];
  };
  return `multiIf(${[when(`${cell} IS NULL`, 'NULL'), ...cases(), asText]})`;
}

/** A row whose cells cannot be told apart stays as it was written. */
export async function rowJson(file: TextFile): Promise<RowJson> {
  if (file.parser.format === 'JSONEachRow') return { expression: READABLE_JSON, join: '' };
  const hasHeader = file.header !== undefined;
  const names = await fieldNames(file);
  const cells = names.map((_, index) => `_drift_cell_${index}`);
  // Under a header the cells go by position, since its names may repeat or be empty.
  const columns = (hasHeader ? cells : names).map((name) => ({ name, type: 'Nullable(String)' }));
  const table = await file.parse(columns, cells, {
    input_format_with_names_use_header: '0',
    input_format_skip_unknown_fields: '1',
  });
  const members = names.flatMap((name, index) => {
    const value = cellAsJson(`_drift_cell_${index}`, name, file);
    const key = quoteString(`${JSON.stringify(name)}:`);
    return name === '' ? [] : [`concat(${key}, ${hasHeader ? `ifNull(${value}, 'null')` : value})`];
  });
  const present = `arrayFilter(member -> member != '', arrayMap(member -> ifNull(member, ''), [${["''", ...members]}]))`;
  return {
    expression: `if(_drift_has_cells, concat('{', arrayStringConcat(${present}, ','), '}'), _drift_value)`,
    join: `LEFT JOIN (SELECT *, 1 AS _drift_has_cells FROM ${table}) AS cells USING (_drift_id)`,
  };
}
