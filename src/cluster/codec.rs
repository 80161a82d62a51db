//! Serialises this crate's operators and functions, and leaves the others to Ballista's codec.

use std::sync::Arc;

use ballista_core::serde::BallistaPhysicalExtensionCodec;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::functions_nested::all_default_nested_functions;
use datafusion::logical_expr::{AggregateUDF, ScalarUDF, ScalarUDFImpl};
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use serde::{Deserialize, Serialize};

use super::apply::{Applier, Learned};
use super::counts::SendCounts;
use super::pass::{GroupKey, PassExec, PassTask};
use super::serialized_calls::SentShape;
use crate::engine::multipass::wire::{decoded, encoded, unreadable};
use crate::exec::physical::{Plan, UnaryExec};
use crate::functions::Log1p;
use crate::planner::any_value::AnyValue;
use crate::planner::model_functions::CombineModels;
use crate::planner::model_udf::ModelUdf;

/// The first byte of this crate's messages. No Protocol Buffers message, such as Ballista's, starts with a zero.
const OURS: u8 = 0;
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Returns a codec that handles Ballista's own nodes and everything that the outlier functions add to a plan.
pub fn codec() -> Arc<dyn PhysicalExtensionCodec> {
    Arc::new(Codec::default())
}

#[derive(Debug, Default)]
struct Codec(BallistaPhysicalExtensionCodec);

#[derive(Serialize, Deserialize)]
enum Sent {
    Pass(PassTask),
    Applier(Learned),
    ModelUdf { shape: SentShape, is_counting: bool },
    SendCounts,
}

impl Sent {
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
        match node.downcast_ref::<PassExec>() {
            Some(pass) => Sent::Pass(pass.task.clone()).write(bytes),
            None if node.is::<UnaryExec<SendCounts>>() => Sent::SendCounts.write(bytes),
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
            (Some(Sent::Pass(task)), [input]) => Ok(Arc::new(PassExec::new(Arc::clone(input), task))),
            (Some(Sent::SendCounts), [input]) => Ok(UnaryExec::plan(SendCounts, Arc::clone(input))),
            _ => self.0.try_decode(bytes, inputs, context, with),
        }
    }

    fn try_encode_udf(&self, udf: &ScalarUDF, bytes: &mut Vec<u8>) -> Result<()> {
        match (udf.inner().downcast_ref::<Applier>(), udf.inner().downcast_ref::<ModelUdf>()) {
            (Some(transform), _) => Sent::Applier(transform.learned.clone()).write(bytes),
            (_, Some(scorer)) => {
                Sent::ModelUdf { shape: SentShape::of(&scorer.shape), is_counting: scorer.counts.is_some() }
                    .write(bytes)
            }
            _ => Ok(()),
        }
    }

    fn try_decode_udf(&self, name: &str, bytes: &[u8]) -> Result<Arc<ScalarUDF>> {
        Ok(Arc::new(match Sent::read(bytes)? {
            Some(Sent::Applier(learned)) => Applier::new(learned)?.into(),
            Some(Sent::ModelUdf { shape, is_counting: false }) => ModelUdf::new(shape.shape()?).into(),
            Some(Sent::ModelUdf { shape, .. }) => ModelUdf::new(shape.shape()?).counting().into(),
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
