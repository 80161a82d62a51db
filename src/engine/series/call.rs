//! Turns the verdicts on a call's columns into its result.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, ListArray, StructArray, new_null_array};
use arrow::compute::interleave;
use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion_outliers_kernels::numeric::native::{Interval, NativeNumeric};
use datafusion_outliers_kernels::numeric::scalar::{Bounds, Rounding, Scalar};
use datafusion_outliers_kernels::series::EventKind;

use super::time::TimeColumn;
use super::verdicts::{Status, Verdicts, band_fields, event_field};
use crate::catalog::functions::Output;
use crate::common::types::{Unit, downcast_native};
use crate::engine::fit_plan::ordered::{OrderedFit, RowResults};
use crate::engine::groups::Groups;
use crate::engine::spec::{CallSpec, Column};
use crate::engine::transform::call::{NoColumns, chosen, model_transform};
use crate::engine::transform::cells::{Cell, cell_lists, list_offsets, worst_reasons};
use crate::engine::transform::column::{Flag, Rows, Transform, Treat, score_array};
use crate::engine::transform::reason::ValueFormatter;
use crate::engine::univariate::group_params::FittedColumn;
use crate::engine::univariate::markers::markers_to_nulls;
use crate::engine::univariate::summary::Summary;
use crate::format::{Storable, v2};
use crate::methods::options::MODEL;
use crate::methods::series::THRESHOLD;

/// Builds the transform of a call. `columns` has what the rules have found of each column, and `fits` its series.
pub(crate) fn transform_of(
    spec: &CallSpec,
    time: &TimeColumn,
    mut columns: Vec<FittedColumn>,
    fits: &[&OrderedFit],
    groups: Option<&Groups>,
    allows_empty_model: bool,
) -> Result<Box<dyn Transform>> {
    for (column, fit) in columns.iter_mut().zip(fits) {
        column.judged = fit.series.groups.iter().map(|group| group.summary.clone()).collect();
        column.notes = fit.series.groups.iter().map(|group| group.note.clone()).collect();
        if spec.settings.given(&MODEL).is_some() {
            column.excluded_reason = fit.series.is_unused.then(|| "the model does not have it".into());
            column.learned.markers = fit.series.markers.clone();
        }
    }
    let (chosen, output) = (chosen(&columns), spec.function.output);
    match output {
        Output::Summary => Ok(Box::new(Summary::new(spec, groups, &columns)?)),
        _ if chosen.is_empty() && !spec.function.is_for_one_column() => Ok(Box::new(NoColumns(spec.function))),
        Output::Model => {
            let column = |&index: &usize| {
                let markers = &columns[index].learned.markers;
                let groups = fits[index].series.groups.iter().zip(&markers.by_group);
                let groups = groups
                    .map(|(own, markers)| v2::SeriesGroup { model: own.model.clone(), markers: markers.to_stored() });
                v2::SeriesColumn { groups: groups.collect(), pooled_markers: markers.pooled.to_stored() }
            };
            let (threshold, columns) = (spec.settings.number(&THRESHOLD).float, chosen.iter().map(column).collect());
            let body = v2::Body::Series(v2::SeriesBody { clock: time.clock(), threshold, columns });
            model_transform(&spec.narrowed(&chosen), groups, body, allows_empty_model)
        }
        _ => {
            let call = Box::new(SeriesCall {
                spec: spec.clone(),
                time_type: time.0.kind.plain().clone(),
                columns: chosen.iter().map(|&index| (index, fits[index].rows.clone())).collect(),
                missing: fits[0].series.missing.clone(),
            });
            let spares_markers = spec.function.spares_markers();
            Ok(if spares_markers {
                columns[0].learned.markers.protect(&spec.columns[0].kind, Bounds::ALL, call)
            } else {
                call
            })
        }
    }
}

struct SeriesCall {
    spec: CallSpec,
    time_type: DataType,
    /// The index and the verdicts of each column that is used.
    columns: Vec<(usize, RowResults)>,
    /// The values of the first column that a treatment turns into NULL, as its stored model says.
    missing: Vec<Scalar>,
}

/// One column of a batch, with the verdicts on it.
struct Judged<'a> {
    column: &'a Column,
    values: &'a ArrayRef,
    verdicts: Verdicts,
}

impl Transform for SeriesCall {
    fn apply(&self, rows: &Rows) -> Result<ArrayRef> {
        let (count, output, mut all) = (rows.columns[0].len(), self.spec.function.output, Vec::new());
        for (index, verdicts) in &self.columns {
            let (column, verdicts) = (&self.spec.columns[*index], Verdicts::from_array(&verdicts.apply(rows)?));
            for (_, status) in verdicts.remarkable() {
                if let (Status::Unscored(finding), Some(counts)) = (status, rows.counts) {
                    counts.add(finding, &column.name, 1);
                }
            }
            all.push(Judged { column, values: &rows.columns[*index], verdicts });
        }
        let cells = || {
            Ok::<_, datafusion::common::DataFusionError>(
                all.iter().map(Judged::cells).collect::<Result<Vec<_>>>()?.into_iter().flatten().collect::<Vec<Cell>>(),
            )
        };
        match (output, all.first()) {
            (Output::Flag, _) => {
                let mut flags = vec![false; count];
                all.iter().flat_map(|own| own.verdicts.outliers()).for_each(|(row, _)| flags[row] = true);
                Ok(Arc::new(BooleanArray::from(flags)))
            }
            (Output::Score, _) => {
                let mut scores = vec![f64::NAN; count];
                for own in &all {
                    scores
                        .iter_mut()
                        .zip(&own.verdicts.scores)
                        .for_each(|(highest, score)| *highest = score.max(*highest));
                }
                Ok(score_array(scores, None))
            }
            (Output::Reason, _) => Ok(worst_reasons(count, &cells()?)),
            (Output::Cells, _) => cell_lists(count, cells()?),
            (Output::Events, _) => self.events(count, &all),
            (Output::Band, Some(only)) => only.band(),
            (Output::Band, None) => {
                Ok(new_null_array(&DataType::Struct(band_fields(&self.spec.columns[0].kind)), count))
            }
            (_, None) => Ok(Arc::clone(&rows.columns[0])),
            (_, Some(only)) => downcast_native!(only.column.kind.native_type, T => self.treat::<T>(only, rows)),
        }
    }
}

impl SeriesCall {
    /// Joins the columns' lists of incidents, row by row.
    fn events(&self, count: usize, all: &[Judged]) -> Result<ArrayRef> {
        let lists = Vec::from_iter(all.iter().map(|own| own.verdicts.incidents.as_list::<i32>()));
        let mut items = Vec::new();
        for (column, list) in lists.iter().enumerate() {
            for (row, ends) in list.offsets().windows(2).enumerate() {
                items.extend((ends[0]..ends[1]).map(|item| (row, (column, item as usize))));
            }
        }
        items.sort_unstable();
        let (rows, items): (Vec<usize>, Vec<_>) = items.into_iter().unzip();
        let items = interleave(&Vec::from_iter(lists.iter().map(|list| list.values().as_ref())), &items)?;
        let offsets = list_offsets(count, rows.into_iter());
        Ok(Arc::new(ListArray::try_new(event_field(&self.time_type), offsets, items, None)?))
    }

    /// Treats the outliers as a rule does, with each of them as a group of its own. All other rows are in group 0.
    fn treat<T: NativeNumeric>(&self, judged: &Judged, rows: &Rows) -> Result<ArrayRef> {
        let (kind, output) = (&judged.column.kind, self.spec.function.output);
        let everything = Interval::<T>::of(Bounds::ALL);
        let (mut groups, mut inliers, mut substitutes) =
            (vec![0; judged.values.len()], vec![everything], vec![[T::default(); 2]]);
        for (row, _) in judged.verdicts.outliers() {
            let [expected, lower, upper] = judged
                .verdicts
                .band
                .each_ref()
                .map(|numbers| kind.unscaled(numbers[row]).max(kind.range().lower).min(kind.range().upper));
            // An unusual stretch can take in good rows at its ends, so only a value beyond its bounds is replaced.
            let kept = Some(Interval::<T>::of(Bounds { lower, upper }))
                .filter(|kept| output != Output::Null && !kept.is_empty());
            groups[row] = inliers.len() as u32;
            inliers.push(kept.unwrap_or(Interval::EMPTY));
            substitutes.push(
                kept.filter(|_| output == Output::Cap)
                    .map_or([T::rounded(expected, Rounding::Nearest); 2], |kept| [kept.lower, kept.upper]),
            );
        }
        let treat = Treat {
            flag: Flag { column: kind.clone(), inliers },
            counted_as: self.spec.function.table.map(|_| judged.column.name.clone()),
            substitutes: (output != Output::Null).then_some(substitutes),
        };
        let values = match &self.missing[..] {
            [] => Arc::clone(judged.values),
            missing => markers_to_nulls(kind, judged.values, missing)?,
        };
        treat.apply(&Rows { columns: &[values], groups: Some(&groups), ..*rows })
    }
}

impl Judged<'_> {
    fn band(&self) -> Result<ArrayRef> {
        let kind = &self.column.kind;
        let array = |numbers: &[f64]| match kind.is_temporal() {
            false => Ok(score_array(numbers.to_vec(), None)),
            true => {
                let points = numbers.iter().map(|&number| (!number.is_nan()).then(|| kind.unscaled(number)));
                kind.measures(&Vec::from_iter(points), Unit::Point, Rounding::Nearest)
            }
        };
        let arrays = self.verdicts.band.iter().map(|numbers| array(numbers)).collect::<Result<_>>()?;
        Ok(Arc::new(StructArray::try_new(band_fields(kind), arrays, None)?))
    }

    fn cells(&self) -> Result<Vec<Cell<'_>>> {
        let (shown, Verdicts { band: [expected, lower, upper], scores, .. }) =
            (ValueFormatter::new(self.column, self.values)?, &self.verdicts);
        let cell = |(row, kind): (usize, EventKind)| {
            let value = shown.number(row);
            let is_beyond = value.is_some_and(|value| value < lower[row] || value > upper[row]);
            let unlike = || shown.unlike(row, &self.column.kind.at_position(expected[row], 0.0)?);
            let reason = match kind {
                _ if value.is_some_and(f64::is_infinite) => shown.infinite(row)?,
                EventKind::Spike | EventKind::Dip if is_beyond => unlike()?,
                _ if is_beyond => format!("{}, in a {}", unlike()?, kind.name()),
                _ => shown.begin(row, &format!(" is part of a {}", kind.name()))?,
            };
            let bounds = [Some(lower[row]), Some(upper[row])];
            let (column_name, score, expected) =
                (&self.column.name, Some(scores[row]), Some(expected[row].to_string()));
            Ok(Cell { row, column_name, value, bounds, score, reason, kind: kind.name(), text: None, expected })
        };
        self.verdicts.outliers().map(cell).collect()
    }
}
