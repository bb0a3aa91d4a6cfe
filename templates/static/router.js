// The single file keeps each page in a <template>, and shows the one that #/path:anchor names.
// Anything after a "?" is that page's own.
"use strict";

addEventListener("DOMContentLoaded", () => {
  const main = document.querySelector("main");
  const pages = new Map([...document.querySelectorAll("template[data-path]")].map((x) => [x.dataset.path, x]));
  const summary = document.createElement("template");
  summary.content.append(...main.cloneNode(true).childNodes);
  Object.assign(summary.dataset, { title: document.title, section: "index" });
  let shown = summary;

  function route() {
    if (location.hash && !location.hash.startsWith("#/")) return;
    const [path, anchor] = location.hash.slice(2).split("?")[0].split(":");
    const page = pages.get(path) ?? summary;
    if (page !== shown) {
      shown = page;
      main.replaceChildren(page.content.cloneNode(true));
      document.title = page.dataset.title;
      for (const link of document.querySelectorAll("nav [data-section]")) {
        link.ariaCurrent = link.dataset.section === page.dataset.section ? "page" : null;
      }
      dpreport.start();
      main.focus({ preventScroll: true });
    }
    // Only an entry that was visited before has a state.
    const target = !history.state && anchor && document.getElementById(anchor);
    if (target) target.scrollIntoView();
    else scrollTo(0, history.state?.top ?? 0);
  }

  // The address names the page, so a link within one, such as the skip link, must leave it alone.
  addEventListener("click", (event) => {
    const link = event.target.closest('a[href^="#"]:not([href^="#/"])');
    if (!link) return;
    event.preventDefault();
    const target = document.getElementById(link.hash.slice(1));
    target?.focus({ preventScroll: true });
    target?.scrollIntoView();
  });
  // The browser would scroll before the page is swapped in.
  history.scrollRestoration = "manual";
  addEventListener("hashchange", route);
  route();
});
