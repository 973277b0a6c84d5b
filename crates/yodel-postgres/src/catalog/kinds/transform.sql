SELECT 'transform', target, 'CREATE TRANSFORM ' || target || ' (' || concat_ws(', ',
    'FROM SQL WITH FUNCTION ' || nullif(o.trffromsql, 0)::regprocedure,
    'TO SQL WITH FUNCTION ' || nullif(o.trftosql, 0)::regprocedure
  ) || ')'
FROM pg_language l,
  concat('FOR ', format_type(o.trftype, NULL), ' LANGUAGE ', quote_ident(l.lanname)) target
WHERE l.oid = o.trflang
