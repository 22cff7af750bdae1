-- Two rows, three joins away from the claims, block some and free others.
UPDATE hold SET blocking = CASE blocking WHEN 'Y' THEN 'N' ELSE 'Y' END WHERE id < 3;

-- Both sides of every join change in one transaction.
BEGIN;
INSERT INTO queue VALUES (9, 'queue 9');
INSERT INTO request VALUES (210, 9);
INSERT INTO claim VALUES (1000, 210, 9);
INSERT INTO claim_phase VALUES (1000, 'open', NULL);
COMMIT;
