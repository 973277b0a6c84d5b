SELECT 'collation', '', 'CREATE COLLATION ' || o.name || ' (' || concat_ws(', ',
    'provider = ' || CASE o.collprovider WHEN 'i' THEN 'icu' WHEN 'b' THEN 'builtin' ELSE 'libc' END,
    CASE WHEN NOT o.collisdeterministic THEN 'deterministic = false' END,
    'rules = ' || quote_literal(o.collicurules), -- since 16
    coalesce(
      'locale = ' || quote_literal(coalesce(
        to_jsonb(o) ->> 'colllocale',
        to_jsonb(o) ->> 'colliculocale',
        CASE WHEN o.collcollate = o.collctype THEN o.collcollate::text END
      )),
      'lc_collate = ' || quote_literal(o.collcollate) || ', lc_ctype = ' || quote_literal(o.collctype)
    )
  ) || ')'
