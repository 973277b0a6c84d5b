SELECT 'type', '', 'CREATE TYPE ' || o.name || ' AS ENUM (' || coalesce((
    SELECT string_agg(quote_literal(enumlabel), ', ' ORDER BY enumsortorder)
    FROM pg_enum WHERE enumtypid = o.oid
  ), '') || ')'
