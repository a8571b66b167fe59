-- Hours by split, speaker, label and key: the twelve largest of each, then the rest in one row.
WITH sizes AS (
  SELECT 'split' AS kind, split AS name, count(*) AS clips, sum(seconds) AS seconds
  FROM facts GROUP BY split
  UNION ALL
  SELECT 'speaker', speaker, count(*), sum(seconds) FROM facts GROUP BY speaker
  UNION ALL
  SELECT 'label', label, count(*), sum(seconds) FROM facts GROUP BY label
  UNION ALL
  SELECT 'key', CAST(key AS VARCHAR), count(*), sum(seconds) FROM facts GROUP BY key
), ranked AS (
  SELECT *, least(row_number() OVER (PARTITION BY kind ORDER BY seconds DESC NULLS LAST, name), 13) AS ordinal
  FROM sizes
)
SELECT kind,
       CASE WHEN count(*) = 1 THEN min(name) END AS name,
       count(name) AS names,
       sum(clips) AS clips,
       sum(seconds) / 3600 AS hours
FROM ranked
GROUP BY kind, ordinal
ORDER BY kind, ordinal
