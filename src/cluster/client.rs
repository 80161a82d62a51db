//! The client of a scheduler, for the length of one query.

use std::sync::Arc;
use std::time::Duration;

use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use datafusion::execution::TaskContext;
use datafusion::prelude::SessionConfig;

use super::errors::{is_about_connection, sentence_in};
use super::scheduler_link::SchedulerLink;
use crate::common::message::message;
use crate::exec::observer::Observer;

const CHECK_FOR_EXECUTOR_EVERY: Duration = Duration::from_millis(250);
/// An executor that is just starting needs no notice.
const CHECKS_BEFORE_NOTICE: u32 = 4;

/// A Ballista scheduler, and the context of the query whose plans are sent to it.
#[derive(Clone, Debug)]
pub(crate) struct Client {
    pub scheduler: SchedulerLink,
    pub context: Arc<TaskContext>,
}

impl Client {
    pub(crate) async fn wait_for_executor(&self) -> Result<()> {
        let mut checks = 0;
        while !self.scheduler.has_executor().await? {
            checks += 1;
            if checks == CHECKS_BEFORE_NOTICE {
                let address = &self.scheduler.address;
                let notice =
                    format!("Waiting for an executor. Start one with: outliers executor --scheduler {address}");
                Observer::of(&self.context).inspect(|observer| (observer.on_notice)(&notice));
            }
            tokio::time::sleep(CHECK_FOR_EXECUTOR_EVERY).await;
        }
        Ok(())
    }

    /// Returns the session's configuration, with the cluster's key.
    pub(super) fn config(&self) -> SessionConfig {
        self.scheduler.configured(self.context.session_config().clone())
    }

    /// Says who is at fault. Ballista passes on the errors of connections only as their debugging text.
    pub(super) async fn blamed(&self, error: DataFusionError) -> DataFusionError {
        let mut cause = message(&error);
        if let Some(sentence) = sentence_in(&cause) {
            cause = sentence.into();
        } else if is_about_connection(&cause) {
            let lost = if self.scheduler.has_executor().await.is_ok() { "an executor" } else { "the scheduler" };
            cause = format!("{lost} stopped or cannot be reached. Run the query again");
        }
        exec_datafusion_err!("the cluster at {} did not finish the query: {cause}", self.scheduler.address)
    }
}
