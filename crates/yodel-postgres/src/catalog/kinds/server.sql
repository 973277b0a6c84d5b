SELECT 'server', '', concat(
    'CREATE SERVER ' || o.name,
    ' TYPE ' || quote_literal(o.srvtype),
    ' VERSION ' || quote_literal(o.srvversion),
    ' FOREIGN DATA WRAPPER '
    || (SELECT quote_ident(fdwname) FROM pg_foreign_data_wrapper WHERE oid = o.srvfdw),
    ' OPTIONS (' || string_agg(
      quote_ident(option_name) || ' ' || quote_literal(option_value), ', ' ORDER BY option_name COLLATE "C"
    ) || ')'
  )
FROM pg_options_to_table(o.srvoptions)
