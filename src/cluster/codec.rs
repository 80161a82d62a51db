//! Serialises this crate's operators and functions, and leaves the others to Ballista's codec.

use std::sync::Arc;

use ballista_core::serde::BallistaPhysicalExtensionCodec;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::functions_nested::all_default_nested_functions;
use datafusion::logical_expr::{AggregateUDF, ScalarUDF, ScalarUDFImpl};
use datafusion_proto::physical_plan::{AsExecutionPlan, PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use datafusion_proto::protobuf::physical_plan_node::PhysicalPlanType;
use datafusion_proto::protobuf::{PhysicalExtensionNode, PhysicalPlanNode};
use prost::Message;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::apply::{Applier, Learned};
use super::counts::{ReceiveCounts, SendCounts};
use super::dictionaries::Convert;
use super::errors::PlainErrors;
use super::keyed_fit::{KeyedFit, KeyedTask};
use super::pass::PassTask;
use super::positions::{PositionExec, SortByPosition};
use super::serialized_calls::SentShape;
use super::shuffle::GroupKey;
use crate::engine::multipass::wire::{decoded, encoded, unreadable};
use crate::exec::physical::{Plan, UnaryExec};
use crate::functions::Log1p;
use crate::planner::any_value::AnyValue;
use crate::planner::model_functions::CombineModels;
use crate::planner::model_udf::ModelUdf;
use crate::session::Checked;

/// The first byte of this crate's messages. No Protocol Buffers message, such as Ballista's, starts with a zero.
const OURS: u8 = 0;
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Returns a codec that handles Ballista's own nodes and everything that the outlier functions add to a plan.
pub fn codec() -> Arc<dyn PhysicalExtensionCodec> {
    Arc::new(Codec::default())
}

/// Wraps a stage as bytes. Protocol Buffers decodes only 100 levels of messages, which each stage then has to itself.
pub(super) fn packed_stage(stage: &PhysicalPlanNode) -> Result<PhysicalPlanNode> {
    let mut packed = PhysicalExtensionNode::default();
    Sent::Stage(stage.encode_to_vec().into()).write(&mut packed.node)?;
    Ok(PhysicalPlanNode { physical_plan_type: Some(PhysicalPlanType::Extension(packed)) })
}

#[derive(Debug, Default)]
struct Codec(BallistaPhysicalExtensionCodec);

#[derive(Serialize, Deserialize)]
enum Sent {
    Pass(PassTask),
    Applier(Learned),
    ModelUdf { shape: SentShape, is_counting: bool },
    Checked(Checked),
    SendCounts,
    ReceiveCounts { calls: usize },
    Stage(ByteBuf),
    PlainErrors,
    Convert(ByteBuf),
    Position,
    SortByPosition { column: usize },
    KeyedFit(KeyedTask),
}

impl Sent {
    /// Returns `None` for an operator that is not this crate's.
    fn of(node: &Plan) -> Option<Self> {
        if let Some(pass) = node.downcast_ref::<UnaryExec<PassTask>>() {
            Some(Self::Pass(pass.operator.clone()))
        } else if let Some(receiver) = node.downcast_ref::<UnaryExec<ReceiveCounts>>() {
            Some(Self::ReceiveCounts { calls: receiver.operator.0.len() })
        } else if let Some(sort) = node.downcast_ref::<UnaryExec<SortByPosition>>() {
            Some(Self::SortByPosition { column: sort.operator.0 })
        } else if let Some(fit) = node.downcast_ref::<UnaryExec<KeyedFit>>() {
            Some(Self::KeyedFit(fit.operator.task.clone()))
        } else if let Some(convert) = node.downcast_ref::<UnaryExec<Convert>>() {
            Some(Self::Convert(convert.operator.serialized.clone()))
        } else if node.is::<UnaryExec<PlainErrors>>() {
            Some(Self::PlainErrors)
        } else if node.is::<PositionExec>() {
            Some(Self::Position)
        } else {
            node.is::<UnaryExec<SendCounts>>().then_some(Self::SendCounts)
        }
    }

    fn write(self, bytes: &mut Vec<u8>) -> Result<()> {
        bytes.extend(encoded(&(OURS, VERSION, self))?);
        Ok(())
    }

    fn read(bytes: &[u8]) -> Result<Option<Self>> {
        let Some((&OURS, rest)) = bytes.split_first() else { return Ok(None) };
        match postcard::take_from_bytes::<&str>(rest).map_err(unreadable)? {
            (VERSION, sent) => decoded(sent).map(Some),
            (other, _) => Err(unreadable(format!("it is from version {other}, and this is {VERSION}"))),
        }
    }
}

impl PhysicalExtensionCodec for Codec {
    fn try_encode(&self, node: Plan, bytes: &mut Vec<u8>, with: &dyn PhysicalProtoConverterExtension) -> Result<()> {
        match Sent::of(&node) {
            Some(sent) => sent.write(bytes),
            None => self.0.try_encode(node, bytes, with),
        }
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Plan],
        context: &TaskContext,
        with: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Plan> {
        match (Sent::read(bytes)?, inputs) {
            (Some(Sent::Pass(task)), [input]) => Ok(UnaryExec::plan(task, Arc::clone(input))),
            (Some(Sent::SendCounts), [input]) => Ok(UnaryExec::plan(SendCounts, Arc::clone(input))),
            (Some(Sent::ReceiveCounts { calls }), [input]) => {
                Ok(UnaryExec::plan(ReceiveCounts((0..calls).map(|_| Arc::default()).collect()), Arc::clone(input)))
            }
            (Some(Sent::Stage(stage)), []) => {
                PhysicalPlanNode::try_decode(&stage)?.try_into_physical_plan(context, self)
            }
            (Some(Sent::PlainErrors), [input]) => Ok(UnaryExec::plan(PlainErrors, Arc::clone(input))),
            (Some(Sent::Convert(types)), [input]) => Convert::plan(types, Arc::clone(input)),
            (Some(Sent::Position), [rows, starts]) => PositionExec::plan(Arc::clone(rows), Arc::clone(starts)),
            (Some(Sent::SortByPosition { column }), [input]) => {
                Ok(UnaryExec::plan(SortByPosition(column), Arc::clone(input)))
            }
            (Some(Sent::KeyedFit(task)), [input]) => {
                let fit_plan = task.learned.serialized_calls.fit_plan()?;
                Ok(UnaryExec::plan(KeyedFit::new(task, fit_plan, input)?, Arc::clone(input)))
            }
            _ => self.0.try_decode(bytes, inputs, context, with),
        }
    }

    fn try_encode_udf(&self, udf: &ScalarUDF, bytes: &mut Vec<u8>) -> Result<()> {
        match (udf.inner().downcast_ref::<Applier>(), udf.inner().downcast_ref::<ModelUdf>()) {
            (Some(transform), _) => Sent::Applier(transform.learned.clone()).write(bytes),
            (_, Some(scorer)) => {
                Sent::ModelUdf { shape: SentShape::of(&scorer.shape)?, is_counting: scorer.counts.is_some() }
                    .write(bytes)
            }
            _ => udf.inner().downcast_ref().map_or(Ok(()), |own: &Checked| Sent::Checked(own.clone()).write(bytes)),
        }
    }

    fn try_decode_udf(&self, name: &str, bytes: &[u8]) -> Result<Arc<ScalarUDF>> {
        Ok(Arc::new(match Sent::read(bytes)? {
            Some(Sent::Applier(learned)) => Applier::new(learned)?.into(),
            Some(Sent::ModelUdf { shape, is_counting: false }) => ModelUdf::new(shape.shape()?).into(),
            Some(Sent::ModelUdf { shape, .. }) => ModelUdf::new(shape.shape()?).counting().into(),
            Some(Sent::Checked(function)) => function.into(),
            _ if name == GroupKey.name() => GroupKey.into(),
            _ if name == CombineModels::default().name() => CombineModels::default().into(),
            _ if name == Log1p::default().name() => Log1p::default().into(),
            // Executors do not register DataFusion's array functions, so they are looked up here.
            _ => {
                let of_lists = all_default_nested_functions().into_iter().find(|function| function.name() == name);
                return of_lists.map_or_else(|| self.0.try_decode_udf(name, bytes), Ok);
            }
        }))
    }

    fn try_decode_udaf(&self, name: &str, bytes: &[u8]) -> Result<Arc<AggregateUDF>> {
        let pick = AggregateUDF::from(AnyValue);
        if name == pick.name() { Ok(Arc::new(pick)) } else { self.0.try_decode_udaf(name, bytes) }
    }
}
