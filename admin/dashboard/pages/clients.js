// Who is connected, who has a session, what they subscribe to, and why others left.

import { words } from "../lib/format.js";
import { route } from "../lib/routes.js";
import { howToConnect } from "../widgets/connect.js";
import { countColumn, DISCONNECTIONS, SUBSCRIPTIONS } from "../widgets/layouts.js";
import { address, clientName, connectionLink, sessionLink, vhostBadge } from "../widgets/links.js";
import { list } from "../widgets/list.js";
import { ago, badge, empty, heading, tabs } from "../widgets/parts.js";
import { connectionState, lastDisconnect, sessionState } from "./client.js";

/** @import { Connection, Session } from "../lib/types.js" */
/** @import { View } from "../lib/view.js" */
/** @import { Layout } from "../widgets/table.js" */

/** @type {Layout<Connection>} */
const CONNECTIONS = {
  key: (item) => item.name,
  columns: [
    {
      title: "Client",
      sort: "client_id",
      cell: (item) => [connectionLink(item.name, clientName(item)), vhostBadge(item.vhost)],
    },
    { title: "Protocol", sort: "protocol", cell: (item) => badge(item.protocol) },
    { title: "State", sort: "state", cell: connectionState },
    { title: "User", sort: "user", isMinor: true, cell: (item) => item.user },
    { title: "Address", sort: "peer_host", isMinor: true, cell: address },
    countColumn("Consumers", "consumers", true),
    {
      title: "Connected",
      sort: "connected_at",
      isNumber: true,
      isMinor: true,
      cell: (item) => ago(item.connected_at),
    },
  ],
};

/** @type {Layout<Session>} */
const SESSIONS = {
  key: (item) => [item.vhost, item.client_id],
  columns: [
    { title: "Client", sort: "name", cell: sessionLink },
    { title: "State", sort: "connected", cell: sessionState },
    { title: "Last disconnected", isMinor: true, cell: lastDisconnect },
    countColumn("Subscriptions", "subscription_count", true),
    countColumn("Waiting", "messages_ready"),
  ],
};

const searchLabel = "Filter by client, user or address";

/** @type {Map<string, (view: View) => Promise<HTMLElement>>} */
const LISTS = new Map(
  Object.entries({
    connections: async (view) =>
      list(view, {
        source: "connections",
        layout: CONNECTIONS,
        searchLabel,
        whenEmpty: await howToConnect(
          "clients",
          "No client is connected",
          "Those that have left are under Disconnections. To connect one:",
        ),
      }),
    sessions: async (view) =>
      list(view, {
        source: "sessions",
        layout: SESSIONS,
        searchLabel: "Filter by client",
        whenEmpty: await howToConnect(
          "sessions",
          "No sessions",
          "An MQTT client has a session while it is connected, or longer if it asks.",
        ),
      }),
    subscriptions: async (view) =>
      list(view, {
        source: "subscriptions",
        layout: SUBSCRIPTIONS,
        searchLabel: "Filter by topic or client",
        whenEmpty: await howToConnect(
          "subscriptions",
          "No subscriptions",
          "MQTT and STOMP subscriptions appear here.",
        ),
      }),
    disconnections: async (view) =>
      list(view, {
        source: "disconnections",
        layout: DISCONNECTIONS,
        searchLabel,
        whenEmpty: empty(
          "No client has left yet",
          "Ended connections and refused logins appear here, with their reasons.",
        ),
      }),
  }),
);

/** @param {View} view */
export async function clientsPage(view) {
  const shown = view.param("list", "connections");
  return [
    heading("Clients", "Of every protocol: who is here, and why the others left."),
    tabs(
      [...LISTS.keys()].map((list) => [words(list), route("clients", { list }), list === shown]),
    ),
    await LISTS.get(shown)?.(view),
  ];
}
