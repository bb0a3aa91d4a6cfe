// A published table that can be searched, filtered, turned, sorted and added up. The whole view is
// in the address, after a "?", by the labels' own text, so that it can be bookmarked and sent.
"use strict";

dpreport.view("reader/table.html", ({ root, data }) => {
  const { element, intervals, trend } = dpreport.drawing;
  const cube = new dpreport.Cube(data), { names, labels, index, layers, series, most } = cube;
  const MOST_COLOURS = 8, MOST_TRENDS = 12;
  const part = (name) => root.querySelector(`[data-part="${name}"]`);
  const form = root.querySelector("form"), table = root.querySelector(".crosstab");
  const fields = [...root.querySelectorAll("form [name]")];
  const defaults = new Map(fields.map((x) => [x.name, x.querySelector("[selected]")?.value ?? ""]));
  const every = [...names.keys()], number = (x) => x.toLocaleString("en-GB");
  let asked;
  const get = (name) => asked.get(name) ?? defaults.get(name) ?? "";
  const chosen = () => new Set(get("add").split(".").filter((x) => /^\d+$/.test(x) && x < cube.size).map(Number));

  function read() {
    asked = new URLSearchParams(location.hash.split("?")[1]);
    for (const field of fields) {
      field.value = get(field.name);
      // An old address may name a group that this release lacks.
      if (field.selectedIndex < 0) {
        asked.delete(field.name);
        field.value = get(field.name);
      }
    }
    draw();
  }

  // Changes the view. A null takes a setting away.
  function set(changes) {
    for (const [name, value] of Object.entries(changes)) {
      if (value === null || value === defaults.get(name)) asked.delete(name);
      else asked.set(name, value);
    }
    const page = location.hash.startsWith("#/") ? location.hash.split("?")[0] : "#", query = `${asked}`;
    dpreport.remember(query ? `${page}?${query}` : page === "#" ? location.href.split("#")[0] : page);
    draw();
  }

  // The view's rows, each a list of cells, and its columns, each of which words a row's cells.
  function layout() {
    const only = every.map((i) => (get(`in.${names[i]}`) ? labels[i].findIndex(([x]) => x === get(`in.${names[i]}`)) : -1));
    const kept = every.filter((i) => !(cube.additive && only[i] < 0 && get(`in.${names[i]}`) === "(total)"));
    const across = series ? undefined : kept.find((i) => names[i] === get("columns"));
    const down = kept.filter((i) => i !== across), cells = cube.select(only, get("find"));
    const busiest = (own, flags) => (own.some((cell) => !flags[cell]) ? own.filter((cell) => !flags[cell]) : own);
    const listed = series ? cells : cells.filter((cell) => layers[0].state[cell]);
    const busy = get("empty") ? listed : busiest(listed, cube.idle), placesOf = (own) => new Set(own.map((cell) => index[across][cell]));
    const total = cells.length < cube.size ? "Total of these" : cube.total;
    const figures = (layer, old) => ({ say: (own) => cube.cell(layer, own, old), value: (own) => cube.figure(layer, own) });
    const changes = (old, layer) => ({ say: (own) => cube.changed(old, layer, own), value: (own) => cube.change(old, layer, own) });
    const all = { pick: (own) => own };
    let columns, first = [], last = [], thinned = false;
    if (series) {
      columns = layers.map((x) => ({ ...all, ...figures(x), label: [x.release] }));
      const [from, to] = ["from", "to"].map((name) => layers.find((x) => x.release === get(name)));
      if (from) first = [{ ...all, ...changes(from, to), label: [`Change, ${from.release} to ${to.release}`], key: "(change)" }];
    } else {
      const change = layers[1] && get("show") === "change", kind = change ? changes(layers[1], layers[0]) : figures(...layers);
      const places = across === undefined ? [] : placesOf(busiest(busy, cube.pooled));
      thinned = across !== undefined && places.size < placesOf(busiest(listed, cube.pooled)).size;
      columns = across === undefined ? [{ ...all, ...kind, label: [change ? "Change" : "Figure"], key: "(figure)" }]
        : [...places].sort((a, b) => a - b).map((place) => (
          { ...kind, label: labels[across][place], pick: (own) => own.filter((cell) => index[across][cell] === place) }));
      if (cube.additive && across !== undefined && only[across] < 0) last = [{ ...all, ...kind, label: [total], key: "(total)" }];
    }
    const groups = cube.split(cells, down), holding = (wanted) => {
      const flags = new Uint8Array(cube.size);
      for (const cell of wanted) flags[cell] = 1;
      return groups.filter((own) => own.some((cell) => flags[cell]));
    };
    const rows = holding(busy);
    return { cells, down, across, total, first, columns, last, rows, thinned: thinned || rows.length < holding(listed).length };
  }

  const keyOf = (column) => column.key ?? column.label[0];

  function sorted(rows, column) {
    if (!column) return rows;
    const sign = get("order") === "ascending" ? 1 : -1;
    const values = Float64Array.from(rows, (own) => sign * (column.value(column.pick(own))?.estimate ?? sign * Number.MAX_VALUE));
    return [...rows.keys()].sort((a, b) => values[a] - values[b]).map((i) => rows[i]);
  }

  // The part of a long list that is on show. The buttons that turn it are set to match.
  function shown(items, name, size) {
    const pages = Math.ceil(items.length / size), page = Math.max(0, Math.min(Math.floor(get(name) / size) || 0, pages - 1));
    for (const button of root.querySelectorAll(`[data-turn="${name}"]`)) {
      const next = page + Number(button.value), end = next < 0 || next >= pages;
      // A button that is really disabled would lose the keyboard's place.
      Object.assign(button, { hidden: pages < 2, ariaDisabled: end, onclick: () => end || set({ [name]: next * size || null }) });
    }
    const own = items.slice(page * size, (page + 1) * size);
    const words = pages > 1 ? `${name === "row" ? "Rows" : "Columns"} ${number(page * size + 1)} to ${number(page * size + own.length)} of ${number(items.length)}.` : "";
    return [own, words];
  }

  const label = ([text, code]) => element("span", {}, element("bdi", {}, text), ...(code ? [" ", element("code", {}, element("bdi", {}, code))] : []));
  const labelled = (own) => element("div", { className: "labels" }, ...(own.length ? own.flatMap((x) => [label(x), " "]) : ["All"]));
  const span = (className, text) => element("span", { className }, text);
  const worded = ({ figure = "", mark, margin, trend: way, change }) => [
    element("b", {}, figure), mark ? span("mark", `[${mark}]`) : "",
    ...(margin ? [" ", span("range", margin)] : []), ...(way ? [" ", span(`trend ${way}`, change)] : []),
  ];

  function heading(column) {
    const key = keyOf(column), order = get("sort") === key ? get("order") || "descending" : null;
    const next = { sort: order === "ascending" ? null : key, order: order === "descending" ? "ascending" : null, row: null };
    const button = element("button", { type: "button", title: "Sort by this column", onclick: () => set(next) }, label(column.label));
    return element("th", { scope: "col", className: "num", ariaSort: order }, button);
  }

  function tickBox(cells, name, picked) {
    const onchange = ({ target }) => {
      for (const cell of cells) picked[target.checked ? "add" : "delete"](cell);
      set({ add: [...picked].join(".") });
    };
    return element("input", { type: "checkbox", ariaLabel: `Add ${name}`, checked: cells.every((cell) => picked.has(cell)), onchange });
  }

  function draw() {
    const view = layout(), { cells, down, across, first, last } = view;
    const order = [...first, ...view.columns, ...last].find((x) => keyOf(x) === get("sort"));
    const [rows, rowWords] = shown(sorted(view.rows, order), "row", most.rows);
    const [middle, columnWords] = shown(view.columns, "column", most.columns);
    const columns = [...first, ...middle, ...last], picked = part("choose") && asked.has("add") ? chosen() : null;
    const line = (own, name) => ({ own, name, cells: columns.map((x) => x.say(x.pick(own))) });
    const labelsOf = (own) => down.map((i) => labels[i][index[i][own[0]]]);
    const lines = rows.map((own) => line(own, labelsOf(own).map(([x]) => x).join(" · ") || "All"));
    const total = cube.additive && view.rows.length > 1 ? [line(cells, view.total)] : [];
    const row = (title, { own, name, cells: said }, boxes) => element("tr", {}, element("th", { scope: "row" }, title), ...said.map((cell, i) => element(
      "td", { className: "num" }, ...(boxes && cell.found && i < middle.length
        ? [element("label", {}, tickBox(columns[i].pick(own), `${name}, ${columns[i].label[0]}`, picked), ...worded(cell))] : worded(cell)))));

    const focusable = () => [...table.querySelectorAll("button, input")], focus = focusable().indexOf(document.activeElement);
    table.tHead.replaceChildren(
      across === undefined ? "" : element("tr", { className: "across" }, element("td", {}),
        element("th", { scope: "colgroup", colSpan: columns.length }, element("bdi", {}, names[across]))),
      element("tr", {}, element("th", { scope: "col" }, labelled(down.length ? down.map((i) => [names[i]]) : [["Group"]])), ...columns.map(heading)));
    table.tBodies[0].replaceChildren(...lines.map((x) => row(labelled(labelsOf(x.own)), x, picked)));
    table.tFoot.replaceChildren(...total.map((x) => row(x.name, x)));
    focusable()[focus]?.focus({ preventScroll: true });
    table.parentElement.hidden = !rows.length;
    table.classList.toggle("list", columns.length === 1);

    const count = `${number(rows.length)} ${rows.length === 1 ? "row" : "rows"}.`;
    part("position").textContent = rows.length ? `${rowWords || count} ${columnWords}` : "No group matches. Try fewer words, or start again.";
    const sum = picked?.size ? cube.cell(layers[0], [...picked], layers[1]) : {};
    const used = [sum, ...[...lines, ...total].flatMap((x) => x.cells)].flatMap((x) => [x.mark, x.trend]);
    for (const note of root.querySelectorAll("[data-note]")) note.hidden = !used.includes(note.dataset.note);
    root.querySelector('[data-note="empty"]').hidden = !view.thinned;
    const toggle = (name) => () => set({ [name]: asked.has(name) ? null : name === "add" ? "" : "shown" });
    Object.assign(part("empty"), { hidden: !view.thinned && !get("empty"), ariaPressed: Boolean(get("empty")), onclick: toggle("empty") });
    if (part("choose")) Object.assign(part("choose"), { hidden: false, ariaPressed: Boolean(picked), onclick: toggle("add") });
    part("sum").hidden = !picked;
    part("sum").replaceChildren(...(picked?.size ? [`Total of ${number(picked.size)} picked: `, ...worded(sum)] : ["Tick the figures to add up."]));
    (series ? drawTrends : drawIntervals)(series ? [...total, ...lines] : lines, middle);
  }

  // An axis needs no zeros after the point.
  const tick = (x) => cube.written(x).replace(/(\.\d*[1-9])0+$|\.0+$/, "$1") + (cube.percent && get("show") !== "change" ? "%" : "");

  function chart(drawn, caption) {
    part("chart").hidden = !drawn.length;
    part("chart").replaceChildren(element("h2", { tabIndex: -1 }, "Chart"), element("figcaption", {}, caption), ...drawn);
    part("jump").hidden = !drawn.length || part("chart").offsetTop - table.parentElement.offsetTop < innerHeight / 2;
  }

  function drawIntervals(lines, columns) {
    const drawn = columns.slice(0, MOST_COLOURS), change = get("show") === "change", bars = cube.counts || cube.additive;
    const rows = lines.map(({ name, cells }) => ({ name, cells: cells.slice(0, drawn.length) })).filter((x) => x.cells.some((cell) => cell.found));
    const enough = rows.length * drawn.length > 1;
    const options = { rows, names: drawn.map((x) => x.label[0]), bars: bars && !change, fromZero: bars || change || cube.percent, tick };
    chart(enough ? intervals(options) : [], [
      change ? "Each dot is a change, and its line is the margin. A line that reaches zero is no clear change."
        : `Each ${bars ? "bar" : "dot"} is a figure from the table, and its line is the margin.`,
      rows.some((x) => x.cells.some((cell) => cell.mark === "u")) ? "Use the paler ones with care." : "",
      columns.length > drawn.length ? `The first ${drawn.length} columns are drawn.` : "",
    ].join(" "));
  }

  function drawTrends(lines) {
    const oldestFirst = layers.toReversed(), releases = oldestFirst.map((x) => x.release);
    const rows = lines.slice(0, MOST_TRENDS).map(({ name, own }) => ({ name, cells: oldestFirst.map((x) => cube.cell(x, own)) }));
    const drawn = rows.filter((x) => layers[1] && x.cells.some((cell) => cell.found)).map((x) => trend(x, releases, false, tick));
    chart(drawn.length ? [element("div", { className: "grid" }, ...drawn)] : [],
      `Each line is a figure through the releases, and its band is the margin. Each chart has its own scale.${
        lines.length > MOST_TRENDS ? ` The first ${MOST_TRENDS} are drawn: search or filter for others.` : ""}`);
  }

  part("jump").onclick = () => {
    part("chart").firstChild.focus({ preventScroll: true });
    part("chart").scrollIntoView();
  };
  form?.addEventListener("input", ({ target }) => set({ [target.name]: target.value, row: null, column: null }));
  form?.addEventListener("submit", (event) => event.preventDefault());
  form?.addEventListener("reset", () => set(Object.fromEntries([...asked.keys()].map((name) => [name, null]))));
  // A link to a place in the page, such as the skip link, leaves the view as it is.
  addEventListener("hashchange", () => root.isConnected && /^(#[/?]|$)/.test(location.hash) && read());
  read();
});
