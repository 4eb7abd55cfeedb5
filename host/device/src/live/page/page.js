// Asks for the pixels since the last answer once a screen refresh, and paints only those.

const Status = { MEASURED: 0, SATURATED: 1, LOST: 2, NOT_SCANNED: 3 };
const BLACK = [0, 0, 0];
const WHITE = [255, 255, 255];
const RED = [255, 0, 0];
const STRIPES = [[139, 145, 154], [80, 85, 93]];

const byId = (id) => document.getElementById(id);
const css = (colour) => `rgb(${colour.join(" ")})`;
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const brief = (value) => (value >= 1e6 || value < 0.01 ? value.toExponential(1) : Number(value.toPrecision(2)));

function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

function swatch(background) {
  const element = document.createElement("i");
  element.style.background = background;
  return element;
}

/** A canvas with its title. `shade(offset, colour)` sets the colour of a measured pixel. */
class Panel {
  constructor(parent, title, model, shade) {
    const figure = byId("figure").content.cloneNode(true);
    const canvas = Object.assign(figure.querySelector("canvas"), { width: model.width, height: model.height });
    canvas.ariaLabel = title;
    figure.querySelector("h2").textContent = title;
    this.caption = figure.querySelector("figcaption");
    this.context = canvas.getContext("2d");
    this.image = this.context.createImageData(model.width, model.height);
    this.shade = shade;
    parent.append(figure);
  }

  showLegend(entries) {
    for (const { name, colour } of entries) {
      this.caption.appendChild(document.createElement("span")).append(swatch(css(colour)), name);
    }
  }

  showScale(colour, top) {
    this.caption.className = "scale";
    this.caption.replaceChildren("0", swatch(`linear-gradient(90deg, #000, ${css(colour)})`), top ? brief(top) : "");
  }

  paint(picture, start, end) {
    const { data, width } = this.image;
    const shaded = [0, 0, 0];
    for (let pixel = start; pixel < end; pixel++) {
      const offset = pixel * picture.stride;
      const status = picture.values[offset + picture.statusField];
      let colour = shaded;
      if (status === Status.MEASURED) this.shade(offset, shaded);
      else if (status === Status.SATURATED) colour = RED;
      else if (status === Status.LOST) colour = STRIPES[(((pixel % width) + Math.floor(pixel / width)) >> 2) & 1];
      else colour = BLACK;
      for (let channel = 0; channel < 3; channel++) data[4 * pixel + channel] = colour[channel];
      data[4 * pixel + 3] = 255;
    }
    const firstRow = Math.floor(start / width);
    this.context.putImageData(this.image, 0, 0, 0, firstRow, width, Math.ceil(end / width) - firstRow);
  }
}

/** One model's image. A pixel is its abundances, its residual, its status and its class. */
class Picture {
  constructor(model) {
    const rank = model.components.length;
    this.generation = model.generation;
    this.area = model.width * model.height;
    this.statusField = rank + 1;
    this.stride = rank + 3;
    this.values = new Float32Array(this.area * this.stride).fill(Status.NOT_SCANNED);
    this.colours = [...model.components.map(({ colour }) => colour), WHITE];
    this.tops = this.colours.map(() => 0);
    this.next = 0;

    const mix = (fields) => (offset, colour) => {
      colour[0] = colour[1] = colour[2] = 0;
      for (const field of fields) {
        const level = this.values[offset + field] / this.tops[field] || 0;
        for (let channel = 0; channel < 3; channel++) colour[channel] += level * this.colours[field][channel];
      }
    };
    const byClass = (offset, colour) => {
      Object.assign(colour, model.classes[this.values[offset + this.statusField + 1]]?.colour ?? BLACK);
    };
    byId("composite").replaceChildren();
    byId("maps").replaceChildren();
    const composite = new Panel(byId("composite"), "Composite", model, mix([...model.components.keys()]));
    composite.showLegend(model.components);
    const titles = [...model.components.map(({ name }) => name), "Residual"];
    this.scaled = titles.map((title, field) => new Panel(byId("maps"), title, model, mix([field])));
    this.panels = [composite, ...this.scaled];
    if (model.classes.length) {
      this.panels.push(new Panel(byId("maps"), "Class", model, byClass));
      this.panels.at(-1).showLegend(model.classes);
    }
    this.repaint();
  }

  /** Takes the values of the pixels from position `first` on, which may run into the next frame. */
  receive(first, values) {
    this.next = first;
    while (values.length) {
      const start = this.next % this.area;
      const end = Math.min(this.area, start + values.length / this.stride);
      this.values.set(values.subarray(0, (end - start) * this.stride), start * this.stride);
      values = values.subarray((end - start) * this.stride);
      this.next += end - start;
      if (this.rescale(start, end)) this.repaint();
      else for (const panel of this.panels) panel.paint(this, start, end);
    }
  }

  /** A scale grows at once, and shrinks at the end of a frame that used less than half of it. */
  rescale(start, end) {
    const frameEnded = end === this.area;
    const before = this.tops;
    this.tops = before.map((top, field) => {
      let peak = 0;
      for (let offset = (frameEnded ? 0 : start) * this.stride; offset < end * this.stride; offset += this.stride) {
        if (this.values[offset + this.statusField] === Status.MEASURED) peak = Math.max(peak, this.values[offset + field]);
      }
      return peak > top || (frameEnded && peak < top / 2) ? Number((peak * 1.15).toPrecision(2)) : top;
    });
    return this.tops.some((top, field) => top !== before[field]);
  }

  repaint() {
    this.scaled.forEach((panel, field) => panel.showScale(this.colours[field], this.tops[field]));
    for (const panel of this.panels) panel.paint(this, 0, this.area);
  }
}

/** Draws the lines of the channel grid side by side, each signature scaled to its own peak. */
function drawSignatures({ components, cells, observed, line }) {
  const svg = byId("signatures");
  const add = (tag, attributes, text = "") => {
    const element = svg.appendChild(document.createElementNS(svg.namespaceURI, tag));
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    element.textContent = text;
  };
  const [left, width, top, bottom] = [14, 692, 4, 144];
  const length = line?.coordinates.length ?? cells;
  const lines = cells / length;
  const pitch = width / (lines - 0.12);
  const x = (cell) => left + pitch * (Math.floor(cell / length) + (0.88 * (cell % length)) / Math.max(length - 1, 1));
  svg.replaceChildren();
  for (let first = 0; first < cells; first += length) {
    add("path", { class: "axis", d: `M${x(first)} ${top}V${bottom}H${x(first + length - 1)}` });
    for (const index of line && lines <= 8 ? new Set([0, length >> 1, length - 1]) : []) {
      add("text", { x: x(first + index), y: bottom + 15 }, Number(line.coordinates[index].toPrecision(3)));
    }
  }
  add("text", { x: left + width / 2, y: bottom + 33 }, line?.label ?? "");
  for (const { colour, signature } of components) {
    const peak = Math.max(...signature) || 1;
    const steps = observed.map((cell, channel) => {
      const continues = cell % length > 0 && observed[channel - 1] === cell - 1;
      return `${continues ? "L" : "M"}${x(cell).toFixed(1)} ${(bottom - ((bottom - top) * signature[channel]) / peak).toFixed(1)}`;
    });
    add("path", { stroke: css(colour), d: steps.join("") });
  }
}

function showState(state, notice) {
  setText(byId("state"), state);
  setText(byId("fault"), notice ?? "");
  byId("fault").hidden = !notice;
}

function showProgress({ totals, rate, activity }) {
  const counts = { frames: totals.frames, rate, pixels: totals.pixels, lost: totals.lost_pixels, saturated: totals.saturated_pixels };
  for (const [id, count] of Object.entries(counts)) setText(byId(id), whole.format(count));
  for (const id of ["lost", "saturated"]) byId(id).classList.toggle("alarming", counts[id] > 0);
  if (activity.fault) showState("No link", `Trying to reconnect: ${activity.fault}`);
  else showState(activity.running ? "Running" : "Stopped");
  byId("start").disabled = activity.running;
  byId("stop").disabled = !activity.running;
  byId("use-learned").disabled = !activity.has_learned;
  byId("learn").hidden = activity.learning === null;
  setText(byId("learning"), activity.learning ?? "");
}

async function request(path, method = "GET") {
  const response = await fetch(path, { method });
  if (!response.ok) throw new Error(`${path}: ${response.status}`);
  return response;
}

async function load() {
  const model = await (await request("model")).json();
  setText(byId("source"), `${model.source}, ${model.width} × ${model.height} pixels`);
  drawSignatures(model);
  return new Picture(model);
}

async function follow() {
  let picture = null;
  for (;;) {
    try {
      picture ??= await load();
      const bytes = await (await request(`pixels/${picture.next}`)).arrayBuffer();
      const headerEnd = 4 + new DataView(bytes).getUint32(0, true);
      const header = JSON.parse(new TextDecoder().decode(bytes.slice(4, headerEnd)));
      if (header.generation !== picture.generation) {
        picture = null;
        continue;
      }
      picture.receive(header.first, new Float32Array(bytes.slice(headerEnd)));
      showProgress(header);
      if (header.ended) return;
      await new Promise(requestAnimationFrame);
    } catch (error) {
      console.debug(error);
      showState("No link", "fluomix does not answer. If it has ended, the results are in its output folder.");
      await new Promise((resolve) => setTimeout(resolve, 1000));
    }
  }
}

for (const id of ["start", "stop", "use-learned"]) byId(id).onclick = () => request(id, "POST");
for (const learner of ["device", "host"]) {
  byId(`learn-${learner}`).onclick = () => request(`learn/${learner}/${byId("rank").value}`, "POST");
}
await follow();
showState("Ended");
setText(byId("rate"), "0");
for (const control of document.querySelectorAll("button, select")) control.disabled = true;
