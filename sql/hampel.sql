-- Spikes: readings far from those around them, and what the Hampel filter puts in their place.
-- outliers --demo -f sql/hampel.sql

SELECT sensor, ts, temperature, impute_outliers(temperature, method = 'mad', threshold = 8) OVER around AS filtered
FROM sensors
WHERE sensor = 'roof'
WINDOW around AS (PARTITION BY sensor ORDER BY ts ROWS BETWEEN 20 PRECEDING AND 20 FOLLOWING)
QUALIFY filtered <> temperature;
