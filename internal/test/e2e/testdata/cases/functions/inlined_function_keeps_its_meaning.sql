-- STRICT, the result's cast, the first row of several, named and default arguments and overloads all mean what they did.
--@ setup
CREATE TABLE rates (code text NOT NULL, since date NOT NULL, rate numeric(6,3) NOT NULL, PRIMARY KEY (code, since));
CREATE TABLE bills (id int PRIMARY KEY, code text, day date, amount numeric(8,2));
CREATE FUNCTION rate(code text, day date DEFAULT current_date) RETURNS numeric LANGUAGE sql
  AS $$ SELECT r.rate FROM rates r WHERE r.code = rate.code AND since <= day ORDER BY since DESC $$;
CREATE FUNCTION rates_known(text) RETURNS int STRICT LANGUAGE sql AS 'SELECT count(*) FROM rates WHERE code = $1';
CREATE FUNCTION rates_known(date) RETURNS int LANGUAGE sql BEGIN ATOMIC SELECT count(*) FROM rates WHERE since <= $1; END;
CREATE FUNCTION in_euros(b bills) RETURNS int LANGUAGE plpgsql AS $$ BEGIN RETURN b.amount * rate(day => b.day, code => b.code); END $$;
CREATE FUNCTION share(part bigint) RETURNS numeric LANGUAGE sql RETURN round(part::numeric / (SELECT count(*) FROM bills), 2);
INSERT INTO rates VALUES ('NOK', '2024-01-01', 0.09), ('NOK', '2024-02-01', 0.08), ('CHF', '2024-01-01', 1.05);
INSERT INTO bills VALUES (1, 'NOK', '2024-01-15', 106), (2, 'NOK', '2024-02-15', 100), (3, NULL, NULL, 5), (4, 'PLN', '2024-01-01', 7);
--@ summary converted
SELECT id, rate(code) AS today, in_euros(b) AS euros, rates_known(code) AS by_code, rates_known(day) AS by_day FROM bills b
--@ summary by_rate
SELECT rate(code, day) AS rate, share(count(*)) AS share, sum(rates_known(code)) AS known FROM bills GROUP BY 1
--@ summary recomputed full
SELECT id, rate(code, day) AS rate FROM bills ORDER BY id LIMIT rates_known('NOK'::text)
--@ step
INSERT INTO rates VALUES ('NOK', '2024-01-10', 0.1), ('PLN', '2023-01-01', 0.23);
UPDATE bills SET code = 'CHF' WHERE id = 2;
