//! Settings whose value is one of a few words.

use serde::de::IntoDeserializer;
use serde::{Deserialize, Deserializer};

/// Reads such a word in any letter case, as in `TROIKA_LOG_LEVEL=DEBUG`.
pub(crate) fn any_case<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    T::deserialize(String::deserialize(deserializer)?.trim().to_lowercase().into_deserializer())
}
