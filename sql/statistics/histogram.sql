-- Clips in twelve bins of duration. `lengths` has a row for each clip: (key, seconds).
WITH span AS (
  SELECT min(seconds) AS shortest, greatest((max(seconds) - min(seconds)) / 12, 0.001) AS width
  FROM lengths
), bins AS (
  SELECT least(CAST(floor((seconds - shortest) / width) AS BIGINT), 11) AS bin, 1 AS clips
  FROM lengths CROSS JOIN span
  WHERE seconds IS NOT NULL
  UNION ALL
  SELECT value, 0 FROM range(12)
)
SELECT shortest + bin * width AS from_seconds,
       shortest + (bin + 1) * width AS to_seconds,
       sum(clips) AS clips
FROM bins CROSS JOIN span
WHERE shortest IS NOT NULL
GROUP BY 1, 2
ORDER BY 1
