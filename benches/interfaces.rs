//! Times the queries of `benches/sweep` as an application would run them, in a plain `SessionContext`.
//!
//! Each line of input is a request, its fields divided by tabs, and is answered by the seconds and the result:
//!
//! - `sql`, the path of the table `t`, and a query.
//! - `api`, that path, a query over the view `calls`, a function, its columns, and then its options as
//!   `name=expression` or `rolling`. The view has the call's results as `r`.

use std::time::Instant;

use datafusion::arrow::util::display::array_value_to_string;
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::{WindowFrame, WindowFrameBound, WindowFrameUnits};
use datafusion::prelude::*;
use datafusion_outliers::{Action, Options, OutlierFrame, expr_fn};

fn call(function: &str, columns: Vec<Expr>, options: Options) -> Result<Expr> {
    macro_rules! by_name {
        ($($one:ident)*; $($several:ident)*) => {
            match function {
                $(stringify!($one) => expr_fn::$one(columns[0].clone(), options),)*
                $(stringify!($several) => expr_fn::$several(columns, options),)*
                "log1p" => Ok(expr_fn::log1p(columns[0].clone())),
                _ => plan_err!("there is no builder for {function}"),
            }
        };
    }
    by_name! {
        is_outlier_iqr is_outlier_zscore is_outlier_mad is_outlier_percentile is_outlier_adjbox is_outlier_esd
        is_outlier_range is_outlier_auto auto_bounds is_outlier_series series_score series_bounds
        iqr_bounds zscore_bounds mad_bounds percentile_bounds adjbox_bounds esd_bounds range_bounds
        zscore modified_zscore winsorize cap_outliers null_outliers impute_outliers mad iqr quantile medcouple
        trimmed_mean winsorized_mean;
        is_outlier_ensemble is_outlier_iforest is_outlier_lof is_outlier_knn is_outlier_dbscan is_outlier_mahalanobis
        is_outlier_ecod is_outlier_hbos ensemble_score iforest_score lof_score knn_score dbscan_score
        mahalanobis_score ecod_score hbos_score dbscan_cluster is_outlier outlier_score outlier_reason fit_outliers
        is_outlier_consistency consistency_score
    }
}

fn by_time() -> Vec<datafusion::logical_expr::SortExpr> {
    vec![col("ts").sort(true, false)]
}

fn calls(table: DataFrame, function: &str, columns: &str, given: &[&str]) -> Result<DataFrame> {
    let named = || given.iter().filter_map(|option| option.split_once('='));
    let options = |without: &str| {
        let mut named = named().filter(|(name, _)| *name != without);
        named.try_fold(Options::new(), |options, (name, value)| {
            table.parse_sql_expr(value).map(|value| options.set(name, value))
        })
    };
    match function {
        "detect_outliers" => return table.clone().detect_outliers(options("")?),
        "outlier_summary" => return table.clone().outlier_summary(options("")?),
        "outlier_cells" => return table.clone().outlier_cells(options("")?),
        "outlier_events" => return table.clone().outlier_events(options("")?),
        "clean_outliers" => {
            let is_given = |action: &Action| named().any(|(_, value)| value.trim_matches('\'') == action.word());
            let action = [Action::Cap, Action::Null, Action::Impute].into_iter().find(is_given);
            return table.clone().clean_outliers(action.unwrap_or(Action::Drop), options("action")?);
        }
        _ => {}
    }
    let columns: Vec<Expr> = columns.split(',').map(|column| table.parse_sql_expr(column)).collect::<Result<_>>()?;
    let keys = named().filter(|(name, _)| *name == "by").map(|(_, key)| col(key)).collect();
    if function == "episode" {
        let numbers = expr_fn::episode(columns[0].clone()).order_by(by_time()).partition_by(keys).build()?;
        return table.select([numbers.alias("r")]);
    }
    let ungrouped = call(function, columns.clone(), options("by")?)?;
    if matches!(ungrouped, Expr::AggregateFunction(_)) {
        return table.aggregate(keys, vec![ungrouped.alias("r")]);
    }
    let mut result = call(function, columns, options("")?)?;
    if given.contains(&"rolling") {
        let rows = ScalarValue::UInt64(Some(50));
        let (start, end) = (WindowFrameBound::Preceding(rows.clone()), WindowFrameBound::Following(rows));
        result = expr_fn::over(result, by_time(), WindowFrame::new_bounds(WindowFrameUnits::Rows, start, end))?;
    }
    table.select([result.alias("r")])
}

async fn answer(request: &[&str]) -> Result<String> {
    let ctx = SessionContext::new();
    datafusion_outliers::register_all(&ctx)?;
    let [interface, path, query, call @ ..] = request else { return plan_err!("{request:?} is no request") };
    ctx.register_parquet("t", path, ParquetReadOptions::default()).await?;
    if let ("api", [function, columns, options @ ..]) = (*interface, call) {
        ctx.register_table("calls", calls(ctx.table("t").await?, function, columns, options)?.into_view())?;
    }
    Ok(array_value_to_string(ctx.sql(query).await?.collect().await?[0].column(0), 0)?)
}

#[tokio::main]
async fn main() -> Result<()> {
    // `cargo bench` passes this, and has no requests.
    if std::env::args().any(|argument| argument == "--bench") {
        return Ok(());
    }
    for request in std::io::stdin().lines() {
        let (request, start) = (request?, Instant::now());
        let answer = answer(&request.split('\t').collect::<Vec<_>>()).await?;
        println!("{}\t{answer}", start.elapsed().as_secs_f64());
    }
    Ok(())
}
