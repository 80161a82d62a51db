//! The column of times of a time series.

use arrow::array::timezone::Tz;
use arrow::array::{ArrayRef, TimestampSecondArray};
use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion_outliers_kernels::series::{DAY, YEAR};
use rayon::prelude::*;

use crate::catalog::functions::Function;
use crate::common::constants::{number, seconds};
use crate::common::types::ColumnType;
use crate::engine::multivariate::features::doubles;
use crate::engine::spec::{CallSpec, Column};
use crate::engine::transform::reason::duration;
use crate::format::v2::Clock;
use crate::methods::options::Setting;
use crate::methods::series::{PERIOD, TIME};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TimeColumn(pub Column);

impl TimeColumn {
    pub(crate) fn new(function: &Function, data_type: &DataType) -> Result<Self> {
        match ColumnType::new(data_type) {
            Some(kind) => Ok(Self(Column { name: TIME.name.into(), kind })),
            None => function
                .refuse(format!("time is {data_type}. Give {}, as in time = CAST(ts AS TIMESTAMP)", TIME.allowed)),
        }
    }

    /// Returns the clock by which days and weeks are found.
    pub(crate) fn clock(&self) -> Clock {
        match self.0.kind.plain() {
            DataType::Timestamp(_, Some(zone)) => Clock::Zone(zone.to_string()),
            DataType::Timestamp(_, None) | DataType::Date32 | DataType::Date64 => Clock::Local,
            _ => Clock::None,
        }
    }

    /// Converts `count` times to seconds, or to doubles if they are numbers. A missing one becomes NaN.
    pub(super) fn read(&self, count: usize, arrays: &[&ArrayRef]) -> Result<Vec<f64>> {
        let mut times = doubles(&self.0, count, arrays)?;
        if matches!(self.0.kind.plain(), DataType::Date32 | DataType::Date64) {
            times.iter_mut().for_each(|days| *days *= DAY);
        }
        Ok(times)
    }

    /// Returns the option `period` in the unit of the times.
    pub(super) fn period(&self, spec: &CallSpec) -> Result<Option<f64>> {
        let Some(given @ Setting::Limit(period)) = spec.settings.given(&PERIOD) else { return Ok(None) };
        match (self.0.kind.is_temporal(), seconds(period), number(period)) {
            (true, Some(seconds), _) => Ok(Some(seconds)),
            (false, _, Some(number)) => Ok(Some(number.float)),
            (true, ..) => spec.function.refuse(format!(
                "period = {given} has no unit, but time holds times. Write it as in period = '{given} hours'"
            )),
            (false, ..) => spec.function.refuse("period is an interval, but time holds numbers. Give it as a number"),
        }
    }

    /// Lists the periods of a series for its summary, as in "seasons: day, week".
    pub(super) fn describe(&self, periods: impl Iterator<Item = f64>) -> String {
        let name = |period: f64| match period / DAY {
            _ if !self.0.kind.is_temporal() => format!("{period:.3e}").parse().unwrap_or(period).to_string(),
            1.0 => "day".into(),
            7.0 => "week".into(),
            _ if (period / YEAR - 1.0).abs() < 0.01 => "year".into(),
            _ => duration(period),
        };
        let names = periods.map(name).reduce(|all, name| format!("{all}, {name}"));
        names.map_or("no season found".into(), |names| format!("seasons: {names}"))
    }
}

/// Returns the reading of a zone's clocks at each of the times, in seconds since 1970.
pub(super) fn on_the_clock(zone: &str, times: &[f64]) -> Result<Vec<f64>> {
    let zone: Tz = zone.parse()?;
    let whole = TimestampSecondArray::from_iter_values(times.iter().map(|time| time.floor() as i64));
    let local = |(row, time): (usize, &f64)| {
        let local = whole.value_as_datetime_with_tz(row, zone).map(|local| local.fixed_offset());
        time + local.map_or(0.0, |local| local.offset().local_minus_utc().into())
    };
    Ok(times.par_iter().enumerate().with_min_len(1 << 14).map(local).collect())
}
