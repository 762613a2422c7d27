import { formatPath } from '../model/path.js';
import type { Scaffold } from '../model/scaffold.js';
import { fullName } from '../model/table.js';
import { listSome, plural, printable } from '../model/text.js';

/** A column is as wide as its widest cell, short of one that would push the rest off the screen. */
const WIDEST_CELL = 40;
const MOST_FINDINGS = 20;

const section = (title: string, lines: readonly string[]): string[] =>
  lines.length > 0 ? ['', `  ${title}`, ...lines.map((line) => `    ${line}`.trimEnd())] : [];

export function formatScaffold({
  topic,
  kafka,
  raw,
  target,
  columns,
  parsing,
  inspected,
  findings,
  notes,
  files,
}: Scaffold): string {
  const widthOf = (cells: readonly string[]): number =>
    Math.max(0, ...cells.map(({ length }) => length).filter((length) => length <= WIDEST_CELL));
  const [nameWidth, typeWidth] = [widthOf(columns.map(({ name }) => name)), widthOf(columns.map(({ type }) => type))];
  const columnLines = columns.map(({ name, type, path }) => {
    const origin = formatPath(path);
    return `${name.padEnd(nameWidth)}  ${type.padEnd(typeWidth)}  ${origin && origin !== name ? `from ${origin}` : ''}`;
  });
  const untyped = findings.filter(({ rule, severity }) => rule === 'new-field' && severity === 'info');
  const open = findings.filter(({ severity }) => severity !== 'info');
  const left = [
    ...(untyped.length > 0
      ? [
          `only null, [] or {} so far: ${listSome(
            untyped.map(({ path }) => formatPath(path ?? [])),
            10,
          )}`,
        ]
      : []),
    ...open
      .slice(0, MOST_FINDINGS)
      .map(
        ({ rule, message, count, location }) =>
          `${message}${parsing ? '' : `: ${plural(count, 'message')}`}${location ? `, see ${location}` : ''} (${rule})`,
      ),
    ...(open.length > MOST_FINDINGS ? [`and ${plural(open.length - MOST_FINDINGS, 'more finding')}`] : []),
    ...notes,
  ];
  return [
    [topic, ...(parsing ? [kafka, target] : [kafka, raw, target]).map(fullName)].join(' → '),
    ...section(`Columns, from ${parsing ? 'the schema' : plural(inspected, 'message')}`, columnLines),
    ...section('Not in a column', left),
    ...section('Before you apply it', parsing?.steps ?? []),
    ...section('Wrote', files),
  ]
    .map(printable)
    .join('\n');
}
