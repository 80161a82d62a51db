//! The client's side of a fit on a cluster, which sends each pass as a Ballista job.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use datafusion::common::Result;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion_outliers_kernels::cancel::CancellationToken;
use futures::TryStreamExt;
use futures::future::try_join_all;
use tokio::runtime::Handle;

use super::client::Client;
use super::job::Job;
use super::pass::{PassTask, Work};
use super::plans::column;
use super::serialized_calls::SerializedCalls;
use super::shuffle::by_key;
use crate::engine::fit_plan::ids::GroupingId;
use crate::engine::fit_plan::plan::FitPlan;
use crate::engine::multipass::pass::Passes;
use crate::engine::multipass::state::PartialFitState;
use crate::engine::multipass::wire::decoded;
use crate::exec::physical::{Plan, UnaryExec};

/// An implementation of `Passes` that runs each pass on the cluster. The columns of `input` are the fit plan's input
/// arrays.
pub(crate) struct Remote {
    pub fit_plan: Arc<FitPlan>,
    pub serialized_calls: SerializedCalls,
    pub input: Plan,
    pub rows: Option<u64>,
    pub client: Client,
    pub runtime: Handle,
    pub cancellation: CancellationToken,
}

impl Remote {
    fn answers(&self, input: Plan, work: Work) -> Result<Vec<Vec<u8>>> {
        self.cancellation.check()?;
        let partitions = 0..input.output_partitioning().partition_count();
        let plan = UnaryExec::plan(PassTask(self.serialized_calls.clone(), work), input);
        let job = self.runtime.block_on(Job::run(&plan, &self.client))?;
        let fetched = try_join_all(partitions.map(|partition| job.partition(partition).try_collect::<Vec<_>>()));
        let batches: Vec<RecordBatch> = self.runtime.block_on(fetched)?.concat();
        Ok(batches.iter().flat_map(|batch| batch.column(0).as_binary::<i64>()).flatten().map(Vec::from).collect())
    }
}

impl Passes for Remote {
    fn rows(&self) -> Option<u64> {
        self.rows
    }

    fn fold(&self, pass: &[u8]) -> Result<Vec<Vec<u8>>> {
        self.answers(Arc::clone(&self.input), Work::Fold(pass.to_vec().into()))
    }

    fn by_group(&self, grouping: GroupingId, chosen: &[Vec<usize>]) -> Result<Vec<PartialFitState>> {
        let keys = self.fit_plan.groupings[grouping].columns.iter().map(|&index| column(&self.input, index));
        let shuffled = by_key(Arc::clone(&self.input), keys, None, self.client.context.session_config())?;
        let answers = self.answers(shuffled, Work::ByGroup { grouping, chosen: chosen.to_vec() })?;
        let shares: Vec<Vec<PartialFitState>> = answers.iter().map(|answer| decoded(answer)).collect::<Result<_>>()?;
        Ok(shares.into_iter().flatten().collect())
    }
}
