-- A domain over a domain starts with a copy of its default, which is not its own.
SELECT 'domain', '', concat(
    'CREATE DOMAIN ' || o.name || ' AS ' || format_type(o.typbasetype, o.typtypmod),
    ' COLLATE ' || nullif(o.typcollation, base.typcollation)::regcollation,
    ' DEFAULT (' || nullif(pg_get_expr(o.typdefaultbin, 0), pg_get_expr(base.typdefaultbin, 0)) || ')',
    (
      SELECT ' CONSTRAINT ' || quote_ident(conname) FROM pg_constraint
      WHERE conrelid = 0 AND contypid = o.oid AND contype = 'n'
        AND conname::text <> o.typname || '_not_null'
    ),
    CASE WHEN o.typnotnull THEN ' NOT NULL' END,
    (
      SELECT string_agg(concat(
        CASE contype WHEN 'c' THEN E';\nALTER DOMAIN ' || o.name || ' ADD CONSTRAINT '
          || quote_ident(conname) || ' ' || pg_get_constraintdef(oid)
        END,
        E';\nCOMMENT ON CONSTRAINT ' || quote_ident(conname) || ' ON DOMAIN ' || o.name || ' IS '
        || quote_literal(obj_description(oid, 'pg_constraint'))
      ), '' ORDER BY conname)
      FROM pg_constraint WHERE conrelid = 0 AND contypid = o.oid
    )
  )
FROM pg_type base WHERE base.oid = o.typbasetype
