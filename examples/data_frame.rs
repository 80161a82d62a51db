//! The DataFrame API: `cargo run --example data_frame`.

use datafusion::error::Result;
use datafusion::prelude::{SessionContext, col};
use datafusion_outliers::expr_fn::modified_zscore;
use datafusion_outliers::{Action, Method, Options, OutlierFrame};

#[tokio::main]
async fn main() -> Result<()> {
    let ctx = SessionContext::new();
    datafusion_outliers::register_all(&ctx)?;
    let rides = ctx
        .sql(
            "SELECT * FROM (VALUES (1, 7.5), (2, 8.0), (3, 9.5), (4, 12.0), (5, 350.0), (6, -1.0)) AS t(ride_id, fare)",
        )
        .await?;

    rides.clone().with_column("score", modified_zscore(col("fare"), Options::new())?)?.show().await?;
    rides.clone().outlier_summary(Options::new())?.select_columns(&["column_name", "outliers", "note"])?.show().await?;
    rides.clean_outliers(Action::Cap, Options::new().method(Method::Mad).min(0).audit(true))?.show().await
}
