SELECT 'foreign data wrapper', '', concat(
    'CREATE FOREIGN DATA WRAPPER ' || o.name,
    ' HANDLER ' || nullif(o.fdwhandler, 0)::regproc,
    ' VALIDATOR ' || nullif(o.fdwvalidator, 0)::regproc,
    ' OPTIONS (' || string_agg(
      quote_ident(option_name) || ' ' || quote_literal(option_value), ', ' ORDER BY option_name COLLATE "C"
    ) || ')'
  )
FROM pg_options_to_table(o.fdwoptions)
