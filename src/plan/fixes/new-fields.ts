import type { DocumentEvidence } from '../../check/measure/document.js';
import type { Evidence } from '../../check/measure/evidence.js';
import { openObservations } from '../../check/rules/judge.js';
import { MOST_NEW_COLUMNS, NAME_THE_FIELD, newField } from '../../check/rules/new-field.js';
import { takesValue } from '../../check/view/read-tree.js';
import { unnamedNumberOf } from '../../messages/writer.js';
import { distinctBy } from '../../model/distinct.js';
import { DriftError } from '../../model/error.js';
import { ANY_KEY, formatPath, isWildcard, keyOf, type Path, pathId, startsWith } from '../../model/path.js';
import { emptyNode, hasKind, nodeAt, nodesUnder, type ProfileNode, tallyOf } from '../../model/profile.js';
import { type Column, findColumn, fullName } from '../../model/table.js';
import { formatCount } from '../../model/text.js';
import { formatType, parseType, type SqlType, withNullable } from '../../sql/types.js';
import { collectedType, type Writer } from '../infer/expression.js';
import { leavesOf } from '../infer/leaves.js';
import { nameFor, namePaths } from '../infer/names.js';
import { inferType, isRecord, withFallbacks } from '../infer/types.js';
import { mayBreakUnseenVersions, stalledForWant, UNSEEN_VERSIONS, whyNoNewColumns } from './declared.js';
import { describeObservation } from './evidence.js';
import type { Fix, Patch } from './patch.js';
import { type Placement, Placer, withTimesAsText } from './placement.js';
import type { Addition, Requests } from './requests.js';
import { writersFor } from './rewrite.js';
import { MOST_SPELLED_OUT, SharedParents } from './shared-parents.js';
import { takenNames, unfedColumns } from './unstored.js';

/** A part of the messages to store. */
interface Wish {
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

function wishesOf(evidence: Evidence, additions: readonly Addition[]): Wish[] {
  if (additions.length > 0) return additions.flatMap((addition) => requested(evidence, addition)).map(asWholeMap);
  const fresh = openObservations(newField, evidence).map((seen) => ({
    node: seen.node,
    within: seen.within,
    evidence: describeObservation(seen, evidence),
  }));
  return [...forUnfedColumns(evidence, unfedColumns(evidence)), ...fresh.map(asWholeMap)];
}

/** Why the view cannot take a new item. */
function obstacleIn(evidence: Evidence): string | undefined {
  const { reading } = evidence;
  const stalled = stalledForWant(evidence);
  if (stalled.length > 0) return whyNoNewColumns(stalled);
  if (reading.branches.some(({ folds }) => folds))
    return 'the view aggregates, so how to fold a new field is for a person to say';
  return reading.branches.length > 1 ? 'the view is a union, so each branch needs the new item by hand' : undefined;
}

const whyUnplaced = ({ flow }: Evidence): string =>
  flow.mapping.kind === 'by-name'
    ? 'a connector fills columns by their names, and no free name fits it'
    : 'its keys are data and stand beside the fields. Store them all as one map with --add';

interface NewColumn {
  readonly wish: Wish;
  readonly node: ProfileNode;
  readonly types: readonly SqlType[];
  readonly placement: Placement | undefined;
  readonly comment?: string;
  /** Why it can have no type. */
  readonly obstacle?: string;
}

/** The columns that a wish comes to. Under a list, the elements of a new path are collected into one column each. */
function columnsFor(wish: Wish, placer: Placer, { flow, review, messages }: Evidence): NewColumn[] {
  const { node, type } = wish;
  const isNullable = review.settings.nullable === 'auto';
  const declared = flow.intake.kind === 'parsed' ? findColumn(flow.source, node.path.map(keyOf).join('.')) : undefined;
  if (declared && !type)
    return [
      { wish, node, types: [withNullable(parseType(declared.type), isNullable)], placement: placer.place(node.path) },
    ];
  const isByName = flow.mapping.kind === 'by-name';
  if (unnamedNumberOf(node.path, messages.writers))
    return [{ wish, node, types: [], placement: undefined, obstacle: `it has no name yet. ${NAME_THE_FIELD}` }];
  const own = placer.declared.at(node.path);
  if (own && !type) {
    return (type === undefined && !isByName ? placer.declared.leavesAt(node.path) : [own]).map((leaf) => ({
      wish,
      node: nodeAt(wish.within.profile.root, leaf.path) ?? emptyNode(leaf.path),
      types: leaf.type ? withFallbacks(withNullable(leaf.type, isNullable)) : [],
      placement: placer.place(leaf.path),
      comment: leaf.description,
      ...(!leaf.type && {
        obstacle:
          'no column type holds its declared type, which contains itself, is empty or is a union of alike records',
      }),
    }));
  }
  const inferred = inferType(node);
  // Whether a connector parses ISO times depends on settings that cannot be seen, and a row that it cannot parse is lost.
  const whole = type ?? (isByName && inferred ? withTimesAsText(inferred) : inferred);
  const leaves = type === undefined && !isByName ? leavesOf(node) : [{ node, type: whole }];
  return leaves.flatMap((leaf) => {
    const placement = leaf.node.path.at(-1) === ANY_KEY ? undefined : placer.place(leaf.node.path);
    if (!leaf.type) return [];
    const isCollected = placement?.rest.some(isWildcard) ?? false;
    const lacksValues = hasKind(leaf.node, ['null']) || !isWildcard(leaf.node.path.at(-1) ?? '');
    const types = type
      ? [type]
      : withFallbacks(withNullable(leaf.type, isCollected ? lacksValues && isNullable : isNullable));
    return { wish, node: leaf.node, types, placement, comment: own?.description };
  });
}

/** `--add` gives the whole column's type. This takes off one Array or Map for each list or map on the path. */
function leafType(type: SqlType, rest: Path): SqlType {
  return rest
    .filter(isWildcard)
    .reduce((outer) => (outer.kind === 'array' ? outer.element : outer.kind === 'map' ? outer.value : outer), type);
}

function columnFix({ wish, node, types, placement, ...own }: NewColumn, name: string, evidence: Evidence): Fix {
  const existing = findColumn(evidence.flow.target, name);
  const obstacle = own.obstacle ?? obstacleIn(evidence) ?? (placement ? undefined : whyUnplaced(evidence));
  const patchFor = (type: SqlType): Patch[] => {
    if (!placement || obstacle) return [];
    const leaf = wish.type ? leafType(type, placement.rest) : type;
    const column = {
      kind: 'column',
      name,
      type: collectedType(placement.rest, leaf),
      comment: evidence.descriptions?.get(pathId(node.path)) || own.comment,
    } as const;
    const patchWith = (writer?: Writer): Patch => {
      const { sql, more } = placement.write(leaf, writer);
      return [...more, { kind: 'output', name, sql, select: placement.select }, ...(existing ? [] : [column])];
    };
    // A type that a person chose may need converting into, as a Date from a timestamp does.
    const writers = wish.type || existing ? writersFor(leaf) : [];
    return [patchWith(), ...(writers.length > 1 ? writers.map(patchWith) : [])];
  };
  const wanted = nameFor(wish.naming ?? node.path);
  return {
    subject: formatPath(node.path),
    evidence:
      name === wanted || placement?.name || wish.addition?.column || wish.unfed
        ? wish.evidence
        : `${wish.evidence}. The name ${wanted} is taken, so ${formatPath(node.path)} goes into ${name}`,
    output: name,
    goal: 'takes',
    patches: (existing ? [parseType(existing.type)] : types).flatMap(patchFor),
    request: wish.addition?.option,
    otherwise:
      obstacle ?? `the messages do not all fit ${existing?.type ?? formatType(types[0] ?? parseType('String'))}`,
  };
}

function nameColumns(columns: readonly NewColumn[], evidence: Evidence): string[] {
  const taken = takenNames(evidence);
  const unfed = new Set(unfedColumns(evidence).map(({ name }) => name));
  const given = columns.map(({ wish, node, placement }) => {
    if (placement?.name !== undefined) {
      if ((wish.addition?.column ?? placement.name) === placement.name) return placement.name;
      throw new DriftError(
        `${wish.addition?.option}: a connector fills a column by its name, so it has to be ${placement.name}.`,
      );
    }
    const name = wish.unfed?.name ?? (wish.naming ? undefined : (wish.addition?.column ?? undefined));
    if (name === undefined) return unfed.delete(nameFor(node.path)) ? nameFor(node.path) : undefined;
    if (taken.has(name) && !unfed.delete(name)) {
      throw new DriftError(
        `${wish.addition?.option}: the name ${name} is taken in ${fullName(evidence.flow.target)}, its source or its view. Choose another.`,
      );
    }
    taken.add(name);
    return name;
  });
  // A typed Kafka table's column keeps its name on the way to the target.
  const passing = columns.map(({ placement, types: [type], node }) => {
    const name = nameFor(node.path);
    return type && placement?.write(type).sql.replaceAll('`', '') === name && !findColumn(evidence.flow.target, name)
      ? name
      : undefined;
  });
  const open = [...columns.keys()].filter((index) => (given[index] ?? passing[index]) === undefined);
  const paths = open.map((index) => {
    const { wish, node } = columns[index] ?? {};
    return wish?.naming && node ? [...wish.naming, ...node.path.slice(wish.node.path.length)] : (node?.path ?? []);
  });
  const free = namePaths(paths, new Set([...taken, ...passing.flatMap((name) => name ?? [])]));
  return columns.map((_, index) => given[index] ?? passing[index] ?? free[open.indexOf(index)] ?? '');
}

export function newFieldFixes(evidence: Evidence, { add, addAll }: Requests): Fix[] {
  const wishes = wishesOf(evidence, add);
  const isWide = wishes.flatMap(({ node }) => leavesOf(node)).length > MOST_SPELLED_OUT;
  const parents = isWide && evidence.flow.mapping.kind === 'view' ? new SharedParents(takenNames(evidence)) : undefined;
  const placers = new Map(evidence.documents.map((within) => [within, new Placer(evidence, within, parents)]));
  const isNullable = evidence.review.settings.nullable === 'auto';
  const extensions: Fix[] = [];
  const wanted: NewColumn[] = [];
  for (const wish of wishes) {
    const placer = placers.get(wish.within);
    const extension = wish.addition?.column || wish.unfed ? undefined : placer?.extension(wish.node.path);
    const type = wish.type ?? placer?.declared.at(wish.node.path)?.type ?? inferType(wish.node);
    if (extension && type) {
      const isUntried = mayBreakUnseenVersions(evidence);
      extensions.push({
        subject: formatPath(wish.node.path),
        evidence: wish.evidence,
        output: extension.read.column ?? '',
        path: wish.node.path,
        goal: 'takes',
        patches: isUntried
          ? []
          : (wish.type ? [type] : withFallbacks(withNullable(type, isNullable))).map(extension.patchFor),
        request: wish.addition?.option,
        otherwise: isUntried ? UNSEEN_VERSIONS : `the messages do not all fit ${formatType(type)}`,
      });
    } else if (placer) wanted.push(...columnsFor(wish, placer, evidence));
  }
  // Two paths that one expression reads in turn, such as `before.x` and `after.x`, are one column.
  const columns = distinctBy(wanted, ({ wish, node, placement }) =>
    JSON.stringify([wish.addition?.column, placement?.write(parseType('String')).sql ?? node.path]),
  );
  if (columns.length > MOST_NEW_COLUMNS && !addAll && !obstacleIn(evidence)) {
    throw new DriftError(
      `${fullName(evidence.flow.target)} would get ${formatCount(columns.length)} new columns, and more than ${MOST_NEW_COLUMNS} are not added unasked. Pick some with --add PATH, take all with --add-all, or put them aside with drift accept.`,
    );
  }
  const names = nameColumns(columns, evidence);
  return [...extensions, ...columns.map((column, index) => columnFix(column, names[index] ?? '', evidence))];
}
