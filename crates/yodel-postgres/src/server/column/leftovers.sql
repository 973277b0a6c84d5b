-- The marker, name, kind and identity of each object, the statement that removes it, and the time.
SELECT d.description, o.name, o.kind, o.identity || ' ', o.removal,
  to_char(now() AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"')
FROM pg_description d, LATERAL (
  SELECT 1, d.objoid::regproc::text, 'trigger', t.oid::text,
    'DROP TRIGGER IF EXISTS ' || quote_ident(tgname) || ' ON ' || tgrelid::regclass
  FROM pg_trigger t WHERE d.classoid = 'pg_proc'::regclass AND tgfoid = d.objoid AND tgparentid = 0
  UNION ALL
  SELECT 2, oid::regproc::text, 'trigger', oid::text, 'DROP FUNCTION IF EXISTS ' || oid::regprocedure
  FROM pg_proc WHERE d.classoid = 'pg_proc'::regclass AND oid = d.objoid
  UNION ALL
  SELECT 3, attrelid::regclass || '.' || quote_ident(attname), 'column', attrelid || '.' || attnum,
    'ALTER TABLE ' || attrelid::regclass || ' DROP COLUMN IF EXISTS ' || quote_ident(attname)
  FROM pg_attribute
  WHERE d.classoid = 'pg_class'::regclass AND (attrelid, attnum) = (d.objoid, d.objsubid) AND attinhcount = 0
) o (place, name, kind, identity, removal)
WHERE starts_with(d.description, {mark})
ORDER BY o.place, o.removal
