// The time range that a set of plots shares, with zoom and pan, and the history in that range.

import { fetchHistory } from "./api.js";
import { $, cloneTemplate, renderList, setText } from "./dom.js";
import { formatClock } from "./format.js";

const MIN_SPAN_S = 20;
const MIN_FULL_SPAN_S = 60;
const ZOOM_FACTOR = 2;
const PAN_FRACTION = 0.25;
const REFRESH_MS = 950;
const TICK_SPACING_PX = 90;
const TICK_STEPS_S = [5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 86400];

export class Timeline {
  /** The last response, or null. */
  history = null;
  /** The time under the pointer, or null. */
  cursorS = null;
  #bounds = { start: 0, end: 1, personStart: null };
  #span = "all"; // "all", "person" or seconds
  #endS = null; // null while the range follows the present
  #query = null;
  #request = { id: "", sentMs: -Infinity, isPending: false };

  /** `render` redraws the plots. `pixelsPerBin` sets the resolution. */
  constructor(card, render, pixelsPerBin) {
    Object.assign(this, { card, render, pixelsPerBin, axis: $(".axis", card) });
    const controls = $(".range-controls", card);
    controls.append(cloneTemplate("range"));
    controls.onclick = ({ target: { dataset } }) => {
      if (dataset.span) this.#setRange(Number(dataset.span) || dataset.span, null);
      if (dataset.key) this.#handleKey(dataset.key);
    };
    this.#bindGestures($(".timeline", card));
  }

  get range() {
    const { start, end, personStart } = this.#bounds;
    if (typeof this.#span === "number") {
      const rangeEnd = this.#endS ?? end;
      return { start: rangeEnd - this.#span, end: rangeEnd };
    }
    const first = this.#span === "person" ? (personStart ?? start) : start;
    return { start: first, end: Math.max(end, first + MIN_FULL_SPAN_S) };
  }

  /** `query` selects the wearer or series, and `bounds` is the extent of their history. */
  update(query, bounds) {
    if (query.wearer !== this.#query?.wearer || query.daemon !== this.#query?.daemon) {
      [this.history, this.#span, this.#endS] = [null, "all", null];
      this.#bounds = bounds;
      this.#draw();
    }
    [this.#query, this.#bounds] = [query, bounds];
    this.#loadHistory();
  }

  async #loadHistory() {
    const bin_count = Math.min(Math.ceil(this.axis.clientWidth / this.pixelsPerBin) || 1, 2000);
    const query = this.#query;
    const id = JSON.stringify([query, this.#span, this.#endS, bin_count]);
    const request = this.#request;
    const isFresh = id === request.id && performance.now() - request.sentMs < REFRESH_MS;
    if (request.isPending || isFresh) return;
    Object.assign(request, { id, sentMs: performance.now(), isPending: true });
    const { start, end } = this.range;
    const history = await fetchHistory({ ...query, start_s: start, end_s: end, bin_count }).catch(
      () => null, // the header reports the outage
    );
    request.isPending = false;
    if (history && JSON.stringify(query) === JSON.stringify(this.#query)) {
      this.history = history;
      this.#draw();
    }
    // Only a range that changed during the request is loaded at once.
    request.sentMs = performance.now();
    this.#loadHistory();
  }

  #draw() {
    for (const button of this.card.querySelectorAll("[data-span]")) {
      button.ariaPressed = `${button.dataset.span === `${this.#span}` && this.#endS === null}`;
    }
    $("[data-span=person]", this.card).hidden = this.#bounds.personStart == null;
    this.#drawAxis();
    this.render();
  }

  #drawAxis() {
    const { start, end } = this.range;
    const minStep = ((end - start) * TICK_SPACING_PX) / (this.axis.clientWidth || 1);
    const step = TICK_STEPS_S.find((x) => x >= minStep) ?? Math.ceil(minStep);
    const ticks = [];
    for (let time = Math.ceil(start / step) * step; time < end; time += step) ticks.push(time);
    renderList(this.axis, "text", ticks, (node, time) => {
      const fraction = (time - start) / (end - start);
      node.style.left = `${100 * fraction}%`;
      node.style.translate = `${fraction < 0.05 ? 0 : fraction > 0.95 ? -100 : -50}%`;
      setText(node, formatClock(time, step < 60));
    });
  }

  #setRange(span, endS) {
    const { start, end } = this.#bounds;
    if (endS !== null) {
      span = Math.max(span, MIN_SPAN_S);
      endS = Math.max(endS, start + span);
      if (span >= Math.max(end - start, MIN_FULL_SPAN_S)) [span, endS] = ["all", null];
      else if (endS >= end - 1) endS = null;
    }
    [this.#span, this.#endS] = [span, endS];
    this.#draw();
    this.#loadHistory();
  }

  /** `anchor` is the fraction of the range that stays in place. */
  #zoom(factor, anchor) {
    const { start, end } = this.range;
    const span = Math.max((end - start) * factor, MIN_SPAN_S);
    this.#setRange(span, start + anchor * (end - start) + (1 - anchor) * span);
  }

  #pan(fraction) {
    const { start, end } = this.range;
    this.#setRange(end - start, end + fraction * (end - start));
  }

  #handleKey(key) {
    const anchor = this.#endS === null ? 1 : 0.5;
    if (key === "+" || key === "=") this.#zoom(1 / ZOOM_FACTOR, anchor);
    else if (key === "-") this.#zoom(ZOOM_FACTOR, anchor);
    else if (key === "ArrowLeft") this.#pan(-PAN_FRACTION);
    else if (key === "ArrowRight") this.#pan(PAN_FRACTION);
    else if (key === "0") this.#setRange("all", null);
    else return false;
    return true;
  }

  #bindGestures(area) {
    const getFraction = ({ clientX }) => {
      const { left, width } = this.axis.getBoundingClientRect();
      return (clientX - left) / width;
    };
    let dragFraction = null;
    area.onkeydown = (event) => {
      const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
      if (!hasModifier && this.#handleKey(event.key)) event.preventDefault();
    };
    // A plain wheel scrolls the page. A pinch arrives as a wheel event with `ctrlKey`.
    area.onwheel = (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      const exponent = Math.min(Math.max(event.deltaY / 100, -0.5), 0.5);
      this.#zoom(ZOOM_FACTOR ** exponent, Math.min(Math.max(getFraction(event), 0), 1));
    };
    area.onpointerdown = (event) => {
      if (event.button || !event.target.closest(".plot")) return;
      dragFraction = getFraction(event);
      area.setPointerCapture(event.pointerId);
    };
    area.onlostpointercapture = () => (dragFraction = null);
    area.onpointermove = (event) => {
      const fraction = getFraction(event);
      if (dragFraction !== null) {
        this.#pan(dragFraction - fraction);
        dragFraction = fraction;
      }
      const { start, end } = this.range;
      this.cursorS = fraction >= 0 && fraction <= 1 ? start + fraction * (end - start) : null;
      this.onCursorMove?.();
    };
    area.onpointerleave = () => {
      this.cursorS = null;
      this.onCursorMove?.();
    };
  }
}
