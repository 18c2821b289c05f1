// The topic tree, beside the chosen topic's value.

import { h } from "../lib/dom.js";
import { go, remember } from "../lib/routes.js";
import { howToConnect } from "../widgets/connect.js";
import { input, vhostChoice } from "../widgets/form.js";
import { card, heading } from "../widgets/parts.js";
import { topicTree } from "../widgets/topic-tree.js";
import { topicValue } from "../widgets/topic-value.js";

/** @import { View } from "../lib/view.js" */

/** @param {View} view */
export async function topicsPage(view) {
  const vhosts = await vhostChoice(view.param("vhost"));
  const vhost = vhosts.control.value;
  const whenEmpty = await howToConnect(
    "topics",
    "Waiting for a message",
    "A topic appears as soon as a client of any protocol publishes to it.",
    vhost,
  );
  vhosts.control.addEventListener("change", () => go("topics", { vhost: vhosts.control.value }));

  const chosen = view.params.get("topic");
  const value = topicValue(view, vhost, chosen);
  const valueCard = card("Last message", value.element);
  /** @param {string} topic */
  const choose = (topic) => {
    remember({ topic });
    value.choose(topic);
    // On a phone it lies below the tree.
    valueCard.scrollIntoView({ block: "nearest" });
  };
  const label = "Open a topic by name";
  const byName = input("topic", { placeholder: label, "aria-label": label });
  byName.addEventListener("change", () => byName.value && choose(byName.value));

  const tree = topicTree(view, { vhost, chosen, choose, whenEmpty });
  return [
    heading(
      "Topics",
      "Retained values, and whatever is published while you watch.",
      vhosts.element,
    ),
    h("div", { class: "columns topics" }, card("Tree", tree, byName), valueCard),
  ];
}
