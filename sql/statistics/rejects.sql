-- A dataset's rejects by reason. Reasons that differ only in file names and numbers are merged.
WITH general AS (
  SELECT id, reason,
         regexp_replace(replace(reason, coalesce(path, id), 'FILE'),
                        ' \((member|column) [^)]*\)|\b\d+(\.\d+)?\b', '', 'g') AS kind
  FROM rejects
)
SELECT count(*) AS clips, min(id) AS id, first_value(reason ORDER BY id) AS reason
FROM general
GROUP BY kind
ORDER BY clips DESC, id
