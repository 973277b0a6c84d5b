SELECT 'cast', pair, 'CREATE CAST ' || pair || CASE o.castmethod
    WHEN 'b' THEN ' WITHOUT FUNCTION'
    WHEN 'i' THEN ' WITH INOUT'
    ELSE ' WITH FUNCTION ' || o.castfunc::regprocedure
  END || CASE o.castcontext WHEN 'a' THEN ' AS ASSIGNMENT' WHEN 'i' THEN ' AS IMPLICIT' ELSE '' END
FROM concat('(', format_type(o.castsource, NULL), ' AS ', format_type(o.casttarget, NULL), ')') pair
