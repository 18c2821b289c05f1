// A user's rights in each virtual host: permissions on names, and rules on topics.

import { get, path, send } from "../lib/api.js";
import { h, keyed, update } from "../lib/dom.js";
import { words } from "../lib/format.js";
import { ask } from "../widgets/dialog.js";
import { field, input, lines, textarea, vhostChoice } from "../widgets/form.js";
import { badge, button, card, columns, empty, facts } from "../widgets/parts.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { View } from "../lib/view.js" */

/**
 * A kind of right, which a user has at most once in a virtual host.
 * @template Value
 * @typedef {object} Kind
 * @property {string} resource The API's name for it.
 * @property {string} title
 * @property {string} hint
 * @property {string} whenNone
 * @property {string[]} fields
 * @property {(value: Value) => Child} show
 * @property {(name: string, value: Value | undefined) => HTMLElement} control
 * @property {(text: string) => Value} parse
 */

/** @type {Kind<string>} */
const PERMISSIONS = {
  resource: "permissions",
  title: "Permissions",
  hint: "Regular expressions over the names of queues and exchanges: .* allows all, and an empty one none.",
  whenNone:
    "Permissions say which queues and exchanges a user may use. An administrator needs none.",
  fields: ["configure", "write", "read"],
  show: (pattern) => (pattern ? h("code", {}, pattern) : "–"),
  control: (name, value) => input(name, { value, placeholder: "nothing" }),
  parse: (text) => text,
};

/** @type {Kind<string[]>} */
const TOPIC_RULES = {
  resource: "topic-rules",
  title: "Topic rules",
  hint: "MQTT filters, one a line, which may hold {username} and {client_id}. A denial wins.",
  whenNone: "Rules say which topics a user may publish and subscribe to.",
  fields: ["publish", "subscribe", "deny_publish", "deny_subscribe"],
  show: (filters) =>
    filters.length ? filters.map((filter) => h("div", {}, h("code", {}, filter))) : "–",
  control: (name, filters) => textarea(name, { rows: 2 }, filters?.join("\n")),
  parse: lines,
};

/**
 * @template Value
 * @param {View} view
 * @param {string} user
 * @param {() => string[]} tags
 * @param {Kind<Value>} kind
 */
function rights(view, user, tags, kind) {
  /** @typedef {{vhost: string, tag?: string} & Record<string, Value>} Grant */
  /** @returns {Promise<Grant[]>} */
  const ownGrants = () => get(path`users/${user}/${kind.resource}`);
  const noun = kind.title.toLowerCase();
  /** @param {string} vhost */
  const address = (vhost) => path`${kind.resource}/${vhost}/${user}`;

  /** @param {string} chosen */
  async function edit(chosen) {
    const [vhosts, grants] = await Promise.all([vhostChoice(chosen), ownGrants()]);
    const controls = h("div", { class: "fields" });
    // What is saved replaces the grant, so the form always starts from it.
    const fill = () => {
      const grant = grants.find(({ vhost }) => vhost === vhosts.control.value);
      controls.replaceChildren(
        ...kind.fields.map((name) => field(words(name), kind.control(name, grant?.[name]))),
      );
    };
    vhosts.control.addEventListener("change", fill);
    fill();
    ask({
      action: `Set ${noun}`,
      text: kind.hint,
      fields: [vhosts.element, controls],
      submit: async (values) => {
        const grant = Object.fromEntries(
          kind.fields.map((name) => [name, kind.parse(values(name))]),
        );
        await send("PUT", address(values("vhost")), grant);
        refresh();
        return `Set the ${noun}.`;
      },
    });
  }

  /** @param {string} vhost */
  const remove = (vhost) =>
    ask({
      action: `Remove ${noun}`,
      text: `Remove the ${noun} of “${user}” in “${vhost}”? This applies to its open connections too.`,
      isDangerous: true,
      submit: async () => {
        await send("DELETE", address(vhost));
        refresh();
        return `Removed the ${noun}.`;
      },
    });

  /** @param {Grant} grant */
  function describe({ vhost, tag, ...grant }) {
    const controls = tag
      ? badge(`through the tag ${tag}`)
      : [
          button("Edit", () => edit(vhost), "small"),
          button("Remove", () => remove(vhost), "small"),
        ];
    return [
      h(
        "header",
        {},
        h("span", {}, "In ", h("code", {}, vhost)),
        h("div", { class: "actions" }, controls),
      ),
      h(
        "dl",
        {},
        facts(
          kind.fields.map((name) => [words(name), kind.show(/** @type {Value} */ (grant[name]))]),
        ),
      ),
    ];
  }

  const [list, note] = [h("div"), h("div")];
  const show = keyed(
    list,
    (/** @type {Grant} */ grant) => JSON.stringify([grant.vhost, grant.tag]),
    () => h("article", { class: "grant" }),
    (element, grant) => update(element, describe(grant)),
  );
  const refresh = view.poll(async () => {
    const inherited = tags().map(async (tag) => {
      /** @type {Grant[]} */
      const similar = await get(kind.resource, { name: tag });
      return similar.filter((grant) => grant.tag === tag);
    });
    const all = (await Promise.all([ownGrants(), ...inherited])).flat();
    show(all);
    update(note, all.length === 0 && empty(`No ${noun}`, kind.whenNone));
  });
  return card(
    kind.title,
    [list, note],
    button(`Set ${noun}`, () => edit(""), "small"),
  );
}

/**
 * @param {View} view
 * @param {string} user
 * @param {() => string[]} tags The user's, as of now.
 */
export const rightsCards = (view, user, tags) =>
  columns(rights(view, user, tags, PERMISSIONS), rights(view, user, tags, TOPIC_RULES));
