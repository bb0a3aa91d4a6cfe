// The explorer's sample rows: the sortable preview, and one row's radar chart and cells.
"use strict";

dpreport.view("studies/response/page.html", (page) => {
  const PAGE = 10;
  const { columns, mostSpokes } = page.data;
  const rows = [...columns[0].original.keys()];
  const part = (name) => page.root.querySelector(`[data-part="${name}"]`);
  const compare = new Intl.Collator("en", { numeric: true }).compare;
  const preview = { first: 0, by: -1, direction: 1 };
  let controls;

  page.on(({ mechanism, column, step }) => {
    const scores = page.data.scores[mechanism][column + 1];
    for (const card of page.root.querySelectorAll("[data-score]")) {
      const [figure, ...ends] = scores[card.dataset.score]?.[step] ?? [];
      card.hidden = !figure;
      card.querySelector(".card-figure").textContent = figure;
      card.querySelector("bdi").textContent = columns[column]?.name ?? "All columns";
      card.querySelector(".note span").textContent = [...new Set(ends)].join(" to ");
    }
  });
  if (!part("sample")) return;

  const { element } = dpreport;
  const text = (label) => element("bdi", {}, label);

  function cellOf(column, row) {
    const { mechanism, step } = controls;
    const run = column.protected[mechanism];
    const changed = run.changed[step][row];
    const value = (index) => ({ label: column.labels[index], place: column.places[index] });
    return { before: value(column.original[row]), after: value(changed ?? run.kept[row]), changed: changed !== null };
  }
  const handedOver = ({ after, changed }) => (changed ? element("mark", {}, text(after.label)) : text(after.label));

  function sorted() {
    const column = columns[preview.by];
    if (!column) return preview.direction > 0 ? rows : rows.toReversed();
    const cells = rows.map((row) => cellOf(column, row).after);
    const order = (a, b) => (column.numeric && (a.place ?? 2) - (b.place ?? 2)) || compare(a.label, b.label);
    return rows.toSorted((a, b) => preview.direction * order(cells[a], cells[b]));
  }

  function heading(name, index) {
    const onclick = () => {
      Object.assign(preview, { first: 0, by: index, direction: preview.by === index ? -preview.direction : 1 });
      drawPreview();
    };
    const button = element("button", { type: "button", title: "Sort by this column", onclick }, text(name));
    return element("th", { scope: "col", className: columns[index]?.numeric ? "num" : "" }, button);
  }

  // The headings are made once, so that sorting by keyboard keeps the focus.
  const headings = [heading("Row", -1), ...columns.map((column, index) => heading(column.name, index))];
  const body = element("tbody", {});
  part("sample").replaceChildren(element("thead", {}, element("tr", {}, ...headings)), body);

  function previewRow(row, shown) {
    const onclick = () => {
      page.set("view", "row");
      page.set("row", row);
      page.root.querySelector('[data-control="row"]').focus();
    };
    const open = element("button", { type: "button", ariaLabel: `Look at row ${row + 1}`, onclick }, `${row + 1}`);
    return element("tr", {}, element("th", { scope: "row" }, open), ...shown.map((column) => {
      const cell = cellOf(column, row);
      const was = element("span", { className: "range" }, " was ", text(cell.before.label));
      return element("td", { className: column.numeric ? "num" : "" }, handedOver(cell), cell.changed ? was : "");
    }));
  }

  function drawPreview() {
    const picked = controls.column;
    headings.forEach((th, place) => {
      th.hidden = place > 0 && picked >= 0 && place - 1 !== picked;
      th.ariaSort = place - 1 !== preview.by ? null : preview.direction > 0 ? "ascending" : "descending";
    });
    const shown = picked < 0 ? columns : [columns[picked]];
    const last = Math.min(preview.first + PAGE, rows.length);
    body.replaceChildren(...sorted().slice(preview.first, last).map((row) => previewRow(row, shown)));
    part("position").textContent = `Rows ${preview.first + 1} to ${last} of ${rows.length}`;
  }

  for (const button of page.root.querySelectorAll("[data-turn]")) {
    button.onclick = () => {
      const span = Math.ceil(rows.length / PAGE) * PAGE;
      preview.first = (preview.first + button.dataset.turn * PAGE + span) % span;
      drawPreview();
    };
  }

  function drawRow({ row, column: picked }) {
    const cells = columns.map((column, index) => ({ ...cellOf(column, row), name: column.name, picked: index === picked }));
    const changes = cells.filter((cell) => cell.changed).length;
    part("row-count").textContent = `${changes} of ${cells.length} ${cells.length === 1 ? "cell" : "cells"} changed`;
    part("row").querySelector("tbody").replaceChildren(...cells.map((cell) => element(
      "tr", { className: cell.picked ? "picked" : "" },
      element("th", { scope: "row" }, text(cell.name)),
      ...[text(cell.before.label), handedOver(cell), cell.changed ? "Yes" : "No"].map((x) => element("td", {}, x)),
    )));
    const first = Math.max(0, picked + 1 - mostSpokes);
    if (cells.length >= 3) page.rows("radar", radar(cells.slice(first, first + mostSpokes)));
  }

  function radar(cells) {
    // The lowest value stays off the centre, which is kept for a blank.
    const reach = ({ place }) => (place === null ? 0 : 0.2 + 0.8 * place);
    const spokes = cells.map((cell, index) => ({ ...cell, angle: (2 * Math.PI * index) / cells.length }));
    return {
      web: spokes.flatMap(({ angle }, index) => [
        ...[0.2, 0.6, 1].map((ring) => ({ line: `ring ${ring}`, angle, reach: ring })),
        ...[0, 1].map((end) => ({ line: `spoke ${index}`, angle, reach: end })),
      ]),
      spokes: spokes.map(({ angle, name, picked }) => ({ angle, reach: 1.06, label: name, picked })),
      outlines: spokes.flatMap(({ angle, before, after }) => [before, after].map((value, line) => ({ line, angle, reach: reach(value) }))),
      cells: spokes.filter((cell) => cell.changed).map(({ angle, name, before, after }) => (
        { angle, reach: reach(after), label: `${name}: ${before.label} → ${after.label}` })),
    };
  }

  page.on((values) => {
    controls = values;
    if (!columns[0].protected[values.mechanism]) return;
    if (values.view === "data") drawPreview();
    if (values.view === "row") drawRow(values);
  });
});
