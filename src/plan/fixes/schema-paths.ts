// With messages and a schema, a new column is for a path that either has, and its type holds the values of both.
import { withRoot } from '../../check/measure/document.js';
import type { Evidence } from '../../check/measure/evidence.js';
import { pathId, startsWith } from '../../model/path.js';
import type { ProfileNode } from '../../model/profile.js';
import { NO_MESSAGES } from '../../model/tally.js';

/** The made-up messages add their kinds and paths, and nothing to the counts. */
function merged(real: ProfileNode | undefined, madeUp: ProfileNode): ProfileNode {
  const kinds = new Map(real?.kinds);
  for (const [kind, { occurrences, longest }] of madeUp.kinds) {
    const own = kinds.get(kind) ?? { ...NO_MESSAGES, occurrences: 0, longest };
    kinds.set(kind, { ...own, occurrences: own.occurrences + occurrences });
  }
  const children = new Map(real?.children);
  for (const [segment, child] of madeUp.children) children.set(segment, merged(children.get(segment), child));
  return { path: madeUp.path, kinds, children };
}

export function withSchemaPaths(evidence: Evidence, schema?: Evidence): Evidence {
  const [own, ...others] = evidence.documents;
  const planned = schema?.documents[0];
  if (!planned) return evidence;
  if (!own) return schema;
  const seen = new Set(own.unread.map(({ node }) => pathId(node.path)));
  const renamed = planned.renames.map(({ to }) => to.path);
  const announced = planned.unread
    .filter(({ node }) => !seen.has(pathId(node.path)))
    .map((one) => ({ ...one, tally: NO_MESSAGES }));
  const unread = [...own.unread, ...announced].filter(
    ({ node }) => !renamed.some((path) => startsWith(node.path, path)),
  );
  const joined = withRoot({ ...own, unread }, merged(own.profile.root, planned.profile.root));
  const writers = [...(evidence.messages.writers ?? []), ...(schema.messages.writers ?? [])];
  return {
    ...evidence,
    messages: { ...evidence.messages, writers },
    rejections: [...evidence.rejections, ...schema.rejections],
    documents: [joined, ...others],
    descriptions: schema.descriptions,
  };
}
