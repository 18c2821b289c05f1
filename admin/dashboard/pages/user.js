// One user: its password, tags and rights.

import { get, path, send } from "../lib/api.js";
import { h, update } from "../lib/dom.js";
import { go } from "../lib/routes.js";
import { ask } from "../widgets/dialog.js";
import { button, heading } from "../widgets/parts.js";
import { rightsCards } from "./user-rights.js";
import { parseTags, passwordField, tagBadges, tagsField } from "./users.js";

/** @import { User } from "../lib/types.js" */
/** @import { View } from "../lib/view.js" */

/** @param {View} view */
export async function userPage(view) {
  const name = view.param("name");
  const source = path`users/${name}`;
  /** @type {User} */
  let user = await get(source);
  const tags = h("span");
  const refresh = view.poll(async () => {
    user = await get(source);
    update(tags, "User", tagBadges(user));
  });

  const setPassword = () =>
    ask({
      action: "Set password",
      fields: passwordField(),
      submit: async (values) => {
        await send("PUT", source, { password: values("password") });
        return "Set the password.";
      },
    });
  const setTags = () =>
    ask({
      action: "Set tags",
      fields: tagsField(user.tags),
      submit: async (values) => {
        await send("PUT", source, { tags: parseTags(values("tags")) });
        refresh();
        return "Set the tags.";
      },
    });
  const remove = () =>
    ask({
      action: "Delete user",
      text: `“${name}” is disconnected, and loses its rights and its sessions.`,
      isDangerous: true,
      submit: async () => {
        await send("DELETE", source);
        go("users");
        return "Deleted the user.";
      },
    });
  return [
    heading(
      name,
      tags,
      button("Set password", setPassword),
      button("Set tags", setTags),
      button("Delete", remove, "danger"),
    ),
    rightsCards(view, name, () => user.tags),
  ];
}
