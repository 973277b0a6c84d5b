-- The operators and functions of the family `{family}`, each with the class that holds it, if any.
-- A family that CREATE OPERATOR CLASS made by itself is `implied`, and all of it is that class's.
WITH family AS (
  SELECT f.opfnamespace::regnamespace || '.' || quote_ident(f.opfname) AS name,
    ' USING ' || (SELECT quote_ident(amname) FROM pg_am WHERE oid = f.opfmethod) AS method,
    obj_description(f.oid, 'pg_opfamily') IS NULL AND coalesce((
      SELECT bool_and((opcnamespace, opcname) = (f.opfnamespace, f.opfname))
      FROM pg_opclass WHERE opcfamily = f.oid
    ), false) AS implied
  FROM pg_opfamily f WHERE f.oid = {family}
), member AS (
  SELECT m.number, m.sql, (
    SELECT refobjid FROM pg_depend WHERE classid = m.tableoid AND objid = m.oid AND deptype = 'i'
  ) AS class
  FROM (
    SELECT tableoid, oid, amopstrategy::int AS number,
      'OPERATOR ' || amopstrategy || ' ' || amopopr::regoperator || coalesce((
        SELECT ' FOR ORDER BY ' || opfnamespace::regnamespace || '.' || quote_ident(opfname)
        FROM pg_opfamily WHERE oid = amopsortfamily
      ), '') AS sql
    FROM pg_amop WHERE amopfamily = {family}
    UNION ALL
    SELECT tableoid, oid, 65536 + amprocnum,
      'FUNCTION ' || amprocnum || ' (' || format_type(amproclefttype, NULL) || ', '
      || format_type(amprocrighttype, NULL) || ') ' || amproc::regprocedure
    FROM pg_amproc WHERE amprocfamily = {family}
  ) m
)
