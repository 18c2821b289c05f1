//! A connection to the core that takes its deliveries a batch at a time.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use troika_broker::{
    Answer, Broker, Client, Command, Connection, Delivery, Ending, Event, Identity, Notice,
    OnRefusal, Open, Outcome, Refusal, RefusalKind, Request, Settle, TransactionStep, VhostChoice,
};

pub(crate) const CHANNEL: u32 = 0;

/// Dropping it gives back, as they were, the deliveries that it has not committed.
pub(crate) struct Link {
    pub connection: Arc<Connection>,
    pub deliveries: VecDeque<Delivery>,
    /// Its queue was deleted, or it may no longer read that.
    pub is_cancelled: bool,
    requests: VecDeque<Request>,
    reply: Option<Result<Answer, Refusal>>,
    ending: Option<Ending>,
}

impl Link {
    pub async fn open(broker: &Broker, identity: Identity, vhost: &str) -> Result<Self, Refusal> {
        let mut link = Self {
            connection: Arc::new(broker.connect(None)),
            deliveries: VecDeque::new(),
            is_cancelled: false,
            requests: VecDeque::new(),
            reply: None,
            ending: None,
        };
        let vhost = VhostChoice::Named(vhost.into());
        let open = Open { vhost, on_refusal: OnRefusal::Continue, client_id: None };
        link.queue(Command::Identify(Box::new(identity)), false);
        link.ask(Command::Open(Box::new(open))).await?;
        Ok(link)
    }

    /// The answer follows a sync of all that came before.
    pub async fn ask(&mut self, command: Command) -> Result<Answer, Refusal> {
        self.queue(command, true);
        poll_fn(|context| {
            self.turn(Client::Reading, context.waker());
            self.reply.take().map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    /// Carries the command out at once. A refusal goes unnoticed.
    pub fn tell(&mut self, command: Command) {
        self.queue(command, false);
        self.turn(Client::Busy, Waker::noop());
    }

    /// Returns once the steps are on disk.
    pub async fn store(&mut self, steps: Vec<TransactionStep>) -> Result<(), Refusal> {
        self.ask(Command::Commit(steps.into())).await.map(drop)
    }

    /// Takes more from the core if it has none at hand.
    pub fn has_deliveries(&mut self) -> bool {
        let _ = self.poll_deliveries(&mut Context::from_waker(Waker::noop()));
        !self.deliveries.is_empty()
    }

    /// Ready when there are deliveries, or will be no more.
    pub fn poll_deliveries(&mut self, context: &mut Context<'_>) -> Poll<()> {
        if self.deliveries.is_empty() {
            self.turn(Client::Reading, context.waker());
        }
        let is_over = self.is_cancelled || self.ending.is_some();
        if is_over || !self.deliveries.is_empty() { Poll::Ready(()) } else { Poll::Pending }
    }

    pub fn check_open(&mut self) -> Result<(), Refusal> {
        self.turn(Client::Busy, Waker::noop());
        match self.ending {
            None => Ok(()),
            Some(Ending::Revoked) => Err(RefusalKind::AccessRefused
                .because("its user may no longer be in the vhost, or the vhost was deleted")),
            Some(_) => Err(RefusalKind::Skipped.because("the broker is shutting down")),
        }
    }

    fn queue(&mut self, command: Command, wants_reply: bool) {
        self.requests.push_back(Request { channel: CHANNEL, wants_reply, command });
    }

    fn turn(&mut self, client: Client, waker: &Waker) {
        let turn = self.connection.turn(&mut self.requests, client, waker);
        for event in turn.events {
            match event {
                Event::Delivery(delivery) => self.deliveries.push_back(delivery),
                Event::Done(_) => self.reply = Some(Ok(Answer::Done)),
                Event::Reply(reply) => self.reply = Some(reply),
                Event::Notice(Notice::Cancelled { .. }) => self.is_cancelled = true,
                Event::Notice(_) => {}
            }
        }
        self.ending = turn.ending;
        if turn.again {
            waker.wake_by_ref();
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        // Closing alone would count against a queue's delivery limit.
        let give_back = Settle { tag: 0, cumulative: true, outcome: Outcome::Untouched };
        self.requests.clear();
        self.queue(Command::SetFlow(false), false);
        self.queue(Command::Settle(give_back), false);
        self.tell(Command::Close);
    }
}
