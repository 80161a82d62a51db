//! A MinIO server on loopback, behind a proxy that counts its traffic and can interrupt it.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use tempfile::TempDir;

use crate::binary::{Server, command, folder_with, wait_until};

pub(crate) const KEY: &str = "key-of-this-test";
pub(crate) const SECRET: &str = "secret-of-this-test";

type Interruption = (u64, Box<dyn FnOnce() + Send>);

/// A server with the empty bucket `data`.
pub(crate) struct Minio {
    process: Mutex<Option<Server>>,
    folder: TempDir,
    port: u16,
    /// The proxy's URL.
    pub endpoint: String,
    traffic: Arc<Traffic>,
}

#[derive(Default)]
struct Traffic {
    bytes: AtomicU64,
    interruption: Mutex<Option<Interruption>>,
}

impl Traffic {
    fn forward(&self, mut from: TcpStream, mut to: TcpStream) {
        let mut buffer = [0; 1 << 14];
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            let bytes = self.bytes.fetch_add(count as u64, Ordering::Relaxed);
            // The lock holds up all other connections until the interruption is over.
            let mut interruption = self.interruption.lock().unwrap();
            interruption.take_if(|(after, _)| bytes >= *after).into_iter().for_each(|(_, interrupt)| interrupt());
            drop(interruption);
            if to.write_all(&buffer[..count]).is_err() {
                break;
            }
        }
        drop(to.shutdown(Shutdown::Both));
    }
}

impl Minio {
    pub(crate) fn start() -> Arc<Self> {
        let [proxy, free] = [0; 2].map(|_| TcpListener::bind("127.0.0.1:0").unwrap());
        let (port, endpoint) = (free.local_addr().unwrap().port(), format!("http://{}", proxy.local_addr().unwrap()));
        drop(free);
        let minio =
            Self { process: Mutex::default(), folder: folder_with(&[]), port, endpoint, traffic: Arc::default() };
        let traffic = Arc::clone(&minio.traffic);
        std::thread::spawn(move || {
            for client in proxy.incoming().flatten() {
                let Ok(server) = TcpStream::connect(("127.0.0.1", port)) else { continue };
                for (from, to) in [(&client, &server), (&server, &client)] {
                    let (from, to, traffic) =
                        (from.try_clone().unwrap(), to.try_clone().unwrap(), Arc::clone(&traffic));
                    to.set_nodelay(true).unwrap();
                    std::thread::spawn(move || traffic.forward(from, to));
                }
            }
        });
        minio.resume();
        minio.request("PUT", "data", None).unwrap();
        Arc::new(minio)
    }

    /// Starts the server, with the objects that it had when it was killed.
    pub(crate) fn resume(&self) {
        let mut minio = Command::new("minio");
        minio
            .args(["server", "--quiet", "--address", &format!("127.0.0.1:{}", self.port)])
            .arg(self.folder.path().join("disk"));
        minio.envs([
            ("MINIO_ROOT_USER", KEY),
            ("MINIO_ROOT_PASSWORD", SECRET),
            ("MINIO_BROWSER", "off"),
            ("MINIO_UPDATE", "off"),
        ]);
        minio.env("HOME", self.folder.path()).stdout(Stdio::null()).stderr(Stdio::null());
        *self.process.lock().unwrap() = Some(Server(minio.spawn().expect("minio must be on the PATH")));
        wait_until("MinIO did not start", || self.request("GET", "", None).is_some());
    }

    pub(crate) fn kill(&self) {
        self.process.lock().unwrap().take();
    }

    /// Sends a request with curl, past the proxy. Returns the response unless it is an error.
    pub(crate) fn request(&self, method: &str, path: &str, body: Option<&[u8]>) -> Option<Vec<u8>> {
        let mut curl = Command::new("curl");
        curl.args(["--silent", "--fail", "--noproxy", "*", "--aws-sigv4", "aws:amz:us-east-1:s3", "-X", method]);
        curl.args(["--user", &format!("{KEY}:{SECRET}"), "-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]);
        curl.args(body.iter().flat_map(|_| ["--data-binary", "@-"]))
            .arg(format!("http://127.0.0.1:{}/{path}", self.port));
        let mut curl = curl.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        curl.stdin.take().unwrap().write_all(body.unwrap_or_default()).unwrap();
        Some(curl.wait_with_output().unwrap()).filter(|output| output.status.success()).map(|output| output.stdout)
    }

    pub(crate) fn put(&self, key: &str, bytes: &[u8]) {
        self.request("PUT", &format!("data/{key}"), Some(bytes)).unwrap();
    }

    /// Returns the bytes that have passed the proxy in both directions, and starts again from zero.
    pub(crate) fn take_traffic(&self) -> u64 {
        self.traffic.bytes.swap(0, Ordering::Relaxed)
    }

    pub(crate) fn after_traffic(&self, bytes: u64, interrupt: impl FnOnce() + Send + 'static) {
        self.take_traffic();
        *self.traffic.interruption.lock().unwrap() = Some((bytes, Box::new(interrupt)));
    }

    /// Returns the binary with this server's endpoint and credentials.
    pub(crate) fn command(&self, folder: &Path, arguments: &[&str]) -> Command {
        let mut command = command(folder, arguments);
        command.envs([
            ("AWS_ENDPOINT_URL", self.endpoint.as_str()),
            ("AWS_ACCESS_KEY_ID", KEY),
            ("AWS_SECRET_ACCESS_KEY", SECRET),
        ]);
        command
    }
}
