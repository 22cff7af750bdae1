-- A function that stays a call is judged by what its names resolve to, whatever it declares.
--@ setup
CREATE TABLE notes (id int PRIMARY KEY, body text, at timestamptz);
CREATE TYPE span AS (low int, high int);
CREATE FUNCTION weight(text) RETURNS int LANGUAGE sql AS 'SELECT length($1)';
CREATE FUNCTION weight(int) RETURNS int LANGUAGE sql AS 'SELECT count(*) FROM notes WHERE id = $1';
CREATE FUNCTION heavy(body text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE notes int := 0; word text; s span;
BEGIN
  FOREACH word IN ARRAY string_to_array(body, ' ') LOOP notes := notes + weight(word); END LOOP;
  IF notes > 5 THEN RETURN 'today'; END IF;
  RETURN current_setting('TimeZone');
END $$;
CREATE FUNCTION widened(n int) RETURNS span LANGUAGE plpgsql AS $$ DECLARE s span; BEGIN s.low := n - 1; s.high := n + 1; RETURN s; END $$;
CREATE FUNCTION either(anyelement, anyelement) RETURNS anyelement LANGUAGE sql AS 'SELECT COALESCE($1, $2)';
CREATE FUNCTION unless_late(anyelement, timestamptz) RETURNS anyelement LANGUAGE sql AS 'SELECT $1 WHERE $2 > now()';
CREATE FUNCTION is_past(at timestamptz, as_of timestamptz DEFAULT now()) RETURNS boolean LANGUAGE plpgsql
  AS $$ BEGIN IF at IS NULL THEN RETURN false; END IF; RETURN at < as_of; END $$;
CREATE FUNCTION is_coming(timestamptz) RETURNS boolean LANGUAGE sql AS $$ SELECT $1 > 'now'::timestamptz $$;
CREATE FUNCTION first_weight(ids int[]) RETURNS int LANGUAGE plpgsql AS $$
DECLARE r record; BEGIN FOR r IN SELECT unnest(ids) AS id LOOP RETURN weight(r.id); END LOOP; END $$;
CREATE FUNCTION span_of(int) RETURNS span LANGUAGE sql AS 'SELECT min(id), $1 FROM notes';
CREATE CAST (int AS span) WITH FUNCTION span_of(int);
INSERT INTO notes VALUES (1, 'a b', '2001-01-01'), (2, 'quite long', NULL);
--@ refused by_record notes
SELECT first_weight(ARRAY[id]) FROM notes
--@ refused by_cast span_of
SELECT id::span FROM notes
--@ summary judged
SELECT id, heavy(body), widened(id), either(body, 'none') FROM notes
--@ summary timed
SELECT id, is_past(at), is_coming(at) FROM notes
--@ summary polymorphic
SELECT id, unless_late(body, at) FROM notes
--@ step
INSERT INTO notes VALUES (3, 'c', now() + interval '1 s');
SELECT pg_sleep(1.2);
