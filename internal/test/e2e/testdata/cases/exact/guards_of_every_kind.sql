-- No row is cast that PostgreSQL would not cast.
--@ setup
CREATE TABLE links (id int PRIMARY KEY, kind text NOT NULL, ref text NOT NULL);
CREATE TABLE pages (id int PRIMARY KEY, size text NOT NULL);
CREATE TABLE drafts (size text NOT NULL);
INSERT INTO links VALUES (1, 'page', '1'), (2, 'page', '2');
INSERT INTO pages VALUES (1, '10'), (2, '30');
--@ summary by_connective
SELECT id, kind <> 'page' OR (SELECT p.size::int FROM pages p WHERE p.id = l.ref::int) > 20 AS a,
  kind = 'page' AND ref::int IN (SELECT id FROM pages) AS b,
  COALESCE(NULLIF(kind, 'page'), (SELECT size FROM pages p WHERE p.id = l.ref::int)) AS c
FROM links l
--@ summary by_filter
SELECT sum((SELECT p.size::int FROM pages p WHERE p.id = l.ref::int)) FILTER (WHERE kind = 'page') AS total FROM links l
--@ summary by_inner_test
SELECT id, (SELECT count(*) FROM pages p WHERE l.kind = 'page' AND p.id = l.ref::int) AS n FROM links l
--@ summary never_asked
SELECT id, CASE WHEN kind = 'draft' THEN (SELECT max(size::int) FROM drafts) END AS size FROM links
--@ summary by_case_and_clock
SELECT id FROM links WHERE CASE kind WHEN 'until' THEN ref::date > current_date ELSE true END
--@ step
INSERT INTO links VALUES (3, 'tag', 'kelp'), (4, 'until', '2999-01-01');
INSERT INTO pages VALUES (3, 'large');
INSERT INTO drafts VALUES ('unknown');
--@ step
DELETE FROM drafts;
INSERT INTO drafts VALUES ('4');
UPDATE links SET kind = 'draft' WHERE id = 1;
