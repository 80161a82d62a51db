//! All calls over one input. They share its one reading, their groups and their rounds.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::DataType;
use datafusion::common::Result;
use rayon::prelude::*;

use super::apply::{Apply, Rows};
use super::column::{cast, with_lane};
use super::groups::{Groups, Lookup, Numbering, translate};
use super::pile::{Intake, Pile, fit_groups, fit_whole};
use super::request::Request;
use crate::stats::stop::Stop;

/// Where a call's arguments stand among the arrays that each batch brings.
#[derive(Clone, Debug, Default)]
pub struct Arguments {
    pub value: usize,
    pub filter: Option<usize>,
    pub keys: Vec<(usize, DataType)>,
    pub replacement: Option<usize>,
}

#[derive(Clone, Debug, Default)]
pub struct Job {
    groupings: Vec<Vec<(usize, DataType)>>,
    sources: Vec<Source>,
    calls: Vec<Call>,
}

/// Values that one or more calls learn from.
#[derive(Clone, Debug)]
struct Source {
    value: usize,
    filter: Option<usize>,
    grouping: Option<usize>,
    intake: Intake,
}

#[derive(Clone, Debug)]
struct Call {
    request: Request,
    source: usize,
    replacement: Option<usize>,
}

/// The place of the first item that `is_same`, after adding `item` if there is none.
pub fn place_of<T>(items: &mut Vec<T>, item: T, is_same: impl Fn(&T, &T) -> bool) -> usize {
    items.iter().position(|known| is_same(known, &item)).unwrap_or_else(|| {
        items.push(item);
        items.len() - 1
    })
}

impl Job {
    pub fn add(&mut self, request: Request, arguments: Arguments) {
        let Arguments { value, filter, keys, replacement } = arguments;
        let grouping = (!keys.is_empty()).then(|| place_of(&mut self.groupings, keys, Vec::eq));
        let intake = Intake {
            column: request.column.clone(),
            limits: request.limits,
            keeps_values: false,
            folds_moments: false,
        };
        let identity = |source: &Source| (source.value, source.filter, source.grouping, source.intake.limits);
        let source =
            place_of(&mut self.sources, Source { value, filter, grouping, intake }, |a, b| identity(a) == identity(b));
        self.sources[source].intake.serve(request.needs(), grouping.is_some());
        self.calls.push(Call { request, source, replacement });
    }

    /// Whether the fit keeps the batches' own arrays, so that keeping the batches costs nothing more.
    pub fn shares_batches(&self) -> bool {
        self.sources.iter().any(|source| source.intake.keeps_values && source.grouping.is_none())
    }

    pub fn has_groups(&self) -> bool {
        !self.groupings.is_empty()
    }

    pub fn gatherer(self: &Arc<Self>) -> Result<Gatherer> {
        let numberings = self.groupings.iter().map(|keys| Numbering::new(&key_types(keys))).collect::<Result<_>>()?;
        Ok(Gatherer {
            job: Arc::clone(self),
            numberings,
            piles: self.sources.iter().map(|_| Pile::default()).collect(),
        })
    }

    /// Runs the remaining rounds on the threads of the current Rayon pool.
    pub fn fit(self: &Arc<Self>, partitions: Vec<Gatherer>, stop: &Stop) -> Result<Fitted> {
        let (numberings, piles): (Vec<_>, Vec<_>) =
            partitions.into_iter().map(|partition| (partition.numberings, partition.piles)).unzip();
        let merge = |(numberings, keys): (Vec<Numbering>, &Vec<_>)| Groups::merge(&key_types(keys), numberings);
        let groups: Vec<Groups> = transposed(numberings, self.groupings.len())
            .into_par_iter()
            .zip(&self.groupings)
            .map(merge)
            .collect::<Result<_>>()?;
        let fit = |(place, piles): (usize, Vec<Pile>)| {
            let Source { intake, grouping, .. } = &self.sources[place];
            let requests: Vec<&Request> =
                self.calls.iter().filter(|call| call.source == place).map(|call| &call.request).collect();
            with_lane!(intake.column.lane, T => match grouping {
                None => fit_whole::<T>(intake, &piles, &requests, stop),
                Some(grouping) => fit_groups::<T>(piles, &groups[*grouping], &requests, stop),
            })
            .map(Vec::into_iter)
        };
        let mut by_source: Vec<_> =
            transposed(piles, self.sources.len()).into_par_iter().enumerate().map(fit).collect::<Result<_>>()?;
        let appliers = self.calls.iter().filter_map(|call| by_source[call.source].next()).collect();
        Ok(Fitted { job: Arc::clone(self), groups, appliers })
    }

    fn keys(&self, grouping: usize, arrays: &[ArrayRef]) -> Vec<ArrayRef> {
        self.groupings[grouping].iter().map(|(place, _)| Arc::clone(&arrays[*place])).collect()
    }
}

fn key_types(keys: &[(usize, DataType)]) -> Vec<DataType> {
    keys.iter().map(|(_, data_type)| data_type.clone()).collect()
}

fn transposed<T>(rows: Vec<Vec<T>>, width: usize) -> Vec<Vec<T>> {
    let mut columns: Vec<Vec<T>> = (0..width).map(|_| Vec::new()).collect();
    for row in rows {
        columns.iter_mut().zip(row).for_each(|(column, item)| column.push(item));
    }
    columns
}

/// For each grouping, the number that a gatherer gave each row of a batch.
pub type Numbers = Vec<ScalarBuffer<u32>>;

/// The first round, over one partition.
pub struct Gatherer {
    job: Arc<Job>,
    numberings: Vec<Numbering>,
    piles: Vec<Pile>,
}

impl Gatherer {
    pub fn add(&mut self, arrays: &[ArrayRef]) -> Result<Numbers> {
        let number =
            |(grouping, numbering): (usize, &mut Numbering)| numbering.number(&self.job.keys(grouping, arrays));
        let numbers: Numbers = self.numberings.iter_mut().enumerate().map(number).collect::<Result<_>>()?;
        for (source, pile) in self.job.sources.iter().zip(&mut self.piles) {
            let filter = source.filter.map(|filter| cast(&arrays[filter], &DataType::Boolean)).transpose()?;
            let (filter, numbers) = (
                filter.as_ref().map(AsArray::as_boolean),
                source.grouping.map(|grouping| (&numbers[grouping], self.numberings[grouping].len())),
            );
            with_lane!(source.intake.column.lane, T => pile.add::<T>(&source.intake, &arrays[source.value], filter, numbers))?;
        }
        Ok(numbers)
    }

    /// The bytes that this partition's fit will need at most, beside those of kept batches if any.
    pub fn size(&self, batches_are_kept: bool) -> usize {
        let piles = self.piles.iter().map(|pile| pile.copied + if batches_are_kept { 0 } else { pile.shared });
        piles.chain(self.numberings.iter().map(Numbering::size)).sum()
    }
}

pub struct Fitted {
    job: Arc<Job>,
    groups: Vec<Groups>,
    appliers: Vec<Box<dyn Apply>>,
}

impl Fitted {
    /// Each call's results for a batch that the gatherer of `partition` has numbered.
    pub fn apply_gathered(&self, arrays: &[ArrayRef], partition: usize, numbers: &Numbers) -> Result<Vec<ArrayRef>> {
        let groups = self
            .groups
            .iter()
            .zip(numbers)
            .map(|(groups, numbers)| translate(numbers, &groups.of_partition[partition]));
        self.apply(arrays, &groups.collect::<Vec<_>>())
    }

    /// What `apply_to_new` needs. Keep it from batch to batch.
    pub fn lookups(&self) -> Result<Vec<Lookup>> {
        self.groups.iter().map(Groups::lookup).collect()
    }

    /// Each call's results for any batch.
    pub fn apply_to_new(&self, arrays: &[ArrayRef], lookups: &mut [Lookup]) -> Result<Vec<ArrayRef>> {
        let groups =
            lookups.iter_mut().enumerate().map(|(grouping, lookup)| lookup.groups(&self.job.keys(grouping, arrays)));
        self.apply(arrays, &groups.collect::<Result<Vec<_>>>()?)
    }

    fn apply(&self, arrays: &[ArrayRef], groups: &[Vec<u32>]) -> Result<Vec<ArrayRef>> {
        let apply = |(call, applier): (&Call, &dyn Apply)| {
            let source = &self.job.sources[call.source];
            applier.apply(&Rows {
                values: &arrays[source.value],
                replacements: call.replacement.map(|place| &arrays[place]),
                groups: source.grouping.map(|grouping| &groups[grouping][..]),
            })
        };
        self.job.calls.iter().zip(self.appliers.iter().map(Box::as_ref)).map(apply).collect()
    }
}
