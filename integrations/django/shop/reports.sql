-- What reports.py sends, as pg_stat_statements shows it. Each line ends with the values that the benchmark gives it.
SELECT COUNT(*) AS "__count" FROM "shop_sale" WHERE "shop_sale"."region" = $1; -- r7
SELECT COALESCE(SUM("shop_sale"."amount"), $1) AS "total", MAX("shop_sale"."amount") AS "largest" FROM "shop_sale" WHERE "shop_sale"."region" = $2; -- 0 r7
SELECT "shop_sale"."channel" AS "channel", SUM("shop_sale"."amount") AS "total", COUNT("shop_sale"."id") AS "sales" FROM "shop_sale" WHERE "shop_sale"."region" = $1 GROUP BY 1 ORDER BY 1 ASC; -- r7
SELECT AVG("shop_sale"."amount") AS "average" FROM "shop_sale" WHERE ("shop_sale"."region" = $1 AND "shop_sale"."day" BETWEEN $2::date AND $3::date); -- r7 2026-03-01 2026-03-31
SELECT SUM("shop_sale"."amount") AS "total" FROM "shop_sale" WHERE ("shop_sale"."region" = $1 AND "shop_sale"."channel" IN ($2, $3)); -- r7 web phone
SELECT "shop_sale"."day" AS "day", SUM("shop_sale"."amount") AS "total" FROM "shop_sale" WHERE ("shop_sale"."region" = $1 AND "shop_sale"."day" >= $2::date) GROUP BY 1 ORDER BY 2 DESC, 1 ASC LIMIT $3; -- r7 2026-10-01 5
