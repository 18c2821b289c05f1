// Links to the broker's objects.

import { h } from "../lib/dom.js";
import { route } from "../lib/routes.js";
import { badge } from "./parts.js";

/** @import { Client, QueueName } from "../lib/types.js" */

export const DEFAULT_VHOST = "/";

/**
 * @param {string} text
 * @param {string} href
 */
export const link = (text, href) => h("a", { class: "name", href }, text);

/**
 * Most brokers have only the default virtual host, so only the others are named.
 * @param {string | null} vhost
 */
export const vhostBadge = (vhost) => vhost !== null && vhost !== DEFAULT_VHOST && badge(vhost);

/** @param {QueueName} queue */
export function queueLink({ vhost, name, kind, type }) {
  return [
    link(name, route("queue", { vhost, name, kind })),
    kind !== "queue" && badge(kind),
    type === "stream" && badge(type),
    vhostBadge(vhost),
  ];
}

/** @param {Client} client */
export const address = ({ peer_host, peer_port }) =>
  `${peer_host.includes(":") ? `[${peer_host}]` : peer_host}:${peer_port}`;

/** @param {Client} client */
export const clientName = (client) => client.client_id || address(client);

/** @param {string} name */
export const connectionLink = (name, text = name) => link(text, route("connection", { name }));

/** @param {{vhost: string, client_id: string}} session */
export function sessionLink({ vhost, client_id }) {
  return [link(client_id, route("session", { vhost, name: client_id })), vhostBadge(vhost)];
}

/** @param {string} name */
export const exchangeName = (name) => name || "amq.default";
