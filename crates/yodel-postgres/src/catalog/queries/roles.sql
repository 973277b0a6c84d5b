SELECT quote_ident(rolname), concat_ws(' ', 'CREATE ROLE', quote_ident(rolname),
  CASE WHEN rolsuper THEN 'SUPERUSER' END,
  CASE WHEN rolcreatedb THEN 'CREATEDB' END,
  CASE WHEN rolcreaterole THEN 'CREATEROLE' END,
  CASE WHEN NOT rolinherit THEN 'NOINHERIT' END,
  CASE WHEN rolcanlogin THEN 'LOGIN' END,
  CASE WHEN rolreplication THEN 'REPLICATION' END,
  CASE WHEN rolbypassrls THEN 'BYPASSRLS' END,
  'CONNECTION LIMIT ' || nullif(rolconnlimit, -1),
  'VALID UNTIL ' || quote_literal(nullif(rolvaliduntil, 'infinity'))
) FROM pg_roles
