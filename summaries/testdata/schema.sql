CREATE EXTENSION citext;
CREATE TYPE mood AS ENUM ('sad', 'fine', 'glad');
CREATE TYPE place AS (city text, zip int);
CREATE DOMAIN cents AS numeric(10,2) CHECK (VALUE >= 0);
CREATE DOMAIN amount AS numeric;
CREATE TABLE shop (id int PRIMARY KEY, name varchar(20) NOT NULL, mail citext, code char(4), mood mood, home place, prefs json, open daterange);
CREATE TABLE sale (id bigint PRIMARY KEY, shop_id int, qty smallint, price cents, rate numeric, ratio float8, fee money, took interval,
  at timestamptz, day date, note text, tags text[], doc jsonb, flags bit(3), addr inet);
CREATE TABLE odd (c1 int, c2 text, w int, h int, n int, tid int, hole1 text, "select" int);
CREATE TABLE parent (id int, v int);
CREATE TABLE child () INHERITS (parent);
CREATE FUNCTION doubled(x int) RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT x * 2';
CREATE FUNCTION quadrupled(x int) RETURNS int LANGUAGE plpgsql STABLE AS 'BEGIN RETURN doubled(doubled(x)); END';
CREATE FUNCTION halves(x int, OUT low int, OUT high int) RETURNS SETOF record LANGUAGE sql IMMUTABLE AS 'VALUES (x / 2, x - x / 2), (0, x)';
CREATE AGGREGATE product(numeric) (SFUNC = numeric_mul, STYPE = numeric);
CREATE VIEW big_sale AS SELECT id, shop_id, qty FROM sale WHERE qty > 2;
INSERT INTO shop VALUES
  (1, 'ash', 'A@x.example', 'ab', 'glad', ('Oslo', 1), '{"a": 1}', '[2024-01-01,2024-01-10)'),
  (2, 'elm', 'b@x.example', 'ab  ', 'sad', ('Riga', NULL), '{"a":1}', '[2024-01-05,)'),
  (3, 'oak', 'a@X.example', NULL, NULL, NULL, NULL, NULL),
  (4, 'yew', NULL, 'c', 'fine', (NULL, NULL), '[]', 'empty');
INSERT INTO sale SELECT g, NULLIF(g % 5, 0), NULLIF(g % 7, 6), g * 1.25, round(g / 7.0, g % 4), g / 8.0, g * 3, g * interval '1 month 5 days 7 hours 0.000013 s',
  now() - g * interval '2 days' + interval '1 day', date '2024-01-01' + g % 15, CASE WHEN g % 3 = 0 THEN 'n/a' ELSE g::text END,
  CASE WHEN g % 6 <> 0 THEN ARRAY['t' || g % 2, 't' || g % 3] END, jsonb_build_object('k', g % 3, 'l', jsonb_build_array(jsonb_build_object('a', g))), g::bit(3), '10.0.0.0'::inet + g % 4
FROM generate_series(1, 40) g;
INSERT INTO odd VALUES (1, 'x', 2, 3, 4, 5, 'hole0', 6), (1, 'y', 7, 8, 9, 10, '%s', 11);
INSERT INTO parent VALUES (1, 10);
INSERT INTO child VALUES (2, 20);
