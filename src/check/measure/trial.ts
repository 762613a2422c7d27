import type { MessageSource } from '../../messages/message-source.js';
import type { Flow } from '../../model/flow.js';
import { findColumn } from '../../model/table.js';
import { readView, type ViewReading } from '../view/read-view.js';
import type { Measurement } from './evidence.js';
import { measureRejections } from './loss/rejections.js';
import { type ReplayResult, replay, type Throw } from './loss/replay.js';
import type { Scan } from './scan.js';
import { certainReplay } from './schema.js';

/** The columns of a typed table that an edit adds or gives another type. */
function reparsedColumns(before: Flow, after: Flow): string[] {
  const changed = after.source.columns.filter(({ name, type }) => findColumn(before.source, name)?.type !== type);
  return before.intake.kind === 'parsed' ? changed.map(({ name }) => name) : [];
}

/** The same messages, as the edited flow's source would hold them. A typed table's own parser reads them again. */
export async function messagesFor(messages: MessageSource, before: Flow, after: Flow): Promise<MessageSource> {
  if (!messages.parseFor || reparsedColumns(before, after).length === 0) return messages;
  return { ...messages, ...(await messages.parseFor(after.source)) };
}

/** The rows that one of these columns of a typed table refuses, as throws of the outputs that use it. */
async function refusals(scan: Scan, columns: readonly string[], { outputs }: ViewReading): Promise<Throw[]> {
  const rejections = columns.length > 0 ? await measureRejections(scan, undefined) : [];
  return rejections.flatMap(({ column, tally }) =>
    outputs
      .filter(({ term }) => column !== null && columns.includes(column) && term.columns.has(column))
      .map((output) => ({ output, tally, error: 'INCORRECT_DATA' })),
  );
}

/** What an edited flow would lose of the inspected messages, in the outputs that the edit touches. */
export async function tryFlow(
  { evidence, scan }: Measurement,
  edited: Flow,
  named: ReadonlySet<string>,
): Promise<ReplayResult> {
  const reading = readView(edited, evidence.readOptions);
  const before = new Set(
    evidence.reading.outputs.map(({ name, stored, term }) => JSON.stringify([name, stored ?? term.sql])),
  );
  const touched = reading.outputs.filter(
    ({ name, stored, term }) => named.has(name) || !before.has(JSON.stringify([name, stored ?? term.sql])),
  );
  const own = scan.over(await messagesFor(scan.messages, evidence.flow, edited), reading.definitions);
  const { losses, throws } = await replay(own, edited.source, reading, touched, evidence.documents);
  const refused = await refusals(own, reparsedColumns(evidence.flow, edited), reading);
  const outcome = { losses, throws: [...throws, ...refused] };
  const { shape } = evidence.messages;
  return shape ? certainReplay(outcome, reading, shape) : outcome;
}
