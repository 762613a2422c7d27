CREATE TABLE raw.events (message String, loaded_at DateTime DEFAULT now())
ENGINE = MergeTree PARTITION BY toYYYYMM(loaded_at) ORDER BY loaded_at;

CREATE TABLE lake.events (account Int32, loaded_at DateTime) ENGINE = MergeTree ORDER BY account;

CREATE MATERIALIZED VIEW raw.events_mv TO lake.events AS
SELECT JSONExtract(message, 'account', 'Int32') AS account, loaded_at FROM raw.events;
