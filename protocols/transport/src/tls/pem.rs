//! Certificates and keys from PEM files, as people save them.

use std::path::Path;

use tokio_rustls::rustls::pki_types::pem::{Error, PemObject};
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

const BEGIN: &str = "-----BEGIN ";

/// At least one, in the file's order. An error says what is wrong with the file, not which it is.
pub fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(read(file)?.as_bytes()).collect();
    match found.map_err(explain)? {
        found if found.is_empty() => Err("it holds no CERTIFICATE section".into()),
        found => Ok(found),
    }
}

pub fn private_key(file: &Path) -> Result<PrivateKeyDer<'static>, String> {
    let text = read(file)?;
    if text.contains("BEGIN ENCRYPTED") || text.contains("4,ENCRYPTED") {
        return Err("the key has a passphrase; `openssl pkey` writes a copy without one".into());
    }
    PrivateKeyDer::from_pem_slice(text.as_bytes()).map_err(|cause| match cause {
        Error::NoItemsFound => "it holds no PRIVATE KEY section".into(),
        other => explain(other),
    })
}

/// The parser passes over a section in silence unless it starts a line, and a byte order mark,
/// an indent or files joined with no line end between them all prevent that.
fn read(file: &Path) -> Result<String, String> {
    let bytes = std::fs::read(file).map_err(|cause| format!("it cannot be read: {cause}"))?;
    let text = String::from_utf8_lossy(&bytes);
    if !text.contains(BEGIN) {
        return Err(match bytes[..] {
            [] => "it is empty",
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => "it is saved as UTF-16, and must be UTF-8",
            [0x30, 0x80..=0x84, ..] => "it is binary (DER or PKCS #12), and must be PEM",
            _ => "it is not PEM: no line starts with -----BEGIN",
        }
        .into());
    }
    let text = text.replace(BEGIN, &format!("\n{BEGIN}"));
    Ok(text.lines().map(str::trim).collect::<Vec<_>>().join("\n"))
}

/// The parser's own messages quote the file, which may be a key.
fn explain(cause: Error) -> String {
    match cause {
        Error::MissingSectionEnd { .. } => "it is cut short: a section has no END line",
        Error::IllegalSectionStart { .. } => "a BEGIN line does not end after its five dashes",
        _ => "a section is not valid base64",
    }
    .into()
}
