// Makes the messages of a flow further down a chain from those of the flow before it.
import { columnsWithVirtuals, placeColumnsOf, selectOver } from '../../messages/carry.js';
import { type MessageSource, REJECTION_COLUMN, ROW_COLUMN } from '../../messages/message-source.js';
import type { Flow } from '../../model/flow.js';
import type { Path } from '../../model/path.js';
import { quoteName, quoteString } from '../../sql/quote.js';
import { tokenize } from '../../sql/tokens.js';
import { readView } from '../view/read-view.js';

type Hop = Pick<Flow, 'source' | 'mapping' | 'target'>;

interface PassOptions {
  /** Leaves the views' filters aside, which made-up values would seldom pass. */
  readonly admitsAll?: boolean;
}

/** The rows that one mapping makes of these messages, as `into` would hold them. Nothing is stored. */
function pass(messages: MessageSource, hop: Hop, into: Flow['source'], options: PassOptions): MessageSource {
  const { source, mapping } = hop;
  const place = placeColumnsOf(messages);
  const conditions = [messages.window, messages.parsing && `${REJECTION_COLUMN} = ''`].filter(Boolean);
  const items = [...columnsWithVirtuals(source).map(({ name }) => quoteName(name)), ...place.items];
  const rows = `SELECT ${items.join(', ')} FROM ${messages.table}${conditions.length > 0 ? ` WHERE ${conditions.join(' AND ')}` : ''}`;

  const outputs = readView(hop, { rowColumn: messages.parsing && ROW_COLUMN }).outputs.filter(
    ({ isDefault }) => !isDefault,
  );
  const isKnown = (column: string): boolean => messages.knownColumns?.has(column) ?? true;
  const known = new Set(outputs.filter(({ term }) => [...term.columns].every(isKnown)).map(({ name }) => name));
  const columns = into.columns.map(({ name, type, defaultExpression }) => {
    const isFed = outputs.some((output) => output.name === name);
    if (!isFed && tokenize(defaultExpression).some(({ value }) => known.has(value))) known.add(name);
    const value = isFed ? quoteName(name) : defaultExpression || `defaultValueOfTypeName(${quoteString(type)})`;
    return `_CAST(${value}, ${quoteString(type)}) AS ${quoteName(name)}`;
  });
  const { timeColumn, locator, serialColumn, names } = place;
  return {
    ...messages,
    ...{ timeColumn, locator, serialColumn },
    table: `(SELECT ${[...columns, ...names].join(', ')} FROM (${selectOver(mapping.select, rows, names, options)}))`,
    window: null,
    hasStoredRows: false,
    knownColumns: known,
    parsing: undefined,
    writers: undefined,
    parseFor: undefined,
  };
}

/** `messages` are the parent's. */
export function chainedMessages(
  messages: MessageSource,
  parent: Flow,
  flow: Flow,
  options: PassOptions = {},
): MessageSource {
  const hops: Hop[] = [parent];
  for (const { view, target } of flow.intake.copiers ?? [])
    hops.push({ source: hops.at(-1)?.target ?? parent.target, mapping: view, target });
  return hops.reduce((rows, hop) => pass(rows, hop, hop === hops.at(-1) ? flow.source : hop.target, options), messages);
}

/** Where the JSON that a flow parses lies in its parent's messages; `null` where it is more than a plain part of them. */
export function pathInParent(parent: Flow, flow: Flow): Path | null {
  const column = readView(flow).documents[0]?.column;
  const { outputs } = readView(parent, { rowColumn: parent.intake.kind === 'parsed' ? ROW_COLUMN : undefined });
  const value = outputs.find(({ name }) => name === column)?.value;
  return value?.kind === 'field' && value.origins.length === 1 ? (value.origins[0]?.path ?? null) : null;
}
