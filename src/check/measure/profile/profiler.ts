// The way into the profiler. Whichever shortcuts it takes, callers get one tree of paths and kinds.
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

interface ProfileRequest {
  /** SQL for the JSON text. */
  readonly document: string;
  /** About how many messages the scan has. */
  readonly expected: number;
  /**
   * Count every kind of every path. Otherwise a path that was accepted may be left out, and values that need no closer
   * look may be counted under the usual kind of their path.
   */
  readonly isDetailed: boolean;
}

async function prefilterFor(
  scan: Scan,
  profile: Profile,
  guide: Guide,
  expected: number,
): Promise<Prefilter | undefined> {
  const { tree, isQuiet } = guide;
  const pilot = { profile, tree, isHarmless: isQuiet, shapes: new Map() };
  const plain = buildPrefilter(pilot);
  if (!plain || expected <= FEW_TO_REPLAY) return plain;
  return buildPrefilter({ ...pilot, shapes: await findShapes(scan, profile, tree, PILOT_MESSAGES) });
}

/** Finds which paths the messages have, with which kinds of value. */
export async function profileJson(
  scan: Scan,
  { document, expected, isDetailed }: ProfileRequest,
  guide: Guide,
): Promise<Profile> {
  const start = firstDescent(document, guide, isDetailed);
  // A pilot on a few messages learns the depth and the maps, so that the full pass seldom has to be repeated.
  const pilot =
    expected > FEW_MESSAGES ? await profileMessages(scan, { ...start, limit: PILOT_MESSAGES }, guide) : undefined;
  const descent = pilot ? { ...pilot.descent, limit: undefined } : start;
  const prefilter = pilot && !isDetailed ? await prefilterFor(scan, pilot, guide, expected) : undefined;
  if (prefilter) return profileWithPrefilter(scan, descent, guide, prefilter);
  const profile = await profileMessages(scan, descent, guide);
  if (isDetailed) await markWholeFloats(scan, profile, guide);
  return profile;
}
