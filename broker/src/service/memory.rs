//! How much memory the broker uses, and may.

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

/// Of the machine or the container. The rest absorbs what arrives before publishers are stopped.
const DEFAULT_LIMIT_PERCENT: u64 = 80;

pub(super) struct Memory {
    system: System,
    pub limit_bytes: u64,
}

impl Memory {
    pub fn new(limit_bytes: Option<u64>) -> Result<Self, sysinfo::Error> {
        let mut memory = Self { system: System::new()?, limit_bytes: 0 };
        memory.system.refresh_memory();
        memory.used_bytes();
        let container = memory.system.process(own_id()).and_then(|process| process.cgroup_limits());
        let total_bytes =
            container.map_or(memory.system.total_memory(), |limits| limits.total_memory);
        memory.limit_bytes = limit_bytes.unwrap_or(total_bytes / 100 * DEFAULT_LIMIT_PERCENT);
        Ok(memory)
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
