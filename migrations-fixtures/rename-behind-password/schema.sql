CREATE TABLE raw.events (message String, loaded_at DateTime DEFAULT now())
ENGINE = MergeTree PARTITION BY toYYYYMM(loaded_at) ORDER BY loaded_at;

CREATE TABLE lake.events (device_id Int64, loaded_at DateTime) ENGINE = MergeTree ORDER BY loaded_at;

CREATE MATERIALIZED VIEW raw.events_mv TO lake.events AS
SELECT JSONExtractInt(message, 'device_id') AS device_id, loaded_at FROM raw.events;

CREATE TABLE inbox.events (message String) ENGINE = Kafka(kafka)
SETTINGS kafka_topic_list = 'devices', kafka_group_name = 'lake-devices', kafka_format = 'RawBLOB', kafka_sasl_password = 'not-a-real-one';

CREATE MATERIALIZED VIEW inbox.events_mv TO raw.events AS SELECT message FROM inbox.events;
