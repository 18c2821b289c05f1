//! MQTT's topic filters.

/// Whether some topic matches both.
pub(crate) fn overlap(one: &str, other: &str) -> bool {
    relate(one, other, true)
}

#[inline]
pub(crate) fn matches(filter: &str, topic: &str) -> bool {
    filter == topic || relate(filter, topic, false)
}

fn relate(filter: &str, other: &str, is_other_a_filter: bool) -> bool {
    let is_slash = |byte: &u8| *byte == b'/';
    let [mut levels, mut others] = [filter, other].map(|text| text.as_bytes().split(is_slash));
    if filter.starts_with('$') != other.starts_with('$') {
        return false;
    }
    loop {
        match (levels.next(), others.next()) {
            (Some(b"#"), _) | (None, None) => return true,
            (_, Some(b"#")) if is_other_a_filter => return true,
            (Some(_), Some(b"+")) if is_other_a_filter => {}
            (Some(level), Some(other)) if level == b"+" || level == other => {}
            _ => return false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn filters_overlap_if_one_topic_matches_both() {
        for (one, other, expected) in [
            ("a/+", "+/b", true),
            ("a", "a/#", true),
            ("a/b", "a/c", false),
            ("a/+", "a", false),
            ("a/+", "a/b/c", false),
            ("$a/b", "#", false),
            ("$a/b", "$a/#", true),
        ] {
            assert_eq!([overlap(one, other), overlap(other, one)], [expected; 2], "{one} {other}");
        }
    }

    #[test]
    fn a_wildcard_in_a_routing_key_is_text() {
        assert!(matches("a/+", "a/#") && !matches("a/b", "a/#") && !matches("a/b", "a/+"));
    }
}
