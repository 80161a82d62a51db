//! Window frames, which select the rows of a series that each row is compared with.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::SortOptions;
use arrow::compute::kernels::numeric::add;
use arrow::datatypes::{ArrowNativeType, DataType, Float64Type, IntervalMonthDayNano, IntervalUnit, TimeUnit, i256};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{WindowFrame, WindowFrameBound, WindowFrameUnits};
use datafusion_outliers_kernels::numeric::decimal::DecimalLiteral;
use datafusion_outliers_kernels::numeric::native::NativeNumeric;
use datafusion_outliers_kernels::numeric::scalar::{Rounding, Scalar};
use datafusion_outliers_kernels::simd::vectorised;
use datafusion_outliers_kernels::stats::select::first_from;

use crate::catalog::functions::Function;
use crate::common::constants::number;
use crate::common::types::{ColumnType, NativeType, cast, downcast_native};

/// The `ORDER BY` keys and the frame of an `OVER` clause.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Frame {
    /// The index of each key among the arrays of a batch, and its sort options.
    pub order: Vec<(usize, SortOptions)>,
    units: WindowFrameUnits,
    /// The offsets of the frame's start and end. `None` means unbounded.
    reaches: [Option<Reach>; 2],
}

/// The signed offset of a frame bound from the current row, in the order of the series.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Reach {
    /// A number of rows, of peer groups, or of the key's smallest units.
    Steps(i128),
    Float(f64),
    /// An interval that includes months, whose length varies.
    Calendar(IntervalMonthDayNano),
}

impl Frame {
    /// Creates an unbounded frame, which covers all rows of a group.
    pub(crate) fn ordered(order: Vec<(usize, SortOptions)>) -> Self {
        Self { order, units: WindowFrameUnits::Rows, reaches: [None; 2] }
    }

    /// Validates and converts a DataFusion window frame. `key` is the type of the first sort key.
    pub(crate) fn new(
        function: &Function,
        frame: &WindowFrame,
        order: Vec<(usize, SortOptions)>,
        key: &DataType,
    ) -> Result<Self> {
        let bounds = [&frame.start_bound, &frame.end_bound];
        let is_current = |bound: &&WindowFrameBound| bound.is_unbounded() || **bound == WindowFrameBound::CurrentRow;
        // A RANGE frame without an offset only needs to know which rows are peers, as a GROUPS frame does.
        let units = if frame.units == WindowFrameUnits::Range && bounds.iter().all(is_current) {
            WindowFrameUnits::Groups
        } else {
            frame.units
        };
        let axis = ColumnType::new(if units == WindowFrameUnits::Range { key } else { &DataType::Int64 });
        let Some(axis) = axis.filter(|axis| {
            axis.native_type != NativeType::I256 && (units != WindowFrameUnits::Range || order.len() == 1)
        }) else {
            return function.refuse(format!(
                "RANGE with a distance needs one key of numbers or times, but got {key}. Use ROWS or GROUPS"
            ));
        };
        let reach = |side: usize| {
            let (offset, sign) = match bounds[side] {
                bound if bound.is_unbounded() => return Ok(None),
                WindowFrameBound::CurrentRow => return Ok(Some(Reach::Steps(0))),
                WindowFrameBound::Preceding(offset) => (offset, -1),
                WindowFrameBound::Following(offset) => (offset, 1),
            };
            match Reach::new(offset, sign, &axis, [Rounding::Up, Rounding::Down][side]) {
                Some(reach) => Ok(Some(reach)),
                None => function.refuse(format!(
                    "the frame's {} is no distance along {}. Give one that is not negative: a number, or for dates \
                     and times an INTERVAL such as '2 hours'",
                    bounds[side],
                    axis.declared()
                )),
            }
        };
        Ok(Self { order, units, reaches: [reach(0)?, reach(1)?] })
    }

    /// Returns whether rows with equal keys can have different frames.
    pub(crate) fn counts_rows(&self) -> bool {
        self.units == WindowFrameUnits::Rows && !self.order.is_empty()
    }

    /// Binds the frame to sorted rows. `ranks` must be equal where the keys are, and `key` returns the first sort key.
    /// Both must be in the order of the series.
    pub(crate) fn along(
        &self,
        ranks: impl Iterator<Item = i64>,
        key: impl FnOnce() -> Result<ArrayRef>,
    ) -> Result<Frames> {
        let mut frames =
            Frames { reaches: self.reaches, points: Vec::new(), on_calendar: Default::default(), direction: 1 };
        match self.units {
            WindowFrameUnits::Rows => {}
            WindowFrameUnits::Groups => {
                let (mut peers, mut last) = (0, None);
                frames.points.extend(ranks.map(|rank| {
                    peers += i128::from(last.replace(rank) != Some(rank));
                    peers
                }));
            }
            WindowFrameUnits::Range => {
                let (key, options) = (key()?, self.order[0].1);
                frames.direction = if options.descending { -1 } else { 1 };
                frames.points = points(&key, options)?;
                for (reach, targets) in self.reaches.iter().zip(&mut frames.on_calendar) {
                    if let Some(Reach::Calendar(interval)) = reach {
                        *targets = points(
                            &later(&key, if options.descending { interval.wrapping_neg() } else { *interval })?,
                            options,
                        )?;
                    }
                }
            }
        }
        Ok(frames)
    }
}

impl Reach {
    fn new(offset: &ScalarValue, sign: i32, axis: &ColumnType, inward: Rounding) -> Option<Self> {
        let (distance, scale) = if axis.is_temporal() {
            let ScalarValue::IntervalMonthDayNano(Some(interval)) =
                offset.cast_to(&DataType::Interval(IntervalUnit::MonthDayNano)).ok()?
            else {
                return None;
            };
            let nanoseconds = i128::from(interval.days) * 86_400_000_000_000 + i128::from(interval.nanoseconds);
            let (places, steps) = match axis.plain() {
                _ if interval.months < 0 || nanoseconds < 0 => return None,
                DataType::Date32 | DataType::Date64 | DataType::Timestamp(..) if interval.months > 0 => {
                    return Some(Self::Calendar(if sign < 0 { interval.wrapping_neg() } else { interval }));
                }
                _ if interval.months > 0 => return None,
                DataType::Date32 | DataType::Date64 => (-9, 86_400),
                _ => (axis.places() - 9, 1),
            };
            let distance = Scalar::from_number(DecimalLiteral::decimal(i256::from_i128(nanoseconds), places), 0);
            (distance.over(steps), 0)
        } else {
            let text = || DecimalLiteral::from_float(offset.try_as_str()??.parse::<f64>().ok()?);
            let distance = number(offset).or_else(text).filter(|distance| distance.float >= 0.0)?;
            if axis.is_float() {
                return Some(Self::Float(f64::from(sign) * distance.float));
            }
            (Scalar::from_number(distance, 0), axis.scale())
        };
        let steps = distance.times(DecimalLiteral::decimal(sign.into(), scale));
        Some(Self::Steps(i128::rounded(steps, inward)))
    }
}

/// Adds `interval` to each of `times`. Months are counted in UTC, where every time of day exists.
fn later(times: &ArrayRef, interval: IntervalMonthDayNano) -> Result<ArrayRef> {
    let plain = ColumnType::new(times.data_type()).map_or(DataType::Null, |column| column.plain().clone());
    let (times, unit) = match plain {
        DataType::Timestamp(unit, _) => (cast(&cast(times, &plain)?, &DataType::Int64)?, unit),
        _ => (Arc::clone(times), TimeUnit::Second),
    };
    let interval = arrow::array::Scalar::new(ScalarValue::IntervalMonthDayNano(Some(interval)).to_array()?);
    let moved = add(&cast(&times, &DataType::Timestamp(unit, None))?, &interval)?;
    if matches!(plain, DataType::Timestamp(..)) { Ok(moved) } else { cast(&moved, &DataType::Date32) }
}

/// Maps a float to an integer that sorts the same way, with every NaN last and -0 equal to 0.
#[inline(always)]
pub(crate) fn ordinal(float: f64) -> i64 {
    flipped(if float.is_nan() { f64::NAN.abs() } else { float + 0.0 }.to_bits() as i64)
}

#[inline(always)]
fn flipped(bits: i64) -> i64 {
    bits ^ ((bits >> 63) & i64::MAX)
}

/// Maps the keys to integers that rise along the series. NULL maps to an extreme that no offset can reach.
fn points(key: &ArrayRef, options: SortOptions) -> Result<Vec<i128>> {
    let column = ColumnType::new(key.data_type()).filter(|column| !column.is_float());
    let mut points: Vec<i128> = match column {
        None => cast(key, &DataType::Float64)?
            .as_primitive::<Float64Type>()
            .values()
            .iter()
            .map(|&float| ordinal(float).into())
            .collect(),
        Some(column) if column.native_type == NativeType::I128 => column.cells::<i128>(key)?.values.to_vec(),
        Some(column) => downcast_native!(column.native_type, T => {
            column.cells::<T>(key)?.values.iter().map(|&value| value.to_i64().unwrap_or(0).into()).collect()
        }),
    };
    if options.descending {
        points.iter_mut().for_each(|point| *point = point.wrapping_neg());
    }
    for row in key.logical_nulls().iter().flat_map(|nulls| nulls.iter().enumerate()).filter(|(_, is_valid)| !is_valid) {
        points[row.0] = if options.nulls_first { i128::MIN } else { i128::MAX };
    }
    Ok(points)
}

/// A `Frame` bound to sorted rows, from which each row's range of rows can be computed.
pub(crate) struct Frames {
    reaches: [Option<Reach>; 2],
    /// The coordinate of each row, to which offsets are added. It is empty for a ROWS frame.
    points: Vec<i128>,
    on_calendar: [Vec<i128>; 2],
    direction: i128,
}

impl Frames {
    /// Appends the frames of `rows`, which are all in `group`.
    pub(crate) fn of(&self, rows: Range<usize>, group: Range<usize>, frames: &mut Vec<Range<usize>>) {
        if self.points.is_empty() {
            let length = group.len() as i128;
            let [start, end] = [(0, -length), (1, length)].map(|(side, unbounded)| match self.reaches[side] {
                Some(Reach::Steps(steps)) => steps.clamp(-length, length) as isize + side as isize,
                _ => unbounded as isize,
            });
            let (least, most, end) = (group.start as isize, group.end as isize, end.max(start));
            let index = move |row: usize, reach: isize| (row as isize + reach).max(least).min(most) as usize;
            let first = frames.len();
            frames.resize(first + rows.len(), 0..0);
            return vectorised(
                #[inline(always)]
                move || {
                    for (frame, row) in frames[first..].iter_mut().zip(rows) {
                        *frame = index(row, start)..index(row, end);
                    }
                },
            );
        }
        let mut ends = [rows.start; 2];
        frames.extend(rows.map(|row| {
            ends[0] = self
                .target(row, 0)
                .map_or(group.start, |least| first_from(ends[0], group.clone(), |other| self.points[other] >= least));
            ends[1] = self
                .target(row, 1)
                .map_or(group.end, |most| first_from(ends[1], group.clone(), |other| self.points[other] > most));
            ends[0]..ends[1].max(ends[0])
        }));
    }

    #[inline(always)]
    fn target(&self, row: usize, side: usize) -> Option<i128> {
        let point = self.points[row];
        Some(match self.reaches[side]? {
            _ if point == i128::MIN || point == i128::MAX => point,
            Reach::Steps(steps) => point.saturating_add(steps).clamp(i128::MIN + 1, i128::MAX - 1),
            Reach::Float(distance) => {
                let float = f64::from_bits(flipped((self.direction * point) as i64) as u64);
                self.direction * i128::from(ordinal(float + self.direction as f64 * distance))
            }
            Reach::Calendar(_) => self.on_calendar[side][row],
        })
    }
}
