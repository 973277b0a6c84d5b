-- A partition's copy of its parent's trigger is no object. Only a state of its own is noted,
-- in the partition's definition.
SELECT CASE o.tgparentid WHEN 0 THEN 'trigger' END, '', CASE o.tgparentid
    WHEN 0 THEN pg_get_triggerdef(o.oid) || CASE o.tgenabled WHEN 'O' THEN '' ELSE E';\n' || state END
    ELSE state
  END
FROM concat('ALTER TABLE ', o.tgrelid::regclass, CASE o.tgenabled
  WHEN 'D' THEN ' DISABLE' WHEN 'R' THEN ' ENABLE REPLICA' WHEN 'A' THEN ' ENABLE ALWAYS' ELSE ' ENABLE'
END, ' TRIGGER ', o.name) state
WHERE o.tgparentid = 0 OR o.tgenabled <> (SELECT tgenabled FROM pg_trigger WHERE oid = o.tgparentid)
