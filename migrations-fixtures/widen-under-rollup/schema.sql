CREATE TABLE raw.events (message String, loaded_at DateTime DEFAULT now())
ENGINE = MergeTree PARTITION BY toYYYYMM(loaded_at) ORDER BY loaded_at;

CREATE TABLE lake.events (bytes Int32 CODEC(ZSTD(2)), loaded_at DateTime) ENGINE = MergeTree ORDER BY loaded_at;

CREATE MATERIALIZED VIEW raw.events_mv TO lake.events AS
SELECT JSONExtract(message, 'bytes', 'Int32') AS bytes, loaded_at FROM raw.events;

CREATE TABLE lake.daily (day Date, total Int64) ENGINE = SummingMergeTree ORDER BY day;

CREATE MATERIALIZED VIEW lake.daily_mv TO lake.daily AS
SELECT toDate(loaded_at) AS day, sum(bytes) AS total FROM lake.events GROUP BY day;
