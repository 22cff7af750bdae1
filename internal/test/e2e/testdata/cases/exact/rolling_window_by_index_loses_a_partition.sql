--@ setup
CREATE TABLE visit (id int, page int, at timestamptz) PARTITION BY RANGE (id);
CREATE TABLE visit_1 PARTITION OF visit FOR VALUES FROM (0) TO (20);
CREATE TABLE visit_2 PARTITION OF visit FOR VALUES FROM (20) TO (99);
CREATE INDEX ON visit (at);
INSERT INTO visit SELECT g, g % 3, now() - g * interval '1 day' + interval '5 hours' FROM generate_series(1, 40) g;
--@ summary recent
SELECT page, count(*), max(id) FROM visit WHERE at > now() - interval '25 days' GROUP BY 1;
--@ step
INSERT INTO visit VALUES (0, 1, now() - interval '25 days' + interval '1 second'), (50, 2, now() - interval '25 days' + interval '1 second');
SELECT pg_sleep(1.1);
DROP TABLE visit_2;
--@ step
TRUNCATE visit_1;
INSERT INTO visit VALUES (3, 1, now());
