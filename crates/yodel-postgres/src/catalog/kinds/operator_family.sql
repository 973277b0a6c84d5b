SELECT 'operator family', family.method, concat(
    'CREATE OPERATOR FAMILY ' || o.name || family.method,
    E';\nALTER OPERATOR FAMILY ' || o.name || family.method || E' ADD\n    ' || (
      SELECT string_agg(sql, E',\n    ' ORDER BY number, sql COLLATE "C")
      FROM member WHERE member.class IS NULL
    )
  )
FROM family WHERE NOT family.implied
