SELECT 'statistics', '', pg_get_statisticsobjdef(o.oid)
  || coalesce(E';\nALTER STATISTICS ' || o.name || ' SET STATISTICS ' || nullif(o.stxstattarget, -1), '')
