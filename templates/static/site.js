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
        const radio = [...control.querySelectorAll("input")].find((x) => JSON.parse(x.value) === value);
        if (radio) radio.checked = true;
        else if (control.options) control.selectedIndex = [...control.options].findIndex((x) => JSON.parse(x.value) === value);
        else control.value = value;
        control.dispatchEvent(new Event("input", { bubbles: true }));
      },
      rows: (name, datasets) => dpreport.charts.get(find("chart", name)).setRows(datasets),
    };
  }

  dpreport.view = (template, start) => starters.set(template, start);

  dpreport.start = () => {
    const main = document.querySelector("main");
    dpreport.dropCharts();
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
  addEventListener("DOMContentLoaded", () => dpreport.start());
})();
