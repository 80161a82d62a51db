-- Build a cleaned Parquet file in the current folder:  outliers --demo -f sql/clean.sql

-- Impossible values first, so that they do not move the fences. A ride without a place is dropped.
CREATE VIEW located AS
SELECT * FROM uber
WHERE NOT is_outlier_range(pickup_latitude, min = 40, max = 42)
  AND NOT is_outlier_range(dropoff_latitude, min = 40, max = 42);

-- A fare below the flag fall is unknown, and one far above the rest is capped. The original stays.
COPY (
    SELECT * REPLACE (
               cap_outliers(null_outliers(fare_amount, 'range', min = 2.5), 'auto') AS fare_amount,
               impute_outliers(passenger_count, method = 'range', min = 1, max = 6) AS passenger_count
           ),
           fare_amount AS fare_amount_original
    FROM located
) TO 'uber_clean.parquet';

SELECT count(*) AS rides,
       count(*) FILTER (WHERE fare_amount IS NULL)                AS fares_removed,
       count(*) FILTER (WHERE fare_amount < fare_amount_original) AS fares_capped,
       max(fare_amount) AS highest_fare
FROM 'uber_clean.parquet';
