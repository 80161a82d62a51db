-- Fares that do not fit their ride:  outliers --demo -f sql/fraud.sql

CREATE VIEW rides AS
SELECT key, fare_amount,
       round(sqrt(power(84.3 * (dropoff_longitude - pickup_longitude), 2)
                + power(111.1 * (dropoff_latitude - pickup_latitude), 2)), 2) AS kilometres
FROM uber
WHERE pickup_latitude <> 0 AND fare_amount > 0;

-- Both columns are skewed, and on a log scale they lie along a line.
CREATE TABLE judged AS
SELECT *, outlier_score(ln(fare_amount), log1p(kilometres)) AS score,
          outlier_reason(ln(fare_amount), log1p(kilometres)) AS reason,
          is_outlier(fare_amount, kilometres, method = 'iqr') AS stands_out_alone
FROM rides;

-- The worst of all.
SELECT key, fare_amount, kilometres, score FROM judged ORDER BY score DESC, key LIMIT 5;

-- Rides that no rule on one column would find: each value is ordinary, but not the pair.
SELECT key, fare_amount, kilometres, reason
FROM judged
WHERE reason IS NOT NULL AND NOT stands_out_alone
ORDER BY score DESC, key
LIMIT 5;
