-- Look before you clean:  outliers --demo -f sql/explore.sql

-- Robust statistics beside the plain mean. A medcouple above 0 means a long upper tail.
SELECT avg(fare_amount) AS mean, trimmed_mean(fare_amount) AS trimmed_mean,
       mad(fare_amount) AS mad, iqr(fare_amount) AS iqr, medcouple(fare_amount) AS medcouple
FROM uber;

-- How many fares each rule flags. All five share one reading of the table.
SELECT count(*) FILTER (WHERE is_outlier_iqr(fare_amount))        AS by_iqr,
       count(*) FILTER (WHERE is_outlier_auto(fare_amount))       AS by_auto,
       count(*) FILTER (WHERE is_outlier_mad(fare_amount))        AS by_mad,
       count(*) FILTER (WHERE is_outlier_zscore(fare_amount))     AS by_zscore,
       count(*) FILTER (WHERE is_outlier_percentile(fare_amount)) AS by_percentile
FROM uber;

-- The most extreme rides.
SELECT key, fare_amount, round(modified_zscore(fare_amount), 1) AS score
FROM uber
ORDER BY abs(score) DESC, key
LIMIT 10;
