-- Only ACCESS EXCLUSIVE, held or asked for, holds a reader up. A session's query may hold a
-- secret, so it is not shown.
SELECT DISTINCT ON (NOT l.granted, l.pid) l.pid, concat(
  coalesce('process ' || l.pid, 'a prepared transaction'),
  ' (' || nullif(concat_ws(', ', 'user ' || a.usename, nullif(a.application_name, ''), a.state), '') || ')',
  CASE WHEN l.granted THEN ' holds' ELSE ' waits for' END,
  ' ACCESS EXCLUSIVE on ', l.relation::regclass
)
FROM pg_catalog.pg_locks l LEFT JOIN pg_catalog.pg_stat_activity a ON a.pid = l.pid
WHERE l.mode = 'AccessExclusiveLock' AND l.locktype = 'relation'
  AND l.database = (SELECT oid FROM pg_catalog.pg_database WHERE datname = current_database())
ORDER BY NOT l.granted, l.pid, l.relation
