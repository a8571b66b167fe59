-- The size and the duration percentiles of each group. `key` is the value of --by.
SELECT key,
       count(*) AS clips,
       sum(seconds) AS seconds,
       sum(seconds) / 3600 AS hours,
       min(seconds) AS min,
       percentile_cont(seconds, 0.05) AS p5,
       percentile_cont(seconds, 0.5) AS median,
       avg(seconds) AS mean,
       percentile_cont(seconds, 0.95) AS p95,
       percentile_cont(seconds, 0.99) AS p99,
       max(seconds) AS max
FROM facts
GROUP BY key
ORDER BY key
