//! One pass of a fit, as a job of the cluster.

use std::fmt;
use std::sync::{Arc, LazyLock};

use arrow::array::{AsArray, LargeBinaryArray, RecordBatch, new_empty_array};
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDFImpl, Signature};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{EquivalenceProperties, Partitioning, PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use tokio::runtime::Handle;

use super::client::Client;
use super::recipe::Recipe;
use crate::model::afar::{Local, Passes, Room, Share, decoded, encoded};
use crate::model::groups::comparable_key;
use crate::model::job::Job;
use crate::model::spool::Spool;
use crate::plan::fit::{awaited, reservation_in, room_in};
use crate::plan::physical::Plan;
use crate::plan::rescan::project;
use crate::plan::threads::{on_pool, thread_pool};
use crate::plan::udf::UNCOERCED;
use crate::stats::stop::{Stop, StopOnDrop};

/// The client's side. The columns of `input` are the job's arrays.
pub struct Remote {
    pub job: Arc<Job>,
    pub recipe: Recipe,
    pub input: Plan,
    pub rows: Option<u64>,
    pub client: Client,
    pub runtime: Handle,
    pub stop: Stop,
}

/// What each partition is asked.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Errand(Recipe, Work);

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Work {
    Fold(ByteBuf),
    ByGroup { grouping: usize, chosen: Vec<Vec<usize>> },
}

impl Remote {
    fn answers(&self, input: Plan, work: Work) -> Result<Vec<Vec<u8>>> {
        self.stop.check()?;
        let plan = Arc::new(PassExec::new(input, Errand(self.recipe.clone(), work)));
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

    fn by_group(&self, grouping: usize, chosen: &[Vec<usize>]) -> Result<Vec<Share>> {
        let (schema, config) = (self.input.schema(), self.client.context.session_config());
        let column = |name: &str, place| Arc::new(Column::new(name, place)) as Arc<dyn PhysicalExpr>;
        let mut exprs: Vec<_> =
            schema.fields().iter().zip(0..).map(|(field, place)| column(field.name(), place)).collect();
        for place in self.job.key_places(grouping) {
            let (key, options) = (vec![Arc::clone(&exprs[place])], Arc::clone(config.options()));
            exprs.push(Arc::new(ScalarFunctionExpr::try_new(Arc::new(GroupKey.into()), key, &schema, options)?));
        }
        // As columns, since Ballista reads a shuffle's keys without our codec.
        let keyed = project(exprs, Arc::clone(&self.input))?;
        let keys = (schema.fields().len()..keyed.expr().len()).map(|place| column(&keyed.expr()[place].alias, place));
        let partitioning = Partitioning::Hash(keys.collect(), config.target_partitions());
        let dealt = RepartitionExec::try_new(Arc::new(keyed), partitioning)?;
        let answers = self.answers(Arc::new(dealt), Work::ByGroup { grouping, chosen: chosen.to_vec() })?;
        let shares: Vec<Vec<Share>> = answers.iter().map(|answer| decoded(answer)).collect::<Result<_>>()?;
        Ok(shares.into_iter().flatten().collect())
    }
}

/// Equal keys with other bits, such as 0 and -0, must go to the same task.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct GroupKey;

impl ScalarUDFImpl for GroupKey {
    fn name(&self) -> &str {
        "outlier_group_key"
    }

    fn signature(&self) -> &Signature {
        &UNCOERCED
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(comparable_key(&new_empty_array(&types[0]))?.data_type().clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        comparable_key(&call.args[0].to_array(call.number_rows)?).map(ColumnarValue::Array)
    }
}

/// The executors' side. Each partition gives its answer as bytes.
#[derive(Debug)]
pub struct PassExec {
    input: Plan,
    pub errand: Errand,
    properties: Arc<PlanProperties>,
}

static ANSWERS: LazyLock<Arc<Schema>> =
    LazyLock::new(|| Arc::new(Schema::new(vec![Field::new("answer", DataType::LargeBinary, false)])));

impl PassExec {
    pub fn new(input: Plan, errand: Errand) -> Self {
        let partitions = Partitioning::UnknownPartitioning(input.output_partitioning().partition_count());
        let columns = EquivalenceProperties::new(Arc::clone(&ANSWERS));
        let properties = Arc::new(PlanProperties::new(columns, partitions, EmissionType::Final, Boundedness::Bounded));
        Self { input, errand, properties }
    }
}

async fn answer(input: Plan, partition: usize, errand: Errand, context: Arc<TaskContext>) -> Result<RecordBatch> {
    let (guard, runtime) = (StopOnDrop(Stop::default()), Handle::current());
    let stop = guard.stop();
    // A task has one of its executor's cores.
    let answers = on_pool(Arc::new(thread_pool(1)?), move || {
        let Errand(recipe, work) = errand;
        let read = || {
            let _entered = runtime.enter();
            Ok(vec![awaited(input.execute(partition, Arc::clone(&context))?, runtime.clone())])
        };
        let (job, spool, reservation) = (recipe.job()?, Spool::new(&context.runtime_env()), reservation_in(&context));
        let room = Room { bytes: room_in(context.memory_pool().as_ref()) / 2, reservation: &reservation, stop: &stop };
        let local = Local { job: &job, read: &read, rows: None, spool: &spool, room: &room };
        match work {
            Work::Fold(pass) => local.fold(&pass),
            Work::ByGroup { grouping, chosen } => Ok(vec![encoded(&local.by_group(grouping, &chosen)?)?]),
        }
    });
    Ok(RecordBatch::try_new(Arc::clone(&ANSWERS), vec![Arc::new(LargeBinaryArray::from_iter_values(answers.await?))])?)
}

impl DisplayAs for PassExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for PassExec {
    fn name(&self) -> &str {
        "OutlierPassExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self::new(Arc::clone(&children[0]), self.errand.clone())))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let answer = answer(Arc::clone(&self.input), partition, self.errand.clone(), context);
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), futures::stream::once(answer))))
    }
}
