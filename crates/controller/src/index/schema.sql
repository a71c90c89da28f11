-- Times are milliseconds since the Unix epoch. A column named `*_at` is the offset of a line in the log.

-- One row: how much of which log the other tables hold.
CREATE TABLE mark (
    epoch   TEXT NOT NULL,
    offset  INTEGER NOT NULL DEFAULT 0,
    seal    TEXT,
    damaged INTEGER NOT NULL DEFAULT 0,
    newer   INTEGER NOT NULL DEFAULT 0
);

-- `totals` is the JSON of the fold that the engine and `status` use too.
CREATE TABLE runs (
    name           TEXT PRIMARY KEY,
    engine         TEXT,
    revision       INTEGER NOT NULL DEFAULT 0,
    goal           TEXT NOT NULL DEFAULT '',
    backend        TEXT,
    branch         TEXT,
    direction      TEXT,
    objective      TEXT,
    score_task     TEXT,
    iterations     INTEGER,
    started        INTEGER NOT NULL,
    updated        INTEGER NOT NULL,
    last_at        INTEGER NOT NULL DEFAULT 0,
    outcome        TEXT,
    reason         TEXT,
    candidates     INTEGER NOT NULL DEFAULT 0,
    totals         TEXT,
    incumbent      TEXT,
    outline        TEXT,
    spent_secs     REAL NOT NULL DEFAULT 0,
    cached_secs    REAL NOT NULL DEFAULT 0,
    avoided_secs   REAL NOT NULL DEFAULT 0
);

CREATE TABLE candidates (
    id         INTEGER PRIMARY KEY,
    run        TEXT NOT NULL REFERENCES runs (name),
    name       TEXT NOT NULL,
    iter       INTEGER NOT NULL,
    rank       INTEGER NOT NULL,
    digest     TEXT,
    parent     TEXT,
    standing   TEXT NOT NULL DEFAULT 'measuring',
    score      REAL,
    change     REAL,
    noise      REAL,
    note       TEXT NOT NULL DEFAULT '',
    started    INTEGER NOT NULL,
    updated    INTEGER NOT NULL,
    engine     TEXT,
    reading    INTEGER,
    outline_at INTEGER,
    verdict_at INTEGER,
    turn_at    INTEGER,
    decided_at INTEGER,
    UNIQUE (run, name)
);
CREATE INDEX candidates_in_order ON candidates (run, rank);
CREATE INDEX candidates_by_standing ON candidates (run, standing, rank);
CREATE INDEX candidates_by_digest ON candidates (digest);

CREATE TABLE readings (
    id        INTEGER PRIMARY KEY,
    name      TEXT NOT NULL UNIQUE,
    candidate INTEGER NOT NULL REFERENCES candidates (id),
    engine    TEXT,
    base      TEXT,
    rerun     INTEGER NOT NULL
);

CREATE TABLE task_results (
    id         INTEGER PRIMARY KEY,
    candidate  INTEGER NOT NULL REFERENCES candidates (id),
    iter       INTEGER NOT NULL,
    digest     TEXT NOT NULL,
    task       TEXT NOT NULL,
    job        TEXT NOT NULL,
    attempt    INTEGER NOT NULL,
    status     TEXT NOT NULL,
    metric     REAL,
    note       TEXT NOT NULL,
    secs       REAL NOT NULL,
    ts         INTEGER NOT NULL,
    started    INTEGER NOT NULL,
    role       TEXT NOT NULL,
    attempt_id TEXT,
    event_at   INTEGER NOT NULL
);
CREATE INDEX task_results_of_candidate ON task_results (candidate);

-- Which candidates hold results for a digest. An index on `task_results` would cost a write for every result.
CREATE TABLE measured (
    digest    TEXT NOT NULL,
    candidate INTEGER NOT NULL REFERENCES candidates (id),
    PRIMARY KEY (digest, candidate)
) WITHOUT ROWID;

-- Turns, builds and `measure_cmd`, and the attempts that have no row in `task_results`. Open while `status` is null.
CREATE TABLE jobs (
    id         INTEGER PRIMARY KEY,
    candidate  INTEGER NOT NULL REFERENCES candidates (id),
    reading    INTEGER NOT NULL,
    kind       TEXT NOT NULL,
    role       TEXT NOT NULL,
    task       TEXT NOT NULL,
    attempt    INTEGER NOT NULL,
    attempt_id TEXT,
    digest     TEXT,
    engine     TEXT,
    started    INTEGER NOT NULL,
    since      INTEGER NOT NULL,
    waiting    TEXT,
    status     TEXT,
    metric     REAL,
    note       TEXT NOT NULL DEFAULT '',
    secs       REAL NOT NULL DEFAULT 0,
    ts         INTEGER,
    event_at   INTEGER
);
CREATE INDEX jobs_of_candidate ON jobs (candidate);
CREATE INDEX open_jobs ON jobs (reading) WHERE status IS NULL;

-- The grid's columns.
CREATE TABLE tasks (
    id        INTEGER PRIMARY KEY,
    run       TEXT NOT NULL REFERENCES runs (name),
    name      TEXT NOT NULL,
    job       TEXT NOT NULL,
    required  INTEGER NOT NULL DEFAULT 1,
    threshold REAL,
    position  INTEGER NOT NULL,
    UNIQUE (run, name)
);
CREATE INDEX tasks_in_order ON tasks (run, position);

-- The grid: each task's result in a candidate's latest reading, whether it ran or the cache served it.
CREATE TABLE cells (
    candidate  INTEGER NOT NULL REFERENCES candidates (id),
    task       INTEGER NOT NULL REFERENCES tasks (id),
    status     TEXT NOT NULL,
    attempt    INTEGER NOT NULL,
    metric     REAL,
    secs       REAL NOT NULL,
    note       TEXT NOT NULL,
    cached     INTEGER NOT NULL,
    flaky      INTEGER NOT NULL,
    attempt_id TEXT,
    PRIMARY KEY (candidate, task)
) WITHOUT ROWID;
