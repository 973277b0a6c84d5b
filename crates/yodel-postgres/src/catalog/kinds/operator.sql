SELECT 'operator',
  '(' || coalesce(format_type(nullif(o.oprleft, 0), NULL), 'NONE') || ', '
  || format_type(o.oprright, NULL) || ')',
  'CREATE OPERATOR ' || o.oprnamespace::regnamespace || '.' || o.oprname || E' (\n    '
  || concat_ws(E',\n    ',
    'FUNCTION = ' || o.oprcode,
    'LEFTARG = ' || format_type(nullif(o.oprleft, 0), NULL),
    'RIGHTARG = ' || format_type(o.oprright, NULL),
    'COMMUTATOR = OPERATOR(' || nullif(o.oprcom, 0)::regoper || ')',
    'NEGATOR = OPERATOR(' || nullif(o.oprnegate, 0)::regoper || ')',
    CASE WHEN o.oprcanmerge THEN 'MERGES' END,
    CASE WHEN o.oprcanhash THEN 'HASHES' END,
    'RESTRICT = ' || nullif(o.oprrest, 0)::regproc,
    'JOIN = ' || nullif(o.oprjoin, 0)::regproc
  ) || E'\n)'
