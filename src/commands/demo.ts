import type { Argv } from 'yargs';
import { interruption, print, useColor } from './terminal.js';

export const demoCommand = (cli: Argv): Argv =>
  cli.command(
    'demo',
    'Check, plan, apply and backfill a made-up flow, with no server',
    (command) => command.example('$0 demo', 'Runs on the embedded engine, and leaves nothing behind'),
    async () => {
      const { demo } = await import('../demo/story.js');
      await demo({ print, color: useColor(), signal: interruption() });
    },
  );
