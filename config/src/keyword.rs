//! Settings whose value is one of a few words.

use serde::de::IntoDeserializer;
use serde::de::value::StringDeserializer;
use serde::{Deserialize, Deserializer};

/// Reads such a word in any letter case, as in `TROIKA_LOG_LEVEL=DEBUG`.
pub(crate) fn any_case<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    T::deserialize(lowercase(deserializer)?)
}

pub(crate) fn lowercase<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<StringDeserializer<D::Error>, D::Error> {
    Ok(String::deserialize(deserializer)?.trim().to_lowercase().into_deserializer())
}
