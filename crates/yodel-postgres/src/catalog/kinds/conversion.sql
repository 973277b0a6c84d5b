SELECT 'conversion', '',
  'CREATE ' || CASE WHEN o.condefault THEN 'DEFAULT ' ELSE '' END || 'CONVERSION ' || o.name
  || ' FOR ' || quote_literal(pg_encoding_to_char(o.conforencoding))
  || ' TO ' || quote_literal(pg_encoding_to_char(o.contoencoding)) || ' FROM ' || o.conproc
