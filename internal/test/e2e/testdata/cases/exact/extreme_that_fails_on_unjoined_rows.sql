-- The argument of min is evaluated only for the rows that the join keeps.
--@ setup
CREATE TABLE packs (size int);
CREATE TABLE wanted (size int);
INSERT INTO packs VALUES (0), (2), (3);
INSERT INTO wanted VALUES (2);
--@ summary fewest
SELECT min(6 / p.size) FROM packs p JOIN wanted w ON w.size = p.size
--@ step
INSERT INTO wanted VALUES (3); INSERT INTO packs VALUES (0);
--@ step
DELETE FROM wanted WHERE size = 3;
