import type { FlowNames, Report } from '../model/finding.js';
import { printable } from '../model/text.js';

/** `JSON.stringify` leaves some control characters as they are, and `printable` spells them the way JSON does. */
const stringify = (document: object): string =>
  `${JSON.stringify(document, null, 2).split('\n').map(printable).join('\n')}\n`;

export const jsonReport = (report: Report): string => stringify(report);

export const jsonFlows = (flows: readonly FlowNames[]): string => stringify({ version: 1, flows });
