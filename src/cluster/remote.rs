//! The client's side of a fit on a cluster, which sends each pass as a Ballista job.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use datafusion::common::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{Partitioning, PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion_outliers_kernels::cancel::CancellationToken;
use futures::TryStreamExt;
use tokio::runtime::Handle;

use super::client::Client;
use super::pass::{GroupKey, PassExec, PassTask, Work};
use super::serialized_calls::SerializedCalls;
use crate::engine::fit_plan::ids::GroupingId;
use crate::engine::fit_plan::plan::FitPlan;
use crate::engine::multipass::pass::Passes;
use crate::engine::multipass::state::PartialFitState;
use crate::engine::multipass::wire::decoded;
use crate::exec::physical::Plan;
use crate::exec::rescan::project;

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
        let plan = Arc::new(PassExec::new(input, PassTask(self.serialized_calls.clone(), work)));
        let batches: Vec<RecordBatch> = self.runtime.block_on(self.client.run(plan).try_collect())?;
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
        let (schema, config) = (self.input.schema(), self.client.context.session_config());
        let column = |name: &str, index| Arc::new(Column::new(name, index)) as Arc<dyn PhysicalExpr>;
        let mut exprs: Vec<_> =
            schema.fields().iter().zip(0..).map(|(field, index)| column(field.name(), index)).collect();
        for &index in &self.fit_plan.groupings[grouping].columns {
            let (key, options) = (vec![Arc::clone(&exprs[index])], Arc::clone(config.options()));
            exprs.push(Arc::new(ScalarFunctionExpr::try_new(Arc::new(GroupKey.into()), key, &schema, options)?));
        }
        // The keys become columns, since Ballista decodes a shuffle's keys without this crate's codec.
        let keyed = project(exprs, Arc::clone(&self.input))?;
        let keys = (schema.fields().len()..keyed.expr().len()).map(|index| column(&keyed.expr()[index].alias, index));
        let partitioning = Partitioning::Hash(keys.collect(), config.target_partitions());
        let dealt = RepartitionExec::try_new(Arc::new(keyed), partitioning)?;
        let answers = self.answers(Arc::new(dealt), Work::ByGroup { grouping, chosen: chosen.to_vec() })?;
        let shares: Vec<Vec<PartialFitState>> = answers.iter().map(|answer| decoded(answer)).collect::<Result<_>>()?;
        Ok(shares.into_iter().flatten().collect())
    }
}
