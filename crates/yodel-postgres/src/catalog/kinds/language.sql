SELECT 'language', '', concat(
  'CREATE ', CASE WHEN o.lanpltrusted THEN 'TRUSTED ' END, 'LANGUAGE ', o.name,
  ' HANDLER ' || o.lanplcallfoid::regproc,
  ' INLINE ' || nullif(o.laninline, 0)::regproc,
  ' VALIDATOR ' || nullif(o.lanvalidator, 0)::regproc
)
