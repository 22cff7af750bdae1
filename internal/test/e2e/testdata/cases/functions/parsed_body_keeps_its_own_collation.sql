-- A body that was parsed when the function was made ignores the collation of the call. One that is text takes it.
--@ needs icu
--@ setup
CREATE COLLATION other FROM "und-x-icu";
CREATE TABLE letters (letter text); INSERT INTO letters VALUES ('a'), ('Z');
CREATE TABLE bounds (bound text COLLATE other); INSERT INTO bounds VALUES ('b');
CREATE FUNCTION as_text(bound text) RETURNS bigint STABLE LANGUAGE sql AS 'SELECT count(*) FROM letters WHERE letter < bound';
CREATE FUNCTION returned(bound text) RETURNS bigint STABLE RETURN (SELECT count(*) FROM letters WHERE letter < bound);
CREATE FUNCTION of_two(model text, bound text) RETURNS bigint STABLE STRICT BEGIN ATOMIC SELECT count(*) FROM letters WHERE letter < bound; END;
CREATE FUNCTION as_rows(bound text) RETURNS SETOF text STABLE BEGIN ATOMIC SELECT letter FROM letters WHERE letter < bound; END;
--@ summary counted
SELECT as_text(bound), returned(bound), of_two(bound, 'b'), returned('b' COLLATE other) AS explicit FROM bounds
--@ summary listed
SELECT bound, letter FROM bounds, as_rows(bound) letter
--@ step
INSERT INTO letters VALUES ('Y'), ('c');
--@ step
INSERT INTO bounds VALUES ('B');
