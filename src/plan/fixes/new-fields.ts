// The fixes that store new fields, each in a new column or in a tuple that is stored already.
import type { Evidence } from '../../check/measure/evidence.js';
import { MOST_NEW_COLUMNS } from '../../check/rules/new-field.js';
import { distinctBy } from '../../model/distinct.js';
import { DriftError } from '../../model/error.js';
import { formatPath, isWildcard, type Path, pathId } from '../../model/path.js';
import { findColumn, fullName } from '../../model/table.js';
import { formatCount } from '../../model/text.js';
import { formatType, parseType, type SqlType, withNullable } from '../../sql/types.js';
import { collectedType, type Writer } from '../infer/expression.js';
import { leavesOf } from '../infer/leaves.js';
import { nameFor } from '../infer/names.js';
import { inferType, withFallbacks } from '../infer/types.js';
import { mayBreakUnseenVersions, stalledForWant, UNSEEN_VERSIONS, whyNoNewColumns } from './declared.js';
import { columnsFor, type NewColumn, nameColumns } from './new-columns.js';
import type { Fix, Patch } from './patch.js';
import { Placer } from './placement.js';
import type { Requests } from './requests.js';
import { writersFor } from './rewrite.js';
import { MOST_SPELLED_OUT, SharedParents } from './shared-parents.js';
import { takenNames } from './unstored.js';
import { wishesOf } from './wishes.js';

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
