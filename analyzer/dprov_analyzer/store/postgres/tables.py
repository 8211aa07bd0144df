"""The tables. They are those of a SQLite store, whose schema says what each is for.

Users' text can be longer than a B-tree entry, so it is indexed by SP-GiST or by its hash.
"""

from typing import Final

_TEXT: Final = 'TEXT COLLATE "C" NOT NULL'
_OF_TRACE: Final = "FOREIGN KEY (trace) REFERENCES traces ON DELETE CASCADE"
_OF_RUN: Final = "FOREIGN KEY (trace, ordinal) REFERENCES runs ON DELETE CASCADE"

# For Citus: each with the column that it is sharded by, and ahead of those that refer to it.
BY_TRACE: Final = {"traces": "key"} | dict.fromkeys(
    ("chunks", "pins", "runs", "details", "model_usage", "anomalies", "excerpts"), "trace"
)
# Those that every node has a copy of. The rest stay on the coordinator.
SHARED: Final = ("shapes", "steps", "origins", "origin_models", "profiles", "model_names")

_SPANS: Final = (
    f"""CREATE TABLE traces (
        key {_TEXT} PRIMARY KEY,
        id {_TEXT} GENERATED ALWAYS AS (key) STORED,
        span_count BIGINT NOT NULL,
        resent BIGINT NOT NULL,
        overflowed BOOLEAN NOT NULL,
        received_ns BIGINT NOT NULL,
        active_ns BIGINT NOT NULL,
        edition BIGINT NOT NULL,
        derived_edition BIGINT NOT NULL,
        derived_spans BIGINT NOT NULL,
        behind BOOLEAN NOT NULL DEFAULT FALSE,
        untold BYTEA
    )""",
    "CREATE INDEX traces_by_age ON traces (active_ns)",
    "CREATE INDEX traces_pending ON traces (key) WHERE (derived_edition < edition OR behind)",
    f"""CREATE TABLE chunks (
        key BIGSERIAL, trace {_TEXT}, data BYTEA NOT NULL, PRIMARY KEY (trace, key), {_OF_TRACE}
    ) WITH (toast_tuple_target = 8160)""",
    # They are compressed already.
    "ALTER TABLE chunks ALTER data SET STORAGE EXTERNAL",
    f"CREATE TABLE pins (trace {_TEXT}, run_id {_TEXT}, {_OF_TRACE})",
    "CREATE UNIQUE INDEX pins_by_trace ON pins (trace, hashtextextended(run_id, 0))",
    "ALTER TABLE pins REPLICA IDENTITY FULL",
)
_RUNS: Final = (
    f"""CREATE TABLE runs (
        trace {_TEXT},
        ordinal INTEGER NOT NULL,
        shape BIGINT NOT NULL,
        origin BIGINT NOT NULL,
        profile BIGINT,
        lot BIGINT NOT NULL,
        span_count BIGINT NOT NULL,
        step_count BIGINT NOT NULL,
        start_ns BIGINT NOT NULL,
        end_ns BIGINT NOT NULL,
        input_tokens BIGINT,
        output_tokens BIGINT,
        cost DOUBLE PRECISION,
        complete BOOLEAN NOT NULL,
        failed BOOLEAN NOT NULL,
        anomalous BOOLEAN NOT NULL DEFAULT FALSE,
        id {_TEXT},
        trace_id {_TEXT},
        context {_TEXT},
        label {_TEXT},
        revision {_TEXT},
        fingerprint {_TEXT},
        tool_fingerprint {_TEXT},
        session {_TEXT},
        user_id {_TEXT},
        PRIMARY KEY (trace, ordinal),
        {_OF_TRACE}
    )""",
    "CREATE INDEX runs_by_shape ON runs (shape)",
    "CREATE INDEX runs_by_origin ON runs (origin, start_ns)",
    "CREATE INDEX runs_by_profile ON runs (profile)",
    "CREATE INDEX runs_by_start ON runs (start_ns)",
    "CREATE INDEX runs_by_path ON runs (fingerprint, start_ns)",
    *(
        f"CREATE INDEX runs_by_{column} ON runs USING spgist ({column})"
        for column in ("id", "context", "label")
    ),
    "CREATE INDEX runs_by_session ON runs USING spgist (session) WHERE session != ''",
    f"""CREATE TABLE details (
        trace {_TEXT}, ordinal INTEGER, attributes {_TEXT}, arguments BYTEA,
        PRIMARY KEY (trace, ordinal), {_OF_RUN}
    )""",
    f"""CREATE TABLE model_usage (
        trace {_TEXT},
        ordinal INTEGER,
        model BIGINT,
        uncached_tokens BIGINT NOT NULL,
        cache_read_tokens BIGINT NOT NULL,
        cache_write_tokens BIGINT NOT NULL,
        output_tokens BIGINT NOT NULL,
        cost DOUBLE PRECISION,
        PRIMARY KEY (trace, ordinal, model),
        {_OF_RUN}
    )""",
    f"""CREATE TABLE anomalies (
        trace {_TEXT}, ordinal INTEGER, position INTEGER, announced BOOLEAN NOT NULL, finding BYTEA NOT NULL,
        PRIMARY KEY (trace, ordinal, position), {_OF_RUN}
    )""",
    "CREATE INDEX anomalies_unannounced ON anomalies (trace) WHERE NOT announced",
)
_SHARED: Final = (
    "CREATE TABLE shapes (key BIGSERIAL PRIMARY KEY, digest BYTEA UNIQUE)",
    f"""CREATE TABLE steps (
        shape BIGINT, seq INTEGER, mirror INTEGER NOT NULL, last INTEGER NOT NULL,
        name {_TEXT}, role {_TEXT}, engine {_TEXT}, failed BOOLEAN NOT NULL, PRIMARY KEY (shape, seq)
    )""",
    "CREATE INDEX steps_by_name ON steps USING spgist (name)",
    f"""CREATE TABLE origins (
        key BIGSERIAL PRIMARY KEY, digest BYTEA UNIQUE, service {_TEXT}, version {_TEXT},
        environment {_TEXT}, models {_TEXT}, attributes {_TEXT}, own_keys {_TEXT}
    )""",
    f"CREATE TABLE origin_models (origin BIGINT NOT NULL, name {_TEXT})",
    "CREATE INDEX origin_models_by_origin ON origin_models (origin)",
    "ALTER TABLE origin_models REPLICA IDENTITY FULL",
    "CREATE TABLE profiles (key BIGSERIAL PRIMARY KEY, digest BYTEA UNIQUE, data BYTEA NOT NULL)",
    f"CREATE TABLE model_names (key BIGSERIAL PRIMARY KEY, digest BYTEA UNIQUE, names {_TEXT})",
    # Shared rows that may have lost their last run.
    f"CREATE TABLE suspects (key BIGSERIAL PRIMARY KEY, kind {_TEXT}, shared BIGINT NOT NULL)",
)
_STATE: Final = (
    f"CREATE TABLE settings (name {_TEXT} PRIMARY KEY, value {_TEXT})",
    "INSERT INTO settings VALUES ('derivation', '0')",
    "CREATE TABLE changes (slot INTEGER PRIMARY KEY, commits BIGINT NOT NULL)",
    f"CREATE TABLE leases (job {_TEXT} PRIMARY KEY, holder {_TEXT}, until_ns BIGINT NOT NULL)",
    f"""CREATE TABLE outbox (
        key BIGSERIAL PRIMARY KEY, queue {_TEXT}, queued_ns BIGINT NOT NULL, body BYTEA NOT NULL
    )""",
    "CREATE INDEX outbox_by_queue ON outbox (queue, key)",
    f"CREATE TABLE job_state (name {_TEXT}, value BYTEA NOT NULL, EXCLUDE USING hash (name WITH =))",
    "ALTER TABLE job_state REPLICA IDENTITY FULL",
)

_REQUESTS: Final = (
    """CREATE TABLE requests (
        key BIGSERIAL PRIMARY KEY, received_ns BIGINT NOT NULL, writer BIGINT NOT NULL, size BIGINT NOT NULL,
        largest_piece BIGINT NOT NULL, waiting BYTEA NOT NULL
    )""",
    "CREATE TABLE request_bodies (key BIGINT PRIMARY KEY, traces BYTEA NOT NULL, data BYTEA NOT NULL)",
    "ALTER TABLE request_bodies ALTER traces SET STORAGE EXTERNAL, ALTER data SET STORAGE EXTERNAL",
    "ALTER TABLE traces ADD underivable BOOLEAN NOT NULL DEFAULT FALSE",
)
_EXCERPTS: Final = (
    f"""CREATE TABLE excerpts (
        trace {_TEXT}, ordinal INTEGER, input {_TEXT}, answer {_TEXT}, words {_TEXT},
        returned_error BOOLEAN NOT NULL, PRIMARY KEY (trace, ordinal)
    )""",
    # On Citus, a table has to be distributed before it can refer to one that is.
    """SELECT create_distributed_table('excerpts', 'trace', colocate_with => 'traces')""",
    f"ALTER TABLE excerpts ADD {_OF_RUN}",
)
# Roles get the rights on the new tables that they have on the spans.
_GRANTS: Final = """DO $$ DECLARE given RECORD; BEGIN
    FOR given IN SELECT privilege_type AS privilege,
        CASE relkind WHEN 'S' THEN 'requests_key_seq' ELSE 'requests, request_bodies, excerpts' END AS tables,
        CASE grantee WHEN 0 THEN 'PUBLIC' ELSE CAST(CAST(grantee AS REGROLE) AS TEXT) END AS grantee
        FROM pg_class, aclexplode(relacl) WHERE oid IN (to_regclass('chunks'), to_regclass('chunks_key_seq'))
    LOOP EXECUTE format('GRANT %s ON %s TO %s', given.privilege, given.tables, given.grantee); END LOOP;
END $$"""

# Each takes a store from the version before it to its own. A released one never changes.
MIGRATIONS: Final = (
    (*_SPANS, *_RUNS, *_SHARED, *_STATE),
    (*_REQUESTS, *_EXCERPTS, _GRANTS, "UPDATE traces SET behind = TRUE"),
)
