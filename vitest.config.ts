import { defineConfig } from 'vitest/config';

const MINUTE = 60_000;

export default defineConfig({
  test: {
    // chdb allows one data folder a process, so each test file gets a process.
    pool: 'forks',
    // Tests spend much of their time waiting for a consumer or a child process.
    maxWorkers: '100%',
    env: { TZ: 'UTC' },
    testTimeout: 3 * MINUTE,
    hookTimeout: 3 * MINUTE,
    projects: [
      {
        extends: true,
        test: {
          name: 'embedded',
          include: ['test/**/*.test.ts'],
          exclude: ['test/containers/**', 'test/package/**', 'test/peers/**'],
          globalSetup: 'test/support/broker.ts',
        },
      },
      {
        extends: true,
        test: {
          name: 'package',
          include: ['test/package/*.test.ts'],
          globalSetup: 'test/support/broker.ts',
          testTimeout: 10 * MINUTE,
          hookTimeout: 10 * MINUTE,
        },
      },
      {
        extends: true,
        test: {
          name: 'peers',
          include: ['test/peers/*.test.ts'],
          globalSetup: ['test/support/broker.ts', 'test/peers/setup.ts'],
        },
      },
      { extends: true, test: { name: 'containers', include: ['test/containers/*.test.ts'] } },
      {
        extends: true,
        test: {
          name: 'bench',
          include: ['bench/*.bench.ts'],
          globalSetup: 'test/support/broker.ts',
          fileParallelism: false,
          testTimeout: 30 * MINUTE,
        },
      },
    ],
  },
});
