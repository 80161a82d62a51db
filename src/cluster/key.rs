//! The secret that all members of a cluster share.

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use datafusion::common::{Result, exec_datafusion_err, exec_err};
use tonic::transport::{Certificate, ClientTlsConfig, Identity, ServerTlsConfig};

/// The name in the certificate. Members know each other by the key alone, whatever their addresses are.
const NAME: &str = "outliers-cluster";

/// A self-signed certificate and its private key. Both ends of every connection present it, and trust no other.
#[derive(Clone)]
pub struct ClusterKey {
    pem: String,
}

impl ClusterKey {
    /// Returns `outliers/cluster.pem` in the user's configuration folder, which is `$XDG_CONFIG_HOME` or `~/.config`.
    pub fn default_path() -> Result<PathBuf> {
        let given = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
        let folder = given.or_else(|| Some(std::env::home_dir()?.join(".config")));
        let folder = folder.ok_or_else(|| exec_datafusion_err!("there is no home folder for the cluster's key"))?;
        Ok(folder.join("outliers").join("cluster.pem"))
    }

    /// Reads a key. Fails if other users could read its file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let pem = fs::read_to_string(path).map_err(|error| {
            exec_datafusion_err!(
                "cannot read the cluster's key {}: {error}. The scheduler makes it on its first start. Copy it from there",
                path.display()
            )
        })?;
        #[cfg(unix)]
        if std::os::unix::fs::MetadataExt::mode(&path.metadata()?) & 0o077 != 0 {
            return exec_err!("other users can read the cluster's key. Run chmod 600 {}", path.display());
        }
        let key = Self { pem };
        match tonic::transport::Server::builder().tls_config(key.for_server()) {
            Ok(_) => Ok(key),
            Err(_) => exec_err!("{} is not a cluster's key. Copy the file that the scheduler made", path.display()),
        }
    }

    /// Reads a key, after making one if there is no such file.
    pub fn open_or_create(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        if !path.exists() {
            create(path).map_err(|error| exec_datafusion_err!("cannot make the key {}: {error}", path.display()))?;
        }
        Self::open(path)
    }

    pub(super) fn for_server(&self) -> ServerTlsConfig {
        ServerTlsConfig::new().identity(self.identity()).client_ca_root(Certificate::from_pem(&self.pem))
    }

    pub(super) fn for_client(&self) -> ClientTlsConfig {
        ClientTlsConfig::new()
            .identity(self.identity())
            .ca_certificate(Certificate::from_pem(&self.pem))
            .domain_name(NAME)
    }

    fn identity(&self) -> Identity {
        Identity::from_pem(&self.pem, &self.pem)
    }
}

impl std::fmt::Debug for ClusterKey {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("ClusterKey").finish_non_exhaustive()
    }
}

fn create(path: &Path) -> std::io::Result<()> {
    let made = rcgen::generate_simple_self_signed([NAME.into()]).map_err(std::io::Error::other)?;
    let (path, mut folders) = (std::path::absolute(path)?, fs::DirBuilder::new());
    let folder = path.parent().ok_or(ErrorKind::InvalidFilename)?;
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
    folders.recursive(true).create(folder)?;
    // A temporary file is its owner's alone. If two schedulers start together, both take the key that was first.
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    write!(file, "{}{}", made.cert.pem(), made.signing_key.serialize_pem())?;
    match file.persist_noclobber(&path) {
        Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => Err(failure.error),
        _ => Ok(()),
    }
}
