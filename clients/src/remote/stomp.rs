//! STOMP 1.2, with a receipt for all that is sent.

use std::collections::VecDeque;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use bytes::Buf;

use super::link::Link;
use super::{Login, Message, Options, Session, Url};
use crate::codec::stomp::{Frame, connect};

const WINDOW: u64 = 256;
const ESCAPES: [(char, char); 4] = [('\\', '\\'), ('\n', 'n'), ('\r', 'r'), (':', 'c')];
/// They steer a delivery, and are no part of its message.
const DELIVERY_HEADERS: [&str; 4] = ["ack", "content-length", "message-id", "subscription"];

pub struct Stomp {
    link: Link,
    /// Frames that call for an answer, and the answers so far.
    asked: u64,
    answered: u64,
    /// Each with the id that acknowledges it.
    deliveries: VecDeque<(Message, String)>,
    unacknowledged: Option<String>,
}

impl Stomp {
    pub fn connect(url: &Url, options: &Options) -> Result<Self> {
        let Login { user, password } = url.login_or_guest();
        let host = url.path.as_deref().unwrap_or("/");
        ensure!(
            ![host, &user, &password].concat().contains(['\n', '\r', '\0']),
            "a STOMP login cannot hold a line break or a NUL"
        );
        let mut link = Link::open(url, options)?;
        link.output = connect(host, &user, &password);
        let mut client =
            Self { link, asked: 1, answered: 0, deliveries: VecDeque::new(), unacknowledged: None };
        client.await_confirms().with_context(|| format!("cannot log in to {url}"))?;
        Ok(client)
    }

    fn send(&mut self, command: &str, headers: &[(&str, &str)], body: &[u8]) {
        let lines =
            headers.iter().map(|(name, text)| format!("{}:{}\n", escape(name), escape(text)));
        let head = format!("{command}\n{}\n", lines.collect::<String>());
        self.link.output.extend([head.as_bytes(), body, &[0]].concat());
    }

    fn ask(&mut self, command: &str, headers: &[(&str, &str)], body: &[u8]) {
        self.asked += 1;
        let receipt = self.asked.to_string();
        self.send(command, &[&[("receipt", receipt.as_str())], headers].concat(), body);
    }

    fn await_fewer_than(&mut self, unanswered: u64) -> Result<()> {
        while self.asked >= self.answered + unanswered {
            if !self.handle_frame()? {
                self.link.read_answer()?;
            }
        }
        Ok(())
    }

    /// Says whether a whole one had been read.
    fn handle_frame(&mut self) -> Result<bool> {
        let input = &mut self.link.input;
        input.advance(input.iter().take_while(|byte| matches!(byte, b'\n' | b'\r')).count());
        let Some((frame_bytes, frame)) = Frame::parse(input)? else { return Ok(false) };
        match frame.command {
            b"CONNECTED" | b"RECEIPT" => self.answered += 1,
            b"MESSAGE" => {
                let head = String::from_utf8_lossy(&input[..frame_bytes - frame.body.len() - 1]);
                let id = frame.ack.context("the broker sent a MESSAGE without an ack header")?;
                let id = unescape(&String::from_utf8_lossy(id));
                self.deliveries.push_back((message(&head, frame.body), id));
            }
            b"ERROR" => {
                let summary = unescape(&String::from_utf8_lossy(frame.message.unwrap_or_default()));
                let body = String::from_utf8_lossy(frame.body);
                let detail = body.lines().next().filter(|line| *line != summary);
                let detail = detail.map(|line| format!(": {line}"));
                bail!("the broker said: {summary}{}", detail.unwrap_or_default());
            }
            _ => bail!("the broker sent something other than STOMP"),
        }
        input.advance(frame_bytes);
        Ok(true)
    }
}

impl Session for Stomp {
    fn publish(&mut self, message: &Message) -> Result<()> {
        self.await_fewer_than(WINDOW)?;
        let length = message.body.len().to_string();
        let mut headers = vec![("destination", &*message.topic), ("content-length", &length)];
        headers.extend(message.content_type.as_deref().map(|text| ("content-type", text)));
        headers.extend(message.retain.then_some(("retain", "true")));
        headers.extend(message.headers.iter().map(|(name, text)| (&**name, &**text)));
        headers.push(("persistent", "true"));
        self.ask("SEND", &headers, &message.body);
        Ok(())
    }

    fn await_confirms(&mut self) -> Result<()> {
        self.await_fewer_than(1)
    }

    fn subscribe(&mut self, destination: &str, prefetch: u16) -> Result<()> {
        let (id, prefetch) = (self.asked.to_string(), prefetch.to_string());
        let headers = [
            ("id", id.as_str()),
            ("destination", destination),
            ("ack", "client-individual"),
            ("prefetch-count", &prefetch),
            ("activemq.prefetchSize", &prefetch),
        ];
        self.ask("SUBSCRIBE", &headers, &[]);
        self.await_confirms()
    }

    fn receive(&mut self, deadline: Option<Instant>) -> Result<Option<Message>> {
        loop {
            if let Some((message, id)) = self.deliveries.pop_front() {
                self.unacknowledged = Some(id);
                return Ok(Some(message));
            }
            if !self.handle_frame()? && !self.link.read_until(deadline)? {
                return Ok(None);
            }
        }
    }

    fn acknowledge(&mut self) -> Result<()> {
        if let Some(id) = self.unacknowledged.take() {
            self.send("ACK", &[("id", &id)], &[]);
        }
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        self.ask("DISCONNECT", &[], &[]);
        self.await_confirms()
    }
}

fn message(head: &str, body: &[u8]) -> Message {
    let mut message = Message { body: body.into(), ..Message::default() };
    for (name, text) in head.lines().filter_map(|line| line.split_once(':')) {
        let text = unescape(text);
        match name {
            "destination" if message.topic.is_empty() => message.topic = text,
            "content-type" => message.content_type = Some(text),
            "retain" => message.retain = text == "true",
            _ if DELIVERY_HEADERS.contains(&name) => {}
            _ => message.headers.push((unescape(name), text)),
        }
    }
    message
}

fn escape(text: &str) -> String {
    let replace = |text: String, (plain, code)| text.replace(plain, &format!("\\{code}"));
    ESCAPES.into_iter().fold(text.into(), replace)
}

fn unescape(text: &str) -> String {
    let replace =
        |text: String, (plain, code)| text.replace(&format!("\\{code}"), &String::from(plain));
    let parts = text.split(r"\\").map(|part| ESCAPES.into_iter().fold(part.into(), replace));
    parts.collect::<Vec<_>>().join(r"\")
}
