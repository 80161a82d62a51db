//! The method for time series, which judges each value against what its trend and its seasons predict.

use datafusion_outliers_kernels::series::{
    Baseline, DEFAULT_THRESHOLD, Noise, Season, Series, SeriesModel, Shapes, Trend,
};

use super::method::{Method, MethodKind};
use super::options::{Allowed, OptionSpec, Setting};
use super::values::OptionValues;
use crate::format::{series as stored, stored_as};

pub(crate) static METHOD: Method = Method {
    name: "series",
    outlier_is: "far from what its series' trend and seasons predict, or in an unusual stretch of time",
    options: &[&TIME, &PERIOD, &THRESHOLD],
    check,
    kind: MethodKind::Series,
};

pub(crate) static TIME: OptionSpec = OptionSpec {
    name: "time",
    about: "The time of each row",
    allowed: Allowed::Time,
    default: Setting::Absent("none, it must be given"),
};

pub(crate) static PERIOD: OptionSpec = OptionSpec {
    name: "period",
    about: "The length of the one season, in place of those that are found",
    allowed: Allowed::Period,
    default: Setting::Absent("found from the data"),
};

pub(crate) static THRESHOLD: OptionSpec = OptionSpec {
    name: "threshold",
    about: "Flags the scores above this, and sets the width of the bounds",
    allowed: Allowed::POSITIVE,
    default: Setting::number(DEFAULT_THRESHOLD, 0),
};

fn check(settings: &OptionValues) -> Result<(), String> {
    settings.given(&TIME).map(drop).ok_or_else(|| NEEDS_TIME.into())
}

pub(crate) const NEEDS_TIME: &str = "method 'series' needs the time of each row. Name its column, as in time = ts";

stored_as!(SeriesModel => stored::SeriesModel {
    unit => unit, step => step, baseline => baseline, noise => noise, shapes => shapes, tail => tail
});
stored_as!(Baseline => stored::Baseline {
    trend => trend, seasons => seasons, growth => growth, middle => middle, least => least
});
stored_as!(Trend => stored::Trend { knots => knots, levels => levels, slopes => slopes, span => span });
stored_as!(Season => stored::Season {
    period => period, is_on_clock => is_on_clock, is_found => is_found, origin => origin, profile => profile
});
stored_as!(Noise => stored::Noise {
    floor => floor, scale => scale, local_scale => local_scale, low => low, power => power, typical => typical,
    stretch_scales => stretch_scales, usual_roughness => usual_roughness
});
stored_as!(Shapes => stored::Shapes {
    rows => rows, outline_floor => outline_floor, texture_floor => texture_floor, references => references,
    times => times, usual => usual
});
stored_as!(Series => stored::Series { times => times, clock => clock, values => values });
