-- Sets of clips with the same audio, and two clips of each. Sets that cross splits come first.
WITH counted AS (
  SELECT id, split, content, count(*) OVER (PARTITION BY content) AS copies FROM facts
)
SELECT count(*) AS clips,
       coalesce(min(split) <> max(split), false) AS crosses_splits,
       first_value(id ORDER BY split, id) AS id,
       min(split) AS split,
       last_value(id ORDER BY split NULLS FIRST, id) AS other_id,
       max(split) AS other_split
FROM counted
WHERE copies > 1 AND content IS NOT NULL
GROUP BY content
ORDER BY crosses_splits DESC, clips DESC, id
