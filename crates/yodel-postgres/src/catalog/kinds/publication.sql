SELECT 'publication', '', concat(
  'CREATE PUBLICATION ' || o.name,
  CASE WHEN o.puballtables THEN ' FOR ALL TABLES' END,
  ' WITH (' || nullif(concat_ws(', ',
    'publish = ' || quote_literal(nullif(concat_ws(', ',
      CASE WHEN o.pubinsert THEN 'insert' END,
      CASE WHEN o.pubupdate THEN 'update' END,
      CASE WHEN o.pubdelete THEN 'delete' END,
      CASE WHEN o.pubtruncate THEN 'truncate' END
    ), 'insert, update, delete, truncate')),
    CASE o.pubgencols WHEN 's' THEN 'publish_generated_columns = stored' END, -- since 18
    CASE WHEN o.pubviaroot THEN 'publish_via_partition_root = true' END
  ), '') || ')',
  (
    SELECT string_agg(
      E';\nALTER PUBLICATION ' || o.name || ' ADD ' || member, '' ORDER BY member COLLATE "C"
    )
    FROM (
      SELECT concat(
        'TABLE ONLY ' || prrelid::regclass
        , ' (' || ( -- since 15
          SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) -- since 15
          FROM pg_attribute WHERE attrelid = prrelid AND attnum = ANY (prattrs::int2[]) -- since 15
        ) || ')', ' WHERE (' || pg_get_expr(prqual, prrelid) || ')' -- since 15
      )
      FROM pg_publication_rel WHERE prpubid = o.oid
      UNION ALL SELECT 'TABLES IN SCHEMA ' || pnnspid::regnamespace -- since 15
      FROM pg_publication_namespace WHERE pnpubid = o.oid -- since 15
    ) members (member)
  )
)
