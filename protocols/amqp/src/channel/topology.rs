//! The `exchange` and `queue` classes.

use amq_protocol::protocol::{AMQPClass, exchange, queue};
use amq_protocol::types::{FieldTable, ShortString};
use troika_broker::{
    BindOptions, BindingDefinition, Command, Declaration, Destination, ExchangeDefinition,
    QueueDefinition, QueueName, QueueSettings, Value,
};

use super::answer::declare_ok;
use super::{Request, check_echoed, direct_reply, generate_name, not_for_a_broker};
use crate::exception::{Code, Result};
use crate::reply::ChannelReply;

/// The argument with which a new binding on `amq.topic` asks for the retained messages.
const RETAINED_ARGUMENT: &str = "x-retained";

impl Request<'_> {
    pub(super) fn exchange_method(&mut self, method: exchange::AMQPMethod) -> Result {
        use exchange::AMQPMethod as Method;
        let (nowait, command, ok) = match method {
            Method::Declare(declare) => {
                let ok = Method::DeclareOk(exchange::DeclareOk {});
                (declare.nowait, self.declare_exchange(declare)?, ok)
            }
            Method::Delete(exchange::Delete { exchange, if_unused, nowait }) => {
                let command = Command::DeleteExchange { name: exchange.as_str().into(), if_unused };
                (nowait, command, Method::DeleteOk(exchange::DeleteOk {}))
            }
            Method::Bind(bind) => {
                let to = Destination::Exchange(bind.destination.into());
                let binding = self.binding(bind.source, to, bind.routing_key, &bind.arguments)?;
                let command = Command::Bind(binding, BindOptions::default());
                (bind.nowait, command, Method::BindOk(exchange::BindOk {}))
            }
            Method::Unbind(bind) => {
                let to = Destination::Exchange(bind.destination.into());
                let binding = self.binding(bind.source, to, bind.routing_key, &bind.arguments)?;
                (bind.nowait, Command::Unbind(binding), Method::UnbindOk(exchange::UnbindOk {}))
            }
            _ => return Err(not_for_a_broker()),
        };
        self.ask_unless(nowait, command, AMQPClass::Exchange(ok).into());
        Ok(())
    }

    fn declare_exchange(&self, declare: exchange::Declare) -> Result<Command> {
        if declare.passive {
            return Ok(Command::InspectExchange(declare.exchange.as_str().into()));
        }
        Ok(Command::DeclareExchange(Box::new(ExchangeDefinition {
            arguments: self.arguments(&declare.arguments)?,
            name: declare.exchange.into(),
            kind: declare.kind.into(),
            durable: declare.durable,
            auto_delete: declare.auto_delete,
            internal: declare.internal,
        })))
    }

    pub(super) fn queue_method(&mut self, method: queue::AMQPMethod) -> Result {
        use queue::AMQPMethod as Method;
        let (nowait, command, reply) = match method {
            Method::Declare(declare) => return self.declare_queue(declare),
            Method::Purge(queue::Purge { queue, nowait }) => {
                let name = Box::new(self.queue_name(queue)?);
                (nowait, Command::PurgeQueue(name), ChannelReply::QueuePurged)
            }
            Method::Delete(queue::Delete { queue, if_unused, if_empty, nowait }) => {
                let name = Box::new(self.queue_name(queue)?);
                let command = Command::DeleteQueue { name, if_unused, if_empty };
                (nowait, command, ChannelReply::QueueDeleted)
            }
            Method::Bind(queue::Bind { queue, exchange, routing_key, nowait, arguments }) => {
                let binding = self.queue_binding(exchange, queue, routing_key, &arguments)?;
                let retained = Value::find(&binding.arguments, RETAINED_ARGUMENT);
                let send_retained =
                    retained.and_then(Value::to_text).is_some_and(|on| on == "true");
                let options = BindOptions { send_retained, replace: false };
                let ok = AMQPClass::Queue(Method::BindOk(queue::BindOk {}));
                (nowait, Command::Bind(binding, options), ok.into())
            }
            Method::Unbind(queue::Unbind { queue, exchange, routing_key, arguments }) => {
                let binding = self.queue_binding(exchange, queue, routing_key, &arguments)?;
                let ok = AMQPClass::Queue(Method::UnbindOk(queue::UnbindOk {}));
                (false, Command::Unbind(binding), ok.into())
            }
            _ => return Err(not_for_a_broker()),
        };
        self.ask_unless(nowait, command, reply);
        Ok(())
    }

    fn declare_queue(&mut self, declare: queue::Declare) -> Result {
        let queue::Declare { queue, passive, durable, exclusive, auto_delete, nowait, .. } =
            declare;
        check_echoed(&queue)?;
        if queue.as_str() == direct_reply::PSEUDO_QUEUE {
            self.ask_unless(nowait, Command::Barrier, declare_ok(queue, 0, 1).into());
            return Ok(());
        }
        if queue.as_str().starts_with(direct_reply::PREFIX) && !nowait {
            self.probe_requester(queue);
            return Ok(());
        }
        let (queue, declaration) = match queue.is_empty() && !passive {
            true => (generate_name("amq.gen-"), Declaration::Generated),
            false => (queue, Declaration::Exact),
        };
        let name = QueueName::Public(queue.to_string());
        let command = if passive {
            Command::InspectQueue(Box::new(name))
        } else {
            let settings = QueueSettings::from_arguments(&self.arguments(&declare.arguments)?)?;
            let durable = durable && !exclusive;
            let definition = QueueDefinition { name, durable, exclusive, auto_delete, settings };
            Command::DeclareQueue(Box::new(definition), declaration)
        };
        self.channel.last_queue = Some(queue.clone());
        self.ask_unless(nowait, command, ChannelReply::QueueDeclared(queue));
        Ok(())
    }

    /// An empty name stands for the queue that the channel declared last.
    pub(super) fn queue_name(&self, name: ShortString) -> Result<QueueName> {
        let name = if name.is_empty() { self.channel.last_queue.clone() } else { Some(name) };
        let name = name.ok_or_else(|| Code::NotFound.because("no previously declared queue"))?;
        Ok(QueueName::Public(name.into()))
    }

    /// With an empty queue name, an empty key stands for that queue's name too.
    fn queue_binding(
        &self,
        exchange: ShortString,
        queue: ShortString,
        mut key: ShortString,
        arguments: &FieldTable,
    ) -> Result<Box<BindingDefinition>> {
        if queue.is_empty() && key.is_empty() {
            key = self.channel.last_queue.clone().unwrap_or_default();
        }
        self.binding(exchange, Destination::Queue(self.queue_name(queue)?), key, arguments)
    }

    fn binding(
        &self,
        exchange: ShortString,
        destination: Destination,
        key: ShortString,
        arguments: &FieldTable,
    ) -> Result<Box<BindingDefinition>> {
        let (exchange, key, arguments) = (exchange.into(), key.into(), self.arguments(arguments)?);
        Ok(Box::new(BindingDefinition { exchange, destination, key, arguments, selector: None }))
    }
}
