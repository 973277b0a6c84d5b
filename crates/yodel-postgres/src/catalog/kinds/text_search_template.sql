SELECT 'text search template', '', 'CREATE TEXT SEARCH TEMPLATE ' || o.name || ' ('
  || concat_ws(', ', 'INIT = ' || nullif(o.tmplinit, 0)::regproc, 'LEXIZE = ' || o.tmpllexize) || ')'
