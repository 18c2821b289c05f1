// Shows the login form, or the page that the address names.

import { isLoggedIn, onLoggedOut } from "./lib/api.js";
import { currentRoute } from "./lib/routes.js";
import { applyTheme } from "./lib/theme.js";
import { View } from "./lib/view.js";
import { connectionPage, sessionPage } from "./pages/client.js";
import { clientsPage } from "./pages/clients.js";
import { loginPage } from "./pages/login.js";
import { overviewPage } from "./pages/overview.js";
import { newPipelinePage, pipelinePage } from "./pages/pipeline.js";
import { pipelinesPage } from "./pages/pipelines.js";
import { publishPage } from "./pages/publish.js";
import { queuePage } from "./pages/queue.js";
import { queuesPage } from "./pages/queues.js";
import { routingPage } from "./pages/routing.js";
import { topicsPage } from "./pages/topics.js";
import { userPage } from "./pages/user.js";
import { usersPage } from "./pages/users.js";
import { shell } from "./widgets/shell.js";

/** @import { Child } from "./lib/dom.js" */
/** @typedef {{section: string, build: (view: View) => Child | Promise<Child>}} Page */

/** @type {Page} */
const HOME = { section: "overview", build: overviewPage };

/** @type {Map<string, Page>} */
const PAGES = new Map([
  ["overview", HOME],
  ["clients", { section: "clients", build: clientsPage }],
  ["connection", { section: "clients", build: connectionPage }],
  ["session", { section: "clients", build: sessionPage }],
  ["topics", { section: "topics", build: topicsPage }],
  ["queues", { section: "queues", build: queuesPage }],
  ["queue", { section: "queues", build: queuePage }],
  ["pipelines", { section: "pipelines", build: pipelinesPage }],
  ["pipeline", { section: "pipelines", build: pipelinePage }],
  ["new-pipeline", { section: "pipelines", build: newPipelinePage }],
  ["publish", { section: "publish", build: publishPage }],
  ["routing", { section: "routing", build: routingPage }],
  ["users", { section: "users", build: usersPage }],
  ["user", { section: "users", build: userPage }],
]);

/** @type {View | undefined} */
let shown;

/** @param {string} [notice] Why the login form is back. */
async function render(notice) {
  shown?.close();
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  if (!isLoggedIn()) {
    document.title = "Log in · Troika";
    document.body.replaceChildren(loginPage(render, notice));
    document.querySelector("input")?.focus();
    return;
  }
  const { name, params } = currentRoute();
  const page = PAGES.get(name) ?? HOME;
  const view = new View(params);
  shown = view;
  shell(page.section).replaceChildren(view.element);
  await view.open(page.build);
}

applyTheme();
onLoggedOut(render);
addEventListener("hashchange", () => render());
render();
