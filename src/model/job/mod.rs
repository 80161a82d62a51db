//! All calls over one input. They share its one reading, their groups and their rounds.

mod fitted;
mod gatherer;

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, new_null_array};
use arrow::datatypes::DataType;
use datafusion::common::Result;
use rayon::prelude::*;

use super::call::{Assembly, Part};
use super::column::{cast, with_lane};
use super::detect::Detection;
use super::frame::Frame;
use super::groups::{Finder, Groups, Numbering};
use super::pile::{Intake, Pile, finish, fit_groups, fit_whole};
use super::request::Request;
use super::rules::requests;
use super::series::{Batches, FramedCall};
use super::sheet;
use super::spec::Spec;
use super::table::{Finished, Table};
use crate::helpers::place_of;
use crate::methods::functions::Output;
use crate::notices::CallCounts;
use crate::stats::stop::Stop;
pub use fitted::{Firsts, Fitted, Placed};
pub use gatherer::{Gatherer, Numbers};

/// Where a call's arguments stand among the arrays that each batch brings.
#[derive(Clone, Debug, Default)]
pub struct Arguments {
    pub columns: Vec<usize>,
    pub filter: Option<usize>,
    pub keys: Vec<(usize, DataType)>,
    pub replacement: Option<usize>,
    pub model: Option<usize>,
    pub frame: Option<Frame>,
}

#[derive(Debug, Default)]
pub struct Job {
    pub(super) groupings: Vec<Vec<(usize, DataType)>>,
    /// What rules learn from, one column each.
    pub(super) piles: Vec<(Source, Intake)>,
    /// What detectors learn from, and whether they choose among its columns.
    pub(super) sheets: Vec<(Source, bool)>,
    pub(super) calls: Vec<Call>,
    /// Under `GROUP BY`, a group with too few rows gets a model that has learned nothing. Elsewhere that is an error.
    pub allows_empty_models: bool,
}

/// Values that one or more calls learn from.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Source {
    pub columns: Vec<usize>,
    filter: Option<usize>,
    pub grouping: Option<usize>,
}

#[derive(Debug)]
pub(super) struct Call {
    pub spec: Spec,
    source: Source,
    replacement: Option<usize>,
    pub parts: Vec<Part>,
    /// For a detector.
    pub sheet: Option<usize>,
    /// In place of parts and a sheet.
    pub framed: Option<FramedCall>,
    pub counts: Arc<CallCounts>,
}

impl Job {
    pub fn add(&mut self, spec: Spec, arguments: Arguments) -> Result<()> {
        let Arguments { columns, filter, keys, replacement, frame, .. } = arguments.clone();
        let mut requests = requests(&spec, |_| None)?;
        requests.iter_mut().for_each(|(_, request)| request.judges_own_rows &= filter.is_none());
        // Known limits are the same in every group.
        let is_blind = !requests.is_empty() && requests.iter().all(|(_, request)| request.is_blind());
        let grouping = (!keys.is_empty() && !is_blind).then(|| place_of(&mut self.groupings, keys, Vec::eq));
        let mut call = Call {
            source: Source { columns, filter, grouping },
            replacement,
            parts: Vec::new(),
            sheet: None,
            framed: None,
            counts: Arc::default(),
            spec,
        };
        if let Some(frame) = frame {
            let parts = requests.into_iter().map(|(column, request)| Part { column, pile: 0, slot: 0, request });
            call.framed =
                Some(FramedCall { spec: call.spec.clone(), arguments, grouping, frame, parts: parts.collect() });
            self.calls.push(call);
            return Ok(());
        }
        if call.spec.settings.method.is_some_and(|method| !method.is_rule()) {
            call.sheet =
                Some(place_of(&mut self.sheets, (call.source.clone(), call.spec.chooses_columns), PartialEq::eq));
        }
        for (column, request) in requests {
            let grouping = grouping.filter(|_| !request.is_pooled);
            let source = Source { columns: vec![call.source.columns[column]], filter, grouping };
            let pile = place_of(&mut self.piles, (source, Intake::new(&request)), |a, b| {
                a.0 == b.0 && a.1.limits == b.1.limits
            });
            self.piles[pile].1.serve(&request, grouping.is_some());
            let slot = self.requests_of(pile).len() + call.parts.iter().filter(|part| part.pile == pile).count();
            call.parts.push(Part { column, pile, slot, request });
        }
        self.calls.push(call);
        Ok(())
    }

    /// Whether the fit keeps the batches' own arrays, so that keeping the batches costs nothing more.
    pub fn shares_batches(&self) -> bool {
        self.piles.iter().any(|(source, intake)| intake.keeps_values && source.grouping.is_none())
    }

    /// Whether every row of a group gets the same results.
    pub fn has_only_aggregates(&self) -> bool {
        self.calls.iter().all(|call| call.spec.function.is_aggregate() && call.framed.is_none())
    }

    /// Whether the fit is the same for any rows, as with known limits.
    pub fn learns_nothing(&self) -> bool {
        let is_blind = |call: &Call| call.parts.iter().all(|part| part.request.is_blind());
        !self.has_detectors() && !self.has_frames() && self.calls.iter().all(is_blind)
    }

    /// What each call counts while it is applied.
    #[cfg(feature = "files")]
    pub fn counts(&self) -> impl Iterator<Item = Arc<CallCounts>> {
        self.calls.iter().map(|call| Arc::clone(&call.counts))
    }

    pub fn has_groups(&self) -> bool {
        !self.groupings.is_empty()
    }

    /// Detectors score their rows while they fit, and applying them can take long.
    pub fn has_detectors(&self) -> bool {
        !self.sheets.is_empty()
    }

    /// Their results belong to the rows that were gathered, so those must be kept.
    pub fn has_frames(&self) -> bool {
        self.calls.iter().any(|call| call.framed.is_some())
    }

    pub(super) fn requests_of(&self, pile: usize) -> Vec<&Request> {
        self.calls
            .iter()
            .flat_map(|call| &call.parts)
            .filter(|part| part.pile == pile)
            .map(|part| &part.request)
            .collect()
    }

    /// Of a sheet's calls, on the `chosen` of its columns.
    pub(super) fn specs_of(&self, sheet: usize, chosen: &[usize]) -> Vec<Spec> {
        self.calls.iter().filter(|call| call.sheet == Some(sheet)).map(|call| call.spec.narrowed(chosen)).collect()
    }

    /// Whether the fits of a grouping need the array at `place`.
    pub(super) fn uses(&self, grouping: usize, place: usize) -> bool {
        let sources = self.piles.iter().map(|(source, _)| source).chain(self.sheets.iter().map(|(source, _)| source));
        let mut own = sources.filter(|source| source.grouping == Some(grouping));
        self.groupings[grouping].iter().any(|(key, _)| *key == place)
            || own.any(|source| source.columns.contains(&place) || source.filter == Some(place))
    }

    /// The one result of the first call, which is an aggregate, over at least one batch.
    pub fn aggregate(self: &Arc<Self>, batches: impl IntoIterator<Item = Result<Vec<ArrayRef>>>) -> Result<ArrayRef> {
        let (mut gatherer, stop, mut any_row) = (self.gatherer_of(None)?, Stop::default(), Vec::new());
        for arrays in batches {
            let arrays = arrays?;
            gatherer.add(&arrays)?;
            any_row = arrays.iter().map(|array| new_null_array(array.data_type(), 1)).collect();
        }
        let fitted = self.fit(vec![gatherer], false, &stop)?;
        Ok(fitted.apply(&fitted.place_new(any_row)?, &stop)?.swap_remove(0))
    }

    /// Runs the remaining rounds on the threads of the current Rayon pool. With `replays`, the
    /// result can be applied only to the gathered batches.
    pub fn fit(self: &Arc<Self>, mut partitions: Vec<Gatherer>, replays: bool, stop: &Stop) -> Result<Fitted> {
        let numberings = across(&mut partitions, self.groupings.len(), |partition| &mut partition.numberings);
        let merge = |(numberings, keys): (Vec<Numbering>, &Vec<_>)| Groups::merge(&key_types(keys), numberings);
        let groups: Vec<Groups> = numberings.into_par_iter().zip(&self.groupings).map(merge).collect::<Result<_>>()?;
        let fit_pile = |(place, piles): (usize, Vec<Pile>)| {
            let ((source, intake), requests) = (&self.piles[place], &self.requests_of(place));
            with_lane!(intake.column.lane, T => match source.grouping.map(|grouping| &groups[grouping]) {
                None => fit_whole::<T>(intake, &piles, requests, stop),
                Some(groups) => finish(fit_groups::<T, Table<T>>(piles, groups, requests, stop)?, requests),
            })
        };
        let piles = across(&mut partitions, self.piles.len(), |partition| &mut partition.piles);
        let finished = piles.into_par_iter().enumerate().map(fit_pile).collect::<Result<_>>()?;
        let mut sheets = across(&mut partitions, self.sheets.len(), |partition| &mut partition.sheets);
        let fit_sheet = |place: usize, chosen: &[usize], groups: &[Groups]| {
            let groups = self.sheets[place].0.grouping.map(|grouping| &groups[grouping]);
            sheet::fit(std::mem::take(&mut sheets[place]), chosen, groups, &self.specs_of(place, chosen), replays, stop)
        };
        let batches: Vec<Batches> = partitions.into_iter().map(|partition| partition.batches).collect();
        self.assembled(groups, finished, fit_sheet, &batches, stop)
    }

    /// `finished` has each pile's requests. `detect` gives a sheet's calls, once its columns are chosen.
    pub(super) fn assembled(
        self: &Arc<Self>,
        groups: Vec<Groups>,
        finished: Vec<Vec<Finished>>,
        mut detect: impl FnMut(usize, &[usize], &[Groups]) -> Result<Vec<Detection>>,
        batches: &[Batches],
        stop: &Stop,
    ) -> Result<Fitted> {
        let groups_of = |source: &Source| source.grouping.map(|grouping| &groups[grouping]);
        let mut finished: Vec<_> = finished.into_iter().map(Vec::into_iter).collect();
        let mut assemblies = Vec::new();
        for call in &self.calls {
            assemblies.push(Assembly::new(
                &call.spec,
                call.parts.iter().filter_map(|part| Some((part, finished[part.pile].next()?))),
            ));
        }
        let calls = || self.calls.iter().zip(&assemblies);
        let mut chosen_names: Option<Vec<String>> = None;
        for (call, assembly) in
            calls().filter(|(call, _)| call.spec.chooses_columns && call.spec.function.output != Output::Summary)
        {
            let names = chosen_names.get_or_insert_default();
            for place in assembly.chosen() {
                place_of(names, call.spec.columns[place].name.clone(), String::eq);
            }
        }

        let mut detections = Vec::new();
        for sheet in 0..self.sheets.len() {
            let chosen = calls()
                .find(|(call, _)| call.sheet == Some(sheet))
                .map(|(_, assembly)| assembly.chosen())
                .unwrap_or_default();
            detections.push(if chosen.is_empty() { Vec::new() } else { detect(sheet, &chosen, &groups)? }.into_iter());
        }
        let applier = |(call, assembly): (&Call, Assembly)| match &call.framed {
            Some(framed) => framed.fit(batches, &groups, &call.counts, stop),
            None => assembly.applier(
                call.sheet.and_then(|sheet| detections[sheet].next()),
                groups_of(&call.source),
                self.allows_empty_models,
            ),
        };
        let appliers = self.calls.iter().zip(assemblies).map(applier).collect::<Result<_>>()?;
        let finders = groups.iter().map(|groups| Finder::new(groups.keys.clone())).collect();
        Ok(Fitted { job: Arc::clone(self), groups, finders, appliers, chosen_names })
    }

    pub fn key_places(&self, grouping: usize) -> impl Iterator<Item = usize> {
        self.groupings[grouping].iter().map(|(place, _)| *place)
    }

    pub(super) fn keys(&self, grouping: usize, arrays: &[ArrayRef]) -> Vec<ArrayRef> {
        self.key_places(grouping).map(|place| Arc::clone(&arrays[place])).collect()
    }
}

impl Source {
    fn columns(&self, arrays: &[ArrayRef]) -> Vec<ArrayRef> {
        self.columns.iter().map(|&place| Arc::clone(&arrays[place])).collect()
    }

    pub fn filter(&self, arrays: &[ArrayRef]) -> Result<Option<arrow::array::BooleanArray>> {
        self.filter.map(|place| Ok(cast(&arrays[place], &DataType::Boolean)?.as_boolean().clone())).transpose()
    }
}

pub(super) fn key_types(keys: &[(usize, DataType)]) -> Vec<DataType> {
    keys.iter().map(|(_, data_type)| data_type.clone()).collect()
}

/// Takes `count` items from each partition, and puts the like ones together.
fn across<T>(partitions: &mut [Gatherer], count: usize, items: impl Fn(&mut Gatherer) -> &mut Vec<T>) -> Vec<Vec<T>> {
    let mut together: Vec<Vec<T>> = (0..count).map(|_| Vec::new()).collect();
    for partition in partitions {
        together.iter_mut().zip(items(partition).drain(..)).for_each(|(like, item)| like.push(item));
    }
    together
}
