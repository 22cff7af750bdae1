-- The tables of the golden files. Each NAME.txtar starts with its query, and -rewrite writes the rest.
CREATE TABLE customers (id int PRIMARY KEY, region int NOT NULL);
CREATE TABLE orders (id int PRIMARY KEY, customer int, product int, cents int, placed timestamptz);
CREATE INDEX ON orders (customer);
CREATE TABLE products (id int PRIMARY KEY, parent int, name text);
CREATE TABLE events (day date, kind int) PARTITION BY RANGE (day);
