-- Objects that hold credentials, which a reader may not see and a file may not hold.
SELECT 'user mapping for ' || quote_ident(usename) || ' on server ' || quote_ident(srvname)
FROM pg_user_mappings
UNION ALL
SELECT 'subscription ' || quote_ident(subname)
FROM pg_subscription WHERE subdbid = (SELECT oid FROM pg_database WHERE datname = current_database())
ORDER BY 1
