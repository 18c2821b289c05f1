//! A small STOMP 1.2 client.

use std::collections::VecDeque;
use std::fmt;

use crate::{Broker, Raw};

/// The body of a message that shows that nothing else is on its way.
const MARKER: &str = "the end";
const ESCAPES: [(&str, &str); 3] = [("\r", "\\r"), ("\n", "\\n"), (":", "\\c")];

#[derive(Clone, PartialEq, Eq)]
pub struct Frame {
    pub command: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Frame {
    pub fn new(command: &str, headers: &[(&str, &str)], body: impl AsRef<[u8]>) -> Self {
        let headers = headers.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        Self { command: command.into(), headers, body: body.as_ref().into() }
    }

    /// The first value of a header, which is the one that counts.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(other, _)| other == name).map(|(_, value)| value.as_str())
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut head = format!("{}\n", self.command);
        for (name, value) in &self.headers {
            head += &match self.command.as_str() {
                "CONNECT" => format!("{name}:{value}\n"),
                _ => format!("{}:{}\n", escape(name), escape(value)),
            };
        }
        if !self.body.is_empty() {
            head += &format!("content-length:{}\n", self.body.len());
        }
        [head.as_bytes(), b"\n", &self.body, b"\0"].concat()
    }

    /// The next frame after any heart-beats, or `None` if the connection ends first.
    pub async fn read(raw: &mut Raw) -> Option<Self> {
        let mut frame = Self::new("", &[], "");
        loop {
            let line = String::from_utf8(raw.read_until(b'\n').await?).unwrap();
            if frame.command.is_empty() {
                frame.command = line;
            } else if line.is_empty() {
                break;
            } else {
                let (name, value) = line.split_once(':').expect("a colon in a header");
                frame.headers.push((unescape(name), unescape(value)));
            }
        }
        if let Some(length) = frame.header("content-length") {
            frame.body = raw.try_read(length.parse().unwrap()).await?;
            assert_eq!(raw.try_read(1).await?, [0], "a NUL ends the frame");
        } else {
            frame.body = raw.read_until(0).await?;
        }
        Some(frame)
    }
}

impl fmt::Debug for Frame {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let start = self.body[..self.body.len().min(200)].escape_ascii();
        write!(formatter, "{} {:?} \"{start}\"", self.command, self.headers)
    }
}

fn escape(text: &str) -> String {
    ESCAPES.iter().fold(text.replace('\\', "\\\\"), |text, (raw, code)| text.replace(raw, code))
}

fn unescape(text: &str) -> String {
    let between_backslashes = text.split("\\\\").map(|part| {
        ESCAPES.iter().fold(part.to_owned(), |part, (raw, code)| part.replace(code, raw))
    });
    between_backslashes.collect::<Vec<_>>().join("\\")
}

pub struct Client {
    pub raw: Raw,
    pub connected: Frame,
    /// Messages that came while a receipt was awaited.
    early: VecDeque<Frame>,
    receipts: u64,
}

/// Connects with no login.
pub async fn connect(broker: &Broker) -> Client {
    connect_with(broker, &[]).await.expect("the broker to accept CONNECT")
}

/// Connects with `headers`, which beat the usual ones. The error is the broker's ERROR frame.
pub async fn connect_with(broker: &Broker, headers: &[(&str, &str)]) -> Result<Client, Frame> {
    let mut raw = Raw::connect(broker.stomp()).await;
    let headers = [headers, &[("accept-version", "1.2"), ("host", "localhost")]].concat();
    raw.send(Frame::new("CONNECT", &headers, "").encode()).await;
    let connected = Frame::read(&mut raw).await.expect("an answer to CONNECT");
    if connected.command != "CONNECTED" {
        return Err(connected);
    }
    Ok(Client { raw, connected, early: VecDeque::new(), receipts: 0 })
}

/// Takes all that waits at a queue's destination, on a connection of its own.
pub async fn drain(broker: &Broker, destination: &str) -> Vec<String> {
    let mut client = connect(broker).await;
    client.subscribe(destination, &[]).await;
    let texts = client.texts_so_far(destination, &[]).await;
    client.disconnect().await;
    texts
}

impl Client {
    /// Sends a frame, and waits for nothing.
    pub async fn write(&mut self, command: &str, headers: &[(&str, &str)], body: impl AsRef<[u8]>) {
        self.raw.send(Frame::new(command, headers, body).encode()).await;
    }

    /// Sends a frame, and waits for its receipt.
    pub async fn request(
        &mut self,
        command: &str,
        headers: &[(&str, &str)],
        body: impl AsRef<[u8]>,
    ) {
        self.receipts += 1;
        let receipt = self.receipts.to_string();
        self.write(command, &[headers, &[("receipt", &receipt)]].concat(), body).await;
        loop {
            let frame = Frame::read(&mut self.raw).await.expect("a RECEIPT before the close");
            if frame.command != "MESSAGE" {
                let answer = (frame.command.as_str(), frame.header("receipt-id"));
                return assert_eq!(answer, ("RECEIPT", Some(receipt.as_str())), "{frame:?}");
            }
            self.early.push_back(frame);
        }
    }

    pub async fn send(&mut self, destination: &str, body: impl AsRef<[u8]>) {
        self.send_with(destination, &[], body).await;
    }

    pub async fn send_with(
        &mut self,
        destination: &str,
        headers: &[(&str, &str)],
        body: impl AsRef<[u8]>,
    ) {
        self.request("SEND", &[&[("destination", destination)], headers].concat(), body).await;
    }

    /// Subscribes with `headers`. Unless they give an `id`, it is the destination.
    pub async fn subscribe(&mut self, destination: &str, headers: &[(&str, &str)]) {
        let headers = [headers, &[("destination", destination), ("id", destination)]].concat();
        self.request("SUBSCRIBE", &headers, "").await;
    }

    pub async fn ack(&mut self, message: &Frame) {
        self.settle("ACK", message, &[]).await;
    }

    /// Sends an ACK or a NACK.
    pub async fn settle(&mut self, command: &str, message: &Frame, headers: &[(&str, &str)]) {
        let id = ("id", message.header("ack").expect("an ack header"));
        self.request(command, &[&[id], headers].concat(), "").await;
    }

    /// The next frame of any kind, or `None` once the connection has ended.
    pub async fn next_frame(&mut self) -> Option<Frame> {
        match self.early.pop_front() {
            Some(frame) => Some(frame),
            None => Frame::read(&mut self.raw).await,
        }
    }

    /// The next frame, which must be a `command`.
    pub async fn expect(&mut self, command: &str) -> Frame {
        let frame = self.next_frame().await.expect("a frame before the close");
        assert_eq!(frame.command, command, "{frame:?}");
        frame
    }

    pub async fn receive(&mut self) -> Frame {
        self.expect("MESSAGE").await
    }

    pub async fn receive_many<const COUNT: usize>(&mut self) -> [Frame; COUNT] {
        let mut messages = Vec::new();
        while messages.len() < COUNT {
            messages.push(self.receive().await);
        }
        messages.try_into().unwrap()
    }

    /// Sends a marker to `destination`, and returns the bodies that arrive ahead of it.
    pub async fn texts_so_far(
        &mut self,
        destination: &str,
        headers: &[(&str, &str)],
    ) -> Vec<String> {
        self.send_with(destination, headers, MARKER).await;
        let mut texts = Vec::new();
        loop {
            match self.receive().await.text() {
                MARKER => return texts,
                text => texts.push(text.to_owned()),
            }
        }
    }

    /// The next frame, which must be an ERROR and the last.
    pub async fn error(mut self) -> Frame {
        let error = self.expect("ERROR").await;
        assert_eq!(self.next_frame().await, None, "a close follows {error:?}");
        error
    }

    /// Sends a frame that must be refused for a reason that mentions `cause`.
    pub async fn expect_refusal(mut self, command: &str, headers: &[(&str, &str)], cause: &str) {
        self.write(command, &[headers, &[("receipt", "refused")]].concat(), "").await;
        let error = self.error().await;
        assert_eq!(error.header("receipt-id"), Some("refused"), "{error:?}");
        assert!(error.header("message").unwrap().contains(cause), "no {cause:?} in {error:?}");
    }

    pub async fn disconnect(mut self) {
        self.request("DISCONNECT", &[], "").await;
    }
}
