-- Stop if over 1% of a column is outliers, or if a column is empty.
SELECT column_name, outliers
FROM outlier_summary($in, model = (SELECT model FROM 'model.parquet'))
WHERE outlier_share > 0.01 OR count = 0;

-- Drop the rows with an outlier, and write this month's partition.
COPY (
    SELECT *, $month AS month
    FROM clean_outliers($in, action = 'drop', model = (SELECT model FROM 'model.parquet'))
) TO 'clean/' PARTITIONED BY (month) OPTIONS (mode 'replace_partitions');
