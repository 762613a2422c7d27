// Decides for which views of a source the messages that give no row have to be accounted for.
import { samePath } from '../../../model/path.js';
import { fullName } from '../../../model/table.js';
import { ReadTree } from '../../view/read-tree.js';
import type { ViewReading } from '../../view/read-view.js';
import { capInline } from '../cap.js';
import type { Evidence, Measurement } from '../evidence.js';
import type { History } from '../history.js';
import type { Reader, Unread } from '../paths/unread.js';
import type { Scan } from '../scan.js';
import { type Filtering, measureFiltering } from './filtering.js';
import { canLeaveOut } from './tests.js';

type FilteringView = Pick<Reader, 'mapping' | 'reading' | 'review'>;

/** What the views of one source share. */
interface SharedSource {
  /** The window's messages, whether or not a view admits them. */
  readonly received: Scan;
  readonly history: History;
  readonly readings: readonly ViewReading[];
  readonly maxMessages: number;
  /** For `accept`, which records the sorts even where nothing is left out. */
  readonly isDetailed: boolean;
  /** SQL for a view's discriminator. */
  readonly kindFor: (view: FilteringView) => string | null;
}

async function accountFor(
  view: FilteringView,
  { evidence, scan }: Measurement,
  source: SharedSource,
): Promise<Filtering | null> {
  const { flow, window, messages } = evidence;
  const { mapping, reading, review } = view;
  const [document] = reading.documents;
  // Made-up values can fail a filter that real ones pass.
  if (!document || !canLeaveOut(reading) || window.received === 0 || messages.shape) return null;
  const request = { document: document.sql, total: window.received, most: source.maxMessages, start: window.start };
  return measureFiltering(capInline(source.received, request).slicedBy(scan.slice), {
    ...{ flow: { ...flow, mapping }, reading, document, review, window },
    ...{ readings: source.readings, history: source.history, kind: source.kindFor(view) },
  });
}

/** For the flow's own view. It runs no query where the window's counts show that every message gives its row. */
export async function measureLeftOut(opened: Measurement, source: SharedSource): Promise<Filtering | null> {
  const { flow, reading, review, window } = opened.evidence;
  const givesAll = window.messages === window.received && reading.isRowForRow && !reading.joinsTables;
  return givesAll && !source.isDetailed ? null : accountFor({ ...flow, reading, review }, opened, source);
}

/**
 * A view that loses messages no longer admits them, so to the other views of its source their fields look new. This
 * leaves those fields to the flow that loses the rows, so that `plan` gives them no column here.
 */
export async function withoutSiblingLosses(
  measured: Measurement,
  siblings: readonly Reader[],
  source: SharedSource,
): Promise<Evidence> {
  const { evidence } = measured;
  let { documents, notes } = evidence;
  for (const sibling of siblings) {
    if (documents.every(({ unread }) => unread.length === 0)) break;
    const losses = (await accountFor(sibling, measured, source))?.losses ?? [];
    if (losses.length === 0) continue;
    const lostSlices = new Set(losses.flatMap(({ tally }) => [...tally.counts.keys()]));
    documents = documents.map((one) => {
      const tree = ReadTree.of(sibling.reading.reads, one.document);
      const isTheirs = ({ node: { path }, tally }: Unread): boolean =>
        losses.some(({ to }) => to && samePath(to, path)) ||
        (tree.knows(path) && [...tally.counts.keys()].some((slice) => lostSlices.has(slice)));
      return { ...one, unread: one.unread.filter((unread) => !isTheirs(unread)) };
    });
    if (!sibling.isChecked)
      notes = [...notes, `${fullName(sibling.target)} loses rows of this source: check that flow too`];
  }
  return { ...evidence, documents, notes };
}
