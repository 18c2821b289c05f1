import { logIn } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { field, form, input } from "../widgets/form.js";
import { brand } from "../widgets/shell.js";

/**
 * @param {() => void} loggedIn
 * @param {string} [notice]
 */
export function loginPage(loggedIn, notice) {
  const login = form({
    fields: [
      notice && h("p", { class: "banner warning", role: "alert" }, notice),
      field("User", input("user", { required: true, autocomplete: "username" })),
      field("Password", input("password", { type: "password", autocomplete: "current-password" })),
    ],
    action: "Log in",
    submit: async (values) => {
      await logIn(values("user"), values("password"));
      loggedIn();
    },
  });
  const hint =
    "A broker that listens only on loopback admits guest with the password guest. " +
    "Any other shows its administrator’s password at its first start.";
  return h(
    "main",
    { class: "login" },
    h("h1", {}, brand()),
    h("div", { class: "card" }, login),
    h("p", { class: "muted" }, hint),
  );
}
