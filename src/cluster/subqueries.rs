//! Handles scalar subqueries, such as one that gives a model. The client runs them first, and sends the plan with their
//! values.
//!
//! Ballista would plan them as joins, which copy the value for each row and accept a subquery with several rows.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use datafusion::common::Result;
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_expr::expressions::Literal;
use datafusion::physical_expr::scalar_subquery::ScalarSubqueryExpr;
use datafusion_proto::physical_plan::to_proto::serialize_physical_expr_with_converter;
use datafusion_proto::physical_plan::{
    AsExecutionPlan, PhysicalExtensionCodec, PhysicalPlanDecodeContext, PhysicalPlanNodeExt,
    PhysicalProtoConverterExtension,
};
use datafusion_proto::protobuf::{PhysicalExprNode, PhysicalPlanNode};

use super::codec::{codec, packed_stage};
use super::errors::PlainErrors;
use super::plans::Expr;
use crate::exec::physical::{Plan, UnaryExec};

/// Serialises a plan, with constants in place of its subqueries.
pub(super) fn encoded_with_values(plan: &Plan) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    PutValues.execution_plan_to_proto(plan, codec().as_ref())?.try_encode(&mut bytes)?;
    Ok(bytes)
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
        let node = PhysicalPlanNode::try_from_physical_plan_with_converter(Arc::clone(plan), codec, self)?;
        if plan.is::<UnaryExec<PlainErrors>>() { packed_stage(&node) } else { Ok(node) }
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
