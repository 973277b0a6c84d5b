-- A plain default names no column, so it is printed without opening, and locking, its table.
SELECT a.attrelid, a.attnum, a.attname, format_type(a.atttypid, a.atttypmod), a.attislocal,
  CASE WHEN a.attcollation <> 0 THEN
    nullif(a.attcollation, (SELECT typcollation FROM pg_type WHERE oid = a.atttypid))::regcollation
  END,
  a.attnotnull, a.atthasdef,
  CASE WHEN a.atthasdef THEN (
    SELECT pg_get_expr(adbin, CASE a.attgenerated WHEN '' THEN 0 ELSE adrelid END)
    FROM pg_attrdef WHERE adrelid = a.attrelid AND adnum = a.attnum
  ) END,
  a.attgenerated, a.attidentity, a.attstorage,
  CASE a.attlen WHEN -1 THEN (SELECT typstorage FROM pg_type WHERE oid = a.atttypid) ELSE a.attstorage END,
  a.attcompression, nullif(a.attstattarget, -1), to_json(a.attoptions), to_json(a.attfdwoptions)
FROM unnest({relations}) r, LATERAL (
  SELECT * FROM pg_attribute WHERE attrelid = r AND attnum > 0 AND NOT attisdropped ORDER BY attnum
) a
