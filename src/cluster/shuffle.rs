//! Moves the rows of each group to one task, and back to the partitions that they came from.

use std::sync::Arc;

use arrow::array::new_empty_array;
use arrow::datatypes::DataType;
use ballista_core::execution_plans::PartitionIdRepartitionExec;
use datafusion::common::Result;
use datafusion::logical_expr::{ColumnarValue, Operator, ScalarFunctionArgs, ScalarUDFImpl, Signature};
use datafusion::physical_expr::expressions::{BinaryExpr, case, is_null, lit};
use datafusion::physical_expr::{Partitioning, ScalarFunctionExpr};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::prelude::SessionConfig;

use super::counts::{ReceiveCounts, sending_counts};
use super::dictionaries::unpacked_during;
use super::errors::PlainErrors;
use super::plans::{Expr, column, extended, select, width};
use super::positions::SortByPosition;
use crate::engine::groups::comparable_key;
use crate::engine::multipass::spilled_results::BITS_OF_ROW;
use crate::exec::physical::{Plan, UnaryExec};
use crate::planner::udf::UNCOERCED;

/// Returns the rows of `input`, with all those of equal `keys` in one partition. If a column of `positions` is given, each
/// partition is sorted by it.
pub(super) fn by_key(
    input: Plan,
    keys: impl Iterator<Item = Expr>,
    positions: Option<usize>,
    config: &SessionConfig,
) -> Result<Plan> {
    let (schema, own) = (input.schema(), 0..width(&input));
    let comparable = |key| {
        let call = ScalarFunctionExpr::try_new(Arc::new(GroupKey.into()), vec![key], &schema, config.options().clone());
        Ok(Arc::new(call?) as Expr)
    };
    // The keys become columns, since Ballista decodes a shuffle's keys without this crate's codec.
    let keyed = extended(input, keys.map(comparable).collect::<Result<Vec<_>>>()?)?;
    let keys = own.end..width(&keyed);
    let repartition = |keyed: Plan| {
        let keys = keys.map(|index| column(&keyed, index)).collect();
        Ok(Arc::new(RepartitionExec::try_new(keyed, Partitioning::Hash(keys, config.target_partitions()))?) as Plan)
    };
    select(shuffled(keyed, positions, repartition)?, own, [])
}

/// Returns the rows of `input` in the partitions and the order that the column at `positions` names.
pub(super) fn to_positions(input: Plan, positions: usize, partitions: usize) -> Result<Plan> {
    shuffled(input, Some(positions), |input| {
        let (position, last) = (column(&input, positions), width(&input));
        let partition = Arc::new(BinaryExpr::new(Arc::clone(&position), Operator::BitwiseShiftRight, lit(BITS_OF_ROW)));
        // A row of counts has no position, and may go to any partition.
        let partition = case(None, vec![(is_null(position)?, lit(0_u64))], Some(partition))?;
        // This operator leaves out the column of partitions.
        Ok(Arc::new(PartitionIdRepartitionExec::try_new(extended(input, [partition])?, last, partitions)?))
    })
}

/// Ends a stage with the operator that `repartition` adds, which must keep the columns, and begins the next.
fn shuffled(input: Plan, positions: Option<usize>, repartition: impl FnOnce(Plan) -> Result<Plan>) -> Result<Plan> {
    unpacked_during(input, |input| {
        let (input, counts) = sending_counts(input)?;
        let mut rows = repartition(UnaryExec::plan(PlainErrors, input))?;
        if !counts.is_empty() {
            rows = UnaryExec::plan(ReceiveCounts(counts), rows);
        }
        if let Some(positions) = positions {
            rows = UnaryExec::plan(SortByPosition(positions), rows);
        }
        Ok(rows)
    })
}

/// A function that normalises a group key before hash partitioning. Equal keys with different bits, such as 0 and -0,
/// must go to the same task.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct GroupKey;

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
