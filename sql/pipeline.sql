-- Learn from earlier rides, and clean later ones by what was learned:  outliers --demo -f sql/pipeline.sql

CREATE VIEW earlier AS SELECT * FROM uber WHERE pickup_datetime < '2012-01-01';
CREATE VIEW later AS SELECT * FROM uber WHERE pickup_datetime >= '2012-01-01';

-- 1. Fit. A row with a bad fare is dropped, and a bad count or place only loses that cell.
COPY (
    SELECT * FROM fit_outliers(earlier, rules = {
        fare_amount:      {min: 2.5, by: passenger_count},
        passenger_count:  {method: 'range', min: 1, max: 6, missing: [0], action: 'null'},
        pickup_latitude:  {missing: [0], action: 'null'},
        pickup_longitude: {missing: [0], action: 'null'}
    })
) TO 'model.parquet';

SELECT column_name, method, keys, is_pooled, rows, lower, upper FROM describe_model('model.parquet');

-- 2. Check. With --fail-if-rows, a row of this result ends the script before anything is written.
SELECT column_name, outlier_share
FROM outlier_summary(later, model = (SELECT model FROM 'model.parquet'))
WHERE outlier_share > 0.01 OR count = 0;

-- 3. Quarantine the rows that have an outlier, each with its reason.
COPY (
    SELECT * EXCLUDE (is_outlier)
    FROM detect_outliers(later, model = (SELECT model FROM 'model.parquet'))
    WHERE is_outlier
) TO 'quarantine.parquet';

-- 4. Keep an audit of every outlying cell.
COPY (
    SELECT * FROM outlier_cells(later, model = (SELECT model FROM 'model.parquet'), keep = [key])
) TO 'audit.parquet';

-- 5. Write the cleaned rides, with a folder for each year.
COPY (
    SELECT *, date_part('year', pickup_datetime) AS year
    FROM clean_outliers(later, action = 'drop', model = (SELECT model FROM 'model.parquet'))
) TO 'cleaned_rides/' STORED AS PARQUET PARTITIONED BY (year) OPTIONS (mode 'replace_partitions');
