CREATE TABLE raw.events (message String, loaded_at DateTime DEFAULT now())
ENGINE = MergeTree PARTITION BY toYYYYMM(loaded_at) ORDER BY loaded_at;

CREATE TABLE lake.events_local (path String, loaded_at DateTime) ENGINE = MergeTree ORDER BY loaded_at;

CREATE TABLE lake.events AS lake.events_local ENGINE = Distributed(solo, lake, events_local, rand());

CREATE MATERIALIZED VIEW raw.events_mv TO lake.events AS
SELECT splitByChar('?', JSONExtractString(message, 'path'))[1] AS path, loaded_at FROM raw.events;

CREATE TABLE inbox.events (message String) ENGINE = Kafka(kafka)
SETTINGS kafka_topic_list = '{stage}.visits', kafka_group_name = '{stage}-lake', kafka_format = 'RawBLOB';

CREATE MATERIALIZED VIEW inbox.events_mv TO raw.events AS SELECT message FROM inbox.events;
