-- The version is left out, as pg_dump leaves it out: it follows the server's packages.
SELECT 'extension', '', 'CREATE EXTENSION ' || o.name || ' WITH SCHEMA ' || o.extnamespace::regnamespace
