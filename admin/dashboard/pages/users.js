// Who may log in.

import { find, path, send } from "../lib/api.js";
import { go, route } from "../lib/routes.js";
import { ask } from "../widgets/dialog.js";
import { field, input } from "../widgets/form.js";
import { link } from "../widgets/links.js";
import { list } from "../widgets/list.js";
import { badge, button, empty, heading } from "../widgets/parts.js";

/** @import { User } from "../lib/types.js" */
/** @import { View } from "../lib/view.js" */
/** @import { Layout } from "../widgets/table.js" */

/** @param {User} user */
export const tagBadges = ({ tags }) => tags.map((tag) => badge(tag));

/** @param {string[]} tags */
export function tagsField(tags) {
  const hint = "With commas. The dashboard needs administrator, monitoring or management.";
  return field("Tags", input("tags", { value: tags.join(", ") }), hint);
}

/** @param {string} text */
export const parseTags = (text) =>
  text
    .split(",")
    .map((tag) => tag.trim())
    .filter(Boolean);

export const passwordField = () =>
  field(
    "Password",
    input("password", { type: "password", required: true, autocomplete: "new-password" }),
  );

/** @type {Layout<User>} */
const USERS = {
  key: (user) => user.name,
  columns: [
    { title: "Name", sort: "name", cell: ({ name }) => link(name, route("user", { name })) },
    { title: "Tags", cell: tagBadges },
  ],
};

function addUser() {
  ask({
    action: "Add user",
    fields: [field("Name", input("name", { required: true })), passwordField(), tagsField([])],
    submit: async (values) => {
      const name = values("name");
      // The API would replace that user's password and tags without a word.
      if (await find(path`users/${name}`))
        throw new Error(`There is already a user named “${name}”.`);
      await send("PUT", path`users/${name}`, {
        password: values("password"),
        tags: parseTags(values("tags")),
      });
      go("user", { name });
      return "Added the user.";
    },
  });
}

/** @param {View} view */
export function usersPage(view) {
  return [
    heading("Users", "One login serves every protocol.", button("Add user", addUser, "primary")),
    list(view, {
      source: "users",
      layout: USERS,
      searchLabel: "Filter by name",
      whenEmpty: empty(
        "No users yet",
        "Add one for each application or device, and give it only the rights it needs.",
      ),
    }),
  ];
}
