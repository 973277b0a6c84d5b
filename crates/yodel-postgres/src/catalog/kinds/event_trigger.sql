SELECT 'event trigger', '', concat(
  'CREATE EVENT TRIGGER ' || o.name || ' ON ' || o.evtevent,
  ' WHEN TAG IN (' || (SELECT string_agg(quote_literal(tag), ', ') FROM unnest(o.evttags) tag) || ')',
  ' EXECUTE FUNCTION ' || o.evtfoid::regproc || '()',
  E';\nALTER EVENT TRIGGER ' || o.name || CASE o.evtenabled
    WHEN 'D' THEN ' DISABLE' WHEN 'R' THEN ' ENABLE REPLICA' WHEN 'A' THEN ' ENABLE ALWAYS'
  END
)
