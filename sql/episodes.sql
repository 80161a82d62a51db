-- Runs: a small shift that lasts shows in the rolling mean. Consecutive flagged rows make one episode.
-- outliers --demo -f sql/episodes.sql

WITH smoothed AS (
    SELECT *, trimmed_mean(temperature, 0, min_rows = 25) OVER around AS level
    FROM sensors
    WINDOW around AS (PARTITION BY sensor ORDER BY ts ROWS BETWEEN 12 PRECEDING AND 12 FOLLOWING)
), numbered AS (
    SELECT *, modified_zscore(level, by = sensor) AS score,
           episode(is_outlier_mad(level, threshold = 5, by = sensor)) OVER (PARTITION BY sensor ORDER BY ts) AS episode
    FROM smoothed
)
SELECT sensor, min(ts) AS start, max(ts) AS "end", count(*) AS length,
       round(first_value(level ORDER BY abs(score) DESC), 2) AS peak
FROM numbered
WHERE episode IS NOT NULL
GROUP BY sensor, episode
ORDER BY sensor, start;
