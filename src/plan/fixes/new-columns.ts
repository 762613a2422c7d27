// The columns that a part of the messages comes to, with their types and names.
import type { Evidence } from '../../check/measure/evidence.js';
import { NAME_THE_FIELD } from '../../check/rules/new-field.js';
import { unnamedNumberOf } from '../../messages/writer.js';
import { DriftError } from '../../model/error.js';
import { ANY_KEY, isWildcard, keyOf } from '../../model/path.js';
import { emptyNode, hasKind, nodeAt, type ProfileNode } from '../../model/profile.js';
import { findColumn, fullName } from '../../model/table.js';
import { parseType, type SqlType, withNullable } from '../../sql/types.js';
import { leavesOf } from '../infer/leaves.js';
import { nameFor, namePaths } from '../infer/names.js';
import { inferType, withFallbacks } from '../infer/types.js';
import { type Placement, type Placer, withTimesAsText } from './placement.js';
import { takenNames, unfedColumns } from './unstored.js';
import type { Wish } from './wishes.js';

export interface NewColumn {
  readonly wish: Wish;
  readonly node: ProfileNode;
  readonly types: readonly SqlType[];
  readonly placement: Placement | undefined;
  readonly comment?: string;
  /** Why it can have no type. */
  readonly obstacle?: string;
}

/** The columns that a wish comes to. Under a list, the elements of a new path are collected into one column each. */
export function columnsFor(wish: Wish, placer: Placer, { flow, review, messages }: Evidence): NewColumn[] {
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

export function nameColumns(columns: readonly NewColumn[], evidence: Evidence): string[] {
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
