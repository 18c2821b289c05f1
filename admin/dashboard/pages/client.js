// One client: its connection, or its MQTT session.

import { find, get, path, send } from "../lib/api.js";
import { h, update } from "../lib/dom.js";
import { count, duration } from "../lib/format.js";
import { go, route } from "../lib/routes.js";
import { ask } from "../widgets/dialog.js";
import { CONSUMERS, DISCONNECTIONS, SUBSCRIPTIONS, without } from "../widgets/layouts.js";
import { address, clientName, connectionLink, link, sessionLink } from "../widgets/links.js";
import { ago, badge, button, card, columns, empty, facts, heading } from "../widgets/parts.js";
import { table } from "../widgets/table.js";

/** @import { Connection, Disconnection, Session } from "../lib/types.js" */
/** @import { View } from "../lib/view.js" */

const SHOWN_DISCONNECTIONS = 10;
/** MQTT's way to say that a session never expires. */
const FOREVER_SECONDS = 0xffff_ffff;

/** @param {Connection} connection */
export const connectionState = ({ state }) =>
  badge(state, state === "running" ? "good" : "warning");

/** @param {Session} session */
export const sessionState = ({ connected }) =>
  connected ? badge("online", "good") : badge("offline", "warning");

/** @param {Session} session */
export const lastDisconnect = ({ last_disconnect: last }) =>
  last && [ago(last.time), ": ", last.reason];

/**
 * @param {View} view
 * @param {string} search Narrows what the broker sends.
 * @param {(ending: Disconnection) => boolean} isOwn
 */
function disconnections(view, search, isOwn) {
  const rows = table(without(DISCONNECTIONS, "Client"));
  view.poll(async () => {
    /** @type {Disconnection[]} */
    const endings = await get("disconnections", { name: search });
    rows.show(
      endings.filter(isOwn).slice(0, SHOWN_DISCONNECTIONS),
      empty("None that the broker remembers"),
    );
  });
  return card("Recent disconnections", rows.element);
}

/** @param {View} view */
export async function connectionPage(view) {
  const name = view.param("name");
  const source = path`connections/${name}`;
  /** @returns {Promise<Connection | undefined>} */
  const load = () => find(source);
  const first = await load();
  if (!first) {
    return [
      heading(name, "This connection has ended."),
      disconnections(view, name, (ending) => ending.name === name),
    ];
  }

  const details = h("dl");
  const subscriptions = table(without(SUBSCRIPTIONS, "Client"));
  const consumers = table(without(CONSUMERS, "Connection"));
  view.poll(async () => {
    const connection = await load();
    const { protocol, user, vhost, client_id, connected_at } = first;
    update(
      details,
      facts([
        ["State", connection ? connectionState(connection) : badge("ended", "bad")],
        ["Address", address(first)],
        ["User", user],
        ["Virtual host", vhost],
        ["Connected", ago(connected_at)],
        [
          "Session",
          protocol === "MQTT" && vhost && client_id ? sessionLink({ vhost, client_id }) : null,
        ],
      ]),
    );
    subscriptions.show(connection?.subscriptions ?? [], empty("No subscriptions"));
    consumers.show(connection?.consumer_details ?? [], empty("It consumes from no queue"));
  });

  const close = () =>
    ask({
      action: "Disconnect",
      text: `Close the connection of “${clientName(first)}”? The client may well connect again.`,
      isDangerous: true,
      submit: async () => {
        await send("DELETE", source);
        go("clients");
        return "Closed the connection.";
      },
    });
  // A client with no id is known only by its host and user.
  const isSameClient = (/** @type {Disconnection} */ ending) =>
    ending.client_id === first.client_id &&
    (first.client_id
      ? ending.vhost === first.vhost
      : ending.peer_host === first.peer_host && ending.user === first.user);
  return [
    heading(
      clientName(first),
      `${first.protocol} connection`,
      button("Disconnect", close, "danger"),
    ),
    columns(card("Connection", details), card("Subscriptions", subscriptions.element)),
    card("Consumers", consumers.element),
    disconnections(view, first.client_id || first.peer_host, isSameClient),
  ];
}

/** @param {Session} session */
function expiry({ expiry_seconds: seconds }) {
  if (seconds === null || seconds >= FOREVER_SECONDS) return "Never";
  return seconds ? `${duration(seconds * 1000)} after it disconnects` : "When it disconnects";
}

/** @param {View} view */
export function sessionPage(view) {
  const [vhost, name] = [view.param("vhost"), view.param("name")];
  const source = path`sessions/${vhost}/${name}`;
  const details = h("dl");
  const subscriptions = table(without(SUBSCRIPTIONS, "Client"));
  view.poll(async () => {
    /** @type {Session} */
    const session = await get(source);
    update(
      details,
      facts([
        ["State", sessionState(session)],
        ["Connection", session.connection && connectionLink(session.connection)],
        ["Last disconnected", lastDisconnect(session)],
        ["Virtual host", vhost],
        ["Expires", expiry(session)],
        [
          "Waiting",
          link(count(session.messages_ready), route("queue", { vhost, name, kind: "session" })),
        ],
        ["Unacked", count(session.messages_unacknowledged)],
        ["Dropped", count(session.dropped)],
      ]),
    );
    subscriptions.show(session.subscriptions, empty("No subscriptions"));
  });

  const remove = () =>
    ask({
      action: "Delete session",
      text: `“${name}” loses its subscriptions and its waiting messages.`,
      isDangerous: true,
      submit: async () => {
        await send("DELETE", source);
        go("clients", { list: "sessions" });
        return "Deleted the session.";
      },
    });
  return [
    heading(name, "MQTT session", button("Delete", remove, "danger")),
    columns(card("Session", details), card("Subscriptions", subscriptions.element)),
    disconnections(view, name, (ending) => ending.client_id === name && ending.vhost === vhost),
  ];
}
