//! Says in a sentence why a request failed.
//!
//! The library's own message has the whole response, in which S3 repeats the access key and the session token.

use std::error::Error;

use object_store::Error as StoreError;
use object_store::client::HttpError;

pub(super) const CHANGED: &str = "it changed while it was read. Run the query again";

/// Returns the cause of a failed request, without the request and the response.
pub(super) fn cause_of(error: &StoreError, is_anonymous: bool) -> String {
    let causes = || std::iter::successors(Some(error as &dyn Error), |&error| error.source());
    let (whole, root) = (error.to_string(), causes().last().map(ToString::to_string).unwrap_or_default());
    let element = |name: &str| Some(whole.split_once(&format!("<{name}>"))?.1.split_once('<')?.0);
    let code = element("Code").map(|code| format!(" ({code})")).unwrap_or_default();
    match error {
        StoreError::PermissionDenied { .. } | StoreError::Unauthenticated { .. } if is_anonymous => {
            format!("the server refused access{code}, and the environment has no credentials for it")
        }
        StoreError::PermissionDenied { .. } | StoreError::Unauthenticated { .. } => {
            format!("the server refused access{code}. Check the credentials and their permissions")
        }
        StoreError::NotFound { .. } => format!("the server has no such object or bucket{code}"),
        _ if causes().any(|cause| cause.is::<HttpError>()) => {
            format!("the server cannot be reached or stopped answering ({root})")
        }
        _ if whole.contains("incorrectly configured region") => {
            "the bucket is in another region. Set AWS_REGION".into()
        }
        _ if is_anonymous && code.contains("AccessDenied") => {
            format!("the server refused access{code}, and the environment has no credentials for it")
        }
        _ if !code.is_empty() => format!("the server refused the request{code}: {}", element("Message").unwrap_or("")),
        _ => root.split('<').next().unwrap_or_default().trim_end_matches([' ', ':']).into(),
    }
}

/// Wraps a sentence in the library's error type, for DataFusion's scans.
pub(super) fn store_error(cause: impl Into<String>) -> StoreError {
    StoreError::Generic { store: crate::exec::checked_scan::OWN_STORE, source: cause.into().into() }
}
