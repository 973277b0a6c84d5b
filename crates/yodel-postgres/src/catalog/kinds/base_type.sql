-- A shell type has a name and nothing else.
SELECT 'type', '', 'CREATE TYPE ' || o.name || CASE WHEN NOT o.typisdefined THEN '' ELSE
  E' (\n    ' || concat_ws(E',\n    ',
    'INTERNALLENGTH = ' || CASE o.typlen WHEN -1 THEN 'variable' ELSE o.typlen::text END,
    'INPUT = ' || o.typinput,
    'OUTPUT = ' || o.typoutput,
    'RECEIVE = ' || nullif(o.typreceive, 0)::regproc,
    'SEND = ' || nullif(o.typsend, 0)::regproc,
    'TYPMOD_IN = ' || nullif(o.typmodin, 0)::regproc,
    'TYPMOD_OUT = ' || nullif(o.typmodout, 0)::regproc,
    'ANALYZE = ' || nullif(o.typanalyze, 0)::regproc,
    CASE WHEN o.typcollation <> 0 THEN 'COLLATABLE = true' END,
    'DEFAULT = ' || quote_literal(o.typdefault),
    'SUBSCRIPT = ' || nullif(o.typsubscript, 0)::regproc,
    'ELEMENT = ' || format_type(nullif(o.typelem, 0), NULL),
    'CATEGORY = ' || quote_literal(nullif(o.typcategory::text, 'U')),
    CASE WHEN o.typispreferred THEN 'PREFERRED = true' END,
    'DELIMITER = ' || quote_literal(nullif(o.typdelim::text, ',')),
    'ALIGNMENT = ' || CASE o.typalign
      WHEN 'c' THEN 'char' WHEN 's' THEN 'int2' WHEN 'i' THEN 'int4' ELSE 'double'
    END,
    'STORAGE = ' || CASE o.typstorage
      WHEN 'p' THEN 'plain' WHEN 'e' THEN 'external' WHEN 'x' THEN 'extended' ELSE 'main'
    END,
    CASE WHEN o.typbyval THEN 'PASSEDBYVALUE' END
  ) || E'\n)'
END
