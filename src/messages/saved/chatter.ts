// What the tools that save messages say themselves, which `2>&1` or a copy from the terminal puts among the messages.

/** Each is narrow, since any other line of text may be a malformed message. */
const LINES = [
  // The command, after a shell's prompt.
  /[\w@:~/.-]*[$%#>] [\w/.-]*(kcat|kafkacat|rpk|kafka-console-consumer(\.sh)?) /,
  // kcat, and the log of its library.
  /% (Reached end of topic |Auto-selecting Consumer mode|Waiting for group rebalance|Group \S+ rebalanced|ERROR: )/,
  /%\d\|\d+\.\d+\|[A-Z]+\|rdkafka#/,
  // The console consumer, and its log.
  /Processed a total of \d+ messages|The consumer rebalance protocol \(KIP-848\)|Option --[\w.-]+ is deprecated/,
  /\[\d{4}-[\d :,-]+\] [A-Z]+ .*\((org\.apache\.)?kafka\.[\w.$]+\)\r?$/,
  /org\.apache\.kafka\.common\.errors\.TimeoutException\r?$/,
  // kubectl exec, around any of them.
  /Defaulted container "[\w-]+" out of: |command terminated with exit code \d+\r?$/,
  // The count under a table of psql.
  /\(\d+ rows?\)\r?$/,
];

/** A terminal shows the interrupt that ended the tool. */
const CHATTER = new RegExp(`^(\\^C\\r?$|(\\^C)?(${LINES.map(({ source }) => source).join('|')}))`);

export const LONGEST_CHATTER = 2000;

export const isChatter = (line: string): boolean => line.length <= LONGEST_CHATTER && CHATTER.test(line);

/** The whole lines of chatter that a text starts with. */
export function openingChatter(text: string): string[] {
  const lines = text.split('\n').slice(0, -1);
  const end = lines.findIndex((line) => !isChatter(line));
  return end < 0 ? lines : lines.slice(0, end);
}
