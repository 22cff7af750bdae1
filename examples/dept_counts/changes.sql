INSERT INTO emp (deptno) VALUES (10), (50);
UPDATE emp SET deptno = 20 WHERE empno <= 10;
-- Department 40 loses its last active employee, and so its row in the summary.
UPDATE emp SET status = 'LEFT' WHERE deptno = 40;
