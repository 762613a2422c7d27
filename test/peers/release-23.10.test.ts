// This wheel runs no consumer and has no system.parts, so it cannot backfill. It is slow, so it gets few fixtures.
import { fixtureTests, readerTests, useRelease } from './release-tests.js';

const lab = useRelease('23.10');
fixtureTests(lab, ['shape-defaults', 'widen-under-rollup']);
readerTests(lab);
