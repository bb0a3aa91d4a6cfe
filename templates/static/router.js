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

  addEventListener("hashchange", route);
  route();
});
