CREATE SCHEMA summaryctl;
CREATE SCHEMA summaryctl_private;

CREATE TABLE summaryctl_private.meta (
  single boolean PRIMARY KEY DEFAULT true CHECK (single),
  version integer NOT NULL,
  identity text, -- of the database in which the stored transaction ids and oids mean something
  generation uuid NOT NULL DEFAULT pg_catalog.gen_random_uuid(),
  suspended boolean NOT NULL DEFAULT false,
  outbox_max_bytes bigint
);
INSERT INTO summaryctl_private.meta (version) VALUES (1);

-- A crash empties this table, as it does every unlogged source.
CREATE UNLOGGED TABLE summaryctl_private.canary (token uuid PRIMARY KEY DEFAULT pg_catalog.gen_random_uuid());

CREATE TABLE summaryctl_private.sources (
  id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  relid oid NOT NULL,
  alone boolean NOT NULL, -- read with ONLY
  by_row boolean NOT NULL DEFAULT false,
  epoch integer NOT NULL DEFAULT 0, -- grows whenever changes may have been missed
  signature jsonb, -- of each member table, when capture was last known to be whole
  members oid[] NOT NULL DEFAULT '{}',
  shape text,
  trimmed pg_snapshot, -- changes visible in it may be gone from the outbox
  UNIQUE (relid, alone)
);

-- The captured columns. Slot n is the outbox's column s<n>, and p<n> is an array of it in a packed row.
CREATE TABLE summaryctl_private.slots (
  slot integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  source integer NOT NULL REFERENCES summaryctl_private.sources ON DELETE CASCADE,
  attnum smallint NOT NULL,
  type oid NOT NULL,
  packable boolean NOT NULL
);

-- Written only under the summary's apply lock.
CREATE TABLE summaryctl_private.summaries (
  id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  uid uuid NOT NULL DEFAULT pg_catalog.gen_random_uuid(),
  schema_name text NOT NULL,
  table_name text NOT NULL,
  target text NOT NULL DEFAULT '',
  definition bigint,
  state text NOT NULL DEFAULT 'live' CHECK (state IN ('live', 'failing', 'broken')),
  building boolean NOT NULL DEFAULT true,
  error text,
  errors bigint NOT NULL DEFAULT 0,
  rebuilds bigint NOT NULL DEFAULT 0
);

-- What operators ask for. It is apart so that a request never collides with a long rebuild.
CREATE TABLE summaryctl_private.controls (
  summary integer PRIMARY KEY REFERENCES summaryctl_private.summaries ON DELETE CASCADE,
  paused boolean NOT NULL DEFAULT false,
  retries integer NOT NULL DEFAULT 0,
  wanted bigint, -- a definition that run should switch to
  applied jsonb -- the statements that apply last ran for it
);

-- Definition n is also the view definition_<n>.
CREATE TABLE summaryctl_private.definitions (
  id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  summary integer NOT NULL REFERENCES summaryctl_private.summaries ON DELETE CASCADE,
  query text NOT NULL,
  resolved text, -- the view's text when it was made
  renamed text, -- the view's text, if a rename has changed it since
  settings jsonb NOT NULL,
  strategy text NOT NULL CHECK (strategy IN ('auto', 'incremental', 'recompute')),
  every interval,
  tick interval, -- how often the clock advances, if it matters
  watch jsonb NOT NULL DEFAULT '[]',
  maintenance text,
  explanation jsonb
);

CREATE TABLE summaryctl_private.reads (
  definition bigint REFERENCES summaryctl_private.definitions ON DELETE CASCADE,
  source integer REFERENCES summaryctl_private.sources ON DELETE CASCADE,
  attnums smallint[] NOT NULL,
  PRIMARY KEY (definition, source)
);

CREATE TABLE summaryctl_private.batches (
  number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  id uuid NOT NULL UNIQUE,
  snapshot pg_snapshot NOT NULL,
  cut_at timestamptz NOT NULL DEFAULT pg_catalog.now()
);

-- Builds and positions live beside the summary table. When that is in another database, the source
-- database has a copy of the position, with no relation.
CREATE TABLE summaryctl_private.builds (
  id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  uid uuid NOT NULL,
  content jsonb
);

CREATE TABLE summaryctl_private.positions (
  uid uuid PRIMARY KEY,
  relation regclass,
  definition bigint,
  build bigint,
  generation uuid,
  snapshot pg_snapshot,
  batch uuid,
  fingerprint text,
  clock timestamptz,
  holder text, -- the only process that may apply batches
  applied_at timestamptz,
  changes bigint NOT NULL DEFAULT 0,
  build_seconds double precision,
  build_bytes bigint,
  seconds_per_change double precision,
  state_bytes bigint,
  checksum numeric
) WITH (fillfactor = 20);

CREATE TABLE summaryctl_private.exceptions (
  id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  summary integer NOT NULL UNIQUE REFERENCES summaryctl_private.summaries ON DELETE CASCADE,
  sqlstate text NOT NULL,
  error text NOT NULL,
  tries integer NOT NULL,
  failed_at timestamptz NOT NULL DEFAULT pg_catalog.now(),
  tried_at timestamptz NOT NULL DEFAULT pg_catalog.now()
);
