CREATE TABLE dept (deptno int PRIMARY KEY, name text NOT NULL);
CREATE TABLE emp (
  empno serial PRIMARY KEY,
  deptno int NOT NULL,
  status text NOT NULL DEFAULT 'ACTIVE',
  salary numeric(10, 2) NOT NULL DEFAULT 3000,
  hired_at timestamptz NOT NULL DEFAULT now()
);

INSERT INTO dept VALUES (10, 'Accounting'), (20, 'Research'), (30, 'Sales'), (40, 'Operations');
INSERT INTO emp (deptno, salary) SELECT 10 * (1 + n % 4), 2000 + 25 * (n % 97) FROM generate_series(1, 1000) n;
ANALYZE dept, emp;
