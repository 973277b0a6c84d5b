SELECT 'type', '', 'CREATE TYPE ' || o.name || E' AS RANGE (\n    ' || concat_ws(E',\n    ',
    'subtype = ' || format_type(rngsubtype, NULL),
    (
      SELECT 'multirange_type_name = ' || format_type(oid, NULL) FROM pg_type
      WHERE oid = rngmultitypid AND (typnamespace <> o.typnamespace OR typname::text <> CASE
        WHEN strpos(o.typname, 'range') > 0 THEN regexp_replace(o.typname, 'range', 'multirange')
        ELSE o.typname || '_multirange'
      END)
    ),
    (
      SELECT 'subtype_opclass = ' || opcnamespace::regnamespace || '.' || quote_ident(opcname)
      FROM pg_opclass WHERE oid = rngsubopc AND NOT opcdefault
    ),
    'collation = '
    || nullif(rngcollation, (SELECT typcollation FROM pg_type WHERE oid = rngsubtype))::regcollation,
    'canonical = ' || nullif(rngcanonical, 0)::regproc,
    'subtype_diff = ' || nullif(rngsubdiff, 0)::regproc
  ) || E'\n)'
FROM pg_range WHERE rngtypid = o.oid
