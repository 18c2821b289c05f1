// The parts of the API's answers that the dashboard reads.

/** @typedef {{rate: number}} Rate */

/**
 * @template T
 * @typedef {{items: T[], page: number, page_count: number, filtered_count: number,
 *   total_count: number}} Paged
 */

/** @typedef {{protocol: string, ip_address: string, port: number}} Listener */

/**
 * @typedef {object} Overview
 * @property {string} product_version
 * @property {string} node
 * @property {{connections: number, consumers: number, queues: number, sessions: number,
 *   retained: number}} object_totals
 * @property {{messages: number, messages_unacknowledged: number}} queue_totals
 * @property {{publish: number, publish_details: Rate, deliver_get: number,
 *   deliver_get_details: Rate}} message_stats Empty for a user who may not monitor.
 * @property {Listener[]} listeners
 * @property {Record<string, number>} drops
 * @property {Record<string, number>} refusals
 * @property {number} dead_lettered
 * @property {string[]} alarms
 */

/**
 * @typedef {{time: number, publish_rate: number, deliver_rate: number, drop_rate: number,
 *   messages_ready: number, messages_unacknowledged: number, connections: number,
 *   sync_ms: number | null, mem_used: number, mem_limit: number, disk_free: number}} Sample
 */

/** @typedef {{name: string, vhost: string, kind: string, type?: string}} QueueName */

/**
 * @typedef {QueueName & {durable: boolean, auto_delete: boolean, exclusive: boolean,
 *   arguments: Record<string, unknown>, policy: string | null,
 *   effective_policy_definition: Record<string, unknown>, consumers: number, messages: number,
 *   messages_ready: number, messages_unacknowledged: number, message_bytes: number,
 *   first_offset?: number, next_offset?: number, dropped: number, consumer_details: Consumer[],
 *   message_stats: {publish_details: Rate, deliver_get_details: Rate}}} Queue
 */

/**
 * @typedef {{consumer_tag: string, queue: QueueName, prefetch_count: number,
 *   messages_unacknowledged: number, channel_details: {name: string, connection_name: string,
 *   user: string | null}}} Consumer
 */

/** @typedef {{queue: string, reason: string, count: number}} Death */

/**
 * @typedef {{exchange: string, routing_key: string, topic: string | null, qos: number,
 *   retain: boolean, redelivered: boolean, payload: string, payload_encoding: string,
 *   offset?: number, payload_bytes: number, properties: {headers?: Record<string, unknown>}}} Message
 */

/** @typedef {{name: string, vhost: string, type: string, durable: boolean}} Exchange */

/**
 * @typedef {{source: string, vhost: string, destination: string, destination_type: string,
 *   routing_key: string, arguments: Record<string, unknown>, properties_key: string}} Binding
 */

/**
 * @typedef {{name: string, protocol: string, user: string | null, vhost: string | null,
 *   client_id: string | null, peer_host: string, peer_port: number, connected_at: number}} Client
 */

/**
 * @typedef {Client & {state: string, consumers: number, subscriptions: Subscription[],
 *   consumer_details: Consumer[]}} Connection
 */

/** @typedef {Client & {disconnected_at: number, reason: string}} Disconnection */

/**
 * @typedef {{client_id: string, vhost: string, connected: boolean, connection: string | null,
 *   durable: boolean, expiry_seconds: number | null, messages_ready: number,
 *   messages_unacknowledged: number, dropped: number, subscription_count: number,
 *   last_disconnect: {time: number, reason: string} | null,
 *   subscriptions: Subscription[]}} Session
 */

/**
 * @typedef {{filter: string, vhost: string, kind: string, client_id: string,
 *   qos: number}} Subscription
 */

/**
 * @typedef {{name: string, topic: string, has_children: boolean, messages: number,
 *   time: number | null, retained: boolean, last: Message | null}} Topic
 */

/** @typedef {{name: string, tags: string[]}} User */

/** @typedef {{kind: string, name: string}} End */

/**
 * @typedef {{name: string, vhost: string, sql: string, user: string | null, declared: boolean,
 *   source: End, sink: End, error_topic: string, feeds: string[], status: string,
 *   reason: string | null, messages_in: number, messages_out: number, errors: number,
 *   last_error: string | null, lag: number, state_bytes: number,
 *   state_limit_bytes: number}} Pipeline
 */

export {};
