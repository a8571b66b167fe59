-- Sets of clips with the same sound, and two clips of each. Sets that cross splits come first.
WITH repeated AS (
  SELECT content FROM facts WHERE content IS NOT NULL GROUP BY content HAVING count(*) > 1
)
SELECT count(*) AS clips,
       coalesce(min(split) <> max(split), false) AS crosses_splits,
       first_value(id ORDER BY split, id) AS id,
       min(split) AS split,
       last_value(id ORDER BY split NULLS FIRST, id) AS other_id,
       max(split) AS other_split
FROM repeated JOIN facts ON facts.content = repeated.content
GROUP BY facts.content
ORDER BY crosses_splits DESC, clips DESC, id
