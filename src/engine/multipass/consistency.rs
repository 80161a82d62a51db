//! Draws the sample for the method `consistency` in passes. The first passes find the hashes of the sampled rows, and the
//! last fetches a row for each of them.

use std::sync::Arc;

use arrow::array::ArrayRef;
use datafusion::common::{Result, exec_datafusion_err};
use datafusion_outliers_kernels::sampling::hash_sample::{HashSample, rows_at};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::pass::{MemoryBudget, Pass, Passes};
use super::state::PartialFitState;
use super::wire::{decoded, encoded, unreadable};
use crate::common::spill::{from_bytes, to_bytes};
use crate::engine::fit_plan::ids::{ConsistencyInputId, GroupingId};
use crate::engine::fit_plan::plan::FitPlan;
use crate::format::Storable;

#[derive(Serialize, Deserialize)]
enum Request {
    Count(u64),
    Search(HashSample),
    /// The wanted hashes in ascending order, and the rows that were found for them.
    Fetch(Vec<f64>, Vec<Fetched>),
}

#[derive(Serialize, Deserialize)]
struct Fetched {
    /// Each row's index among the wanted hashes.
    indices: Vec<usize>,
    columns: ByteBuf,
}

/// Answers a serialised `Request` from one partition's batches.
pub(super) fn answer(
    fit_plan: &FitPlan,
    id: ConsistencyInputId,
    request: &[u8],
    batches: impl Iterator<Item = Result<Vec<ArrayRef>>>,
) -> Result<Vec<u8>> {
    let input = fit_plan.consistency_inputs.get(id.0).ok_or_else(|| unreadable("no such columns"))?;
    let (mut request, mut is_found): (Request, _) = (decoded(request)?, Vec::new());
    for arrays in batches {
        let arrays = arrays?;
        let (columns, filter) = (input.source.columns(&arrays), input.source.filter(&arrays)?);
        let hashed = || input.fingerprints(&columns, filter.as_ref());
        match &mut request {
            Request::Count(count) => {
                *count += filter.as_ref().map_or(columns[0].len(), |filter| filter.true_count()) as u64
            }
            Request::Search(search) => search.add(&hashed()?.1),
            Request::Fetch(wanted, fetched) => {
                is_found.resize(wanted.len(), false);
                let ((rows, hashes), mut cells, mut indices) = (hashed()?, Vec::new(), Vec::new());
                for (row, hash) in rows.into_iter().zip(&hashes.columns[0]) {
                    if let Ok(index) = wanted.binary_search_by(|own| own.total_cmp(hash))
                        && !std::mem::replace(&mut is_found[index], true)
                    {
                        cells.push((0, row as usize));
                        indices.push(index);
                    }
                }
                if !cells.is_empty() {
                    fetched.push(Fetched { indices, columns: to_bytes(&input.gather(&[&columns], &cells)?)?.into() });
                }
            }
        }
    }
    encoded(&request)
}

/// Fits the inputs of `grouping` as if all rows were one group, and adds the models to `share`.
pub(super) fn fit(
    fit_plan: &FitPlan,
    grouping: Option<GroupingId>,
    passes: &dyn Passes,
    budget: &MemoryBudget,
    share: &mut PartialFitState,
) -> Result<()> {
    for (id, input) in
        ConsistencyInputId::enumerate(&fit_plan.consistency_inputs).filter(|(_, own)| own.source.grouping == grouping)
    {
        let send = |request: Request| {
            let answers = passes.fold(&encoded(&Pass::Consistency(id, encoded(&request)?.into()))?)?;
            answers.iter().map(|answer| decoded(answer)).collect::<Result<Vec<Request>>>()
        };
        let count = send(Request::Count(0))?
            .iter()
            .map(|answer| if let Request::Count(count) = answer { *count } else { 0 })
            .sum();
        let places = input.places(count as usize);
        let model = (!places.is_empty()).then(|| input.fit_sample(&sample(&places, count, send)?, budget.cancellation));
        share.consistency.push((id, vec![model.transpose()?.to_stored()]));
    }
    Ok(())
}

fn sample(places: &[usize], count: u64, send: impl Fn(Request) -> Result<Vec<Request>>) -> Result<Vec<ArrayRef>> {
    let changed = || exec_datafusion_err!("the rows changed while they were read");
    let search = |search: HashSample| {
        let answers = send(Request::Search(search))?.into_iter();
        let mut searches =
            answers.filter_map(|answer| if let Request::Search(search) = answer { Some(search) } else { None });
        let mut all = searches.next().ok_or_else(|| unreadable("no partition answered"))?;
        searches.for_each(|other| all.merge(other));
        Ok::<_, datafusion::common::DataFusionError>(all)
    };
    let hashes = rows_at(places, count, 1, search)?.ok_or_else(changed)?.columns.swap_remove(0);
    let mut wanted = hashes.clone();
    wanted.sort_unstable_by(f64::total_cmp);
    wanted.dedup();
    let (mut batches, mut found) = (Vec::new(), vec![None; wanted.len()]);
    for answer in send(Request::Fetch(wanted.clone(), Vec::new()))? {
        let Request::Fetch(_, fetched) = answer else { return Err(unreadable("another answer")) };
        for Fetched { indices, columns } in fetched {
            indices.into_iter().enumerate().for_each(|(row, index)| found[index] = Some((batches.len(), row)));
            batches.push(from_bytes(columns.into_vec())?);
        }
    }
    let cells: Option<Vec<_>> = hashes.iter().map(|hash| found[wanted.partition_point(|own| own < hash)]).collect();
    let cells = cells.ok_or_else(changed)?;
    let column = |index: usize| {
        Ok(arrow::compute::interleave(&Vec::from_iter(batches.iter().map(|own| Arc::as_ref(&own[index]))), &cells)?)
    };
    (0..batches[0].len()).map(column).collect()
}
