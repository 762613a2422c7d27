import type { Argv } from 'yargs';
import { repeatable, SITE_OPTIONS, single, WINDOW_OPTIONS } from './options.js';
import { EXIT, interruption, print, printError, showProgress } from './terminal.js';

const OPTIONS = {
  ...SITE_OPTIONS,
  ...WINDOW_OPTIONS,
  path: repeatable('Accept only this path, even if it is an error [default: every warning]'),
  reason: single('Why, for whoever reads the baseline'),
} as const;

export const acceptCommand = (cli: Argv): Argv =>
  cli.command(
    'accept',
    "Record today's findings as reviewed, in .drift/",
    (command) =>
      command
        .options(OPTIONS)
        .example('$0 accept --since 7d', 'Start a baseline: from now on, only changes are reported')
        .example('$0 accept --topic orders --path debug --reason "not for analytics"', 'One finding'),
    async (options) => {
      const { accept } = await import('../jobs/accept.js');
      const { describeAcceptance } = await import('../report/accept.js');
      const acceptance = await accept({ ...options, signal: interruption(), onProgress: showProgress });
      print(describeAcceptance(acceptance));
      for (const { target, reason } of acceptance.unchecked) printError(`drift: ${target} is unchecked: ${reason}`);
      if (acceptance.unchecked.length > 0) process.exitCode = EXIT.failed;
    },
  );
