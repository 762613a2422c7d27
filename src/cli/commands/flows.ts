import type { Argv } from 'yargs';
import { DEPLOYMENT_OPTIONS, examples, OFFLINE_OPTIONS } from '../options.js';
import { FORMAT_OPTION } from '../report-options.js';
import { jobHooks, print } from '../terminal.js';

export const flowsCommand = (cli: Argv): Argv =>
  cli.command(
    'flows',
    'List the flows: the ways in which messages become typed columns',
    (command) =>
      command.options({ ...DEPLOYMENT_OPTIONS, ...OFFLINE_OPTIONS, format: FORMAT_OPTION }).example(
        examples({
          'Every flow, from its topic to its target': 'flows --url http://localhost:8123',
          'The same for a script': 'flows --format json',
        }),
      ),
    async (options) => {
      // Imported here, so that --help and the other commands do not pay for it.
      const { listFlows } = await import('../../catalog/list-flows.js');
      const { FORMATTERS } = await import('../../report/formats.js');
      print(FORMATTERS[options.format].flows(await listFlows({ ...options, ...jobHooks() })));
    },
  );
