INSERT INTO shop VALUES (5, 'fir', 'B@X.example', 'c ', 'glad', ('Oslo', 1), '{"b": [1]}', '[2024-01-03,2024-01-04)');
INSERT INTO sale (id, shop_id, qty, price, rate, ratio, took, at, day, note, tags, doc)
VALUES (100, 5, 0, 7, 1e12, 1e17, '-3 days 25 hours', now() - interval '3 hours', '2024-01-03', '8', '{}', '{"k": 1}'), (101, 9, 0, NULL, NULL, NULL, NULL, NULL, NULL, 'zz', '{NULL}', NULL);
INSERT INTO odd SELECT * FROM odd;
INSERT INTO child VALUES (3, 30);

UPDATE sale SET qty = qty + 1, shop_id = 1 + id % 3, rate = rate + 0.00001 WHERE id % 4 = 0;
UPDATE shop SET prefs = '{"a":  2}', name = upper(name), home = ('Cork', 7) WHERE id = 1;
UPDATE parent SET v = v + 1;

DELETE FROM sale WHERE id % 3 = 1 OR shop_id = 4;
DELETE FROM shop WHERE id = 2;
DELETE FROM odd WHERE w = 2;
DELETE FROM parent WHERE id = 2;

DELETE FROM sale;
