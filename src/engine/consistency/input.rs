//! Samples the rows of some columns, and fits their consistency.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, StringViewArray};
use arrow::buffer::ScalarBuffer;
use arrow::compute::interleave;
use datafusion::common::{Result, exec_err};
use datafusion_outliers_kernels::cancel::CancellationToken;
use datafusion_outliers_kernels::consistency::{Consistency, MAX_LENGTH, Values};
use datafusion_outliers_kernels::features::FeatureMatrix;
use datafusion_outliers_kernels::sampling::hash_order::{HashOrder, hashes, spread};
use datafusion_outliers_kernels::stats::by_group::sort_by_group;
use datafusion_outliers_kernels::stats::profile::ask;
use rayon::prelude::*;

use super::values::{normalised, values_of};
use crate::common::spill::size_of_arrays;
use crate::engine::fit_plan::arguments::InputColumns;
use crate::engine::groups::{Groups, translate};
use crate::engine::multivariate::features::RawFeatures;
use crate::engine::spec::{CallSpec, Column};
use crate::methods::options::MIN_ROWS;
use crate::methods::univariate::column_names::{excluded_by_name, names_a_measure};
use crate::methods::univariate::column_selection::{Candidate, excluded_by_values};

/// A value of 0.01% of the rows is still seen ten times in a sample of this size.
const SAMPLE_ROWS: usize = 100_000;
/// A wide table gets fewer rows, which bounds the memory.
const SAMPLE_CELLS: usize = 4_000_000;

/// The columns whose consistency one or more calls check.
#[derive(Debug, PartialEq)]
pub(crate) struct ConsistencyInput {
    pub source: InputColumns,
    columns: Vec<Column>,
    min_rows: u64,
}

/// The columns of a batch, its filter and its rows' group indices.
type Batch = (Vec<ArrayRef>, Option<BooleanArray>, Option<ScalarBuffer<u32>>);

/// The buffered batches of one partition.
#[derive(Default)]
pub(crate) struct RowBuffer {
    batches: Vec<Batch>,
    pub bytes: usize,
}

impl RowBuffer {
    pub(crate) fn add(
        &mut self,
        source: &InputColumns,
        arrays: &[ArrayRef],
        groups: Option<ScalarBuffer<u32>>,
    ) -> Result<()> {
        let columns = source.columns(arrays);
        self.bytes += size_of_arrays(&columns)?;
        self.batches.push((columns, source.filter(arrays)?, groups));
        Ok(())
    }
}

impl ConsistencyInput {
    /// Returns `None` unless the call has the method `consistency`.
    pub(crate) fn of_call(spec: &CallSpec, source: &InputColumns) -> Result<Option<Self>> {
        if !spec.settings.method.is_some_and(|method| method.is_consistency()) {
            return Ok(None);
        }
        if let Some(column) = spec.columns.iter().find(|column| column.kind.is_temporal()) {
            return spec.function.refuse(format!(
                "the column {} holds times, and method 'consistency' takes text, booleans and numbers",
                column.name
            ));
        }
        Ok(Some(Self {
            source: source.clone(),
            columns: spec.columns.clone(),
            min_rows: spec.settings.whole(&MIN_ROWS),
        }))
    }

    /// Estimates what a row needs for a fit in memory, besides its cells: its hashes and its place.
    pub(crate) fn bytes_per_row(&self) -> usize {
        40 + 16 * self.columns.len()
    }

    /// Returns the positions in hash order of the sample of `count` rows.
    pub(crate) fn places(&self, count: usize) -> Vec<usize> {
        spread(
            SAMPLE_ROWS.min(SAMPLE_CELLS / self.columns.len()),
            if count as u64 >= self.min_rows { count } else { 0 },
        )
    }

    /// Returns the rows of a batch that pass `filter`, and a hash of each as a matrix of one column.
    pub(crate) fn fingerprints(
        &self,
        columns: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<(Vec<u32>, FeatureMatrix)> {
        let all = RawFeatures::read(&self.columns, columns[0].len(), |index| std::iter::once(&columns[index]))?;
        let passes = |(row, _): &(u32, u64)| {
            filter.is_none_or(|filter| filter.is_valid(*row as usize) && filter.value(*row as usize))
        };
        let (rows, fingerprints) =
            (0..).zip(hashes(&all.steps)).filter(passes).map(|(row, hash)| (row, (hash >> 12) as f64)).unzip();
        Ok((rows, FeatureMatrix { columns: vec![fingerprints] }))
    }

    /// Returns the sample's columns, given the batch and the row of each of its `cells`. Long texts are cut.
    pub(crate) fn gather(&self, batches: &[&[ArrayRef]], cells: &[(usize, usize)]) -> Result<Vec<ArrayRef>> {
        let gather = |(index, column): (usize, &Column)| {
            let all: Vec<ArrayRef> =
                batches.iter().map(|columns| normalised(column, &columns[index])).collect::<Result<_>>()?;
            let sample = interleave(&Vec::from_iter(all.iter().map(Arc::as_ref)), cells)?;
            let Some(texts) = sample.as_string_view_opt() else { return Ok(sample) };
            let cut = texts.iter().map(|text| text.map(|text| &text[..text.ceil_char_boundary(MAX_LENGTH + 1)]));
            Ok(Arc::new(cut.collect::<StringViewArray>()) as ArrayRef)
        };
        self.columns.par_iter().enumerate().map(gather).collect()
    }

    /// Fits a sample that `gather` gave.
    pub(crate) fn fit_sample(&self, sample: &[ArrayRef], cancellation: &CancellationToken) -> Result<Consistency> {
        let values: Vec<Values> = sample.iter().map(values_of).collect();
        let is_measurement = |(Column { name, kind }, values): (&Column, &Values)| {
            let numbers = Vec::from_iter(values.numbers().iter().copied().filter(|number| number.is_finite()));
            let may_be_code = kind.scale() == 0 && !names_a_measure(name);
            let candidate = Candidate { precision: kind.precision(), may_be_code, needs_spread: false };
            let may_measure = !numbers.is_empty() && excluded_by_name(name).is_none();
            Ok(may_measure && ask(&numbers, cancellation, |stats| excluded_by_values(stats, &candidate))?.is_none())
        };
        let is_measurement: Vec<bool> = self.columns.iter().zip(&values).map(is_measurement).collect::<Result<_>>()?;
        cancellation.check()?;
        Ok(Consistency::fit(&values, &is_measurement))
    }

    /// Fits each group on rows that are in memory. A group with too few rows gets `None`.
    pub(crate) fn fit(
        &self,
        buffers: &[RowBuffer],
        groups: Option<&Groups>,
        cancellation: &CancellationToken,
    ) -> Result<Vec<Option<Consistency>>> {
        let batches = buffers
            .iter()
            .enumerate()
            .flat_map(|(partition, buffer)| buffer.batches.iter().map(move |batch| (partition, batch)));
        let (batches, group_count) = (Vec::from_iter(batches), groups.map_or(1, |groups| groups.count));
        let hashed = batches.par_iter().map(|(_, (columns, filter, _))| self.fingerprints(columns, filter.as_ref()));
        let (mut cells, mut fingerprints, mut of_row) = (Vec::new(), Vec::new(), Vec::new());
        for (batch, (rows, hashed)) in hashed.collect::<Result<Vec<_>>>()?.into_iter().enumerate() {
            let (partition, (.., numbers)) = batches[batch];
            of_row.extend(match numbers.as_ref().zip(groups) {
                Some((numbers, groups)) => translate(&translate(&rows, numbers), &groups.of_partition[partition]),
                None => vec![0; rows.len()],
            });
            cells.extend(rows.into_iter().map(|row| (batch as u32, row)));
            fingerprints.extend_from_slice(&hashed.columns[0]);
        }
        let Ok(count) = u32::try_from(cells.len()) else {
            return exec_err!("method 'consistency' cannot hold {} rows in memory. Set a memory limit", cells.len());
        };
        let (sorted, starts) = sort_by_group(&[(&Vec::from_iter(0..count), &of_row)], group_count);
        let all = FeatureMatrix { columns: vec![fingerprints] };
        let sample_of = |group: usize| {
            let members = starts.of(group as u32, &sorted);
            let places = self.places(members.len());
            if places.is_empty() {
                Vec::new()
            } else {
                translate(&HashOrder::new(&all.select(members)).at(&places), members)
            }
        };
        let samples: Vec<Vec<u32>> = (0..group_count).into_par_iter().map(sample_of).collect();
        let cells = Vec::from_iter(
            samples.iter().flatten().map(|&row| (cells[row as usize].0 as usize, cells[row as usize].1 as usize)),
        );
        if cells.is_empty() {
            return Ok(vec![None; group_count]);
        }
        let sampled = self.gather(&Vec::from_iter(batches.iter().map(|(_, (columns, ..))| &columns[..])), &cells)?;
        let ranges = Vec::from_iter(
            samples.iter().scan(0, |end, own| Some((std::mem::replace(end, *end + own.len()), own.len()))),
        );
        let fit = |(first, length): (usize, usize)| {
            let sample = Vec::from_iter(sampled.iter().map(|column| column.slice(first, length)));
            (length > 0).then(|| self.fit_sample(&sample, cancellation)).transpose()
        };
        ranges.into_par_iter().map(fit).collect()
    }
}
