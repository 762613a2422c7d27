// The demo's flow and messages: a shop whose checkout service gets a new release.
import { quoteString } from '../../sql/quote.js';

export const SHOP_VIEW = `CREATE MATERIALIZED VIEW raw.orders_mv TO lake.orders AS
SELECT
    JSONExtractUInt(message, 'order_id') AS order_id,
    JSONExtractString(message, 'country') AS country,
    JSONExtract(message, 'points', 'UInt8') AS points,
    loaded_at
FROM raw.orders`;

export const SHOP_SCHEMA = [
  'CREATE DATABASE raw',
  'CREATE DATABASE lake',
  `CREATE TABLE raw.orders (message String, _partition UInt64, _offset UInt64, loaded_at DateTime DEFAULT now())
   ENGINE = MergeTree PARTITION BY toYYYYMM(loaded_at) ORDER BY loaded_at`,
  `CREATE TABLE lake.orders (order_id UInt64, country String, points UInt8, loaded_at DateTime)
   ENGINE = MergeTree PARTITION BY toYYYYMM(loaded_at) ORDER BY (country, order_id)`,
  SHOP_VIEW,
  `CREATE TABLE lake.daily_points (day Date, country String, points UInt64, orders UInt64)
   ENGINE = SummingMergeTree PARTITION BY toYYYYMM(day) ORDER BY (day, country)`,
  `CREATE MATERIALIZED VIEW lake.daily_points_mv TO lake.daily_points AS
   SELECT toDate(loaded_at) AS day, country, sum(points) AS points, count() AS orders FROM lake.orders GROUP BY day, country`,
];

const COUNTRIES = ['PT', 'KE', 'JP', 'CL', 'NO'];
const COUPONS = ['WELCOME', 'SPRING', 'FRIEND'];

export const [ORDERS, RELEASED_AT] = [1000, 700];

/** From the release on, orders have a coupon, and the larger ones earn more points than a UInt8 holds. */
export function order(index: number): string {
  const isReleased = index >= RELEASED_AT;
  return JSON.stringify({
    order_id: 5001 + index,
    country: COUNTRIES[index % COUNTRIES.length],
    points: (10 + ((index * 37) % 190)) * (isReleased ? 3 : 1),
    ...(isReleased && { coupon: COUPONS[index % COUPONS.length] }),
  });
}

/** Loads these orders as a consumer would have, one a minute up to now. */
export function loadOrders(from: number, to: number): string {
  const messages = Array.from({ length: to - from }, (_, index) => quoteString(order(from + index)));
  return `INSERT INTO raw.orders SELECT [${messages.join(', ')}][number - ${from} + 1], 0, number,
    now() - 60 * (${ORDERS} - number) FROM numbers(${from}, ${to - from})`;
}

/** What the shop's dashboard shows. */
export const SHOP_TOTALS =
  'SELECT toUInt32(sum(orders)) AS orders, toUInt32(sum(points)) AS points FROM lake.daily_points';
