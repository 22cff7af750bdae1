-- A fresh view can be read if a column of it is an array of another summary's rows.
--@ setup
CREATE TABLE ballots (choice text);
INSERT INTO ballots VALUES ('yes'), ('no'), ('yes');
--@ summary counts
SELECT choice, count(*) AS votes FROM ballots GROUP BY choice
--@ summary result full
SELECT array_agg(c ORDER BY choice) AS lines FROM public.counts c
