// The columns of tables that more than one page shows.

import { h } from "../lib/dom.js";
import { count, rate } from "../lib/format.js";
import {
  address,
  clientName,
  connectionLink,
  exchangeName,
  queueLink,
  sessionLink,
  vhostBadge,
} from "./links.js";
import { ago, badge } from "./parts.js";

/** @import { Binding, Consumer, Disconnection, Queue, Subscription } from "../lib/types.js" */
/** @import { Column, Layout } from "./table.js" */

/**
 * @template {string} Field
 * @param {string} title
 * @param {Field} field
 * @returns {Column<Record<Field, number>>}
 */
export function countColumn(title, field, isMinor = false) {
  return { title, sort: field, isNumber: true, isMinor, cell: (item) => count(item[field]) };
}

/**
 * @param {string} title
 * @param {"publish_details" | "deliver_get_details"} field
 * @returns {Column<Queue>}
 */
function rateColumn(title, field) {
  const sort = `message_stats.${field}.rate`;
  return {
    title,
    sort,
    isNumber: true,
    isMinor: true,
    cell: (queue) => rate(queue.message_stats[field].rate),
  };
}

/** All that `QUEUES` shows. Unasked, the broker would also read each queue's first message. */
export const QUEUE_FIELDS =
  "name,vhost,kind,type,messages,messages_ready,messages_unacknowledged,consumers,message_stats";

/** @type {Layout<Queue>} */
export const QUEUES = {
  key: (queue) => [queue.vhost, queue.kind, queue.name],
  columns: [
    { title: "Name", sort: "name", cell: queueLink },
    countColumn("Ready", "messages_ready"),
    countColumn("Unacked", "messages_unacknowledged", true),
    {
      ...countColumn("Consumers", "consumers"),
      cell: ({ consumers, messages, type }) =>
        messages && !consumers && type !== "stream" ? badge("none", "warning") : count(consumers),
    },
    rateColumn("In", "publish_details"),
    rateColumn("Out", "deliver_get_details"),
  ],
};

/** @type {Layout<Consumer>} */
export const CONSUMERS = {
  key: (consumer) => [consumer.channel_details.name, consumer.consumer_tag, consumer.queue],
  columns: [
    { title: "Queue", cell: (consumer) => queueLink(consumer.queue) },
    {
      title: "Connection",
      cell: (consumer) => connectionLink(consumer.channel_details.connection_name),
    },
    { title: "Tag", isMinor: true, cell: (consumer) => consumer.consumer_tag },
    {
      title: "Prefetch",
      isNumber: true,
      isMinor: true,
      cell: (consumer) => consumer.prefetch_count || "any",
    },
    countColumn("Unacked", "messages_unacknowledged"),
  ],
};

/** @type {Layout<Subscription>} */
export const SUBSCRIPTIONS = {
  key: (item) => [item.vhost, item.kind, item.client_id, item.filter],
  columns: [
    { title: "Filter", sort: "name", cell: (item) => h("code", {}, item.filter) },
    {
      title: "Client",
      sort: "client_id",
      cell: (item) =>
        item.kind === "session" ? sessionLink(item) : queueLink({ ...item, name: item.client_id }),
    },
    countColumn("QoS", "qos"),
  ],
};

/** @type {Layout<Disconnection>} */
export const DISCONNECTIONS = {
  key: (item) => [item.name, item.disconnected_at],
  columns: [
    { title: "Client", cell: (item) => [h("bdi", {}, clientName(item)), vhostBadge(item.vhost)] },
    { title: "Why", cell: (item) => item.reason },
    { title: "Protocol", isMinor: true, cell: (item) => badge(item.protocol) },
    { title: "User", isMinor: true, cell: (item) => item.user },
    { title: "Address", isMinor: true, cell: address },
    { title: "When", isNumber: true, cell: (item) => ago(item.disconnected_at) },
  ],
};

/** @type {Layout<Binding>} */
export const BINDINGS = {
  key: (item) => [
    item.vhost,
    item.source,
    item.destination_type,
    item.destination,
    item.properties_key,
  ],
  columns: [
    { title: "Exchange", cell: (item) => exchangeName(item.source) },
    { title: "Key", cell: (item) => h("code", {}, item.routing_key) },
    {
      title: "Destination",
      cell: ({ vhost, destination, destination_type: kind }) =>
        kind === "queue"
          ? queueLink({ vhost, name: destination, kind })
          : [h("bdi", {}, destination), badge(kind), vhostBadge(vhost)],
    },
    {
      title: "Arguments",
      isMinor: true,
      cell: (item) =>
        Object.keys(item.arguments).length > 0 && h("code", {}, JSON.stringify(item.arguments)),
    },
  ],
};

/**
 * A layout for a page on which one column would say the same in every row.
 * @template T
 * @param {Layout<T>} layout
 * @param {string} title
 * @returns {Layout<T>}
 */
export function without(layout, title) {
  return { ...layout, columns: layout.columns.filter((column) => column.title !== title) };
}
