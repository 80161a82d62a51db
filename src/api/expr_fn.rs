//! An expression builder for each SQL function, for a session that had [`register_all`](crate::register_all).
//!
//! A row function goes wherever a scalar expression does, and learns from all rows of the data frame
//! that it is applied to. An aggregate goes in `DataFrame::aggregate`.
//!
//! ```
//! use datafusion::prelude::*;
//! use datafusion_outliers::Options;
//! use datafusion_outliers::expr_fn::is_outlier_iqr;
//!
//! # #[tokio::main]
//! # async fn main() -> datafusion::error::Result<()> {
//! let ctx = SessionContext::new();
//! datafusion_outliers::register_all(&ctx)?;
//! let rides = ctx.sql("SELECT * FROM (VALUES (1), (2), (3), (4), (100)) AS t(fare)").await?;
//!
//! let inliers = rides.filter(!is_outlier_iqr(col("fare"), Options::new().k(3.0))?)?;
//! assert_eq!(inliers.count().await?, 4);
//! # Ok(())
//! # }
//! ```

use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::{Expr, ScalarUDF, SortExpr, WindowFrame, WindowUDF};

use super::options::Options;
use crate::catalog::functions::Function;
use crate::exec::signature::column_name;
use crate::functions::{Episode, Log1p};
use crate::planner::call::Call;

pub(super) fn call(name: &str, columns: impl IntoIterator<Item = Expr>, options: Options) -> Result<Call> {
    Call::new(Function::named(name), columns.into_iter().map(|column| (column_name(&column), column)), options.0)
}

macro_rules! builders {
    (one column: $($one:ident)*; several: $($several:ident)*) => {
        $(
            #[doc = concat!("SQL's `", stringify!($one), "`. Fails if an option is unknown or out of range.")]
            pub fn $one(column: Expr, options: Options) -> Result<Expr> {
                call(stringify!($one), [column], options)?.into_expr()
            }
        )*
        $(
            #[doc = concat!("SQL's `", stringify!($several), "`. Fails if an option is unknown or out of range.")]
            pub fn $several(columns: impl IntoIterator<Item = Expr>, options: Options) -> Result<Expr> {
                call(stringify!($several), columns, options)?.into_expr()
            }
        )*

        #[test]
        fn every_function_of_the_catalogue_has_its_builder() {
            let (one, several) = ([$(stringify!($one)),*], [$(stringify!($several)),*]);
            assert_eq!(one.len() + several.len(), crate::catalog::functions::FUNCTIONS.len());
            assert!(one.iter().all(|name| !Function::named(name).takes_several_columns()));
            assert!(several.iter().all(|name| Function::named(name).takes_several_columns()));
        }
    };
}

builders! {
    one column:
        is_outlier_iqr is_outlier_zscore is_outlier_mad is_outlier_percentile is_outlier_adjbox is_outlier_esd
        is_outlier_range is_outlier_auto auto_bounds is_outlier_series series_score series_bounds
        iqr_bounds zscore_bounds mad_bounds percentile_bounds adjbox_bounds esd_bounds range_bounds
        zscore modified_zscore winsorize cap_outliers null_outliers impute_outliers mad iqr quantile medcouple
        trimmed_mean winsorized_mean;
    several:
        is_outlier_ensemble is_outlier_iforest is_outlier_lof is_outlier_knn is_outlier_dbscan
        is_outlier_mahalanobis is_outlier_ecod is_outlier_hbos ensemble_score iforest_score lof_score knn_score
        dbscan_score mahalanobis_score ecod_score hbos_score dbscan_cluster is_outlier outlier_score outlier_reason
        fit_outliers is_outlier_consistency consistency_score
}

/// Fits a call of this module on each row's frame, as SQL's `OVER (ORDER BY ...)` does. Give groups with `by`.
pub fn over(call: Expr, order_by: Vec<SortExpr>, frame: WindowFrame) -> Result<Expr> {
    let ours = match &call {
        Expr::AggregateFunction(aggregate) => Call::of_udaf(&aggregate.func, &aggregate.params.args)?
            .map(|call| call.with_clauses([], aggregate.params.filter.clone())),
        other => Call::of_row_expr(other)?,
    };
    match ours.filter(|call| call.shape.frame.is_none()) {
        Some(call) => Ok(call.over(order_by, frame)?.into_scalar()),
        None => plan_err!("over needs a call of an outlier function without a model or a frame, but got {call}"),
    }
}

/// SQL's `episode`. Give its order with DataFusion's `ExprFunctionExt`.
pub fn episode(flag: Expr) -> Expr {
    WindowUDF::from(Episode::default()).call(vec![flag])
}

/// SQL's `log1p`.
pub fn log1p(value: Expr) -> Expr {
    ScalarUDF::from(Log1p::default()).call(vec![value])
}
