//! The rule that fits no fences and applies only the known limits `min` and `max`, which every rule accepts.

use datafusion_outliers_kernels::numeric::scalar::Bounds;

use super::rule::{Fit, Needs};
use crate::methods::method::{Method, MethodKind};
use crate::methods::options::{MAX, MIN};
use crate::methods::values::OptionValues;

pub(crate) static METHOD: Method = Method {
    name: "range",
    outlier_is: "below min or above max",
    options: &[&MIN, &MAX],
    check,
    kind: MethodKind::Rule { needs: Needs::Count, fit: |_, _| Ok(Some(Fit::fences(Bounds::ALL))), framed: None },
};

fn check(settings: &OptionValues) -> Result<(), String> {
    match settings.given(&MIN).or(settings.given(&MAX)) {
        Some(_) => Ok(()),
        None => Err("the range rule needs a limit. Add min, max or both, as in min = 0, max = 500".into()),
    }
}
