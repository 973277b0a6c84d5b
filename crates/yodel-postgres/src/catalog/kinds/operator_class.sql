SELECT 'operator class', family.method, concat(
    'CREATE OPERATOR CLASS ' || o.name,
    CASE WHEN o.opcdefault THEN ' DEFAULT' END,
    ' FOR TYPE ' || format_type(o.opcintype, NULL) || family.method,
    CASE WHEN NOT family.implied THEN ' FAMILY ' || family.name END,
    E' AS\n    ',
    coalesce(nullif(concat_ws(E',\n    ',
      'STORAGE ' || format_type(nullif(o.opckeytype, 0), NULL),
      (
        SELECT string_agg(sql, E',\n    ' ORDER BY number, sql COLLATE "C")
        FROM member WHERE family.implied OR member.class = o.oid
      )
    ), ''), 'STORAGE ' || format_type(o.opcintype, NULL))
  )
FROM family
