SELECT 'aggregate',
  '(' || oidvectortypes(o.proargtypes) || ')',
  'CREATE AGGREGATE ' || o.name
  || '(' || CASE o.pronargs WHEN 0 THEN '*' ELSE pg_get_function_arguments(o.oid) END || E') (\n    '
  || concat_ws(E',\n    ',
    'SFUNC = ' || a.aggtransfn,
    'STYPE = ' || format_type(a.aggtranstype, NULL),
    'SSPACE = ' || nullif(a.aggtransspace, 0),
    'INITCOND = ' || quote_literal(a.agginitval),
    'FINALFUNC = ' || nullif(a.aggfinalfn, 0)::regproc,
    CASE WHEN a.aggfinalextra THEN 'FINALFUNC_EXTRA' END,
    'FINALFUNC_MODIFY = ' || (usual.words ->> nullif(a.aggfinalmodify::text, usual.modify)),
    'COMBINEFUNC = ' || nullif(a.aggcombinefn, 0)::regproc,
    'SERIALFUNC = ' || nullif(a.aggserialfn, 0)::regproc,
    'DESERIALFUNC = ' || nullif(a.aggdeserialfn, 0)::regproc,
    'MSFUNC = ' || nullif(a.aggmtransfn, 0)::regproc,
    'MINVFUNC = ' || nullif(a.aggminvtransfn, 0)::regproc,
    'MSTYPE = ' || format_type(nullif(a.aggmtranstype, 0), NULL),
    'MSSPACE = ' || nullif(a.aggmtransspace, 0),
    'MINITCOND = ' || quote_literal(a.aggminitval),
    'MFINALFUNC = ' || nullif(a.aggmfinalfn, 0)::regproc,
    CASE WHEN a.aggmfinalextra THEN 'MFINALFUNC_EXTRA' END,
    'MFINALFUNC_MODIFY = ' || (usual.words ->> nullif(a.aggmfinalmodify::text, usual.modify)),
    'SORTOP = OPERATOR(' || nullif(a.aggsortop, 0)::regoper || ')',
    CASE a.aggkind WHEN 'h' THEN 'HYPOTHETICAL' END,
    'PARALLEL = ' || CASE o.proparallel WHEN 's' THEN 'safe' WHEN 'r' THEN 'restricted' END
  ) || E'\n)'
FROM pg_aggregate a, LATERAL (
  SELECT CASE a.aggkind WHEN 'n' THEN 'r' ELSE 'w' END AS modify,
    '{"r": "READ_ONLY", "s": "SHAREABLE", "w": "READ_WRITE"}'::json AS words
) usual
WHERE a.aggfnoid = o.oid
