//! Checks the metadata of columns that combine the rows of several inputs, since the inputs' metadata may disagree.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::metadata::FieldMetadata;
use datafusion::common::tree_node::{Transformed, TransformedResult};
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::{
    ColumnarValue, Expr, LogicalPlan, LogicalPlanBuilder, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    WriteOp,
};

use crate::io::metadata::differ_in_meaning;
use crate::planner::udf::UNCOERCED;

/// Refuses a union or an insert whose values would take on another column's meaning, such as its coordinate system.
/// Also makes the two halves of a recursive query agree, since DataFusion fails if their metadata differs.
pub(crate) fn reconcile_metadata(plan: LogicalPlan) -> Result<LogicalPlan> {
    let reconcile = |node: LogicalPlan| {
        let schemas = match &node {
            LogicalPlan::Union(union) => union.inputs.iter().map(|input| Arc::clone(input.schema().inner())).collect(),
            LogicalPlan::Dml(change) if matches!(change.op, WriteOp::Insert(_)) => {
                vec![change.target.schema(), Arc::clone(change.input.schema().inner())]
            }
            LogicalPlan::RecursiveQuery(_) => return align_recursive_term(node),
            _ => return Ok(Transformed::no(node)),
        };
        for (index, schema) in schemas.iter().enumerate() {
            let mut pairs = schemas[..index].iter().flat_map(|earlier| earlier.fields().iter().zip(schema.fields()));
            if let Some((field, _)) = pairs.find(|(earlier, later)| differ_in_meaning(earlier, later)) {
                return plan_err!(
                    "the column {} would mix values of different units or coordinate systems. Convert or cast one",
                    field.name()
                );
            }
        }
        Ok(Transformed::no(node))
    };
    plan.transform_up_with_subqueries(reconcile).data()
}

fn align_recursive_term(query: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let [first, recursive] = [0, 1].map(|index| query.inputs()[index].clone());
    let pairs = || recursive.schema().iter().zip(query.schema().fields());
    if pairs().all(|((_, own), wanted)| own.metadata() == wanted.metadata()) {
        return Ok(Transformed::no(query));
    }
    let columns = pairs().map(|(own, wanted)| {
        let bare = ScalarUDF::from(WithoutMetadata).call(vec![Expr::from(own)]);
        bare.alias_with_metadata(wanted.name(), Some(FieldMetadata::from(wanted.metadata())))
    });
    let recursive = LogicalPlanBuilder::from(recursive.clone()).project(columns.collect::<Vec<_>>())?.build()?;
    query.with_new_exprs(Vec::new(), vec![first, recursive]).map(Transformed::yes)
}

/// A function that returns its argument without metadata. An alias can add metadata to a column, but only a function
/// can remove it.
#[derive(Debug, PartialEq, Eq, Hash)]
struct WithoutMetadata;

impl ScalarUDFImpl for WithoutMetadata {
    fn name(&self) -> &str {
        "without_metadata"
    }

    fn signature(&self) -> &Signature {
        &UNCOERCED
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(types[0].clone())
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        Ok(call.args.swap_remove(0))
    }
}
