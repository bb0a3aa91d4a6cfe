// The charts of a published table. They are HTML and a little SVG, so that labels wrap and are never
// cut, and a reader's page does not wait for the chart library.
"use strict";

(() => {
  const { element } = dpreport;

  function shape(tag, attributes, ...children) {
    const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
    made.append(...children);
    return made;
  }

  // Round ends that hold the values, about `most` ticks between them, and each value's percentage.
  function scale(values, most) {
    const least = Math.min(...values), span = Math.max(...values) - least || 1;
    const power = 10 ** Math.floor(Math.log10(Math.max(span / most, 1)));
    const step = power * [1, 2, 5, 10].find((x) => x * power >= span / most);
    const low = Math.floor(least / step) * step, high = Math.ceil((least + span) / step) * step;
    const ticks = Array.from({ length: Math.round((high - low) / step) + 1 }, (_, i) => low + i * step);
    return { ticks, at: (x) => Math.max(0, Math.min(100, (100 * (x - low)) / (high - low))) };
  }

  // An interval that is too wide to rely on would otherwise set the scale.
  function extent(cells, fromZero) {
    const ends = cells.flatMap(({ found, mark }) => (mark ? [found.estimate] : [found.low, found.high]));
    return fromZero ? [0, ...ends] : ends;
  }

  const axis = (ticks, tick) => element("div", { className: "ticks" }, ...ticks.map((x) => element("span", {}, element("span", {}, tick(x)))));
  const said = (name, { figure, margin }) => shape("title", {}, `${name}: ${figure} (${margin})`);

  // A line for each row of the table, holding a bar or a dot for each of its columns.
  function intervals({ rows, names, bars, fromZero, tick }) {
    const { ticks, at } = scale(extent(rows.flatMap((x) => x.cells).filter((x) => x.found), fromZero), 4);
    const x = (value) => `${at(value)}%`, pitch = names.length > 1 ? 12 : 18;
    const lines = rows.map(({ name, cells }) => element("div", { className: "line" }, element("bdi", {}, name), shape(
      "svg", { height: pitch * names.length + 8 },
      ...ticks.map((value) => shape("line", { class: value ? "rule" : "rule zero", x1: x(value), x2: x(value), y2: "100%" })),
      ...cells.flatMap((cell, i) => {
        if (!cell.found) return [];
        const { estimate, low, high } = cell.found, y = 4 + pitch * (i + 0.5);
        const bar = { x: x(Math.min(estimate, 0)), width: `${Math.abs(at(estimate) - at(0))}%`, y: y - pitch / 2 + 1, height: pitch - 2 };
        return shape("g", { class: `key-series-${i + 1}${cell.mark ? " faint" : ""}` }, said(names[i], cell),
          bars ? shape("rect", bar) : "",
          shape("line", { class: bars ? "whisker" : "reach", x1: x(low), x2: x(high), y1: y, y2: y }),
          bars ? "" : shape("circle", { cx: x(estimate), cy: y, r: 4 }));
      }),
    )));
    const key = names.map((name, i) => element("li", { className: `key-series-${i + 1}` }, element("bdi", {}, name)));
    return [
      names.length > 1 ? element("ul", { className: "key" }, ...key) : "",
      element("div", { className: "intervals", role: "img", ariaLabel: "Chart of the figures in the table" },
        element("div", { className: "line" }, element("span", {}), axis(ticks, tick)), ...lines),
    ];
  }

  // One row through the releases: a line in its band, broken where a figure is not shown.
  function trend({ name, cells }, releases, fromZero, tick) {
    const { ticks, at } = scale(extent(cells.filter((x) => x.found), fromZero), 3);
    const x = (i) => (100 * i) / (cells.length - 1), y = (value) => 100 - at(value);
    const joined = cells.flatMap(({ found }, i) => {
      const next = cells[i + 1]?.found;
      if (!found || !next) return [];
      const points = `${x(i)},${y(found.low)} ${x(i)},${y(found.high)} ${x(i + 1)},${y(next.high)} ${x(i + 1)},${y(next.low)}`;
      return [shape("polygon", { points }), shape("line", { class: "reach", x1: x(i), y1: y(found.estimate), x2: x(i + 1), y2: y(next.estimate) })];
    });
    const dots = cells.flatMap((cell, i) => (cell.found
      ? shape("g", { class: cell.mark ? "faint" : "" }, said(releases[i], cell),
        shape("line", { class: "stem", x1: `${x(i)}%`, x2: `${x(i)}%`, y1: `${y(cell.found.low)}%`, y2: `${y(cell.found.high)}%` }),
        shape("circle", { cx: `${x(i)}%`, cy: `${y(cell.found.estimate)}%`, r: 3.5 }))
      : []));
    const rules = ticks.map((value) => shape("line", { class: "rule", x2: "100%", y1: `${y(value)}%`, y2: `${y(value)}%` }));
    return element("div", {}, element("p", { className: "figure-title" }, element("bdi", {}, name)),
      element("div", { className: "over-time key-series-1", role: "img", ariaLabel: `Chart of ${name} over time` }, axis(ticks, tick),
        shape("svg", {}, ...rules, shape("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, ...joined), ...dots),
        element("div", { className: "ends" }, element("span", {}, releases[0]), element("span", {}, releases.at(-1)))));
  }

  dpreport.drawing = { element, intervals, trend };
})();
