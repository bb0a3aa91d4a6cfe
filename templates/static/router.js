// The single file keeps each page in a <template>, and shows the one that #/path:anchor names.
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
    const [path, anchor] = location.hash.slice(2).split(":");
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
      scrollTo(0, 0);
    }
    if (anchor) document.getElementById(anchor)?.scrollIntoView();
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
  addEventListener("hashchange", route);
  route();
});
