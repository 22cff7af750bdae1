-- As constructs.sql, for what needs PostgreSQL 17.
delta SELECT id, JSON_OBJECT('a': qty, note: id ABSENT ON NULL)::text AS a, JSON_ARRAY(qty, note RETURNING jsonb) AS b, note IS JSON AS c, JSON_VALUE(doc, '$.k' RETURNING int) AS d, JSON_EXISTS(doc, '$.l') AS e, at AT LOCAL AS f FROM sale
delta SELECT s.id, j.a FROM sale s, JSON_TABLE(s.doc, '$.l[*]' COLUMNS (a int PATH '$.a')) j
keyed SELECT shop_id, JSON_ARRAYAGG(qty ORDER BY id RETURNING jsonb) AS a, JSON_OBJECTAGG(id: note RETURNING jsonb) AS b FROM sale GROUP BY 1
delta SELECT shop_id, sum(CASE WHEN id = 100 THEN 'infinity' ELSE took END) AS a, avg(CASE WHEN id = 7 THEN '-infinity' ELSE took END) AS b FROM sale GROUP BY 1
delta SELECT count(*) FROM (SELECT id FROM sale)
