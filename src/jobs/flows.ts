import { namesOf } from '../catalog/select.js';
import { loadReviews } from '../config/reviews.js';
import { byTarget, type FlowNames } from '../model/finding.js';
import { chooseChains } from './choose.js';
import { type SiteOptions, withSite } from './site.js';

/** The flows that `check` would report on, by target. */
export async function listFlows(options: SiteOptions): Promise<FlowNames[]> {
  const reviews = await loadReviews(options);
  const chains = await withSite(options, ({ catalog }) => chooseChains(reviews, catalog, options));
  return chains.map(namesOf).sort(byTarget);
}
