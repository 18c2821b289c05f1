//! Values of the right type with which the broker could not work.

use crate::Settings;
use crate::policy::DEFINITION_KEYS;
use crate::sources::keys::nearest;

/// AMQP's smallest frame, and room for any ordinary login.
const LEAST_BYTES_BEFORE_LOGIN: u64 = 4_096;
/// Below this an idle broker would hold its publishers back.
const LEAST_MEMORY_BYTES: u64 = 32 << 20;
/// Users and virtual hosts travel in AMQP's short strings.
pub const MAX_NAME_BYTES: usize = 255;

impl Settings {
    /// Checks each setting by itself.
    pub(crate) fn validate(&self) -> Result<(), String> {
        self.validate_numbers()?;
        self.validate_names()?;
        if let Some(plain) = self.tls.require_client_certificate.iter().find(|at| !at.has_tls()) {
            return Err(format!("tls.require_client_certificate names {plain}, which has no TLS"));
        }
        if let Some(wrong) = self.listen.guest_origins.iter().find(|text| !is_origin(text)) {
            return Err(format!("listen.guest_origins has {wrong:?}, not http[s]://HOST[:PORT]"));
        }
        let mut keys = self.policies.iter().flat_map(|policy| policy.definition.keys());
        match keys.find(|key| !DEFINITION_KEYS.contains(&key.as_str())) {
            Some(key) => Err(format!(
                "unknown key {key:?} in a policy's definition; the nearest known is {:?}",
                nearest(key, DEFINITION_KEYS)
            )),
            None => Ok(()),
        }
    }

    fn validate_numbers(&self) -> Result<(), String> {
        let Self { limits, mqtt, .. } = self;
        let floors = [
            ("limits.message_bytes", limits.message_bytes as u64, 1),
            (
                "limits.bytes_before_login",
                limits.bytes_before_login as u64,
                LEAST_BYTES_BEFORE_LOGIN,
            ),
            ("limits.login_seconds", limits.login_seconds, 1),
            ("limits.headers", limits.headers as u64, 1),
            ("limits.table_depth", limits.table_depth as u64, 1),
            ("limits.topic_depth", limits.topic_depth as u64, 1),
            ("limits.subscriptions", limits.subscriptions as u64, 1),
            ("limits.argument_bytes", limits.argument_bytes as u64, 1),
            ("limits.channels", limits.channels.into(), 1),
            ("limits.transaction_bytes", limits.transaction_bytes as u64, 1),
            ("limits.connections", limits.connections as u64, 1),
            ("limits.pipeline_state_bytes", limits.pipeline_state_bytes as u64, 1),
            ("limits.memory_bytes", limits.memory_bytes.unwrap_or(u64::MAX), LEAST_MEMORY_BYTES),
            ("limits.user_publishes_per_second", limits.user_publishes_per_second.unwrap_or(1), 1),
            ("jwt.refresh_seconds", self.jwt.refresh_seconds.into(), 1),
            ("mqtt.max_inflight", mqtt.max_inflight.into(), 1),
            ("mqtt.receive_maximum", mqtt.receive_maximum.into(), 1),
            ("mqtt.max_keep_alive_seconds", mqtt.max_keep_alive_seconds.map_or(1, u64::from), 1),
            ("mqtt.sys_interval_seconds", mqtt.sys_interval_seconds, 1),
        ];
        if let Some((key, value, least)) = floors.iter().find(|(_, value, least)| value < least) {
            return Err(format!("{key} must be at least {least}, not {value}"));
        }
        // Lengths are stored in 32 bits, and times are added to clocks.
        let ceilings = [
            ("limits.message_bytes", limits.message_bytes as u64, 1 << 30),
            ("limits.transaction_bytes", limits.transaction_bytes as u64, 1 << 30),
            ("limits.login_seconds", limits.login_seconds, u32::MAX.into()),
            ("mqtt.will_grace_seconds", mqtt.will_grace_seconds, u32::MAX.into()),
            ("mqtt.sys_interval_seconds", mqtt.sys_interval_seconds, u32::MAX.into()),
        ];
        match ceilings.iter().find(|(_, value, most)| value > most) {
            Some((key, value, most)) => Err(format!("{key} must be at most {most}, not {value}")),
            None => Ok(()),
        }
    }

    fn validate_names(&self) -> Result<(), String> {
        let names = [
            ("default_vhost", Some(&self.default_vhost)),
            ("default_user", self.default_user.as_ref()),
        ];
        let anonymous = self.listen.anonymous_user.values();
        let anonymous = anonymous.map(|user| ("listen.anonymous_user", Some(user)));
        for (key, name) in names.into_iter().chain(anonymous) {
            if name.is_some_and(|name| name.is_empty() || name.len() > MAX_NAME_BYTES) {
                return Err(format!("{key} must have from 1 to {MAX_NAME_BYTES} bytes"));
            }
        }
        if self.data_dir.as_os_str().is_empty() {
            return Err("data_dir must not be empty".into());
        }
        if self.default_pass.as_deref() == Some("") {
            return Err("default_pass must not be empty".into());
        }
        Ok(())
    }
}

fn is_origin(text: &str) -> bool {
    let text = text.strip_suffix('/').unwrap_or(text).to_ascii_lowercase();
    let host = text.strip_prefix("http://").or(text.strip_prefix("https://"));
    host.is_some_and(|host| !host.is_empty() && !host.contains(['/', '*', '?', '@', ' ']))
}
