CREATE TABLE raw.events (message String, loaded_at DateTime DEFAULT now())
ENGINE = MergeTree PARTITION BY toYYYYMM(loaded_at) ORDER BY loaded_at;

CREATE TABLE lake.events (stops Array(Tuple(city String)), loaded_at DateTime) ENGINE = MergeTree ORDER BY loaded_at;

CREATE MATERIALIZED VIEW raw.events_mv TO lake.events AS
SELECT JSONExtract(message, 'stops', 'Array(Tuple(city String))') AS stops, loaded_at FROM raw.events;
