// Wires the controls to the charts, and starts a page's own script, which looks like this:
//
//   dpreport.view("studies/response/page.html", (page) => {   // the View's template
//     page.root                      // the element that holds the View
//     page.data                      // View.data
//     page.values()                  // its controls' values, by name
//     page.on((values) => { ... })   // called now, and whenever a control moves
//     page.set("row", 3)             // move a control
//     page.rows("radar", { points: [...] })   // new rows for the chart of that name
//   });
//
// The function runs each time the View is shown: the single file holds many, one at a time.
"use strict";

(() => {
  const SCOPE = "[data-scope], main";
  const starters = new Map();

  function valueOf(control) {
    return JSON.parse((control.querySelector("input:checked") ?? control).value);
  }

  function move(control, value) {
    const radio = [...control.querySelectorAll("input")].find((x) => JSON.parse(x.value) === value);
    if (radio) radio.checked = true;
    else if (control.options) control.selectedIndex = [...control.options].findIndex((x) => JSON.parse(x.value) === value);
    else control.value = value;
  }

  // Strings become text nodes, so a user's label is never read as HTML.
  dpreport.element = (tag, properties, ...children) => {
    const made = Object.assign(document.createElement(tag), properties);
    made.append(...children);
    return made;
  };

  const inMain = (selector) => [...document.querySelectorAll(`main ${selector}`)];

  // Keeps the page as it stands in its history entry, for Back to restore, and gives it any new address.
  dpreport.remember = (address) => {
    const state = {
      title: document.title,
      controls: inMain("[data-control]").map(valueOf),
      open: inMain("details").map((x) => x.open),
      heights: inMain(".chart").map((x) => x.offsetHeight),
      top: scrollY,
    };
    try {
      history.replaceState(state, "", address);
    } catch {
      // A sandboxed frame has no history, and a browser limits how often a page may write to it.
    }
  };

  function restore() {
    const { title, controls, open, heights } = history.state ?? {};
    // The site may have been built again since.
    if (title !== document.title || controls.length !== inMain("[data-control]").length) return;
    inMain("[data-control]").forEach((x, i) => move(x, controls[i]));
    inMain("details").forEach((x, i) => { x.open = open[i]; });
    // A chart is drawn only once in sight, and until then must take the room that it had.
    inMain(".chart").forEach((x, i) => heights[i] && x.style.setProperty("--height", `${heights[i]}px`));
  }

  // The controls of every scope around an element; the nearest of a name wins.
  function valuesAt(element, known = new Map()) {
    const scope = element?.closest(SCOPE);
    if (!scope) return Object.create(null);
    if (!known.has(scope)) {
      const values = Object.assign(Object.create(null), valuesAt(scope.parentElement, known));
      for (const control of scope.querySelectorAll("[data-control]")) {
        if (control.closest(SCOPE) === scope) values[control.dataset.control] = valueOf(control);
      }
      known.set(scope, values);
    }
    return known.get(scope);
  }

  function follow(scope) {
    const known = new Map();
    for (const slider of scope.querySelectorAll("[data-steps]")) {
      const text = JSON.parse(slider.dataset.steps)[slider.value];
      slider.closest("label").querySelector("output").textContent = text;
      slider.setAttribute("aria-valuetext", text);
    }
    for (const element of scope.querySelectorAll("[data-when]")) {
      const values = valuesAt(element, known);
      const wanted = Object.entries(JSON.parse(element.dataset.when));
      element.hidden = !wanted.every(([name, x]) => [x].flat().includes(values[name]));
    }
    for (const [element, chart] of dpreport.charts) if (scope.contains(element)) chart.refresh();
  }

  function pageOf(root) {
    const find = (key, name) => [...root.querySelectorAll(`[data-${key}]`)].find((x) => x.dataset[key] === name);
    const values = () => valuesAt(root);
    return {
      root,
      values,
      data: JSON.parse(root.querySelector(":scope > script")?.textContent ?? "null"),
      on(listener) {
        root.addEventListener("input", () => listener(values()));
        listener(values());
      },
      set(name, value) {
        const control = find("control", name);
        move(control, value);
        control.dispatchEvent(new Event("input", { bubbles: true }));
      },
      rows: (name, datasets) => dpreport.charts.get(find("chart", name)).setRows(datasets),
    };
  }

  dpreport.view = (template, start) => starters.set(template, start);

  dpreport.start = () => {
    const main = document.querySelector("main");
    dpreport.dropCharts();
    restore();
    for (const element of main.querySelectorAll(".chart")) {
      dpreport.addChart(element, () => valuesAt(element));
    }
    follow(main);
    for (const root of main.querySelectorAll("[data-view]")) starters.get(root.dataset.view)?.(pageOf(root));
  };

  // Captured, so that panels are shown or hidden before a page's own listeners run.
  addEventListener("input", ({ target }) => {
    if (target.closest("[data-control]")) follow(target.closest(SCOPE));
  }, true);
  let pause;
  for (const type of ["input", "toggle", "scroll"]) {
    addEventListener(type, () => {
      clearTimeout(pause);
      pause = setTimeout(() => dpreport.remember(), 150);
    }, true);
  }
  // Once the address has changed, a late save would write this page into another's entry.
  addEventListener("popstate", () => clearTimeout(pause));
  addEventListener("click", ({ target }) => target.closest("a[href]") && dpreport.remember(), true);
  addEventListener("DOMContentLoaded", () => dpreport.start());
})();
