//! A Unix socket in the data directory, through which a command reaches the running broker.
//!
//! Only the broker's own user may connect. Each side sends one JSON value and closes its half.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use axum::serve::Listener;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::task::JoinSet;
use troika_broker::Broker;

const SOCKET_NAME: &str = "control.sock";
/// The longest path that a socket address holds on every Unix.
const MAX_SOCKET_PATH_BYTES: usize = 103;
const MAX_REQUEST_BYTES: u64 = 1 << 20;

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// The path is absolute, since the broker has a working directory of its own.
    Backup {
        destination: PathBuf,
    },
    SetPassword {
        user: String,
        password: String,
    },
}

/// A line for the operator: what was done, or why it was not.
pub type Outcome = Result<String, String>;

impl Request {
    pub async fn carry_out(self, broker: &Broker) -> Outcome {
        let outcome = match self {
            Self::Backup { destination } => match broker.backup(destination.clone()).await {
                Ok(bytes) => Ok(format!("copied {bytes} bytes to {}", destination.display())),
                Err(cause) => Err(format!("the backup failed: {cause}")),
            },
            Self::SetPassword { user, password } => {
                match broker.set_password(&user, &password).await {
                    Ok(()) => Ok(format!("set the password of {user:?}")),
                    Err(refusal) => Err(refusal.text),
                }
            }
        };
        outcome.inspect(|done| tracing::info!("{done}")).inspect_err(|why| tracing::warn!("{why}"))
    }

    /// Asks the broker that serves `data_dir`. `None` means that none does.
    pub fn send(&self, data_dir: &Path) -> io::Result<Option<Outcome>> {
        let mut stream = match at_socket(data_dir, std::os::unix::net::UnixStream::connect) {
            Err(e) if matches!(e.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) => {
                return Ok(None);
            }
            connected => connected?,
        };
        stream.write_all(&serde_json::to_vec(self)?)?;
        stream.shutdown(Shutdown::Write)?;
        let answer = serde_json::from_reader(stream);
        answer.map(Some).map_err(|_| io::Error::other("the broker stopped before it answered"))
    }
}

/// The listening socket. Its file goes when it does.
pub struct Socket {
    listener: UnixListener,
    path: PathBuf,
}

impl Socket {
    /// Only for the holder of the directory's lock, to whom any socket there is a dead broker's.
    pub fn bind(data_dir: &Path) -> io::Result<Self> {
        let path = data_dir.join(SOCKET_NAME);
        if path.try_exists()? {
            fs::remove_file(&path)?;
        }
        let listener = at_socket(data_dir, UnixListener::bind)?;
        fs::set_permissions(&path, Permissions::from_mode(0o600))?;
        Ok(Self { listener, path })
    }

    /// Answers requests until the future is dropped, which ends those in progress too.
    pub async fn serve(mut self, broker: Broker) {
        let mut requests = JoinSet::new();
        loop {
            let (stream, _) = Listener::accept(&mut self.listener).await;
            let broker = broker.clone();
            while requests.try_join_next().is_some() {}
            requests.spawn(async move {
                if let Err(cause) = answer(stream, &broker).await {
                    tracing::warn!("control socket: {cause}");
                }
            });
        }
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        // A file that stays is harmless: nobody answers there, and the next start replaces it.
        let _ = fs::remove_file(&self.path);
    }
}

async fn answer(mut stream: UnixStream, broker: &Broker) -> io::Result<()> {
    let mut request = Vec::new();
    (&mut stream).take(MAX_REQUEST_BYTES).read_to_end(&mut request).await?;
    let outcome = match serde_json::from_slice::<Request>(&request) {
        Ok(request) => request.carry_out(broker).await,
        Err(cause) => Err(format!("the broker did not understand the request: {cause}")),
    };
    stream.write_all(&serde_json::to_vec(&outcome)?).await
}

/// Calls `open` with a path to the socket that fits a socket address, however deep `data_dir` is.
fn at_socket<T>(data_dir: &Path, open: impl FnOnce(PathBuf) -> io::Result<T>) -> io::Result<T> {
    let path = data_dir.join(SOCKET_NAME);
    if path.as_os_str().len() <= MAX_SOCKET_PATH_BYTES {
        return open(path);
    }
    let directory = File::open(data_dir)?;
    open(format!("/proc/self/fd/{}/{SOCKET_NAME}", directory.as_raw_fd()).into())
}
