-- Speakers who are in more than one split, those with the most audio first.
WITH parts AS (
  SELECT speaker, split, count(*) AS clips, sum(seconds) AS seconds
  FROM facts
  WHERE speaker IS NOT NULL AND split IS NOT NULL
  GROUP BY speaker, split
)
SELECT speaker,
       array_agg(named_struct('split', split, 'clips', clips) ORDER BY clips DESC, split) AS splits,
       sum(seconds) / 3600 AS hours
FROM parts
GROUP BY speaker
HAVING count(*) > 1
ORDER BY hours DESC NULLS LAST, speaker
