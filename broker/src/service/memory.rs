//! How much memory the broker uses, and may.

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};
use troika_config::Limits;

/// Of the machine or the container. The rest absorbs what arrives before publishers are stopped.
const DEFAULT_LIMIT_PERCENT: u64 = 80;
/// What a busy broker takes before any large message.
const WORKING_BYTES: u64 = 80 << 20;
/// On its way in or out, a message is in memory this many times over.
const MESSAGE_COPIES: u64 = 6;
const TRANSACTION_COPIES: u64 = 3;
/// The engine, the core and a checkpoint each hold a pipeline's state, and a table is parsed too.
const STATE_COPIES: u64 = 6;
const TABLE_COPIES: u64 = 12;
/// However little memory there is.
const LEAST_FITTED_BYTES: u64 = 1 << 20;

pub(super) struct Memory {
    system: System,
    /// Beyond this, the kernel kills the broker.
    total_bytes: u64,
    pub limit_bytes: u64,
}

impl Memory {
    pub fn new(limit_bytes: Option<u64>) -> Result<Self, sysinfo::Error> {
        let mut memory = Self { system: System::new()?, total_bytes: 0, limit_bytes: 0 };
        memory.system.refresh_memory();
        memory.used_bytes();
        let container = memory.system.process(own_id()).and_then(|process| process.cgroup_limits());
        memory.total_bytes =
            container.map_or(memory.system.total_memory(), |limits| limits.total_memory);
        memory.limit_bytes =
            limit_bytes.unwrap_or(memory.total_bytes / 100 * DEFAULT_LIMIT_PERCENT);
        Ok(memory)
    }

    /// Holding publishers back cannot save the broker from one thing that is too large for it.
    pub fn fit(&self, limits: &mut Limits) {
        let room_bytes = self.total_bytes.saturating_sub(WORKING_BYTES);
        for (key, limit, copies) in [
            ("message_bytes", &mut limits.message_bytes, MESSAGE_COPIES),
            ("transaction_bytes", &mut limits.transaction_bytes, TRANSACTION_COPIES),
            ("pipeline_state_bytes", &mut limits.pipeline_state_bytes, STATE_COPIES),
            ("table_bytes", &mut limits.table_bytes, TABLE_COPIES),
        ] {
            let most = LEAST_FITTED_BYTES.max(room_bytes / copies);
            if most < *limit as u64 {
                *limit = most as usize;
                let total = self.total_bytes;
                tracing::info!("limits.{key} is lowered to {most}, to fit {total} bytes of memory");
            }
        }
    }

    pub fn used_bytes(&mut self) -> u64 {
        let memory = ProcessRefreshKind::nothing().without_tasks().with_memory();
        self.system.refresh_processes_specifics(
            ProcessesToUpdate::Some(&[own_id()]),
            false,
            memory,
        );
        self.system.process(own_id()).map_or(0, |process| process.memory())
    }
}

fn own_id() -> Pid {
    Pid::from_u32(std::process::id())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limits_on_single_things_follow_the_memory() {
        for (total_mib, fitted_mib) in
            [(64, [1; 4]), (128, [8, 16, 8, 4]), (4096, [128, 256, 512, 64])]
        {
            let memory = Memory { total_bytes: total_mib << 20, ..Memory::new(None).unwrap() };
            let mut limits = Limits::default();
            memory.fit(&mut limits);
            let fitted = [
                limits.message_bytes,
                limits.transaction_bytes,
                limits.pipeline_state_bytes,
                limits.table_bytes,
            ];
            assert_eq!(fitted, fitted_mib.map(|mib| mib << 20), "in {total_mib} MiB");
        }
    }
}
