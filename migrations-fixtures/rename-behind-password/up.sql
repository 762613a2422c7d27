-- Changes raw.events_mv and lake.events. Written by drift plan.
-- Strategy: pause (inbox.events holds a secret, which must not reach a file).
-- After a failure, mend the cause and run it again. Every statement can be repeated.
-- drift:v1 flow=692E7466C3A7 replaces=F3E4918146C4 makes=none

-- Guard: stop before anything changes, unless the flow is what this was planned against.
WITH definitions AS (
    SELECT database, name, engine, arrayZip(dependencies_database, dependencies_table) AS readers,
        replaceAll(extract(create_table_query, '^[^(]*'), '`', '') AS heading,
        extract(create_table_query, 'DEFINER = [^ ]+|SQL SECURITY [A-Z]+') AS security,
        if(engine = 'Kafka', engine_full, as_select) AS body,
        substring(hex(SHA256(replaceRegexpAll(body, '(\'([^\'\\\\]|\\\\.)*\')|`(([^`\\\\]|\\\\.)*)`|[ \\n]', '\\1\\3'))), 1, 12) AS exact,
        substring(hex(SHA256(replaceRegexpAll(body, '(\'([^\'\\\\]|\\\\.)*\')|`(([^`\\\\]|\\\\.)*)`|[ \\n()]', '\\1\\3'))), 1, 12) AS loose
    FROM system.tables
    WHERE engine IN ('Kafka', 'MaterializedView'))
SELECT
    throwIf(ifNull((SELECT count() < 1 FROM system.tables WHERE database = 'lake' AND name = 'events'), 1) > 0,
        'drift guard: lake.events is missing. Nothing was changed'),
    throwIf(ifNull((SELECT count() < 1 FROM system.tables WHERE database = 'raw' AND name = 'events'), 1) > 0,
        'drift guard: raw.events is missing. Nothing was changed'),
    throwIf(ifNull((SELECT count() FROM definitions WHERE database = 'raw' AND name = 'events_mv'
            AND (heading != 'CREATE MATERIALIZED VIEW raw.events_mv TO lake.events ' OR security != '' OR
                NOT (exact = '7CBFCB014070' OR loose = 'F3E4918146C4' AND NOT startsWith(version(), 'RELEASE') OR loose = 'AF1D68AC7C71'))), 1) > 0,
        'drift guard: raw.events_mv is not what this migration was planned against. Nothing was changed'),
    throwIf(ifNull((SELECT count() FROM definitions WHERE database = 'inbox' AND name = 'events'
            AND match(body, 'kafka_commit_every_batch = .{0,1}(1|true)')), 1) > 0,
        'drift guard: inbox.events has kafka_commit_every_batch here, so detaching it would lose messages. Nothing was changed'),
    throwIf(ifNull((SELECT count() FROM system.tables WHERE match(name, '^_drift_backfill_[0-9a-f]+_lock$')
            AND position(comment, '{"database":"inbox","name":"events"}') > 0), 1) > 0,
        'drift guard: a backfill that pauses inbox.events is running, or was cut off and has to be run again. Nothing was changed'),
    throwIf(ifNull((SELECT count() FROM definitions WHERE endsWith(heading, ' TO lake.events ')
            AND NOT has([('raw', 'events_mv')], (database, name))
            AND (SELECT count() FROM definitions WHERE database = 'raw' AND name = 'events_mv') = 0), 1) > 0,
        'drift guard: another view than raw.events_mv feeds lake.events here. Nothing was changed'),
    throwIf(ifNull((SELECT count() FROM definitions WHERE engine = 'Kafka'
            AND NOT has([('inbox', 'events')], (database, name))
            AND hasAny(readers, (SELECT groupArray((database, name)) FROM definitions WHERE endsWith(heading, ' TO raw.events ')))), 1) > 0,
        'drift guard: raw.events has another consumer here, which this migration does not stop. Nothing was changed');

-- Stop the consumer.
-- Hazard: pauses the consumer inbox.events, and messages wait in Kafka until it resumes.
DETACH TABLE IF EXISTS inbox.events PERMANENTLY SYNC;

-- Drop the view. The rows stay in its target.
-- Hazard: rows that anything but the consumer inserts into raw.events miss the target until the view is back.
DROP VIEW IF EXISTS raw.events_mv SYNC;

-- The new view.
-- device_id reads deviceId where a message has no device_id, as --rename asks
CREATE MATERIALIZED VIEW IF NOT EXISTS raw.events_mv TO lake.events
AS SELECT
    if(JSONHas(message, 'device_id'), JSONExtractInt(message, 'device_id'), JSONExtractInt(message, 'deviceId')) AS device_id,
    loaded_at
FROM raw.events;

-- Bring inbox.events back.
ATTACH TABLE IF NOT EXISTS inbox.events;
