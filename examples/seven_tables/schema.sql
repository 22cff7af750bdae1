-- Claims wait in queues. One cannot be worked on while it has a lock whose kind is under a blocking hold.
CREATE TABLE queue (id int PRIMARY KEY, label text);
CREATE TABLE request (id int PRIMARY KEY, queue_id int);
CREATE TABLE claim (id int PRIMARY KEY, request_id int, queue_id int);
CREATE TABLE claim_phase (claim_id int, phase text, urgent boolean);
CREATE TABLE claim_lock (claim_id int, lock_id int);
CREATE TABLE lock_kind (id int PRIMARY KEY, hold_id int);
CREATE TABLE hold (id int PRIMARY KEY, blocking char(1));

INSERT INTO queue SELECT g, 'queue ' || g % 6 FROM generate_series(1, 8) g;
INSERT INTO request SELECT g, 1 + g % 8 FROM generate_series(1, 200) g;
INSERT INTO claim SELECT g, 1 + g * 7 % 220, CASE WHEN g % 9 <> 0 THEN 1 + g % 10 END FROM generate_series(1, 900) g;
INSERT INTO claim_phase SELECT 1 + g % 900, (ARRAY['open', 'review', 'done'])[1 + g % 7 % 3], g % 2 = 0 FROM generate_series(1, 1500) g;
INSERT INTO claim_lock SELECT 1 + g * 5 % 900, 1 + g % 13 FROM generate_series(1, 400) g;
INSERT INTO lock_kind SELECT g, 1 + g % 4 FROM generate_series(1, 12) g;
INSERT INTO hold VALUES (1, 'Y'), (2, 'N'), (3, 'Y');
ANALYZE queue, request, claim, claim_phase, claim_lock, lock_kind, hold;
