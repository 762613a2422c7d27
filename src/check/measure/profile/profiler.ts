// The way into the profiler. Whichever shortcuts it takes, callers get one tree of paths and kinds.
import type { Path } from '../../../model/path.js';
import type { Scan } from '../scan.js';
import { findShapes } from '../shapes/pilot-shapes.js';
import { buildPrefilter, type Prefilter } from './prefilter.js';
import { profileWithPrefilter } from './prefiltered-profile.js';
import { firstDescent, type Guide, type Profile, profileMessages } from './profile.js';
import { markWholeFloats } from './whole-floats.js';

const PILOT_MESSAGES = 1000;
/** Up to here, a pilot would cost more than it saves. */
const FEW_MESSAGES = 5000;
/** Up to here, replaying every message costs less than finding shapes and trying their witnesses. */
const FEW_TO_REPLAY = 20_000;

/**
 * `all` counts every kind of every path. With the others, values that need no closer look may be counted under the usual
 * kind of their path: `types` still has the kinds to infer a type from for each path that is not read, and `findings`
 * may leave out a path that was accepted.
 */
export type Detail = 'findings' | 'types' | 'all';

interface ProfileRequest {
  /** SQL for the JSON text. */
  readonly document: string;
  /** About how many messages the scan has. */
  readonly expected: number;
  readonly detail: Detail;
}

async function prefilterFor(
  scan: Scan,
  profile: Profile,
  guide: Guide,
  expected: number,
): Promise<Prefilter | undefined> {
  const { tree, isQuiet } = guide;
  const isRead = (path: Path): boolean => tree.at(path).length > 0;
  const pilot = { profile, tree, isHarmless: profile.descent.isDetailed ? isRead : isQuiet, shapes: new Map() };
  const plain = buildPrefilter(pilot);
  if (!plain || expected <= FEW_TO_REPLAY) return plain;
  return buildPrefilter({ ...pilot, shapes: await findShapes(scan, profile, tree, PILOT_MESSAGES) });
}

/** Finds which paths the messages have, with which kinds of value. */
export async function profileJson(
  scan: Scan,
  { document, expected, detail }: ProfileRequest,
  guide: Guide,
): Promise<Profile> {
  const isDetailed = detail !== 'findings';
  const start = firstDescent(document, guide, isDetailed);
  // A pilot on a few messages learns the depth and the maps, so that the full pass seldom has to be repeated.
  const pilot =
    expected > FEW_MESSAGES ? await profileMessages(scan, { ...start, limit: PILOT_MESSAGES }, guide) : undefined;
  const descent = pilot ? { ...pilot.descent, limit: undefined } : start;
  const prefilter = pilot && detail !== 'all' ? await prefilterFor(scan, pilot, guide, expected) : undefined;
  const profile = prefilter
    ? await profileWithPrefilter(scan, descent, guide, prefilter)
    : await profileMessages(scan, descent, guide);
  const descended = profile.admitted ? profile.admitted.refused : [];
  if (isDetailed && descended) await markWholeFloats(scan.where(...descended), profile, guide);
  return profile;
}
