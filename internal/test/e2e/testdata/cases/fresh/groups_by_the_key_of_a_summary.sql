-- A fresh view can be read if its query groups by the primary key of another summary and selects that one's other columns.
--@ setup
CREATE TABLE loans (reader int, days int);
CREATE TABLE fines (reader int);
INSERT INTO loans VALUES (1, 3), (2, 9);
INSERT INTO fines VALUES (2);
--@ summary borrowers
SELECT reader, sum(days) AS days FROM loans GROUP BY reader
--@ setup
ALTER TABLE borrowers ADD PRIMARY KEY (reader);
--@ summary worst full
SELECT b.reader, b.days, count(f.reader) AS fines, rank() OVER (ORDER BY b.days DESC) AS place
FROM public.borrowers b LEFT JOIN fines f USING (reader) GROUP BY b.reader
--@ step
INSERT INTO fines VALUES (1);
