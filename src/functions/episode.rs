//! Numbers the runs of flagged rows, so that `GROUP BY` can gather each.

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray, Int64Array};
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::Result;
use datafusion::logical_expr::function::{PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion::logical_expr::{Documentation, PartitionEvaluator, Signature, Volatility, WindowUDFImpl};

use crate::model::column::cast;
use crate::plan::udf::DOC_SECTION;

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Episode(Signature);

impl Default for Episode {
    fn default() -> Self {
        Self(Signature::exact(vec![DataType::Boolean], Volatility::Immutable))
    }
}

impl WindowUDFImpl for Episode {
    fn name(&self) -> &str {
        "episode"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn field(&self, arguments: WindowUDFFieldArgs) -> Result<FieldRef> {
        Ok(Arc::new(Field::new(arguments.name(), DataType::Int64, true)))
    }

    fn partition_evaluator(&self, _: PartitionEvaluatorArgs) -> Result<Box<dyn PartitionEvaluator>> {
        Ok(Box::new(Self::default()))
    }

    fn documentation(&self) -> Option<&Documentation> {
        static DOCUMENTATION: LazyLock<Documentation> = LazyLock::new(|| {
            let about = "Numbers each run of consecutive true rows in a partition, from 1 up. NULL for the other rows.";
            let syntax = "episode(flag) OVER (PARTITION BY ... ORDER BY ...)";
            Documentation::builder(DOC_SECTION, about, syntax).with_argument("flag", "A condition").build()
        });
        Some(&DOCUMENTATION)
    }
}

impl PartitionEvaluator for Episode {
    fn evaluate_all(&mut self, arguments: &[ArrayRef], _: usize) -> Result<ArrayRef> {
        let (flags, mut episodes, mut was_flagged) = (cast(&arguments[0], &DataType::Boolean)?, 0, false);
        let numbers = flags.as_boolean().iter().map(|flag| {
            let is_flagged = flag == Some(true);
            episodes += i64::from(is_flagged & !std::mem::replace(&mut was_flagged, is_flagged));
            is_flagged.then_some(episodes)
        });
        Ok(Arc::new(numbers.collect::<Int64Array>()))
    }
}
