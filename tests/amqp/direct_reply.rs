//! Direct reply-to.

use crate::client::*;

const PSEUDO_QUEUE: &str = "amq.rabbitmq.reply-to";

fn ask(client: &mut Client) {
    let properties = Properties::default().with_reply_to(PSEUDO_QUEUE.into());
    client.publish_with("", "rpc", "question", properties);
}

#[test]
fn an_answer_reaches_the_channel_that_asked() {
    let (broker, mut server) = start();
    server.queue("rpc");
    let mut requesters = [(); 2].map(|()| {
        let mut client = Client::connect(&broker);
        assert_eq!(client.inspect(PSEUDO_QUEUE), Some((0, 1)));
        client.call(method!(basic::Consume { queue: PSEUDO_QUEUE, no_ack: true }));
        ask(&mut client);
        let address = server.get("rpc").properties.reply_to().as_ref().unwrap().to_string();
        (client, address)
    });
    for (client, address) in requesters.iter_mut().rev() {
        assert_eq!(server.inspect(address), Some((0, 1)));
        server.publish("", address, &address);
        assert_eq!(client.receive().text(), *address);
    }
    let [(mut client, address), _other] = requesters;
    client.reopen();
    eventually("the address to lapse", || server.inspect(&address).is_none());
    server.publish("", &address, "too late");
    server.assert_quiet();
}

#[test]
fn it_needs_one_consumer_that_does_not_acknowledge() {
    let (_broker, mut client) = start();
    let consume = method!(basic::Consume { queue: PSEUDO_QUEUE, no_ack: true });
    ask(&mut client);
    assert_eq!(client.closed().code, 406);
    assert_eq!(client.refusal(method!(basic::Consume { queue: PSEUDO_QUEUE })), 406);
    client.call(consume.clone());
    assert_eq!(client.refusal(consume.clone()), 406);

    client.call(method!(basic::Consume { queue: PSEUDO_QUEUE, consumer_tag: "a", no_ack: true }));
    client.call(method!(basic::Cancel { consumer_tag: "a" }));
    client.call(consume);
}
