import type { Argv } from 'yargs';
import { OFFLINE_OPTIONS, SITE_OPTIONS } from './options.js';
import { FORMAT_OPTION } from './report-options.js';
import { interruption, print } from './terminal.js';

export const flowsCommand = (cli: Argv): Argv =>
  cli.command(
    'flows',
    'List the flows found',
    (command) =>
      command
        .options({ ...SITE_OPTIONS, ...OFFLINE_OPTIONS, format: FORMAT_OPTION })
        .example('$0 flows --url http://localhost:8123', 'Every flow, from its topic to its target')
        .example('$0 flows --format json', 'The same for a script'),
    async (options) => {
      // Imported here, so that --help and the other commands do not pay for it.
      const { listFlows } = await import('../jobs/flows.js');
      const { FORMATTERS } = await import('../report/formats.js');
      print(FORMATTERS[options.format].flows(await listFlows({ ...options, signal: interruption() })));
    },
  );
