-- Time series: the incidents of each sensor, and then the readings with their expected values in place of outliers.
-- outliers --demo -f sql/series.sql

SELECT * FROM outlier_events(sensors, time = ts, by = sensor);

SELECT sensor, ts, temperature_original, round(temperature, 1) AS expected
FROM clean_outliers(sensors, time = ts, by = sensor, action = 'impute', audit = true)
WHERE temperature_original IS NOT NULL AND sensor = 'roof';
