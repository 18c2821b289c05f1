//! The user that a client certificate names.

use std::sync::Arc;

use yasna::{ASN1Result, parse_ber};

/// In the signed part of a version 3 certificate, the only kind that TLS accepts here.
const SUBJECT_FIELD: usize = 5;
const COMMON_NAME: [u64; 4] = [2, 5, 4, 3];

/// The subject's common name, if it has exactly one and that is plain text.
pub(super) fn common_name(certificate: &[u8]) -> Option<Arc<str>> {
    let signed = fields(fields(certificate).ok()?.first()?).ok()?;
    let [name] = &common_names(signed.get(SUBJECT_FIELD)?).ok()?[..] else { return None };
    let name = str::from_utf8(name).ok()?;
    (!name.is_empty() && !name.contains(char::is_control)).then(|| name.into())
}

fn fields(sequence: &[u8]) -> ASN1Result<Vec<Vec<u8>>> {
    parse_ber(sequence, |reader| reader.collect_sequence_of(|field| field.read_der()))
}

fn common_names(subject: &[u8]) -> ASN1Result<Vec<Vec<u8>>> {
    let parts = parse_ber(subject, |subject| {
        subject.collect_sequence_of(|part| {
            part.collect_set_of(|attribute| {
                attribute.read_sequence(|attribute| {
                    Ok((attribute.next().read_oid()?, attribute.next().read_tagged_der()?))
                })
            })
        })
    })?;
    let names = parts.iter().flatten().filter(|(kind, _)| kind.components() == &COMMON_NAME);
    Ok(names.map(|(_, name)| name.value().into()).collect())
}
