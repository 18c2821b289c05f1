//! Publisher confirms. The core answers publishes in order, so counting gives their numbers, and
//! a run of acks can go out as one.

use crate::wire::MethodId;

#[derive(Default)]
pub struct Confirms {
    answered: u64,
    written: u64,
}

impl Confirms {
    /// Returns whether this ack starts a run.
    #[inline]
    pub fn hold_ack(&mut self) -> bool {
        self.answered += 1;
        self.answered == self.written + 1
    }

    pub fn write_held(&mut self, channel: u16, out: &mut Vec<u8>) {
        if self.answered > self.written {
            self.write(MethodId::ACK, channel, out);
        }
    }

    pub fn nack(&mut self, channel: u16, out: &mut Vec<u8>) {
        self.write_held(channel, out);
        self.answered += 1;
        self.write(MethodId::NACK, channel, out);
    }

    fn write(&mut self, method: MethodId, channel: u16, out: &mut Vec<u8>) {
        let multiple = self.answered > self.written + 1;
        self.written = self.answered;
        method.write(out, channel, |out| {
            out.extend_from_slice(&self.answered.to_be_bytes());
            out.push(multiple.into());
        });
    }
}
