SELECT i.indrelid, i.indexrelid, c.relname,
  CASE WHEN i.indisprimary OR i.indisexclusion THEN '' ELSE pg_get_indexdef(i.indexrelid) END,
  i.indisvalid, i.indisclustered, i.indisreplident, to_json(c.reloptions),
  CASE WHEN c.reltablespace <> 0 THEN
    (SELECT quote_ident(spcname) FROM pg_tablespace WHERE oid = c.reltablespace)
  END,
  CASE WHEN c.relispartition THEN
    (SELECT inhparent::regclass FROM pg_inherits WHERE inhrelid = i.indexrelid)
  END,
  CASE WHEN i.indexprs IS NOT NULL THEN (
    SELECT json_agg(json_build_array(attnum, attstattarget) ORDER BY attnum)
    FROM pg_attribute WHERE attrelid = i.indexrelid AND attstattarget >= 0
  ) END
FROM unnest({relations}) r,
  LATERAL (SELECT * FROM pg_index WHERE indrelid = r OFFSET 0) i,
  LATERAL (SELECT * FROM pg_class WHERE oid = i.indexrelid OFFSET 0) c
