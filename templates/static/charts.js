// Draws the charts: each on first sight, and all of them before printing.
"use strict";

globalThis.dpreport = {};

(() => {
  const FONT = 'system-ui, -apple-system, "Segoe UI", Roboto, "Noto Sans", sans-serif';
  const text = { labelColor: "var(--muted)", titleColor: "var(--muted)", labelFontSize: 12,
    titleFontSize: 12, titleFontWeight: 500 };
  const TOOLTIP = "vg-tooltip-element";
  const THEME = {
    aria: false, // A chart is one image to a screen reader; describing each mark only costs time.
    background: null,
    font: FONT,
    padding: { left: 2, top: 6, right: 8, bottom: 2 },
    view: { stroke: null, continuousHeight: 240, continuousWidth: 260 },
    axis: { ...text, domainColor: "var(--rule-strong)", tickColor: "var(--rule-strong)",
      gridColor: "var(--rule)", tickSize: 4, labelPadding: 4, labelSeparation: 6, titlePadding: 8 },
    axisY: { domain: false },
    legend: { ...text, labelColor: "var(--ink)", orient: "top", labelLimit: 150 },
    header: text,
    title: { color: "var(--ink)", subtitleColor: "var(--muted)", anchor: "start", fontSize: 13 },
    mark: { color: "var(--noisy)" },
    rule: { color: "var(--muted)" },
    text: { color: "var(--ink)", fontSize: 12 },
    line: { strokeWidth: 2 },
    range: { category: [1, 2, 3, 4, 5, 6, 7, 8].map((i) => `var(--series-${i})`) },
  };

  // Vega keys plain objects by value, so a label such as "constructor" would blank a chart.
  const guard = (x) => (typeof x === "string" && x in Object.prototype ? `${x}\u200b` : x);
  const guarded = (value) => JSON.parse(JSON.stringify(value, (_, x) => guard(x)));

  // A canvas cannot look up a CSS variable.
  function resolved(value) {
    const style = getComputedStyle(document.documentElement);
    const json = JSON.stringify(value);
    return JSON.parse(json.replace(/var\((--[\w-]+)\)/g, (x, name) => style.getPropertyValue(name) || x));
  }

  // An outline or a label has no tooltip, and must not take the pointer from the mark under it.
  function seeThrough(group) {
    for (const mark of group.marks ?? []) {
      if (mark.type === "group") seeThrough(mark);
      else if (!mark.encode?.update?.tooltip) mark.interactive = false;
    }
    return group;
  }

  function rowsOf(columns) {
    const names = Object.keys(columns);
    const row = (_, i) => Object.fromEntries(names.map((name) => [name, columns[name][i]]));
    return names.length ? columns[names[0]].map(row) : [];
  }

  class Chart {
    constructor(element, values) {
      const { spec, columns, renderer, leastWidth } = JSON.parse(element.querySelector("script").textContent);
      Object.assign(this, { element, spec, renderer, values, rows: {}, fresh: new Set() });
      if (leastWidth) element.style.minWidth = `${leastWidth}px`;
      element.addEventListener("click", (event) => this.tapped(event));
      for (const name in columns) this.rows[name] = rowsOf(columns[name]);
      this.fluid = !spec.width && Boolean(spec.mark || spec.layer) && !spec.encoding?.facet;
      this.queue = Promise.resolve();
    }

    setRows(datasets) {
      for (const [name, rows] of Object.entries(datasets)) {
        this.rows[name] = Array.isArray(rows) ? rows : rowsOf(rows);
        this.fresh.add(name);
      }
      return this.refresh();
    }

    // A chart out of sight waits, so that a slider pays only for the charts on screen.
    refresh(evenUnseen = false) {
      const draw = () => {
        if (!this.element.clientWidth || !(this.seen || evenUnseen)) return null;
        return this.view ? this.update() : this.embed();
      };
      this.queue = this.queue.then(draw).catch((error) => console.error(error));
      return this.queue;
    }

    async embed() {
      const paint = this.renderer === "canvas" ? resolved : (x) => x;
      const values = this.values();
      const spec = { ...paint(this.spec), datasets: { ...this.spec.datasets, ...this.rows } };
      if (spec.params) {
        spec.params = spec.params.map((x) => (x.name in values ? { ...x, value: values[x.name] } : x));
      }
      if (this.fluid) {
        spec.width = this.width = this.element.clientWidth;
        spec.autosize = { type: "fit-x", contains: "padding" };
      }
      // Vega words every mark's tooltip in advance. A chart with thousands has a parameter "tip"
      // instead, which words that of the one "cell" under the pointer.
      const tooltip = { disableDefaultStyle: true };
      if (spec.params?.some((x) => x.name === "tip")) {
        tooltip.formatTooltip = (cell, escape) => escape(this.view.signal("cell", cell).run().signal("tip"));
      }
      this.fresh.clear();
      const { view } = await vegaEmbed(this.element, guarded(spec), {
        mode: "vega-lite", renderer: this.renderer, config: paint(THEME), ast: true,
        actions: false, defaultStyle: false, tooltip, patch: seeThrough,
      });
      view.addEventListener("touchstart", (_, item) => { this.touched = item; });
      this.view = view;
      this.element.style.setProperty("--painted-on", paint("var(--paper)"));
      this.element.setAttribute("role", "img");
      this.element.setAttribute("aria-label", this.label);
      this.element.dataset.drawn = "";
    }

    // Vega shows a tooltip only while a pointer hovers, which a finger cannot do.
    tapped(event) {
      const item = this.touched;
      this.touched = null;
      if (!item?.tooltip) return;
      this.view.tooltip()(null, event, item, item.tooltip);
      const { style, offsetWidth } = document.getElementById(TOOLTIP);
      style.left = `${Math.max(0, Math.min(event.clientX - offsetWidth / 2, innerWidth - offsetWidth))}px`;
    }

    async update() {
      if (this.fluid && this.width !== this.element.clientWidth) return this.redraw();
      const values = this.values();
      for (const { name } of this.spec.params ?? []) {
        if (name in values) this.view.signal(name, guarded(values[name]));
      }
      for (const name of this.fresh) this.view.data(name, guarded(this.rows[name]));
      this.fresh.clear();
      return this.view.runAsync();
    }

    redraw() {
      this.view.finalize();
      return this.embed();
    }
  }

  const charts = new Map();
  const sight = new IntersectionObserver((entries) => {
    for (const { target, isIntersecting } of entries) {
      const chart = charts.get(target);
      if (chart) Object.assign(chart, { seen: isIntersecting }).refresh();
    }
  }, { rootMargin: "300px" });
  const size = new ResizeObserver((entries) => {
    requestAnimationFrame(() => entries.forEach(({ target }) => charts.get(target)?.refresh()));
  });

  dpreport.addChart = (element, values) => {
    const chart = new Chart(element, values);
    chart.label = element.getAttribute("aria-label");
    charts.set(element, chart);
    sight.observe(element);
    size.observe(element);
  };
  dpreport.dropCharts = () => {
    for (const chart of charts.values()) chart.view?.finalize();
    [sight, size].forEach((observer) => observer.disconnect());
    charts.clear();
  };
  dpreport.charts = charts;
  dpreport.drawAll = () => Promise.all([...charts.values()].map((chart) => chart.refresh(true)));

  addEventListener("touchstart", () => document.getElementById(TOOLTIP)?.classList.remove("visible"), true);
  addEventListener("beforeprint", dpreport.drawAll);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
    for (const chart of charts.values()) {
      if (chart.view && chart.renderer === "canvas") chart.queue = chart.queue.then(() => chart.redraw());
    }
  });
})();
