# frozen_string_literal: true

# Moves a job to another queue in one transaction. Needs: gem install stomp
require 'stomp'

host = { host: 'localhost', port: Integer(ENV.fetch('STOMP_PORT', 61_613)), login: 'guest', passcode: 'guest' }
connection = Stomp::Connection.new(
  hosts: [host], reliable: false, connect_headers: { 'accept-version': '1.2', host: 'localhost' }
)
connection.publish('/queue/jobs', 'a job from Ruby')
connection.subscribe('/queue/jobs', id: '0', ack: 'client-individual')
job = connection.receive
puts "working on #{job.body}"

connection.begin('t')
connection.publish('/queue/done', job.body, transaction: 't')
connection.ack(job.headers['ack'], transaction: 't')
connection.commit('t', receipt: 'stored')
abort 'the commit failed' unless connection.receive.command == 'RECEIPT'
connection.disconnect
