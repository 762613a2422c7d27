import { isToken, tokenize } from './tokens.js';

/** Whether the SQL names this column, or selects `*`. It goes by tokens, so it also takes clauses that no parser here reads. */
export function mentions(sql: string, column: string): boolean {
  return tokenize(sql).some((token, index, tokens) => {
    const isStar = isToken(token, '*') && ['SELECT', ',', '.'].some((text) => isToken(tokens[index - 1], text));
    const isName = (token.kind === 'word' || token.kind === 'name') && !isToken(tokens[index + 1], '(');
    return isStar || (isName && token.value === column);
  });
}
