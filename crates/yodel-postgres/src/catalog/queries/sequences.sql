SELECT s.seqrelid, format_type(s.seqtypid, NULL), s.seqstart, s.seqincrement, s.seqmin, s.seqmax,
  s.seqcache, s.seqcycle, (
    SELECT json_build_array(refobjid::int8, refobjsubid, deptype = 'i') FROM pg_depend
    WHERE classid = 'pg_class'::regclass AND objid = s.seqrelid AND deptype IN ('a', 'i')
      AND refobjsubid > 0
  )
FROM unnest({relations}) r, LATERAL (SELECT * FROM pg_sequence WHERE seqrelid = r OFFSET 0) s
