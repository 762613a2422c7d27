// SELECTs as people write them. Some are not valid; the engine sorts those out.
import fc from 'fast-check';

const oneOf = (text) => fc.constantFrom(...text.split(' | '));

/** Fills each `§` of a template that is picked at random. */
const filled = (templates, filler) =>
  fc.tuple(oneOf(templates), fc.array(filler, { minLength: 4, maxLength: 4 })).map(([template, parts]) => {
    let next = 0;
    return template.replaceAll('§', () => parts[next++]);
  });

const NAMES = oneOf(
  'a | message | t.b | db.t.c | `a b` | `select` | "é" | _x1 | `1st` | key | values | left | index | format | any | date | ' +
    'end | local | top | settings | final | limit | window | columns | replace | apply | mod | div | first | timestamp',
);

const LEAVES = fc.oneof(
  NAMES,
  oneOf(
    "1 | -2 | 0.5 | 1. | .5 | 1e100 | 1e-7 | 0xff | 0b11 | 1_000 | 18446744073709551616 | inf | -inf | nan | NULL | true | '' | " +
      "'it''s' | 'a\\\\b\\n' | ' SELECT ' | '-- /*' | $$x'y$$ | x'41' | [] | () | [1, -2] | (1, 'a') | DATE '2024-01-02' | " +
      'count() | count(*) | now() | CURRENT_TIMESTAMP | j.a.:Int64 | j.^a.b | j.a[].b | j.a.:`Array(JSON)`.b | t.1.2',
  ),
);

const OPERATORS =
  '§ + § | § - § | § * § | § / § | § % § | § DIV § | § MOD § | § = § | § <> § | § < § | § >= § | § <=> § | § AND § | ' +
  '§ OR § | NOT § | - § | § || § | § LIKE § | § NOT ILIKE § | § REGEXP § | § IS NULL | § IS NOT NULL | ' +
  '§ IS DISTINCT FROM § | § IS NOT DISTINCT FROM § | § IN (§, §) | § NOT IN (§) | § GLOBAL IN (§) | (§) | (§)[§] | ' +
  '(§).1 | f(§).name | [§, §] | (§, §) | (§,) | f(§, §) | not(§) | negate(§) | plus(§, §) | tuple(§) | and(§, §, §)';

const SUGAR =
  '§ BETWEEN § AND § | § NOT BETWEEN § AND § | § ? § : § | CASE WHEN § THEN § ELSE § END | CASE § WHEN § THEN § END | ' +
  "CAST(§ AS Nullable(Int8)) | (§)::Tuple(a Int8, `b c` String) | (§)::DateTime64(3, 'UTC') | § + INTERVAL 1 DAY | " +
  "EXTRACT(YEAR FROM §) | SUBSTRING(§ FROM § FOR §) | TRIM(BOTH 'x' FROM §) | POSITION(§ IN §) | (§ AS named) | " +
  'arrayMap(x -> §, §) | arrayMap((x, y) -> §, §, §) | arrayMap((x -> §) AS g, §) | quantile(0.5)(§) | count(DISTINCT §) | ' +
  'sum(§) FILTER (WHERE §) | any(§) RESPECT NULLS | sum(§) OVER (PARTITION BY § ORDER BY § ROWS 1 PRECEDING) | ' +
  'rank() OVER w | § IN (SELECT §) | (SELECT § FROM u) | EXISTS (SELECT §) | § = ANY (SELECT §) | ' +
  "§ IN ((SELECT §) UNION ALL (SELECT §)) | tuple(§ AS p, § AS q) | map(§, §) | § IS TRUE | § LIKE § ESCAPE '!'";

function expressions(templates, leaves, depth) {
  if (depth === 0) return leaves;
  const inner = expressions(templates, leaves, depth - 1);
  return fc.oneof({ arbitrary: inner, weight: 1 }, { arbitrary: filled(templates, inner), weight: 2 });
}

/** Only operators and calls, whose tree can be compared with the engine's. */
export const arithmetic = expressions(OPERATORS, oneOf('a | b | t.c | `x y`'), 3);

const expression = expressions(`${OPERATORS} | ${SUGAR}`, LEAVES, 2);
const maybe = (templates, filler = expression) => fc.oneof(fc.constant(''), fc.constant(''), filled(templates, filler));

const item = fc.oneof(
  { arbitrary: expression, weight: 3 },
  { arbitrary: fc.tuple(expression, NAMES).map(([value, name]) => `${value} AS ${name.split('.').at(-1)}`), weight: 3 },
  filled(
    "* | t.* | * EXCEPT a | * EXCEPT (a, b) | * EXCEPT STRICT (a) | * REPLACE (§ AS a) | * REPLACE (§ AS a, § AS b) EXCEPT c | COLUMNS('^a')",
    expression,
  ),
);

function selects(depth) {
  const inner = depth === 0 ? fc.constant('SELECT 1') : queries(depth - 1);
  const table = filled(
    'db.t | t AS x | t x FINAL | `a-b`.`c d` | t SAMPLE 1 / 10 OFFSET 1 / 2 | numbers(3) | (§) | (§) AS x | view(§)',
    inner,
  );
  return fc
    .tuple(
      fc.oneof(
        maybe('WITH § AS w | WITH § AS w, § AS v | WITH x -> § AS g'),
        maybe('WITH c AS (§) | WITH RECURSIVE c AS (§)', inner),
      ),
      oneOf('SELECT | SELECT | SELECT | SELECT DISTINCT | SELECT DISTINCT ON (a) | SELECT TOP 3'),
      fc.array(item, { minLength: 1, maxLength: 3 }).map((items) => items.join(', ')),
      table.map((from) => `FROM ${from}`),
      maybe('ARRAY JOIN § AS e | LEFT ARRAY JOIN § AS e, § AS i'),
      maybe(
        ', § | CROSS JOIN § | JOIN § ON a = b | GLOBAL ANY LEFT JOIN § USING (a, b) | ASOF JOIN § USING a | ' +
          'FULL OUTER JOIN § ON a JOIN § ON b | LEFT SEMI JOIN § USING (a AS b) | PASTE JOIN § | NATURAL JOIN §',
        table,
      ),
      maybe('WHERE § | PREWHERE § | PREWHERE § WHERE §'),
      maybe(
        'GROUP BY §, § | GROUP BY ALL | GROUP BY § WITH TOTALS HAVING § | GROUP BY ROLLUP(§) | GROUP BY GROUPING SETS ((§), ()) | ' +
          'GROUP BY grouping',
      ),
      maybe('WINDOW w AS (ORDER BY §) | QUALIFY §'),
      maybe(
        "ORDER BY § DESC NULLS LAST, § COLLATE 'en' | ORDER BY § WITH FILL FROM 1 TO 9 INTERPOLATE (a AS §) | ORDER BY ALL",
      ),
      maybe('LIMIT 1 BY § | LIMIT 1, 2 | LIMIT 1 BY § LIMIT 2 | LIMIT 2 OFFSET 3'),
      maybe("SETTINGS a = 1 | SETTINGS a = 'b', c = {'d': 'e'} | SETTINGS limit = 1"),
    )
    .map((parts) => parts.join(' '));
}

export function queries(depth) {
  const select = selects(depth);
  return fc.oneof(
    { arbitrary: select, weight: 6 },
    filled('§ UNION ALL § | (§) UNION DISTINCT (§ UNION ALL §) | § EXCEPT § | § INTERSECT DISTINCT §', select),
  );
}
