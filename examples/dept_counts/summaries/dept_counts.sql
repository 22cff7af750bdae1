SELECT deptno, count(*) AS emp_count
FROM emp
WHERE status = 'ACTIVE'
GROUP BY deptno;

CREATE UNIQUE INDEX dept_counts_deptno ON dept_counts (deptno);
