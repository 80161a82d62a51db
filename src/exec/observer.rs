//! Tells a session what its user should know while a query is still running.

use std::sync::{Arc, Once};
use std::time::Duration;

use datafusion::execution::TaskContext;
use datafusion_outliers_kernels::cancel::CancellationToken;

/// A search's speed is judged once it has run for this long.
const TRIAL: Duration = Duration::from_secs(2);

/// An extension of a session's configuration, whose callbacks operators call.
pub(crate) struct Observer {
    pub on_notice: Box<dyn Fn(&str) + Send + Sync>,
    /// Receives the fraction of a neighbour search that is done.
    pub on_search: Box<dyn Fn(f64) + Send + Sync>,
}

impl Observer {
    pub(crate) fn of(context: &TaskContext) -> Option<Arc<Self>> {
        context.session_config().get_extension()
    }

    /// Returns a token for a fit, which reports long neighbour searches.
    pub(crate) fn token_for(context: &TaskContext) -> CancellationToken {
        let (Some(observer), told) = (Self::of(context), Once::new()) else { return CancellationToken::default() };
        CancellationToken::with_listener(Arc::new(move |fraction, elapsed| {
            if elapsed > TRIAL {
                (observer.on_search)(fraction);
                slow_search_notice(fraction, elapsed).inspect(|notice| told.call_once(|| (observer.on_notice)(notice)));
            }
        }))
    }
}

fn slow_search_notice(fraction: f64, elapsed: Duration) -> Option<String> {
    let minutes = elapsed.as_secs_f64() / fraction / 60.0;
    (minutes >= 1.5).then(|| {
        format!(
            "The search for neighbours will take about {minutes:.0} minutes. Method 'ensemble' or 'iforest', or a \
             model fitted on a sample, is much faster."
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_search_of_minutes_has_a_notice() {
        assert_eq!(slow_search_notice(0.1, Duration::from_secs(3)), None);
        assert!(slow_search_notice(0.01, Duration::from_secs(3)).unwrap().contains("about 5 minutes"));
    }
}
