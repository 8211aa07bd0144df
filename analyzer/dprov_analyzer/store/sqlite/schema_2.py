"""From the first schema to the second. Runs keep their rows until they are derived again."""

from typing import Final

_RUN_COLUMNS: Final = """id, trace_id, context, label, revision, fingerprint, tool_fingerprint, complete,
    failed, span_count, step_count, start_ns, end_ns, input_tokens, output_tokens"""

_SETTINGS: Final = (
    # `rules` and `prices` as JSON, and `derivation`.
    "CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID",
    "INSERT INTO settings VALUES ('derivation', '0')",
    "INSERT INTO settings SELECT 'rules', rules FROM state WHERE rules IS NOT NULL",
    "CREATE TABLE changes (slot INTEGER PRIMARY KEY, commits INTEGER NOT NULL)",
    "INSERT INTO changes SELECT 0, version + 1 FROM state",
    "DROP TABLE state",
)
_TRACES: Final = (
    "DROP TRIGGER trace_deleted",
    "DROP TRIGGER run_deleted",
    "DROP TRIGGER shape_deleted",
    # Its runs were derived by an older release than the newest that has opened the store.
    "ALTER TABLE traces ADD COLUMN behind INTEGER NOT NULL DEFAULT 0",
    # From when it is copied in until it is derived: which of its anomalies are yet to be announced.
    "ALTER TABLE traces ADD COLUMN untold BLOB",
    "DROP INDEX traces_pending",
    "CREATE INDEX traces_pending ON traces (key) WHERE (derived_edition < edition OR behind)",
    *(f"ALTER TABLE {table} RENAME TO old_{table}" for table in ("shapes", "runs", "anomalies")),
)
# Rows that equal runs share. They are found by their digest, which `reindex` takes away.
_SHARED: Final = (
    "CREATE TABLE shapes (key INTEGER PRIMARY KEY, digest BLOB UNIQUE)",
    "INSERT INTO shapes SELECT key, NULL FROM old_shapes",
    # What the runs of one process have in common. `own_keys` are those of the attributes in `details`.
    """CREATE TABLE origins (
        key INTEGER PRIMARY KEY,
        digest BLOB UNIQUE,
        service TEXT NOT NULL,
        version TEXT NOT NULL,
        environment TEXT NOT NULL,
        models TEXT NOT NULL,
        attributes TEXT NOT NULL,
        own_keys TEXT NOT NULL
    )""",
    "INSERT INTO origins SELECT 0, NULL, '', '', '', '[]', '', '[]' FROM old_runs LIMIT 1",
    "CREATE TABLE origin_models (origin INTEGER, name TEXT, PRIMARY KEY (origin, name)) WITHOUT ROWID",
    "CREATE TABLE profiles (key INTEGER PRIMARY KEY, digest BLOB UNIQUE, data BLOB NOT NULL)",
    # Each is the names of one model, as JSON. They are few, and stay.
    "CREATE TABLE model_names (key INTEGER PRIMARY KEY, digest BLOB UNIQUE, names TEXT NOT NULL)",
)
_RUNS: Final = (
    """CREATE TABLE runs (
        trace INTEGER NOT NULL,
        -- Tells the runs of a trace apart.
        ordinal INTEGER NOT NULL,
        shape INTEGER NOT NULL,
        origin INTEGER NOT NULL,
        profile INTEGER,
        lot INTEGER NOT NULL DEFAULT 0,
        complete INTEGER NOT NULL,
        failed INTEGER NOT NULL,
        anomalous INTEGER NOT NULL DEFAULT 0,
        span_count INTEGER NOT NULL,
        step_count INTEGER NOT NULL,
        start_ns INTEGER NOT NULL,
        end_ns INTEGER NOT NULL,
        input_tokens INTEGER,
        output_tokens INTEGER,
        -- As reported, or at list prices.
        cost REAL,
        id TEXT NOT NULL,
        trace_id TEXT NOT NULL,
        context TEXT NOT NULL,
        label TEXT NOT NULL,
        revision TEXT NOT NULL,
        fingerprint TEXT NOT NULL,
        tool_fingerprint TEXT NOT NULL,
        session TEXT NOT NULL DEFAULT '',
        user_id TEXT NOT NULL DEFAULT '',
        PRIMARY KEY (trace, ordinal)
    )""",
    f"""INSERT INTO runs (trace, ordinal, shape, origin, anomalous, {_RUN_COLUMNS})
    SELECT trace, key, shape, 0, key IN (SELECT run FROM old_anomalies), {_RUN_COLUMNS} FROM old_runs""",
    """CREATE TABLE anomalies (
        trace INTEGER,
        ordinal INTEGER,
        position INTEGER,
        announced INTEGER NOT NULL,
        finding BLOB NOT NULL,
        PRIMARY KEY (trace, ordinal, position)
    ) WITHOUT ROWID""",
    """INSERT INTO anomalies SELECT trace, run, position, announced, finding
    FROM old_anomalies JOIN old_runs ON key = run""",
    """CREATE TABLE details (
        trace INTEGER NOT NULL,
        ordinal INTEGER NOT NULL,
        attributes TEXT NOT NULL,
        arguments BLOB,
        PRIMARY KEY (trace, ordinal)
    )""",
    "INSERT INTO details SELECT trace, run, '', data FROM arguments JOIN old_runs ON key = run",
    """CREATE TABLE model_usage (
        trace INTEGER,
        ordinal INTEGER,
        model INTEGER,
        uncached_tokens INTEGER NOT NULL,
        cache_read_tokens INTEGER NOT NULL,
        cache_write_tokens INTEGER NOT NULL,
        output_tokens INTEGER NOT NULL,
        cost REAL,
        PRIMARY KEY (trace, ordinal, model)
    ) WITHOUT ROWID""",
    *(f"DROP TABLE {table}" for table in ("old_shapes", "old_runs", "old_anomalies", "arguments")),
    "CREATE INDEX runs_by_shape ON runs (shape)",
    "CREATE INDEX runs_by_origin ON runs (origin, start_ns)",
    "CREATE INDEX runs_by_profile ON runs (profile)",
    "CREATE INDEX runs_by_id ON runs (id, start_ns)",
    "CREATE INDEX runs_by_start ON runs (start_ns, shape, origin)",
    "CREATE INDEX runs_by_path ON runs (context, fingerprint, start_ns)",
    "CREATE INDEX runs_by_label ON runs (label, start_ns)",
    "CREATE INDEX runs_by_session ON runs (session, start_ns) WHERE session != ''",
    "CREATE INDEX anomalies_unannounced ON anomalies (trace) WHERE NOT announced",
)
_CASCADES: Final = (
    """CREATE TRIGGER trace_deleted AFTER DELETE ON traces BEGIN
        DELETE FROM chunks WHERE trace = old.key;
        DELETE FROM runs WHERE trace = old.key;
    END""",
    """CREATE TRIGGER run_deleted AFTER DELETE ON runs BEGIN
        DELETE FROM details WHERE trace = old.trace AND ordinal = old.ordinal;
        DELETE FROM model_usage WHERE trace = old.trace AND ordinal = old.ordinal;
        DELETE FROM anomalies WHERE trace = old.trace AND ordinal = old.ordinal;
        DELETE FROM shapes WHERE key = old.shape AND NOT EXISTS (SELECT 1 FROM runs WHERE shape = old.shape);
        DELETE FROM origins
            WHERE key = old.origin AND NOT EXISTS (SELECT 1 FROM runs WHERE origin = old.origin);
        DELETE FROM profiles
            WHERE key = old.profile AND NOT EXISTS (SELECT 1 FROM runs WHERE profile = old.profile);
    END""",
    "CREATE TRIGGER shape_deleted AFTER DELETE ON shapes BEGIN DELETE FROM steps WHERE shape = old.key; END",
    """CREATE TRIGGER origin_deleted AFTER DELETE ON origins BEGIN
        DELETE FROM origin_models WHERE origin = old.key;
    END""",
)
OUTBOX: Final = (
    """CREATE TABLE leases (job TEXT PRIMARY KEY, holder TEXT NOT NULL, until_ns INTEGER NOT NULL)
    WITHOUT ROWID""",
    """CREATE TABLE outbox (
        key INTEGER PRIMARY KEY AUTOINCREMENT,
        queue TEXT NOT NULL,
        queued_ns INTEGER NOT NULL,
        body BLOB NOT NULL
    )""",
    "CREATE INDEX outbox_by_queue ON outbox (queue, key)",
    "CREATE TABLE job_state (name TEXT PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID",
)

SECOND: Final = (*_SETTINGS, *_TRACES, *_SHARED, *_RUNS, *_CASCADES, *OUTBOX)
