// The arithmetic of a published table: which cells a view holds, their totals, and their changes.
// It follows dpreport/site/reader/crosstab.py, which gives the reasons and makes the first view.
"use strict";

dpreport.Cube = class {
  static UNLISTED = 0;
  static BLANK = 1;
  static UNRELIABLE = 2;

  constructor(data) {
    Object.assign(this, data);
    this.size = this.layers[0].state.length;
    for (const name of ["rest", "idle", "pooled"]) {
      this[name] = new Uint8Array(this.size);
      for (const cell of data[name]) this[name][cell] = 1;
    }
    this.hasRest = data.rest.length > 0;
    this.places = this.decimals - 2 * this.percent;
    const digits = { minimumFractionDigits: this.places, maximumFractionDigits: this.places };
    this.format = new Intl.NumberFormat("en-GB", { ...digits, useGrouping: this.grouped }).format;
    this.regroupings = new Map();
  }

  // One cell's figure, or the sum of several. Null where any is blank, or none is listed.
  figure(layer, cells) {
    let listed = 0, estimate = 0, low = 0, high = 0, lows = 0, highs = 0, squares = 0;
    for (const cell of cells) {
      if (layer.state[cell] === dpreport.Cube.BLANK) return null;
      if (layer.state[cell] === dpreport.Cube.UNLISTED) continue;
      const own = layer.estimate[cell], noise = layer.noise[cell] / 10, bias = (layer.bias[cell] ?? 0) / 10;
      const bottom = own - layer.below[cell], top = own + layer.above[cell];
      const raised = this.counts && bottom === 0;
      const reach = Math.max(Math.sqrt(noise * noise + bias * bias) - 0.5 * this.counts, 0);
      const slack = (raised ? reach : Math.min(reach, (top - bottom) / 2)) - bias;
      listed += 1;
      estimate += own;
      low += bottom;
      high += top;
      lows += raised ? Math.min(top - reach - bias, 0) : bottom + slack;
      highs += top - slack;
      squares += noise * noise;
    }
    if (listed < 2) return listed ? { estimate, low, high } : null;
    const pooled = Math.sqrt(squares);
    return {
      estimate,
      low: Math.min(Math.max(-this.up(pooled - lows), low), estimate),
      high: Math.max(Math.min(this.up(highs + pooled), high), estimate),
    };
  }

  up(value) {
    return Math.ceil(value - 1e-6);
  }

  // How many of the cells a release lists, and each column's labels among those.
  listing(layer, cells) {
    const own = cells.filter((cell) => layer.state[cell]), sets = this.index.map((places) => new Set(own.map((cell) => places[cell])));
    return { sets, block: sets.reduce((size, x) => size * x.size, 1) === own.length };
  }

  // Whether the cells cover the same rows, though the releases may list other groups.
  alike(old, layer, cells) {
    const differs = (cell) => !old.state[cell] !== !layer.state[cell], key = `${old.release} ${layer.release}`;
    const same = (a, b) => a.size === b.size && [...a].every((x) => b.has(x));
    if (!this.regroupings.has(key)) {
      const every = [...old.state.keys()], whole = every.some(differs) && [old, layer].map((x) => this.listing(x, every));
      this.regroupings.set(key, whole && { whole, kept: whole[0].sets.map((x, i) => same(x, whole[1].sets[i])) });
    }
    const { whole, kept } = this.regroupings.get(key);
    if (!whole || !cells.some((cell) => differs(cell) || this.rest[cell])) return true;
    if (cells.length === this.size) return this.hasRest;
    const parts = [old, layer].map((x) => this.listing(x, cells));
    return [...whole, ...parts].every((x) => x.block) && this.labels.every((labels, i) => {
      const [a, b] = parts.map((x) => x.sets[i]), named = (place) => !this.restLabels.includes(labels[place][0]);
      return parts.every((x, n) => x.sets[i].size === whole[n].sets[i].size) || (same(a, b) && (kept[i] || [...a].every(named)));
    });
  }

  // How the cells' figure moved, if it is of the same groups in both releases.
  change(old, layer, cells) {
    const [was, now] = [old, layer].map((x) => this.figure(x, cells));
    if (!was || !now || old === layer || !this.alike(old, layer, cells)) return null;
    const estimate = now.estimate - was.estimate;
    const low = estimate - this.up(Math.hypot(now.estimate - now.low, was.high - was.estimate));
    const high = estimate + this.up(Math.hypot(now.high - now.estimate, was.estimate - was.low));
    return { estimate, low, high, trend: low > 0 ? "rose" : high < 0 ? "fell" : "level" };
  }

  written(units, suffix = "") {
    return this.format(units / 10 ** this.places + 0).replace("-", "−") + (this.percent ? suffix : "");
  }

  margin({ estimate, low, high }, suffix) {
    const [near, far] = [estimate - low, high - estimate].sort((a, b) => a - b);
    if (near >= far / 2 && ((low < 0 && high > 0) || far < Math.abs(estimate))) return `±${this.written(far)}`;
    return `${this.written(low)} to ${this.written(high, suffix)}`;
  }

  // A cell in words, with the `found` figure that a chart draws.
  cell(layer, cells, old) {
    const found = this.figure(layer, cells), listed = cells.filter((cell) => layer.state[cell]);
    if (!found) return { mark: listed.length ? "x" : "z" };
    const reach = Math.max(found.high - found.estimate, found.estimate - found.low);
    const close = listed.length > 1 && reach <= this.tolerance * Math.abs(found.estimate);
    const mark = !close && listed.some((cell) => layer.state[cell] === dpreport.Cube.UNRELIABLE) ? "u" : "";
    const cell = { found, mark, figure: this.written(found.estimate, "%"), margin: this.margin(found, "%") };
    if (!old) return cell;
    const change = this.change(old, layer, cells);
    if (!change) return { ...cell, trend: "unknown", change: "not compared" };
    const size = this.written(Math.abs(change.estimate), " points");
    return { ...cell, trend: change.trend, change: change.trend === "level" ? "no clear change" : `${change.trend} ${size}` };
  }

  changed(old, layer, cells) {
    const found = this.change(old, layer, cells);
    if (!found) return { mark: "n" };
    const figure = (found.estimate > 0 ? "+" : "") + this.written(found.estimate, " points");
    const { trend } = found;
    return { found, figure, margin: this.margin(found, ""), trend, change: trend === "level" ? "no clear change" : trend };
  }

  // For each word of a search, the labels of each column that have it. A word is looked for at the
  // start of a label's words first, so that "male" does not find "Female".
  matches(search) {
    const plain = (text) => ` ${text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().replace(/[^\p{L}\p{N}]+/gu, " ")}`;
    const words = plain(search).split(" ").filter(Boolean);
    if (words.length) this.texts ??= this.labels.map((labels) => labels.map((x) => plain(x.join(" "))));
    const having = (part) => this.texts.map((texts) => Uint8Array.from(texts, (x) => x.includes(part)));
    return words.map((word) => {
      const starts = having(` ${word}`);
      return starts.some((x) => x.includes(1)) ? starts : having(word);
    });
  }

  // The cells under the label `only[i]` of each column i that has one, which match the search.
  select(only, search) {
    const { index } = this, words = this.matches(search), cells = [];
    const wanted = (cell) => only.every((place, i) => place < 0 || index[i][cell] === place)
      && words.every((word) => word.some((labels, i) => labels[index[i][cell]]));
    for (let cell = 0; cell < this.size; cell++) if (wanted(cell)) cells.push(cell);
    return cells;
  }

  // The cells in a list for each combination of the columns `by`, in the order of their labels.
  split(cells, by) {
    const order = (a, b) => {
      for (const i of by) if (this.index[i][a] !== this.index[i][b]) return this.index[i][a] - this.index[i][b];
      return 0;
    };
    const groups = [];
    let last;
    for (const cell of cells.toSorted(order)) {
      if (last && !order(last[0], cell)) last.push(cell);
      else groups.push((last = [cell]));
    }
    return groups;
  }
};
