-- Set functions run after the sort unless a key has one, and the rows that one input row expands to stay together.
--@ setup
CREATE TABLE roll (batch int, leaves int);
INSERT INTO roll VALUES (1, 3), (1, 3), (2, 0), (3, 12);
--@ summary twins
SELECT batch, generate_series(leaves, 1, -1) AS leaf FROM roll ORDER BY batch LIMIT 4 OFFSET 1
--@ summary chosen
SELECT DISTINCT ON (batch) batch, generate_series(leaves, 1, -1) AS leaf FROM roll ORDER BY batch, leaves LIMIT 5
--@ summary keyed_by_the_set
SELECT DISTINCT ON (leaf) generate_series(1, leaves) AS leaf, batch FROM roll ORDER BY leaf, batch DESC
--@ step
INSERT INTO roll VALUES (0, 1), (3, 0);
--@ step
DELETE FROM roll WHERE batch < 2;
