//! No fences but the known limits, which every rule takes.

use super::method::{Kind, Method};
use super::options::{MAX, MIN};
use super::rule::{Fit, Needs};
use super::values::OptionValues;
use crate::stats::real::Span;

pub static METHOD: Method = Method {
    name: "range",
    outlier_is: "below min or above max",
    options: &[&MIN, &MAX],
    check,
    kind: Kind::Rule { needs: Needs::Count, fit: |_, _| Ok(Some(Fit::fences(Span::ALL))), framed: None },
};

fn check(settings: &OptionValues) -> Result<(), String> {
    match settings.given(&MIN).or(settings.given(&MAX)) {
        Some(_) => Ok(()),
        None => Err("the range rule needs a limit. Add min, max or both, as in min = 0, max = 500".into()),
    }
}
