-- A rule on what is left once a trend is taken out. The spread is learned from the whole series.
-- outliers --demo -f sql/residuals.sql

-- The residual from a rolling median, which follows any slow change.
WITH residuals AS (
    SELECT *, temperature - quantile(temperature, 0.5) OVER around AS residual
    FROM sensors
    WINDOW around AS (PARTITION BY sensor ORDER BY ts RANGE BETWEEN '3 hours' PRECEDING AND '3 hours' FOLLOWING)
)
SELECT sensor, ts, temperature, round(residual, 1) AS residual
FROM residuals
WHERE is_outlier_mad(residual, threshold = 6, by = sensor) AND sensor = 'roof';

-- The residual from a regression line.
WITH timed AS (
    SELECT *, date_part('epoch', ts) / 86400 AS day FROM sensors
), residuals AS (
    SELECT *, temperature - regr_intercept(temperature, day) OVER own - day * regr_slope(temperature, day) OVER own AS residual
    FROM timed
    WINDOW own AS (PARTITION BY sensor)
)
SELECT sensor, ts, temperature, round(residual, 1) AS residual
FROM residuals
WHERE is_outlier_mad(residual, threshold = 6, by = sensor) AND sensor = 'roof'
ORDER BY ts;
