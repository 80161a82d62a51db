//! No fences but the known limits, which every rule takes.

use super::options::{MAX, MIN};
use super::settings::Settings;
use super::{Fit, Method, Needs};
use crate::stats::real::Span;

pub static METHOD: Method = Method {
    name: "range",
    outlier_is: "below min or above max",
    options: &[&MIN, &MAX],
    check,
    needs: Needs::Count,
    fit: |_, _| Ok(Some(Fit::fences(Span::ALL))),
};

fn check(settings: &Settings) -> Result<(), String> {
    match settings.given(&MIN).or(settings.given(&MAX)) {
        Some(_) => Ok(()),
        None => Err("the range rule needs a limit. Add min, max or both, as in min = 0, max = 500".into()),
    }
}
