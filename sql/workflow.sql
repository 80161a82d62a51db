-- From a first look to a cleaned file and its audit:  outliers --demo -f sql/workflow.sql

-- 1. Summarise. The note says which columns are no measurements, and points out markers for "missing".
SELECT column_name, missing, min, median, max, outliers, note FROM outlier_summary(uber);

-- 2. Look at what would be flagged.
SELECT key, fare_amount, outlier_reason FROM detect_outliers(uber) ORDER BY outlier_score DESC, key LIMIT 5;

-- 3. Remove what is impossible: a coordinate of 0 is no place, and no taxi seats 208.
CREATE VIEW possible AS
SELECT * REPLACE (null_outliers(passenger_count, 'range', min = 1, max = 6) AS passenger_count)
FROM clean_outliers(uber, action = 'drop', method = 'range', columns = [pickup_latitude, dropoff_latitude], min = 40);

-- 4. Cap the fares that are left, each party size by its own fences, and keep what changed.
CREATE TABLE cleaned AS
SELECT * FROM clean_outliers(possible, action = 'cap', columns = [fare_amount], method = 'iqr', k = 3, min = 2.5,
                             by = passenger_count, audit = true);

-- 5. Write the data, and beside it the audit.
COPY (SELECT * EXCLUDE (fare_amount_original) FROM cleaned ORDER BY key) TO 'rides.parquet';
COPY (
    SELECT key, fare_amount_original, fare_amount FROM cleaned WHERE fare_amount_original IS NOT NULL ORDER BY key
) TO 'rides_audit.parquet';

SELECT (SELECT count(*) FROM 'rides.parquet') AS rides, count(*) AS fares_changed FROM 'rides_audit.parquet';
