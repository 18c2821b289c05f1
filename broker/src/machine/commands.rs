//! Takes each command to the code that carries it out, and decides when its reply may leave.

use super::{Core, Failure};
use crate::keys::{ConnectionKey, VhostKey};
use crate::store::NO_GATE;
use crate::{Answer, ChannelId, Command, Identity, Refusal, RefusalKind, Request};

/// Who sent a command, and where.
#[derive(Clone, Copy)]
pub(crate) struct Caller {
    pub connection: ConnectionKey,
    pub channel: ChannelId,
    pub vhost: VhostKey,
}

impl Core {
    #[inline(always)]
    pub(super) fn execute(&mut self, key: ConnectionKey, request: &Request) -> Result<(), Failure> {
        let connection = &self.connections[key];
        let is_stopped =
            connection.is_closed || connection.stopped_channels.contains(&request.channel);
        let caller = connection.vhost.filter(|_| !is_stopped).map(|vhost| Caller {
            connection: key,
            channel: request.channel,
            vhost,
        });
        let (answer, is_durable) = match (&request.command, caller) {
            (Command::Publish(publish), Some(caller)) => self.publish(caller, publish)?,
            (Command::Settle(settle), Some(_)) => {
                self.settle(key, request.channel, *settle)?;
                (Answer::Done, true)
            }
            (Command::Progress { packet_ids, progress }, Some(_)) => {
                self.progress(key, packet_ids, *progress)?;
                (Answer::Done, true)
            }
            (Command::Release { packet_id }, Some(_)) => self.release(key, *packet_id)?,
            (command, caller) => {
                let answer = self.execute_rare(key, request, caller)?;
                if let Some(deferred) = &mut self.connections[key].deferred {
                    deferred.1 = request.wants_reply.then_some(answer);
                    return Ok(());
                }
                (answer, !matches!(command, Command::Identify(_) | Command::Open(_)))
            }
        };
        if request.wants_reply {
            let gate = if is_durable { self.store.gate() } else { NO_GATE };
            self.reply(key, gate, answer);
        }
        Ok(())
    }

    fn execute_rare(
        &mut self,
        key: ConnectionKey,
        request: &Request,
        caller: Option<Caller>,
    ) -> Result<Answer, Failure> {
        // It must see the queues as the publishes before it left them.
        self.revive_consumers(key);
        self.dispatch();
        let is_closed = self.connections[key].is_closed;
        match (&request.command, caller) {
            (Command::Barrier, _) => {}
            (Command::Close, _) => self.close(key),
            (Command::CloseChannel, _) if !is_closed => {
                self.connections[key].stopped_channels.retain(|&id| id != request.channel);
                self.close_channel(key, request.channel);
            }
            (Command::Identify(identity), _) if !is_closed => self.identify(key, identity),
            (Command::Open(open), None) if !is_closed => self.open(key, open)?,
            (command, Some(caller)) => return self.execute_in_vhost(caller, command),
            (_, None) => {
                Err(RefusalKind::Skipped.because("its channel or connection is not open"))?
            }
        }
        Ok(Answer::Done)
    }

    fn execute_in_vhost(&mut self, caller: Caller, command: &Command) -> Result<Answer, Failure> {
        self.authorize(caller, command)?;
        if let Command::PurgeQueue(queue)
        | Command::Get { queue, .. }
        | Command::Peek { queue, .. } = command
        {
            self.check_not_stream(caller, queue)?;
        }
        match command {
            Command::Commit(steps) => self.commit(caller, steps)?,
            Command::DeclareExchange(definition) => self.declare_exchange(caller, definition)?,
            Command::InspectExchange(name) => drop(self.named_exchange(caller.vhost, name)?),
            Command::DeleteExchange { name, if_unused } => {
                self.delete_exchange(caller, name, *if_unused)?;
            }
            Command::DeclareQueue(definition, declaration) => {
                let queue = self.declare_queue(caller, definition, *declaration)?;
                return self.inspect_queue(queue);
            }
            Command::DeclareForConsumer(definition, declaration) => {
                self.declare_for_consumer(caller, definition, *declaration)?;
            }
            Command::InspectQueue(name) => {
                return self.inspect_queue(self.named_queue(caller, name)?);
            }
            Command::DeleteQueue { name, if_unused, if_empty } => {
                return Ok(self.delete_queue(caller, name, *if_unused, *if_empty)?);
            }
            Command::PurgeQueue(name) => return Ok(self.purge_queue(caller, name)?),
            Command::Bind(definition, options) => self.bind(caller, definition, *options)?,
            Command::Unbind(definition) => self.unbind(caller, definition)?,
            Command::Consume(consume) => self.consume(caller, consume)?,
            Command::Cancel(consumer) => self.cancel(caller, *consumer),
            Command::ForgetOffset { stream, name } => self.forget_offset(caller, stream, name)?,
            Command::Get { queue, auto_ack } => return self.get(caller, queue, *auto_ack),
            Command::Peek { queue, count } => return self.peek(caller, queue, *count),
            Command::SetPrefetch(scope, count) => self.set_prefetch(caller, *scope, *count),
            Command::SetFlow(is_flowing) => {
                let channel = self.channel(caller);
                self.channels[channel].is_flowing = *is_flowing;
            }
            Command::Attach(attach) => return self.attach(caller, attach),
            Command::Subscribe(subscriptions) => return Ok(self.subscribe(caller, subscriptions)?),
            Command::Unsubscribe(targets) => return Ok(self.unsubscribe(caller, targets)?),
            Command::Disconnect { discard_will, expiry_seconds } => {
                self.disconnect(caller, *discard_will, *expiry_seconds)?;
            }
            _ => Err(RefusalKind::PreconditionFailed.because("the connection is already open"))?,
        }
        Ok(Answer::Done)
    }

    pub(super) fn require_login(&self, caller: Caller, action: &str) -> Result<(), Refusal> {
        match self.connections[caller.connection].identity.as_ref().and_then(Identity::name) {
            Some(_) => Ok(()),
            None => Err(RefusalKind::AccessRefused.because(format!("log in to {action}"))),
        }
    }
}
