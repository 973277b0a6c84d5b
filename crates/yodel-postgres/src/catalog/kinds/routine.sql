SELECT CASE o.prokind WHEN 'p' THEN 'procedure' ELSE 'function' END,
  '(' || oidvectortypes(o.proargtypes) || ')',
  rtrim(pg_get_functiondef(o.oid), E'\n')
