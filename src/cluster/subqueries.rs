//! Handles scalar subqueries, such as one that gives a model. The client runs them first, and sends the plan with their
//! values.
//!
//! Ballista would plan them as joins, which copy the value for each row and accept a subquery with several rows.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Literal;
use datafusion::physical_expr::scalar_subquery::ScalarSubqueryExpr;
use datafusion_proto::physical_plan::to_proto::serialize_physical_expr_with_converter;
use datafusion_proto::physical_plan::{
    AsExecutionPlan, PhysicalExtensionCodec, PhysicalPlanDecodeContext, PhysicalPlanNodeExt,
    PhysicalProtoConverterExtension,
};
use datafusion_proto::protobuf::{PhysicalExprNode, PhysicalPlanNode};

use crate::exec::physical::Plan;

/// A shared physical expression.
pub(crate) type Expr = Arc<dyn PhysicalExpr>;

/// A plan as it is sent, with constants in place of its subqueries.
#[derive(Clone, Debug)]
pub(crate) struct WithValues(PhysicalPlanNode);

impl AsExecutionPlan for WithValues {
    fn try_from_physical_plan(plan: Plan, codec: &dyn PhysicalExtensionCodec) -> Result<Self> {
        PutValues.execution_plan_to_proto(&plan, codec).map(Self)
    }

    fn try_into_physical_plan(&self, context: &TaskContext, codec: &dyn PhysicalExtensionCodec) -> Result<Plan> {
        self.0.try_into_physical_plan(context, codec)
    }

    fn try_encode<B: bytes::BufMut>(&self, bytes: &mut B) -> Result<()> {
        self.0.try_encode(bytes)
    }

    fn try_decode(bytes: &[u8]) -> Result<Self> {
        PhysicalPlanNode::try_decode(bytes).map(Self)
    }
}

struct PutValues;

impl PhysicalProtoConverterExtension for PutValues {
    fn physical_expr_to_proto(&self, expr: &Expr, codec: &dyn PhysicalExtensionCodec) -> Result<PhysicalExprNode> {
        if expr.is::<ScalarSubqueryExpr>()
            && let ColumnarValue::Scalar(value) = expr.evaluate(&RecordBatch::new_empty(Arc::new(Schema::empty())))?
        {
            return serialize_physical_expr_with_converter(&(Arc::new(Literal::new(value)) as Expr), codec, self);
        }
        serialize_physical_expr_with_converter(expr, codec, self)
    }

    fn execution_plan_to_proto(&self, plan: &Plan, codec: &dyn PhysicalExtensionCodec) -> Result<PhysicalPlanNode> {
        PhysicalPlanNode::try_from_physical_plan_with_converter(Arc::clone(plan), codec, self)
    }

    fn proto_to_execution_plan(&self, plan: &PhysicalPlanNode, context: &PhysicalPlanDecodeContext) -> Result<Plan> {
        self.default_proto_to_execution_plan(plan, context)
    }

    fn proto_to_physical_expr(
        &self,
        expr: &PhysicalExprNode,
        schema: &Schema,
        context: &PhysicalPlanDecodeContext,
    ) -> Result<Expr> {
        self.default_proto_to_physical_expr(expr, schema, context)
    }
}
