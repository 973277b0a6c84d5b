SELECT 'rule', '', rtrim(pg_get_ruledef(o.oid), ';') || coalesce(
  E';\nALTER TABLE ' || o.ev_class::regclass || CASE o.ev_enabled
    WHEN 'D' THEN ' DISABLE' WHEN 'R' THEN ' ENABLE REPLICA' WHEN 'A' THEN ' ENABLE ALWAYS'
  END || ' RULE ' || o.name, ''
)
