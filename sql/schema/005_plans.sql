-- The body of the function from which a fresh view reads a build's pending changes.
ALTER TABLE summaryctl_private.builds ADD COLUMN fresh_body text;
CREATE INDEX ON summaryctl_private.positions (build);
-- Set if its consumer reads the sources, and so checks the fingerprint in a snapshot of its own.
ALTER TABLE summaryctl_private.definitions ADD COLUMN tops_up boolean NOT NULL DEFAULT false;
