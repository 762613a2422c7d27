// Describes a flow's source to the loader, which fills a copy of it in the sandbox.
import { columnsWithVirtuals } from '../../messages/carry.js';
import type { TypedColumn } from '../../messages/envelopes.js';
import { type Ingestion, wholeMessagesOf } from '../../messages/ingestion.js';
import type { Destination } from '../../messages/loader.js';
import { DriftError } from '../../model/error.js';
import { type Flow, viewOf } from '../../model/flow.js';
import { ELEMENTS, isWildcard, keyOf } from '../../model/path.js';
import { fullName, type Table } from '../../model/table.js';
import { printDefinition } from '../../sql/definition.js';
import { typedPathsOf } from '../../sql/json-type.js';
import { SqlSyntaxError } from '../../sql/tokens.js';
import { parseType } from '../../sql/types.js';
import { readView } from '../view/read-view.js';

const LOOKS_UP = /\b(dict[A-Z]\w*|joinGet\w*)\(|\bIN \(?(SELECT|[\w`]+\.)/;

/** The flow's tables and views that look things up in a dictionary or in another table. */
export function tablesWithLookups(flow: Flow): Table[] {
  const streamsViews = flow.intake.consumers.flatMap(({ view }) => view ?? []);
  return [flow.source, flow.target, viewOf(flow) ?? [], streamsViews]
    .flat()
    .filter(({ definition }) => LOOKS_UP.test(printDefinition(definition)));
}

/** Which topics to read for a flow. `named` are the values of `--topic` that chose it. */
export function withTopicsToRead(flow: Flow, ingestions: readonly Ingestion[], named: readonly string[]): Ingestion[] {
  const hasTopics = ({ topics }: Ingestion): boolean => topics.length > 0;
  const narrowed = ingestions.map((one) => ({ ...one, topics: one.topics.filter((topic) => named.includes(topic)) }));
  if (narrowed.some(hasTopics)) return narrowed.filter(hasTopics);
  if (ingestions.some(hasTopics)) return ingestions.filter(hasTopics);
  if (flow.intake.connector?.topics.length === 0)
    throw new DriftError(`nothing shows which topic fills ${fullName(flow.source)}: give its "topic" in the config`);
  // There is no Kafka table, or a named collection hides its topic, so `--topic` has to be the topic itself.
  if (named.length > 0) return [{ ...(ingestions[0] ?? wholeMessagesOf([])), topics: named }];
  throw new DriftError(`no Kafka table shows which topic feeds ${fullName(flow.source)}: name it with --topic`);
}

/** A JSON column with typed paths would convert a message as it is loaded. The target's column of that type shows the loss. */
const isJudgedInTarget = ({ target }: Flow, { type }: TypedColumn): boolean =>
  typedPathsOf(parseType(type)).length > 0 && target.columns.some((column) => column.type === type);

/** The keys that a flow reads at the top of a message. */
export function keysReadBy(flow: Flow): string[] {
  const { intake, source } = flow;
  if (intake.kind === 'parsed') {
    const root = intake.connector?.root.slice(0, 1) ?? [];
    return root.length > 0 ? root.map(keyOf) : source.columns.map(({ name }) => name);
  }
  try {
    const paths = readView(flow).reads.flatMap(({ field }) => field.origins.map(({ path }) => path));
    return paths.flatMap((path) => path.find((segment) => !isWildcard(segment)) ?? []).map(keyOf);
  } catch (error) {
    // A view that cannot be read is reported on its own flow, and must not fail the others on its source.
    if (error instanceof DriftError || error instanceof SqlSyntaxError) return [];
    throw error;
  }
}

export function destinationOf(flow: Flow, [first = wholeMessagesOf([]), ...rest]: readonly Ingestion[]): Destination {
  const { source } = flow;
  const columns = columnsWithVirtuals(source);
  const ingestions = [first, ...rest] as const;
  if (flow.intake.kind === 'parsed') return { columns, ingestions, messageColumn: null, readsLists: false };

  const { documents, reads } = readView(flow);
  const main = documents.find(({ column }) => column !== '_key') ?? documents[0];
  if (!main) throw new DriftError(`${fullName(source)} has no text column that holds messages`);
  const origins = reads.flatMap(({ field }) => field.origins).filter(({ document }) => document === main);
  const loosen = <Loaded extends TypedColumn>(column: Loaded): Loaded =>
    column.name === main.column && isJudgedInTarget(flow, column) ? { ...column, type: 'JSON' } : column;
  const loosened = (one: Ingestion): Ingestion => ({ ...one, columns: one.columns.map(loosen) });
  return {
    columns: columns.map(loosen),
    ingestions: [loosened(first), ...rest.map(loosened)],
    messageColumn: main.column,
    readsLists: origins.some(({ path }) => path[0] === ELEMENTS),
  };
}
