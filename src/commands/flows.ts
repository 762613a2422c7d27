import type { Argv } from 'yargs';
import { SITE_OPTIONS } from './options.js';
import { interruption, print } from './terminal.js';

export const flowsCommand = (cli: Argv): Argv =>
  cli.command(
    'flows',
    'List the flows found',
    (command) => command.options(SITE_OPTIONS).example('$0 flows --url http://localhost:8123', ''),
    async (options) => {
      // Imported here, so that --help and the other commands do not pay for it.
      const { withSite } = await import('../jobs/site.js');
      const { namesOf, selectChains } = await import('../catalog/select.js');
      const flows = await withSite({ ...options, signal: interruption() }, async ({ catalog }) =>
        selectChains(catalog, options.topic).map(namesOf),
      );
      print(JSON.stringify({ version: 1, flows }, null, 2));
    },
  );
