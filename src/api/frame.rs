//! The table functions as methods of a data frame.

use datafusion::common::{Result, plan_err};
use datafusion::dataframe::DataFrame;

use super::options::Options;
use crate::catalog::functions::TableFunction;
use crate::catalog::tables::{CELLS, CLEAN, DESCRIBE, DETECT, EVENTS, FIT, SUMMARY, TABLE_FUNCTIONS};
use crate::methods::choices::Action;
use crate::tables;

/// Detecting, cleaning and summarising, for a data frame whose session had [`register_all`](crate::register_all).
///
/// Without [`Options::columns`], only the columns that are measurements are used.
///
/// ```
/// use datafusion::prelude::*;
/// use datafusion_outliers::{Action, Options, OutlierFrame};
///
/// # #[tokio::main]
/// # async fn main() -> datafusion::error::Result<()> {
/// let ctx = SessionContext::new();
/// datafusion_outliers::register_all(&ctx)?;
/// let rides = ctx.sql("SELECT * FROM (VALUES (1), (2), (3), (4), (100)) AS t(fare)").await?;
///
/// assert_eq!(rides.clean_outliers(Action::Drop, Options::new())?.count().await?, 4);
/// # Ok(())
/// # }
/// ```
pub trait OutlierFrame {
    /// Adds the columns `is_outlier`, `outlier_score` and `outlier_reason`.
    fn detect_outliers(self, options: Options) -> Result<DataFrame>;

    /// Drops or treats the outliers, and keeps the schema.
    fn clean_outliers(self, action: Action, options: Options) -> Result<DataFrame>;

    /// Gives a row for each column and group, with its statistics, its fences and its outliers.
    fn outlier_summary(self, options: Options) -> Result<DataFrame>;

    /// Gives a row for each outlying cell, with its value, its fences, its score and the reason.
    fn outlier_cells(self, options: Options) -> Result<DataFrame>;

    /// Gives a row for each incident of a time series, with its start, its end, its peak score and its kind.
    fn outlier_events(self, options: Options) -> Result<DataFrame>;

    /// Gives one row, whose column `model` holds the bytes that [`Model::from_bytes`](crate::Model::from_bytes) reads.
    fn fit_outliers(self, options: Options) -> Result<DataFrame>;

    /// Gives a row for each column and group of the models in this data frame, with the method and the fences.
    fn describe_model(self) -> Result<DataFrame>;

    /// Calls a table function by its name in SQL, for a program that does not know it in advance.
    fn table_function(self, name: &str, options: Options) -> Result<DataFrame>;
}

impl OutlierFrame for DataFrame {
    fn detect_outliers(self, options: Options) -> Result<DataFrame> {
        apply(&DETECT, self, options)
    }

    fn clean_outliers(self, action: Action, options: Options) -> Result<DataFrame> {
        apply(&CLEAN, self, options.action(action))
    }

    fn outlier_summary(self, options: Options) -> Result<DataFrame> {
        apply(&SUMMARY, self, options)
    }

    fn outlier_cells(self, options: Options) -> Result<DataFrame> {
        apply(&CELLS, self, options)
    }

    fn outlier_events(self, options: Options) -> Result<DataFrame> {
        apply(&EVENTS, self, options)
    }

    fn fit_outliers(self, options: Options) -> Result<DataFrame> {
        apply(&FIT, self, options)
    }

    fn describe_model(self) -> Result<DataFrame> {
        apply(&DESCRIBE, self, Options::new())
    }

    fn table_function(self, name: &str, options: Options) -> Result<DataFrame> {
        match TABLE_FUNCTIONS.into_iter().find(|function| function.name == name) {
            Some(function) => apply(function, self, options),
            None => plan_err!("there is no table function {name}"),
        }
    }
}

fn apply(function: &'static TableFunction, frame: DataFrame, options: Options) -> Result<DataFrame> {
    let (state, input) = frame.into_parts();
    Ok(DataFrame::new(state, tables::plan(function, input, options.0)?))
}
