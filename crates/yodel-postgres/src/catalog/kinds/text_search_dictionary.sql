SELECT 'text search dictionary', '', 'CREATE TEXT SEARCH DICTIONARY ' || o.name || ' (' || concat_ws(', ',
    'TEMPLATE = ' || tmplnamespace::regnamespace || '.' || quote_ident(tmplname), o.dictinitoption
  ) || ')'
FROM pg_ts_template WHERE oid = o.dicttemplate
