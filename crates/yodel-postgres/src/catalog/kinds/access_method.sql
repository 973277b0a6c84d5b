SELECT 'access method', '', 'CREATE ACCESS METHOD ' || o.name
  || CASE o.amtype WHEN 'i' THEN ' TYPE INDEX' ELSE ' TYPE TABLE' END || ' HANDLER ' || o.amhandler
