SELECT 'policy', '', concat(
    'CREATE POLICY ' || o.name || ' ON ' || o.polrelid::regclass,
    CASE WHEN NOT o.polpermissive THEN ' AS RESTRICTIVE' END,
    ' FOR ' || CASE o.polcmd
      WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE' WHEN 'd' THEN 'DELETE'
    END,
    ' TO ' || (
      SELECT string_agg(role::regrole::text, ', ' ORDER BY role::regrole::text COLLATE "C")
      FROM unnest(o.polroles) role WHERE role <> 0
    )
  )
  || CASE WHEN o.polqual IS NULL THEN '' ELSE ' USING (' || pg_get_expr(o.polqual, o.polrelid) || ')' END
  || CASE WHEN o.polwithcheck IS NULL THEN ''
    ELSE ' WITH CHECK (' || pg_get_expr(o.polwithcheck, o.polrelid) || ')'
  END
