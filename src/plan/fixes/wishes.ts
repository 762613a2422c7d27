// The parts of the messages that a plan is to store: those that `--add` names, or else the new ones.
import type { DocumentEvidence } from '../../check/measure/document.js';
import type { Evidence } from '../../check/measure/evidence.js';
import { openObservations } from '../../check/rules/judge.js';
import { newField } from '../../check/rules/new-field.js';
import { takesValue } from '../../check/view/read-tree.js';
import { ANY_KEY, formatPath, isWildcard, type Path, startsWith } from '../../model/path.js';
import { nodeAt, nodesUnder, type ProfileNode, tallyOf } from '../../model/profile.js';
import { type Column, findColumn } from '../../model/table.js';
import { formatType, parseType, type SqlType } from '../../sql/types.js';
import { collectedType } from '../infer/expression.js';
import { nameFor } from '../infer/names.js';
import { inferType, isRecord } from '../infer/types.js';
import { describeObservation } from './evidence.js';
import type { Addition } from './requests.js';
import { unfedColumns } from './unstored.js';

/** A part of the messages to store. */
export interface Wish {
  readonly node: ProfileNode;
  readonly within: DocumentEvidence;
  readonly evidence: string;
  readonly addition?: Addition;
  /** The whole node is one column, of this type or of the inferred one. */
  readonly type?: SqlType | null;
  /** The path to name its column after. */
  readonly naming?: Path;
  /** The target's column that nothing feeds yet, and that it should go into. */
  readonly unfed?: Column;
}

/** The topmost parts at or under a node that no view reads, accepted or not. */
function unreadParts(node: ProfileNode, within: DocumentEvidence): ProfileNode[] {
  const [own] = within.tree.at(node.path);
  if (!within.tree.knows(node.path)) return [node];
  return own ? [...node.children.values()].flatMap((child) => unreadParts(child, within)) : [];
}

/** Whether an `--add` asks for what is there already, as it does on a second run. */
function isStoredAsAsked({ reading, flow }: Evidence, { path, type, column }: Addition): boolean {
  if (!type && !column) return false;
  const hasType = ({ type: own }: Column): boolean =>
    !type || [type, collectedType(path, type)].some((one) => formatType(one) === formatType(parseType(own)));
  return reading.reads.some((read) => {
    const holder = read.column !== null && takesValue(read) && findColumn(flow.target, read.column);
    const isOfPath = read.field.origins.some((origin) => startsWith(origin.path, path));
    return holder && isOfPath && holder.name === (column ?? holder.name) && hasType(holder);
  });
}

function requested(evidence: Evidence, addition: Addition): Wish[] {
  return evidence.documents.flatMap((within): Wish[] => {
    const node = nodeAt(within.profile.root, addition.path);
    if (!node) return [];
    const wish = (part: ProfileNode): Wish => {
      const seen = { message: `${formatPath(part.path)} is`, tally: tallyOf(part) };
      return { node: part, within, addition, evidence: describeObservation(seen, evidence) };
    };
    const { type, column } = addition;
    if (isStoredAsAsked(evidence, addition)) return [];
    if (type || (column && !isRecord(node))) return [{ ...wish(node), type }];
    return unreadParts(node, within).map((part) => ({
      ...wish(part),
      naming: column ? [column, ...part.path.slice(node.path.length)] : undefined,
    }));
  });
}

/** The keys of a map are stored with the object that they are in. */
function asWholeMap(wish: Wish): Wish {
  const { node, within } = wish;
  const holder =
    node.path.at(-1) === ANY_KEY && (node.path.length > 1 || wish.addition || within.tree.children.size === 0);
  return { ...wish, node: (holder && nodeAt(within.profile.root, node.path.slice(0, -1))) || node };
}

function forUnfedColumns(evidence: Evidence, unfed: readonly Column[]): Wish[] {
  if (unfed.length === 0) return [];
  const nodes = evidence.documents.flatMap((within) =>
    nodesUnder(within.profile.root)
      .slice(1)
      .map((node) => ({ node, within })),
  );
  return unfed.flatMap((column) => {
    const found = nodes.find(
      ({ node }) => nameFor(node.path) === column.name && !isWildcard(node.path.at(-1) ?? '') && inferType(node),
    );
    // A path that the view already stores in another column is not put into an unfed column as well.
    if (!found || found.within.tree.at(found.node.path).some(({ valueReads }) => valueReads.length > 0)) return [];
    const seen = {
      message: `${column.name} is not fed, and ${formatPath(found.node.path)} is`,
      tally: tallyOf(found.node),
    };
    return { ...found, evidence: describeObservation(seen, evidence), unfed: column, type: parseType(column.type) };
  });
}

export function wishesOf(evidence: Evidence, additions: readonly Addition[]): Wish[] {
  if (additions.length > 0) return additions.flatMap((addition) => requested(evidence, addition)).map(asWholeMap);
  const fresh = openObservations(newField, evidence).map((seen) => ({
    node: seen.node,
    within: seen.within,
    evidence: describeObservation(seen, evidence),
  }));
  return [...forUnfedColumns(evidence, unfedColumns(evidence)), ...fresh.map(asWholeMap)];
}
