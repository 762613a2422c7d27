// The embedded engine runs in a process of its own: chdb allows one data folder a process and cannot cancel a query.
import { messageOf } from '../model/error.js';

export interface EngineRequest {
  readonly id: number;
  readonly sql: string;
}

export type EngineReply = { readonly id: number } & ({ readonly text: string } | { readonly error: string });

const reply = (message: EngineReply): unknown => process.send?.(message);

// Ctrl-C reaches the whole process group, and the parent still needs the engine to clean up.
process.on('SIGINT', () => {});
// Killed rather than exited, since the engine would wait for running queries and Kafka consumers.
process.on('disconnect', () => process.kill(process.pid, 'SIGKILL'));

const [folder, ...connectionArgs] = process.argv.slice(2);
const opening = import('chdb').then(({ Session }) => new Session(folder, { connectionArgs }));
let queue: Promise<unknown> = opening.catch(() => {});

process.on('message', ({ id, sql }: EngineRequest) => {
  queue = queue.then(async () => {
    try {
      const result = await (await opening).queryAsync(sql, { format: 'JSONEachRow' });
      reply({ id, text: result.text() });
    } catch (error) {
      reply({ id, error: messageOf(error) });
    }
  });
});
