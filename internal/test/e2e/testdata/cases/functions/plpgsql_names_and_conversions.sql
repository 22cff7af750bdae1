-- Aliases, #variable_conflict and the conversion of a result mean in the summary what they mean in the function.
--@ setup
CREATE TABLE stock (id int PRIMARY KEY, shelf int, price numeric, doc jsonb);
INSERT INTO stock VALUES (1, 2, 1.6, '1'), (2, 2, 2.5, '0'), (3, 1, 3, '1');
CREATE FUNCTION on_shelf(id int) RETURNS TABLE (item int, asked int) STABLE LANGUAGE plpgsql AS $$
#variable_conflict use_variable
BEGIN RETURN QUERY SELECT s.id, x.id AS wanted FROM stock s, (SELECT id) x WHERE s.shelf = id ORDER BY id; END $$;
CREATE FUNCTION by_column(id int) RETURNS bigint STABLE LANGUAGE plpgsql SET plpgsql.variable_conflict = use_variable AS $$
#variable_conflict use_column
BEGIN RETURN (SELECT count(*) FROM stock WHERE shelf < id); END $$;
CREATE FUNCTION neighbours(one stock, int) RETURNS bigint STABLE LANGUAGE plpgsql AS $$
DECLARE "It" ALIAS FOR one; least_id ALIAS FOR $2;
BEGIN RETURN (SELECT count(*) FROM stock s WHERE s.shelf = "It".shelf AND s.id >= least_id); END $$;
CREATE FUNCTION rounded(n int) RETURNS int STABLE LANGUAGE plpgsql AS $$ BEGIN RETURN (SELECT price FROM stock WHERE id = n); END $$;
CREATE FUNCTION flagged(n int) RETURNS boolean STABLE LANGUAGE plpgsql AS $$ BEGIN RETURN (SELECT doc FROM stock WHERE id = n); END $$;
--@ summary shelves
SELECT s.id, o.item, o.asked FROM stock s, on_shelf(s.id) o
--@ summary facts
SELECT id, by_column(id), neighbours(stock, 2), rounded(id), flagged(id) FROM stock
--@ step
INSERT INTO stock VALUES (4, 3, 0.5, '0');
UPDATE stock SET shelf = 1 WHERE id = 1;
