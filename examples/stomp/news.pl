# Reads a durable subscription, in ActiveMQ's spelling. Needs: cpan Net::Stomp
use strict;
use warnings;
use Net::Stomp;

my $stomp = Net::Stomp->new({ hostname => 'localhost', port => $ENV{STOMP_PORT} // 61613 });
$stomp->connect({ login => 'guest', passcode => 'guest', 'client-id' => 'desk' });
$stomp->subscribe({
    destination                 => '/topic/news.>',
    ack                         => 'client',
    'activemq.subscriptionName' => 'news',
});
$stomp->send({ destination => '/topic/news.perl', body => 'news from Perl' });

# What was published since the last run comes first.
while (my $frame = $stomp->receive_frame) {
    die $frame->body if $frame->command eq 'ERROR';
    print $frame->headers->{destination}, ': ', $frame->body, "\n";
    $stomp->ack({ frame => $frame });
    last if $frame->headers->{destination} eq '/topic/news.perl';
}
$stomp->disconnect;
