//! Brings an executor's error to the client as the sentence that one machine would give.
//!
//! Ballista passes on only the debugging text of an error, inside text of its own.

use std::fmt;
use std::sync::Arc;

use datafusion::common::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::TryStreamExt;

use crate::common::message::message;
use crate::exec::physical::{Plan, UnaryOperator};

const START: &str = "<outliers-error>";
const END: &str = "</outliers-error>";

/// An error whose debugging text is its sentence, between two marks.
struct Sentence(String);

impl fmt::Display for Sentence {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{START}{}{END}", self.0)
    }
}

impl fmt::Debug for Sentence {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Sentence {}

/// Returns the sentence in the text of a failed job, if it has one.
pub(super) fn sentence_in(text: &str) -> Option<&str> {
    Some(text.split_once(START)?.1.rsplit_once(END)?.0)
}

/// Returns whether the text of an error is about a connection between the machines of the cluster.
pub(super) fn is_about_connection(text: &str) -> bool {
    const SIGNS: [&str; 7] =
        ["tonic::", "Status {", "Grpc", "h2 protocol", "FetchFailed", "Shuffle fetch", "executors were lost"];
    SIGNS.iter().any(|sign| text.contains(sign))
}

/// The operator at the top of each stage, which turns its errors into sentences.
#[derive(Clone, Debug)]
pub(super) struct PlainErrors;

impl UnaryOperator for PlainErrors {
    const NAME: &'static str = "PlainErrorsExec";

    fn execute(&self, input: &Plan, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let plain = |error: DataFusionError| match message(&error) {
            // The scheduler must recognise a lost executor, to run its tasks again.
            text if is_about_connection(&text) => error,
            text => DataFusionError::External(Box::new(Sentence(text))),
        };
        let batches = input.execute(partition, context).map_err(plain)?.map_err(plain);
        Ok(Box::pin(RecordBatchStreamAdapter::new(input.schema(), batches)))
    }
}
