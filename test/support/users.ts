// The users of docs/ci.md, with the statements of that page.
import { readFileSync } from 'node:fs';

const DOCS = readFileSync(new URL('../../docs/ci.md', import.meta.url), 'utf8');

const isBefore = (release, other) => release.localeCompare(other, 'en', { numeric: true }) < 0;

/** What the page grants to the user. A statement can be for the releases `-- from` or `-- before` one. */
export function grantsOf(user, release = '99') {
  const statements = DOCS.matchAll(new RegExp(`^(GRANT .*) TO ${user};(?: -- (from|before) (.*))?$`, 'gm'));
  return [...statements]
    .filter(([, , word, bound]) => !word || isBefore(release, bound) === (word === 'before'))
    .map(([, grant]) => grant.replace('streams.', 'inbox.'));
}
