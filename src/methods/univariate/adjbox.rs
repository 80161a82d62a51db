//! The box plot adjusted for skew, of Hubert and Vandervieren (2008).

use datafusion_outliers_kernels::numeric::scalar::{Bounds, Scalar};
use datafusion_outliers_kernels::stats::column_stats::{ColumnStats, QUARTILES, StatResult};

use super::iqr::K;
use super::rule::{Fit, Needs, Scale};
use crate::methods::method::{Method, MethodKind, nothing_to_check};
use crate::methods::values::OptionValues;

pub(crate) static METHOD: Method = Method {
    name: "adjbox",
    outlier_is: "beyond box plot fences that are moved by the medcouple, so that a skewed column keeps its long tail",
    options: &[&K],
    check: nothing_to_check,
    kind: MethodKind::Rule { needs: Needs::Sorted, fit, framed: None },
};

fn fit(settings: &OptionValues, stats: &mut dyn ColumnStats) -> StatResult<Option<Fit>> {
    let (quartiles, median) = (stats.quantiles(QUARTILES), stats.median());
    let Bounds { lower: q1, upper: q3 } = quartiles?;
    let skew = stats.medcouple(median?)?;
    let reach = (q3 - q1).times(settings.number(&K));
    let stretches = if skew < 0.0 { [-3.0, 4.0] } else { [-4.0, 3.0] }.map(|rate: f64| (rate * skew).exp());
    // Without skew these are the plain fences, exact for integers and decimals.
    let [down, up] = stretches.map(|stretch| if skew == 0.0 { reach } else { Scalar::Float(reach.float() * stretch) });
    let scale = Scale::beyond(Bounds { lower: q1, upper: q3 }, stretches.map(|stretch| (q3 - q1).float() * stretch));
    Ok(Some(Fit { fences: Bounds { lower: q1 - down, upper: q3 + up }, scale: Some(scale) }))
}
