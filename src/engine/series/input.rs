//! Fits and judges the series of one column, in parallel.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use arrow::array::{Array, ArrayRef, AsArray, new_empty_array};
use arrow::compute::interleave;
use arrow::datatypes::DataType;
use datafusion::common::{Result, exec_err};
use datafusion_outliers_kernels::cancel::CancellationToken;
use datafusion_outliers_kernels::numeric::moments::Moments;
use datafusion_outliers_kernels::numeric::scalar::Scalar;
use datafusion_outliers_kernels::series::{Judgement, Series, SeriesModel};
use datafusion_outliers_kernels::stats::by_group::sort_by_group;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::stored::StoredSeries;
use super::time::{TimeColumn, on_the_clock};
use super::verdicts::{AllVerdicts, Incident, Status, Verdicts, incident_lists};
use crate::catalog::functions::Output;
use crate::common::helpers::locked;
use crate::common::notices::Finding;
use crate::common::types::{cast, plain};
use crate::engine::fit_plan::arguments::Arguments;
use crate::engine::fit_plan::ids::GroupingId;
use crate::engine::fit_plan::ordered::{OrderedFit, RowResults};
use crate::engine::groups::{Groups, translate};
use crate::engine::multivariate::features::doubles;
use crate::engine::spec::{CallSpec, Column};
use crate::engine::univariate::column_summary::ColumnSummary;
use crate::engine::univariate::markers::{ColumnMarkers, markers_to_nulls};
use crate::engine::window::exec::Batches;
use crate::format::v2::Clock;
use crate::format::{Storable, v2};
use crate::methods::options::MIN_ROWS;
use crate::methods::series::{PERIOD, THRESHOLD};

/// An estimate of what a row needs during the fit: its time and value, their copies in order, and its verdict.
pub(crate) const BYTES_PER_ROW: usize = 112;

/// One column that is judged along its times.
#[derive(Debug)]
pub(crate) struct SeriesInput {
    /// The first call that needs it, and the column's index in that call.
    spec: CallSpec,
    column_index: usize,
    arguments: Arguments,
    time: (usize, TimeColumn),
    period: Option<f64>,
    pub grouping: Option<GroupingId>,
    pub keeps_models: bool,
}

/// What a fit has found, apart from the verdicts on its rows.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct SeriesOutcomes {
    /// Whether the call has a stored model that does not know this column.
    pub is_unused: bool,
    /// The values that a stored model turns into NULL.
    pub missing: Vec<Scalar>,
    /// The markers that a stored model spares.
    pub markers: ColumnMarkers,
    pub groups: Vec<GroupOutcome>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct GroupOutcome {
    pub model: Option<v2::SeriesModel>,
    pub summary: ColumnSummary,
    pub note: String,
}

impl SeriesOutcomes {
    /// Adds the outcomes of later groups.
    pub(crate) fn append(&mut self, mut later: Self) {
        later.groups.splice(..0, std::mem::take(&mut self.groups));
        later.markers.by_group.splice(..0, std::mem::take(&mut self.markers.by_group));
        *self = later;
    }

    pub(crate) fn size(&self) -> usize {
        let models = self.groups.iter().filter_map(|group| group.model.as_ref());
        size_of_val(&self.groups[..]) + models.filter_map(|model| postcard::serialized_size(model).ok()).sum::<usize>()
    }
}

/// All rows of the input, in its order.
struct AllRows {
    times: Vec<f64>,
    values: Vec<f64>,
    /// Whether `FILTER` lets each row be learned from.
    learned: Option<Vec<bool>>,
    clock: Clock,
}

/// The verdicts on all rows, which each group fills in when it is done.
struct Filled {
    numbers: [Vec<f64>; 4],
    statuses: Vec<u8>,
    incidents: Vec<Incident>,
}

impl SeriesInput {
    /// Returns an input for each column of a call, or none if the call is not for time series.
    pub(crate) fn of_call(spec: &CallSpec, arguments: &Arguments, grouping: Option<GroupingId>) -> Result<Vec<Self>> {
        let Some(time) = &arguments.time else { return Ok(Vec::new()) };
        let (period, keeps_models) = (time.1.period(spec)?, spec.function.output == Output::Model);
        let input = |column_index: usize| {
            let (spec, arguments, time) = (spec.clone(), arguments.clone(), time.clone());
            Self { spec, column_index, arguments, time, period, grouping, keeps_models }
        };
        Ok((0..spec.columns.len()).map(input).collect())
    }

    pub(crate) fn is_same_fit(&self, other: &Self) -> bool {
        let arrays = |own: &Self| {
            let Arguments { columns, filter, model, .. } = &own.arguments;
            (columns[own.column_index], own.time.0, *filter, *model, own.grouping)
        };
        let options =
            |own: &Self| [&PERIOD, &THRESHOLD, &MIN_ROWS].map(|option| own.spec.settings.given(option).cloned());
        // A stored model finds its columns in a way that depends on the whole call.
        let pairs_alike = self.arguments.model.is_none() || self.spec.columns == other.spec.columns;
        arrays(self) == arrays(other)
            && options(self) == options(other)
            && self.column() == other.column()
            && pairs_alike
    }

    fn column(&self) -> &Column {
        &self.spec.columns[self.column_index]
    }

    pub(crate) fn fit(
        &self,
        partitions: &[Batches],
        groups: Option<&Groups>,
        cancellation: &CancellationToken,
    ) -> Result<OrderedFit> {
        let (mut starts, mut count) = (HashMap::new(), 0);
        for (partition, batches) in partitions.iter().enumerate() {
            let first = count;
            for (arrays, _) in batches {
                starts.insert((partition, count - first), count);
                count += arrays[0].len();
            }
        }
        if count > u32::MAX as usize {
            return exec_err!(
                "{}: {count} rows are more than the {} that it can hold",
                self.spec.function.name,
                u32::MAX
            );
        }
        let arrays = |index: usize| Vec::from_iter(partitions.iter().flatten().map(|(arrays, _)| &arrays[index]));
        let (mut outcomes, group_count) = (SeriesOutcomes::default(), groups.map_or(1, |groups| groups.count));
        let stored = match self.arguments.model.filter(|_| count > 0) {
            None => None,
            Some(model) => {
                match StoredSeries::load(&arrays(model), &self.spec, self.column_index, &self.time.1, groups)? {
                    None => {
                        let series = SeriesOutcomes {
                            is_unused: true,
                            groups: vec![GroupOutcome::default(); group_count],
                            ..outcomes
                        };
                        return Ok(OrderedFit { rows: RowResults(None), series });
                    }
                    Some(stored) => Some(stored),
                }
            }
        };
        if let Some(stored) = &stored {
            (outcomes.missing, outcomes.markers) = (stored.missing.clone(), stored.markers.clone());
        }
        let clock = stored.as_ref().map_or_else(|| self.time.1.clock(), |stored| stored.clock.clone());
        let all = self.read(count, &arrays, &outcomes.missing, clock)?;

        let mut of_row = Vec::new();
        for (partition, batches) in partitions.iter().enumerate() {
            for (_, numbers) in batches {
                let own = self.grouping.zip(groups);
                of_row.extend(
                    own.into_iter().flat_map(|(id, groups)| translate(&numbers[id], &groups.of_partition[partition])),
                );
            }
        }
        of_row.resize(count, 0);
        let (sorted, group_starts) = sort_by_group(&[(&Vec::from_iter(0..count as u32), &of_row)], group_count);
        let numbers = [(); 4].map(|()| vec![f64::NAN; count]);
        let filled =
            Mutex::new(Filled { numbers, statuses: vec![Status::Ordinary.code(); count], incidents: Vec::new() });
        let of_group = |group: usize| {
            cancellation.check()?;
            let stored = stored.as_ref().map(|stored| (stored.model_of(group), stored.threshold));
            self.judge_group(&all, group_starts.of(group as u32, &sorted), stored, &filled)
        };
        outcomes.groups = (0..group_count).into_par_iter().with_max_len(8).map(of_group).collect::<Result<_>>()?;

        let Filled { numbers: [expected, lower, upper, scores], statuses, incidents } =
            filled.into_inner().unwrap_or_else(std::sync::PoisonError::into_inner);
        let incidents =
            incident_lists(&self.column().name, count, incidents, |rows| self.times_of(&arrays(self.time.0), rows))?;
        let band = [expected, lower, upper].map(Into::into);
        let verdicts = Verdicts { band, scores: scores.into(), statuses: statuses.into(), incidents }.into_array()?;
        Ok(OrderedFit { rows: RowResults(Some(Arc::new(AllVerdicts { verdicts, starts }))), series: outcomes })
    }

    fn read<'a>(
        &self,
        count: usize,
        arrays: &(dyn Fn(usize) -> Vec<&'a ArrayRef> + Sync),
        missing: &[Scalar],
        clock: Clock,
    ) -> Result<AllRows> {
        let values = || {
            let blanked = |array: &ArrayRef| match missing {
                [] => Ok(Arc::clone(array)),
                _ => markers_to_nulls(&self.column().kind, array, missing),
            };
            let arrays = arrays(self.arguments.columns[self.column_index]).into_iter().map(blanked);
            doubles(self.column(), count, &Vec::from_iter(&arrays.collect::<Result<Vec<_>>>()?))
        };
        let (times, values) = rayon::join(|| self.time.1.read(count, &arrays(self.time.0)), values);
        let mut learned: Option<Vec<bool>> = self.arguments.filter.map(|_| Vec::new());
        for filter in self.arguments.filter.into_iter().flat_map(arrays) {
            let filter = cast(filter, &DataType::Boolean)?;
            learned.get_or_insert_default().extend(filter.as_boolean().iter().map(|passes| passes == Some(true)));
        }
        Ok(AllRows { times: times?, values: values?, learned, clock })
    }

    /// Returns the times of some rows, in their own type.
    fn times_of(&self, times: &[&ArrayRef], rows: &mut dyn Iterator<Item = usize>) -> Result<ArrayRef> {
        if times.is_empty() {
            return Ok(new_empty_array(self.time.1.0.kind.plain()));
        }
        let starts =
            Vec::from_iter(times.iter().scan(0, |end, array| Some(std::mem::replace(end, *end + array.len()))));
        let cell = |row: usize| {
            let batch = starts.partition_point(|&start| start <= row) - 1;
            (batch, row - starts[batch])
        };
        let times: Vec<ArrayRef> = times.iter().copied().map(plain).collect::<Result<_>>()?;
        Ok(interleave(&Vec::from_iter(times.iter().map(Arc::as_ref)), &Vec::from_iter(rows.map(cell)))?)
    }

    /// Judges the `members` of one group. `stored` is the group's stored model and its threshold, if the call has a model.
    fn judge_group(
        &self,
        all: &AllRows,
        members: &[u32],
        stored: Option<(Result<&SeriesModel, Finding>, f64)>,
        filled: &Mutex<Filled>,
    ) -> Result<GroupOutcome> {
        let (mut rows, timeless): (Vec<usize>, Vec<usize>) =
            members.iter().map(|&row| row as usize).partition(|&row| all.times[row].is_finite());
        let is_learned = |row: usize| all.learned.as_ref().is_none_or(|learned| learned[row]);
        // Rows of equal time are ordered by their values, so that the order of the input does not matter.
        rows.sort_by(|&a, &b| {
            let by_value = || all.values[a].total_cmp(&all.values[b]).then(is_learned(a).cmp(&is_learned(b)));
            all.times[a].total_cmp(&all.times[b]).then_with(by_value)
        });
        let series = all.series(rows.iter().copied())?;
        let (fitted, threshold);
        let model = match stored {
            Some((model, stored_threshold)) => {
                threshold = stored_threshold;
                model
            }
            None => {
                let learned =
                    all.series(rows.iter().copied().filter(|&row| is_learned(row) && all.values[row].is_finite()))?;
                let is_enough = learned.values.len() as u64 >= self.spec.settings.whole(&MIN_ROWS);
                fitted = is_enough.then(|| SeriesModel::fit(&learned, self.period));
                threshold = self.spec.settings.number(&THRESHOLD).float;
                fitted.as_ref().ok_or(Finding::TooFewRows)
            }
        };
        let judgement = model.map(|model| model.judge(&series, threshold));
        locked(filled).add(&rows, &timeless, &judgement, &series.values);
        let (Ok(model), Ok(judgement)) = (model, judgement) else { return Ok(GroupOutcome::default()) };
        Ok(GroupOutcome {
            model: self.keeps_models.then(|| model.to_stored()),
            summary: self.summary(&series.values, &judgement, threshold),
            note: self.time.1.describe(model.periods()),
        })
    }

    fn summary(&self, values: &[f64], judgement: &Judgement, threshold: f64) -> ColumnSummary {
        let (mut outliers, mut inliers) = ([0; 2], Vec::with_capacity(values.len()));
        for (row, &value) in values.iter().enumerate().filter(|(_, value)| !value.is_nan()) {
            match judgement.scores[row] > threshold {
                true => outliers[usize::from(value > judgement.expected[row])] += 1,
                false => inliers.push(value),
            }
        }
        let mean = (!inliers.is_empty()).then(|| Moments::of(&inliers).mean().float());
        let mean_of_inliers = mean.map(|mean| self.column().kind.unscaled(mean));
        ColumnSummary { outliers, mean_of_inliers, ..ColumnSummary::default() }
    }
}

impl AllRows {
    fn series(&self, rows: impl Iterator<Item = usize>) -> Result<Series> {
        let (times, values): (Vec<f64>, _) = rows.map(|row| (self.times[row], self.values[row])).unzip();
        let clock = match &self.clock {
            Clock::None => None,
            Clock::Local => Some(times.clone()),
            Clock::Zone(zone) => Some(on_the_clock(zone, &times)?),
        };
        Ok(Series { times, clock, values })
    }
}

impl Filled {
    /// Adds the judgement of a group's `rows`, which have these `values`, or the reason why there is none.
    fn add(&mut self, rows: &[usize], timeless: &[usize], judgement: &Result<Judgement, Finding>, values: &[f64]) {
        timeless.iter().for_each(|&row| self.statuses[row] = Status::Unscored(Finding::NoTime).code());
        let Judgement { expected, lower, upper, scores, events } = match judgement {
            Ok(judgement) => judgement,
            Err(finding) => return rows.iter().for_each(|&row| self.statuses[row] = Status::Unscored(*finding).code()),
        };
        for (all, own) in self.numbers.iter_mut().zip([expected, lower, upper, scores]) {
            rows.iter().zip(own).for_each(|(&row, &number)| all[row] = number);
        }
        for event in events {
            let members =
                Vec::from_iter(event.rows.clone().filter(|&index| !values[index].is_nan()).map(|index| rows[index]));
            members.iter().for_each(|&row| self.statuses[row] = Status::Outlier(event.kind).code());
            let ends = [rows[event.rows.start], rows[event.rows.end - 1]];
            self.incidents.push(Incident { ends, rows: members.len(), peak_score: event.peak_score, kind: event.kind });
        }
    }
}
