-- A baseline for each weekday and hour: what is usual on a Monday noon is not on a Sunday.
-- outliers --demo -f sql/seasons.sql

SELECT sensor, ts, temperature
FROM sensors
WHERE is_outlier_mad(temperature, threshold = 8, by = (sensor, date_part('dow', ts), date_part('hour', ts)));
