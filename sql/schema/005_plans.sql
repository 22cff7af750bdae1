-- The body of the function from which a fresh view reads a build's pending changes.
ALTER TABLE summaryctl_private.builds ADD COLUMN fresh_body text;
CREATE INDEX ON summaryctl_private.positions (build);
