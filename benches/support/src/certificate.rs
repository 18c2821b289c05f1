//! The certificate that every broker of a TLS benchmark shows.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use tempfile::TempDir;

/// Self-signed, for 127.0.0.1, with a P-256 key. Its files go when it does.
pub(crate) struct Certificate {
    pub cert_file: PathBuf,
    pub key_file: PathBuf,
    _directory: TempDir,
}

impl Certificate {
    pub fn new(parent: &Path) -> Result<Self> {
        let directory = TempDir::with_prefix_in("certificate-", parent)?;
        let [cert_file, key_file] = ["cert.pem", "key.pem"].map(|name| directory.path().join(name));
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()])?;
        fs::write(&cert_file, made.cert.pem())?;
        fs::write(&key_file, made.signing_key.serialize_pem())?;
        Ok(Self { cert_file, key_file, _directory: directory })
    }
}
