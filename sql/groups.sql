-- A fare is judged against its own kind:  outliers --demo -f sql/groups.sql

-- Each party size has its own fences.
SELECT passenger_count, count(*) AS rides, iqr_bounds(fare_amount, min = 0) AS fences
FROM uber
GROUP BY passenger_count
ORDER BY passenger_count;

-- Fares that are high for their hour of the day.
SELECT key, pickup_datetime, fare_amount
FROM uber
WHERE is_outlier_auto(fare_amount, tail = 'upper', by = date_part('hour', pickup_datetime))
ORDER BY fare_amount DESC, key
LIMIT 10;

-- Days whose takings stand out: in HAVING, the groups are what is fitted.
SELECT pickup_datetime::DATE AS day, round(sum(fare_amount)) AS takings
FROM uber
GROUP BY day
HAVING is_outlier_zscore(sum(fare_amount))
ORDER BY day;

-- Learn from 2009 only, and score every year by that.
SELECT date_part('year', pickup_datetime) AS year,
       count(*) FILTER (WHERE is_outlier_iqr(fare_amount) FILTER (WHERE pickup_datetime < '2010-01-01')) AS outliers
FROM uber
GROUP BY year
ORDER BY year;
