import { namesOf, selectChains } from '../catalog/select.js';
import { loadReviews } from '../config/reviews.js';
import type { FlowNames } from '../model/finding.js';
import { compareText } from '../model/text.js';
import { type SiteOptions, withSite } from './site.js';

/** The flows that `check` would report on, by target. */
export async function listFlows(options: SiteOptions): Promise<FlowNames[]> {
  const reviewOf = await loadReviews(options);
  return withSite(options, async ({ catalog }) => {
    const flows: FlowNames[] = [];
    for (const chain of selectChains(catalog, options.topic)) {
      if (!chain.target || !(await reviewOf(chain.target)).settings.skip) flows.push(namesOf(chain));
    }
    return flows.sort((left, right) => compareText(left.target ?? '', right.target ?? ''));
  });
}
