import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Connection;
import com.rabbitmq.client.ConnectionFactory;
import com.rabbitmq.client.Delivery;
import com.rabbitmq.client.GetResponse;
import java.io.IOException;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;

/** Uses RabbitMQ's Java client as an application would, and prints what it sees. */
public final class AmqpScenario {
    private static final String REPLIES = "amq.rabbitmq.reply-to";

    private AmqpScenario() {}

    public static void main(String[] arguments) throws Exception {
        ConnectionFactory factory = new ConnectionFactory();
        factory.setUri(arguments[0]);
        factory.setNetworkRecoveryInterval(100);
        try (Connection connection = factory.newConnection()) {
            confirmsAndReturns(connection.createChannel());
            deadLetters(connection.createChannel());
            transactions(connection.createChannel());
            directReplies(connection.createChannel());
            cancellation(connection.createChannel());
            recovery(connection.createChannel());
        }
    }

    private static void confirmsAndReturns(Channel channel) throws Exception {
        String queue = channel.queueDeclare().getQueue();
        channel.confirmSelect();
        for (int number = 0; number < 1000; number++) {
            channel.basicPublish("", queue, null, new byte[number]);
        }
        channel.waitForConfirmsOrDie();
        System.out.println("confirmed " + channel.messageCount(queue));
        channel.addReturnListener(back -> System.out.println("returned " + back.getReplyCode()));
        channel.basicPublish("", "nowhere", true, null, new byte[0]);
        channel.waitForConfirmsOrDie();
    }

    private static void deadLetters(Channel channel) throws Exception {
        channel.queueDeclare("dead", true, false, false, null);
        channel.queueBind("dead", "amq.fanout", "");
        Map<String, Object> settings = Map.of("x-dead-letter-exchange", "amq.fanout");
        channel.queueDeclare("jobs", true, false, false, settings);
        BasicProperties first = new BasicProperties.Builder().headers(Map.of("attempt", 1)).build();
        channel.basicPublish("", "jobs", first, new byte[0]);
        channel.basicReject(channel.basicGet("jobs", false).getEnvelope().getDeliveryTag(), false);
        Map<String, Object> headers = consume(channel, "dead", true).take().getProperties().getHeaders();
        Integer attempt = (Integer) headers.get("attempt");
        System.out.println("dead letter " + headers.get("x-first-death-reason") + ", attempt " + attempt);
    }

    private static void transactions(Channel channel) throws IOException {
        channel.txSelect();
        channel.basicPublish("", "jobs", null, "dropped".getBytes());
        channel.txRollback();
        channel.basicPublish("", "jobs", null, "kept".getBytes());
        channel.txCommit();
        System.out.println("committed " + new String(channel.basicGet("jobs", true).getBody()));
    }

    private static void directReplies(Channel channel) throws Exception {
        // Spring probes for the feature in this way.
        channel.queueDeclarePassive(REPLIES);
        BlockingQueue<Delivery> answers = consume(channel, REPLIES, true);
        BasicProperties question = new BasicProperties.Builder().replyTo(REPLIES).build();
        channel.basicPublish("", "jobs", question, "ping".getBytes());
        GetResponse request = channel.basicGet("jobs", true);
        byte[] answer = new String(request.getBody()).toUpperCase().getBytes();
        channel.basicPublish("", request.getProps().getReplyTo(), null, answer);
        System.out.println("answered " + new String(answers.take().getBody()));
        channel.close();
    }

    private static void cancellation(Channel channel) throws Exception {
        BlockingQueue<String> cancelled = new LinkedBlockingQueue<>();
        String queue = channel.queueDeclare().getQueue();
        channel.basicConsume(queue, (tag, delivery) -> {}, (String tag) -> cancelled.add("cancelled"));
        channel.queueDelete(queue);
        System.out.println(cancelled.take());
    }

    private static void recovery(Channel channel) throws Exception {
        BlockingQueue<Delivery> jobs = consume(channel, "jobs", false);
        channel.confirmSelect();
        channel.basicPublish("", "jobs", null, "held".getBytes());
        channel.waitForConfirmsOrDie();
        jobs.take();
        System.out.println("waiting for a restart");
        Delivery again = jobs.take();
        boolean redelivered = again.getEnvelope().isRedeliver();
        System.out.println("recovered " + new String(again.getBody()) + ", redelivered " + redelivered);
    }

    private static BlockingQueue<Delivery> consume(Channel channel, String queue, boolean autoAck)
            throws IOException {
        BlockingQueue<Delivery> inbox = new LinkedBlockingQueue<>();
        channel.basicConsume(queue, autoAck, (tag, delivery) -> inbox.add(delivery), (String tag) -> {});
        return inbox;
    }
}
