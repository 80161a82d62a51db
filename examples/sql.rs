//! Outlier functions in an application's own session: `cargo run --example sql`.

use datafusion::error::Result;
use datafusion::prelude::SessionContext;

#[tokio::main]
async fn main() -> Result<()> {
    let ctx = SessionContext::new();
    datafusion_outliers::register_all(&ctx)?;

    ctx.sql("CREATE TABLE rides (fare DOUBLE) AS VALUES (7.5), (8.0), (9.5), (12.0), (350.0), (NULL)").await?;
    ctx.sql("SELECT fare, is_outlier_iqr(fare), cap_outliers(fare) FROM rides").await?.show().await
}
