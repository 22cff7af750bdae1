-- A call's collation comes from its arguments. Its parameters and a scalar result have it, and a field has its own.
--@ needs icu
--@ setup
CREATE TABLE word (id int PRIMARY KEY, icu text COLLATE "en-x-icu", plain text);
CREATE TABLE entry (word int, icu text COLLATE "en-x-icu", plain text);
CREATE TYPE spelling AS (id int, letters text COLLATE "en-x-icu");
INSERT INTO word VALUES (1, 'apple', 'apple'), (2, 'Banana', 'Banana'), (3, 'cherry', 'cherry');
INSERT INTO entry VALUES (1, 'b', 'b'), (2, 'Z', 'a');
CREATE FUNCTION icu_of(int) RETURNS text STABLE LANGUAGE sql AS 'SELECT icu FROM word WHERE id = $1';
CREATE FUNCTION plain_with(n int, suffix text) RETURNS text STABLE STRICT LANGUAGE plpgsql AS $$ BEGIN RETURN (SELECT plain FROM word WHERE id = n); END $$;
CREATE FUNCTION below(a text, b text) RETURNS bigint STABLE LANGUAGE sql AS 'SELECT count(*) FROM word WHERE plain < b';
CREATE FUNCTION words() RETURNS TABLE (id int, letters text) STABLE LANGUAGE sql AS 'SELECT id, icu FROM word';
CREATE FUNCTION spellings() RETURNS SETOF spelling STABLE LANGUAGE sql AS 'SELECT id, plain FROM word';
CREATE FUNCTION all_like(text) RETURNS SETOF text STABLE LANGUAGE sql AS 'SELECT plain FROM word';
CREATE FUNCTION pairs() RETURNS SETOF record STABLE LANGUAGE sql AS 'SELECT icu, plain FROM word';
--@ summary scalars
SELECT min(icu_of(word)) AS a, min(plain_with(word, icu)) AS b, min(plain_with(word, plain COLLATE "en-x-icu")) AS c,
  min(icu_of(word)) < min(icu) AS d, count(*) FILTER (WHERE icu_of(word) < icu) AS e FROM entry
--@ summary parameters
SELECT word, below(icu, plain) AS merged, below(plain, plain) AS plain, below(icu COLLATE "C", icu) AS explicit FROM entry
--@ summary fields
SELECT (SELECT min(letters) FROM words()) AS a, (SELECT min(letters) FROM spellings()) AS b, (SELECT min(w) FROM entry, all_like(icu) w) AS c,
  (SELECT min(x) || min(y) FROM pairs() p(x text, y varchar COLLATE "en-x-icu")) AS d
--@ summary left_as_text full
SELECT min(icu_of(word)) AS a, min(plain_with(word, icu)) AS b, sum(below(icu, plain)) AS c FROM entry LIMIT (SELECT count(*) FROM word)
--@ step
INSERT INTO entry VALUES (3, 'C', 'C');
UPDATE word SET icu = 'Avocado', plain = 'Zucchini' WHERE id = 3;
