-- Clips in up to twelve bins of duration. `lengths` has a row for each clip: (key, seconds).
WITH span AS (
  SELECT min(seconds) AS shortest, greatest((max(seconds) - min(seconds)) / 12, 0.001) AS width
  FROM lengths
), counts AS (
  SELECT least(CAST(floor((seconds - shortest) / width) AS BIGINT), 11) AS bin, count(*) AS clips
  FROM lengths CROSS JOIN span
  WHERE seconds IS NOT NULL
  GROUP BY 1
)
SELECT shortest + value * width AS from_seconds,
       shortest + (value + 1) * width AS to_seconds,
       coalesce(clips, 0) AS clips
FROM range(12) CROSS JOIN span LEFT JOIN counts ON bin = value
WHERE value <= (SELECT max(bin) FROM counts)
ORDER BY value
