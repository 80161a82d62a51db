//! The boilerplate of DataFusion's physical operators and rules, written once.

use std::fmt;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::WindowUDFImpl;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::window::{StandardWindowExpr, WindowExpr};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::windows::WindowUDFExpr;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};

/// A shared physical plan.
pub(crate) type Plan = Arc<dyn ExecutionPlan>;

/// The behaviour of an operator with one input and no expressions. [`UnaryExec`] adds the rest.
pub(crate) trait UnaryOperator: Clone + fmt::Debug + Send + Sync + 'static {
    const NAME: &'static str;

    /// By default the operator has the columns, partitions and order of its input.
    fn properties(&self, input: &Plan) -> Arc<PlanProperties> {
        Arc::clone(input.properties())
    }

    fn execute(&self, input: &Plan, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream>;
}

/// The `ExecutionPlan` that runs a [`UnaryOperator`].
#[derive(Debug)]
pub(crate) struct UnaryExec<O> {
    pub operator: O,
    input: Plan,
    properties: Arc<PlanProperties>,
}

impl<O: UnaryOperator> UnaryExec<O> {
    pub(crate) fn plan(operator: O, input: Plan) -> Plan {
        Arc::new(Self { properties: operator.properties(&input), operator, input })
    }
}

impl<O: UnaryOperator> DisplayAs for UnaryExec<O> {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if matches!(format, DisplayFormatType::TreeRender) { "" } else { O::NAME })
    }
}

impl<O: UnaryOperator> ExecutionPlan for UnaryExec<O> {
    fn name(&self) -> &str {
        O::NAME
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    /// Declines round-robin repartitioning, which would lose the order of batches.
    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        Ok(Self::plan(self.operator.clone(), Arc::clone(&children[0])))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        self.operator.execute(&self.input, partition, context)
    }
}

struct PhysicalRule<F>(&'static str, F);

impl<F> fmt::Debug for PhysicalRule<F> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.0)
    }
}

impl<F: Fn(Plan, &ConfigOptions) -> Result<Plan> + 'static> PhysicalOptimizerRule for PhysicalRule<F> {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        self.1(plan, config)
    }

    fn name(&self) -> &str {
        self.0
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Makes a physical optimizer rule of a function.
pub(crate) fn physical_rule(
    name: &'static str,
    rewrite: impl Fn(Plan, &ConfigOptions) -> Result<Plan> + Send + Sync + 'static,
) -> Arc<dyn PhysicalOptimizerRule + Send + Sync> {
    Arc::new(PhysicalRule(name, rewrite))
}

/// Returns the window function of `expr`, if it is an `F`.
pub(crate) fn window_udf<F: WindowUDFImpl>(expr: &Arc<dyn WindowExpr>) -> Option<&F> {
    let function = expr.as_any().downcast_ref::<StandardWindowExpr>()?.get_standard_func_expr();
    function.as_any().downcast_ref::<WindowUDFExpr>()?.fun().inner().downcast_ref()
}
