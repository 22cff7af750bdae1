--@ setup
CREATE TABLE pairs (a int, b int);
CREATE TABLE wanted (a int, b int);
INSERT INTO pairs VALUES (1, 1), (1, 2), (2, NULL), (NULL, NULL);
INSERT INTO wanted VALUES (1, 2), (2, NULL);
--@ summary by_fields
SELECT a, b, ROW(a, b) = ANY (SELECT a, b FROM wanted) AS found FROM pairs
--@ summary as_records full
SELECT a, b, ROW(ROW(a, b)) = ANY (SELECT ROW(a, b) FROM wanted) AS found FROM pairs
--@ summary as_whole_rows full
SELECT a, b FROM pairs p WHERE p = ANY (SELECT ROW(a, b)::pairs FROM wanted)
--@ step
INSERT INTO wanted VALUES (1, 1), (NULL, NULL);
--@ step
DELETE FROM wanted WHERE a = 2; UPDATE pairs SET b = 2 WHERE a = 1;
