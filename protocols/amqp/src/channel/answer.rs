//! Writes the core's answers.

use amq_protocol::protocol::{AMQPClass, basic, queue};
use amq_protocol::types::ShortString;
use troika_broker::{Answer, Refusal, RefusalKind};

use super::Request;
use crate::exception::Exception;
use crate::reply::ChannelReply;

impl Request<'_> {
    pub fn answer(&mut self, reply: ChannelReply, outcome: Result<Answer, Refusal>) {
        let method = match (reply, outcome) {
            (ChannelReply::Failed(exception), _) => return self.write_close(&exception),
            (ChannelReply::RequesterProbed(queue), outcome) => {
                return self.answer_probe(queue, outcome);
            }
            (_, Err(Refusal { kind: RefusalKind::Skipped, .. })) => return,
            (_, Err(refusal)) => return self.write_close(&refusal.into()),
            (ChannelReply::Method(method), _) => *method,
            (ChannelReply::QueueDeclared(queue), Ok(Answer::Queue { messages, consumers })) => {
                declare_ok(queue, messages, consumers)
            }
            (ChannelReply::QueuePurged, Ok(Answer::Count(message_count))) => {
                AMQPClass::Queue(queue::AMQPMethod::PurgeOk(queue::PurgeOk { message_count }))
            }
            (ChannelReply::QueueDeleted, Ok(Answer::Count(message_count))) => {
                AMQPClass::Queue(queue::AMQPMethod::DeleteOk(queue::DeleteOk { message_count }))
            }
            (ChannelReply::Got, Ok(Answer::Got { delivery, remaining })) => {
                self.channel.last_tag = delivery.tag;
                return self.channel.writer.get_ok(&delivery, remaining, self.link);
            }
            (ChannelReply::Got, Ok(Answer::Empty)) => {
                AMQPClass::Basic(basic::AMQPMethod::GetEmpty(basic::GetEmpty {}))
            }
            (ChannelReply::Cancelled { consumer, nowait }, _) => {
                let consumer_tag = self.channel.consumers.remove(consumer);
                if nowait {
                    return;
                }
                AMQPClass::Basic(basic::AMQPMethod::CancelOk(basic::CancelOk { consumer_tag }))
            }
            (ChannelReply::Silent, _) => return,
            (_, Ok(answer)) => unreachable!("{answer:?} does not answer {:?}", self.method),
        };
        self.channel.write(&method, self.link);
    }

    /// The core has already closed the channel.
    fn write_close(&mut self, exception: &Exception) {
        self.link.warn(format_args!("channel {}: {exception}", self.channel.writer.channel));
        self.stop_reading();
        self.channel.close_written = true;
        self.channel.write(&exception.channel_close(self.method), self.link);
    }
}

pub fn declare_ok(queue: ShortString, message_count: u32, consumer_count: u32) -> AMQPClass {
    let ok = queue::DeclareOk { queue, message_count, consumer_count };
    AMQPClass::Queue(queue::AMQPMethod::DeclareOk(ok))
}
