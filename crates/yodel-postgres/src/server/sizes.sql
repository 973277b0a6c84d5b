WITH RECURSIVE parts (name, oid) AS (
  SELECT name, c.oid
  FROM unnest(ARRAY[{names}]) name
  JOIN pg_catalog.pg_namespace n ON n.nspname = (parse_ident(name))[1]::name
  JOIN pg_catalog.pg_class c ON c.relnamespace = n.oid AND c.relname = (parse_ident(name))[2]::name
  UNION
  SELECT name, i.inhrelid FROM parts JOIN pg_catalog.pg_inherits i ON i.inhparent = parts.oid
),
-- Measuring these would wait, so they get the figure of their last ANALYZE.
locked AS (
  SELECT coalesce(i.indrelid, l.relation) AS oid
  FROM pg_catalog.pg_locks l LEFT JOIN pg_catalog.pg_index i ON i.indexrelid = l.relation
  WHERE l.mode = 'AccessExclusiveLock' AND l.relation IS NOT NULL
)
SELECT name,
  sum(CASE WHEN c.oid IN (SELECT oid FROM locked)
    THEN greatest(c.relpages, 0) * current_setting('block_size')::bigint
    ELSE pg_total_relation_size(c.oid) END),
  sum(CASE WHEN c.relkind = 'p' THEN NULL
    WHEN pg_stat_get_live_tuples(c.oid) > greatest(c.reltuples, 0) THEN pg_stat_get_live_tuples(c.oid)
    WHEN c.reltuples >= 0 THEN c.reltuples::bigint END)
FROM parts JOIN pg_catalog.pg_class c USING (oid)
GROUP BY name
