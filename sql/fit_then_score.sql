-- Fit on the past, store the models, and judge new rides by them:  outliers --demo -f sql/fit_then_score.sql

COPY (
    SELECT fit_outliers(fare_amount, method = 'mad', min = 0, by = passenger_count) AS fares,
           fit_outliers(fare_amount, passenger_count, method = 'iforest', contamination = 0.002) AS rides
    FROM uber
    WHERE pickup_datetime < '2015-01-01'
) TO 'models.parquet';

-- The rest could run in another process, months later. It fits nothing, so it streams.
CREATE VIEW new_rides AS SELECT * FROM uber WHERE pickup_datetime >= '2015-01-01';

SELECT count(*) AS rides,
       avg(fare_amount) AS mean_fare,
       avg(cap_outliers(fare_amount, by = passenger_count, model = (SELECT fares FROM 'models.parquet'))) AS capped
FROM new_rides;

SELECT key, outlier_reason(fare_amount, passenger_count, model = rides) AS reason
FROM new_rides, 'models.parquet'
WHERE is_outlier(fare_amount, passenger_count, model = rides)
ORDER BY outlier_score(fare_amount, passenger_count, model = rides) DESC, key
LIMIT 5;
