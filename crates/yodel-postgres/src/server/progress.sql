SELECT {session} || coalesce(
    ', ' || a.state || ', begun ' || date_trunc('second', now() - a.xact_start) || ' ago', ''),
  NULL, NULL::bigint, NULL::bigint
FROM (SELECT DISTINCT unnest(pg_blocking_pids({backend})) AS pid) blockers
LEFT JOIN pg_catalog.pg_stat_activity a USING (pid)
UNION ALL
SELECT NULL, phase,
  CASE WHEN tuples_total > 0 THEN tuples_done ELSE blocks_done END,
  CASE WHEN tuples_total > 0 THEN tuples_total ELSE blocks_total END
FROM pg_catalog.pg_stat_progress_create_index WHERE pid = {backend}
UNION ALL
SELECT NULL, phase, heap_blks_scanned, heap_blks_total
FROM pg_catalog.pg_stat_progress_cluster WHERE pid = {backend}
UNION ALL
SELECT NULL, phase, heap_blks_scanned, heap_blks_total
FROM pg_catalog.pg_stat_progress_vacuum WHERE pid = {backend}
