import { useLab } from '../support/lab.js';
import { liveTests } from '../support/live-tests.js';

liveTests(useLab());
