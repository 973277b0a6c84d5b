SELECT 'text search configuration', '', concat(
    'CREATE TEXT SEARCH CONFIGURATION ' || o.name
    || ' (PARSER = ' || prsnamespace::regnamespace || '.' || quote_ident(prsname) || ')',
    (
      SELECT string_agg(
        E';\nALTER TEXT SEARCH CONFIGURATION ' || o.name || ' ADD MAPPING FOR ' || quote_ident(alias)
        || ' WITH ' || (
          SELECT string_agg(mapdict::regdictionary::text, ', ' ORDER BY mapseqno)
          FROM pg_ts_config_map WHERE mapcfg = o.oid AND maptokentype = tokid
        ), '' ORDER BY tokid
      )
      FROM ts_token_type(o.cfgparser)
    )
  )
FROM pg_ts_parser WHERE oid = o.cfgparser
