-- Purges one day of events and keeps its totals: psql -v day=2026-01-01 -f nightly.sql
\set ON_ERROR_STOP on
SELECT :'day'::date + 1 AS next_day, 'events_' || to_char(:'day'::date, 'YYYYMMDD') AS partition \gset

CALL summaryctl.freeze('daily', 'day', :'next_day');
DROP TABLE IF EXISTS :"partition";
