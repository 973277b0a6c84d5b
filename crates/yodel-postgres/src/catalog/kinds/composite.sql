SELECT 'type', '',
  'CREATE TYPE ' || o.name || ' AS (' || coalesce(string_agg(
    E'\n    ' || quote_ident(attname) || ' ' || format_type(atttypid, atttypmod) || coalesce(
      ' COLLATE '
      || nullif(attcollation, (SELECT typcollation FROM pg_type WHERE oid = atttypid))::regcollation,
      ''
    ), ',' ORDER BY attnum
  ), '') || E'\n)' || coalesce(string_agg(
    E';\nCOMMENT ON COLUMN ' || o.name || '.' || quote_ident(attname) || ' IS '
    || quote_literal(col_description(attrelid, attnum)), '' ORDER BY attnum
  ), '')
FROM pg_attribute
WHERE attrelid = o.typrelid AND attnum > 0 AND NOT attisdropped
