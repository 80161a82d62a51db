//! The URL of an object, or of a prefix or pattern of objects.

use std::path::{Path, PathBuf};

use datafusion::common::{Result, plan_datafusion_err, plan_err};
use object_store::path::Path as Key;

/// The kind of server that a URL's scheme stands for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Service {
    S3,
    Google,
    Azure,
    Web,
}

impl Service {
    pub(crate) fn of_scheme(scheme: &str) -> Result<Self> {
        Ok(match scheme {
            "s3" | "s3a" => Self::S3,
            "gs" => Self::Google,
            "az" => Self::Azure,
            "http" | "https" => Self::Web,
            _ => return plan_err!("{scheme}:// is not supported. Give a path, or s3://, gs://, az:// or https://"),
        })
    }
}

/// A URL, split into its bucket or host and the key that follows.
#[derive(Clone, Debug)]
pub(crate) struct ObjectUrl {
    pub service: Service,
    pub scheme: String,
    pub host: String,
    pub key: Key,
}

impl ObjectUrl {
    /// Returns `None` for a local path. An error never repeats the URL, which may hold a password.
    pub(crate) fn parse(path: &Path) -> Result<Option<Self>> {
        let Some((scheme, rest)) = path.to_str().and_then(split_scheme) else { return Ok(None) };
        let (service, (host, key)) = (Service::of_scheme(scheme)?, rest.split_once('/').unwrap_or((rest, "")));
        if has_credentials(scheme, rest) {
            return plan_err!(
                "a URL cannot have a user, a password or a query, which would show in plans and messages. Give \
                 credentials in environment variables"
            );
        }
        if host.is_empty() {
            return plan_err!("the URL names no bucket or host after {scheme}://");
        }
        // As in the cloud providers' own tools, a key is spelled as it is. Only web addresses have escapes.
        let key = if service == Service::Web { Key::from_url_path(key) } else { Key::parse(key) };
        let key = key.map_err(|_| plan_datafusion_err!("the URL's path has an empty part, a . or a .."))?;
        Ok(Some(Self { service, scheme: scheme.into(), host: host.into(), key }))
    }

    /// Returns the URL of a key in the same bucket, as messages show it.
    pub(crate) fn name_of(&self, key: &Key) -> PathBuf {
        format!("{}://{}/{key}", self.scheme, self.host).into()
    }
}

fn split_scheme(text: &str) -> Option<(&str, &str)> {
    let is_scheme = |scheme: &str| scheme.len() > 1 && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric());
    text.split_once("://").filter(|(scheme, _)| is_scheme(scheme))
}

/// A secret key can itself have a slash, so a colon before the first slash counts too.
fn has_credentials(scheme: &str, rest: &str) -> bool {
    let host = rest.split('/').next().unwrap_or(rest);
    let has_password =
        host.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_err() && rest.contains('@'));
    // Outside the web, a question mark can also be part of a pattern.
    let has_query = rest.split_once('?').is_some_and(|(_, query)| {
        scheme.starts_with("http")
            || query.contains('&')
            || query.split('/').next().is_some_and(|first| first.contains('='))
    });
    host.contains('@') || has_password || has_query
}

/// Returns whether some text, such as a statement, has a URL with credentials in it.
#[cfg(feature = "cli")]
pub(crate) fn mentions_credentials(text: &str) -> bool {
    let mut words = text.split(|letter: char| letter.is_whitespace() || "'\"".contains(letter));
    words.any(|word| word.split_once("://").is_some_and(|(_, rest)| has_credentials("http", rest)))
}
