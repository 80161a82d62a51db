//! Serialises calls, so that each machine can build the same fit plan from them.

use std::sync::Arc;

use arrow::array::{ArrayRef, new_null_array};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::WindowFrame;
use datafusion_proto::protobuf;
use prost::Message;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::catalog::functions::{EPISODE, FUNCTIONS, Function};
use crate::catalog::tables::CALLS;
use crate::common::spill::{from_bytes, to_bytes};
use crate::engine::fit_plan::plan::FitPlan;
use crate::engine::multipass::wire::unreadable;
use crate::engine::spec::TableContext;
use crate::exec::bind::{BoundCall, Slot, fit_plan_of};
use crate::exec::signature::{CallSignature, Role};

/// The bound calls of one fit, in a form that can be sent to executors.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct SerializedCalls(Vec<SentCall>);

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct SentCall {
    shape: SentShape,
    /// An array for each argument, which has the argument's type and holds its value if it is a constant.
    values: ByteBuf,
    /// Each argument's index among the input arrays, if it has one, and whether it is a constant.
    places: Vec<(Option<usize>, bool)>,
}

/// A serialisable `CallSignature`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct SentShape {
    function: usize,
    roles: Vec<Role>,
    column: String,
    chooses_columns: bool,
    has_fixed_model: bool,
    table: TableContext,
    /// The window frame, as DataFusion serialises it.
    frame: Option<ByteBuf>,
}

fn all_functions() -> impl Iterator<Item = &'static Function> {
    FUNCTIONS.iter().chain(CALLS.iter()).chain([&*EPISODE])
}

impl SentShape {
    pub(crate) fn of(shape: &CallSignature) -> Result<Self> {
        let function = all_functions().take_while(|other| !std::ptr::eq(*other, shape.function)).count();
        let CallSignature { roles, column, chooses_columns, has_fixed_model, table, frame, .. } = shape.clone();
        let frame = frame.as_ref().map(protobuf::WindowFrame::try_from).transpose()?;
        let frame = frame.map(|frame| frame.encode_to_vec().into());
        Ok(Self { function, roles, column, chooses_columns, has_fixed_model, table, frame })
    }

    pub(crate) fn shape(self) -> Result<CallSignature> {
        let Self { function, roles, column, chooses_columns, has_fixed_model, table, frame } = self;
        let function = all_functions().nth(function).ok_or_else(|| unreadable("a function is unknown"))?;
        let frame = frame.map(|bytes| protobuf::WindowFrame::decode(&bytes[..])).transpose().map_err(unreadable)?;
        let frame = frame.map(WindowFrame::try_from).transpose().map_err(unreadable)?;
        Ok(CallSignature { function, roles, column, chooses_columns, has_fixed_model, table, frame })
    }
}

impl SerializedCalls {
    pub(crate) fn of(calls: &[BoundCall]) -> Result<Self> {
        let sent = |call: &BoundCall| {
            let value = |slot: &Slot| {
                slot.constant.as_ref().map_or(Ok(new_null_array(&slot.data_type, 1)), ScalarValue::to_array)
            };
            let index = |slot: &Slot| (slot.place, slot.constant.is_some());
            let values = to_bytes(&call.slots.iter().map(value).collect::<Result<Vec<_>>>()?)?.into();
            Ok(SentCall { shape: SentShape::of(&call.shape)?, values, places: call.slots.iter().map(index).collect() })
        };
        calls.iter().map(sent).collect::<Result<_>>().map(Self)
    }

    pub(crate) fn fit_plan(&self) -> Result<Arc<FitPlan>> {
        let slot = |(value, (index, is_constant)): (ArrayRef, (_, bool))| {
            let constant = is_constant.then(|| ScalarValue::try_from_array(&value, 0)).transpose()?;
            Ok(Slot { data_type: value.data_type().clone(), constant, place: index })
        };
        let bound = |SentCall { shape, values, places }| {
            let slots = from_bytes(values.into_vec())?.into_iter().zip(places).map(slot).collect::<Result<_>>()?;
            Ok(BoundCall { shape: shape.shape()?, slots })
        };
        fit_plan_of(&self.0.iter().cloned().map(bound).collect::<Result<Vec<_>>>()?).map(Arc::new)
    }
}
