SELECT 'text search parser', '', 'CREATE TEXT SEARCH PARSER ' || o.name || ' (' || concat_ws(', ',
  'START = ' || o.prsstart,
  'GETTOKEN = ' || o.prstoken,
  'END = ' || o.prsend,
  'HEADLINE = ' || nullif(o.prsheadline, 0)::regproc,
  'LEXTYPES = ' || o.prslextype
) || ')'
