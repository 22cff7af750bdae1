-- After a restore, forgets everything that names a transaction id or an oid, and reports whether it had to.
CREATE OR REPLACE FUNCTION summaryctl_private.recover() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  UPDATE summaryctl_private.meta SET identity = summaryctl_private.identity(), generation = gen_random_uuid()
  WHERE identity <> summaryctl_private.identity();
  IF NOT FOUND THEN
    RETURN false;
  END IF;
  PERFORM summaryctl_private.remove_source(id) FROM summaryctl_private.sources;
  DELETE FROM summaryctl_private.batches;
  UPDATE summaryctl_private.definitions SET watch = '[]';
  UPDATE summaryctl_private.positions SET snapshot = NULL, fingerprint = NULL WHERE uid IN (SELECT uid FROM summaryctl_private.summaries);
  RETURN true;
END $$;
