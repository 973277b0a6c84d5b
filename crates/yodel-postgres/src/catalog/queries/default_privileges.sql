-- Default privileges, and whether they are those of the role that migrates: the history's owner.
SELECT defaclrole::regrole, coalesce(nspname, ''), defaclobjtype,
  CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END, a.privilege_type, a.is_grantable,
  defaclrole = coalesce((SELECT nspowner FROM pg_namespace WHERE nspname = {history}), {adopter})
FROM pg_default_acl
LEFT JOIN pg_namespace n ON n.oid = defaclnamespace
LEFT JOIN LATERAL aclexplode(nullif(defaclacl, '{}')) a ON a.grantee <> defaclrole
