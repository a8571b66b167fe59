-- Clips by duration, in about twenty bins of a round width. The last bin also holds the outliers.
WITH span AS (
  SELECT min(seconds) AS shortest,
         max(seconds) AS longest,
         least(max(seconds), 1.5 * percentile_cont(seconds, 0.99) - 0.5 * min(seconds)) AS top
  FROM facts
), rough AS (
  SELECT *, greatest((top - shortest) / 25, 0.001) AS step FROM span WHERE shortest IS NOT NULL
), decimal AS (
  SELECT *, power(10.0, floor(log10(step))) AS unit FROM rough
), even AS (
  SELECT *, unit * CASE WHEN step <= unit THEN 1
                        WHEN step <= 2 * unit THEN 2
                        WHEN step <= 5 * unit THEN 5
                        ELSE 10 END AS width
  FROM decimal
), grid AS (
  -- The 1e-9 keeps 0.3 / 0.1 from falling just short of 3.
  SELECT width, longest,
         CAST(floor(shortest / width + 1e-9) AS BIGINT) AS first_bin,
         CAST(floor(top / width + 1e-9) AS BIGINT) AS last_bin
  FROM even
), counts AS (
  SELECT CAST(least(floor(seconds / width + 1e-9), last_bin) AS BIGINT) AS bin, count(*) AS clips
  FROM grid CROSS JOIN facts
  WHERE seconds IS NOT NULL
  GROUP BY 1
), bins AS (
  SELECT *, unnest(range(first_bin, last_bin + 1)) AS bin FROM grid
)
SELECT round(bins.bin * width, 3) AS from_seconds,
       greatest(round((bins.bin + 1) * width, 3),
                CASE WHEN bins.bin = last_bin THEN longest END) AS to_seconds,
       coalesce(clips, 0) AS clips
FROM bins LEFT JOIN counts ON counts.bin = bins.bin
ORDER BY from_seconds
