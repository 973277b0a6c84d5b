-- What each object grants, where that is not the usual. Its owner's own privileges are left out
-- unless someone added to them, and one that grants nothing else gives a row with no grantee.
SELECT o.kind, o.name, o.column_name,
  CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END, a.privilege_type, a.is_grantable
FROM (
  SELECT CASE relkind WHEN 'v' THEN 'view' WHEN 'm' THEN 'materialized view' WHEN 'S' THEN 'sequence'
      WHEN 'f' THEN 'foreign table' ELSE 'table' END,
    c.oid::regclass::text, acl.column_name, relowner, acl.items
  FROM pg_class c, LATERAL (
    SELECT '', relacl UNION ALL SELECT attname, attacl FROM pg_attribute WHERE attrelid = c.oid AND NOT attisdropped
      AND (attacl IS NOT NULL AND starts_with(col_description(c.oid, attnum), {mark})) IS NOT TRUE
  ) acl (column_name, items)
  WHERE c.oid >= 16384 AND relkind IN ('r', 'p', 'v', 'm', 'S', 'f') AND acl.items IS NOT NULL
  UNION ALL
  SELECT CASE prokind WHEN 'p' THEN 'procedure' WHEN 'a' THEN 'aggregate' ELSE 'function' END,
    pronamespace::regnamespace || '.' || quote_ident(proname) || '(' || oidvectortypes(proargtypes) || ')',
    '', proowner, proacl
  FROM pg_proc WHERE oid >= 16384 AND proacl IS NOT NULL
  UNION ALL
  SELECT CASE typtype WHEN 'd' THEN 'domain' ELSE 'type' END, oid::regtype::text, '', typowner, typacl
  FROM pg_type WHERE oid >= 16384 AND typacl IS NOT NULL
  UNION ALL SELECT 'schema', quote_ident(nspname), '', nspowner, nspacl FROM pg_namespace WHERE nspacl IS NOT NULL
  UNION ALL SELECT 'language', quote_ident(lanname), '', lanowner, lanacl FROM pg_language WHERE lanacl IS NOT NULL
  UNION ALL SELECT 'server', quote_ident(srvname), '', srvowner, srvacl FROM pg_foreign_server WHERE srvacl IS NOT NULL
  UNION ALL
  SELECT 'foreign data wrapper', quote_ident(fdwname), '', fdwowner, fdwacl
  FROM pg_foreign_data_wrapper WHERE fdwacl IS NOT NULL
) o (kind, name, column_name, owner, items)
LEFT JOIN LATERAL aclexplode(nullif(o.items, '{}')) a
  ON a.grantee <> o.owner OR EXISTS (SELECT FROM aclexplode(nullif(o.items, '{}')) WHERE grantee = o.owner AND is_grantable)
