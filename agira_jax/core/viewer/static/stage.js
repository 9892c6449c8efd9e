// The film, with zoom, window and level, and all that is laid over it.

import { byId, make } from "./page.js";

const BOX = "#00e6a0";
const value = (id) => Number(byId(id).value);

async function loaded(source) {
  const image = make("img", { src: source });
  await image.decode();
  return image;
}

export class Stage {
  constructor(colours) {
    Object.assign(this, { colours, canvas: byId("canvas"), centre: [0.5, 0.5], film: null });
    const bar = new ImageData(new Uint8ClampedArray(colours.flatMap((rgb) => [...rgb, 255])), 256);
    byId("bar").getContext("2d").putImageData(bar, 0, 0);
    new ResizeObserver(() => this.draw()).observe(this.canvas);
    byId("tools").oninput = ({ target }) => {
      if (["window", "level"].includes(target.id)) this.applyWindow();
      this.draw();
    };
    byId("reset").onclick = this.canvas.ondblclick = () => this.reset();
    this.canvas.onwheel = (event) => this.wheel(event);
    this.canvas.onpointerdown = (event) => this.canvas.setPointerCapture(event.pointerId);
    this.canvas.onpointermove = (event) => this.drag(event);
    this.canvas.oncontextmenu = (event) => event.preventDefault();
  }

  static async fetch(id) {
    const parts = ["picture", "outlines"].map((part) => loaded(`/films/${id}/${part}.png`));
    const [picture, outlines] = await Promise.all(parts);
    return { picture, outlines };
  }

  // `film` has its pictures, its `ratio` and `regions`, and any true `boxes`.
  show(film) {
    this.film = film;
    byId("empty").hidden = Boolean(film);
    byId("tools").disabled = !film;
    byId("ratio-value").textContent = film ? (film.ratio?.toFixed(2) ?? "not found") : "";
    byId("boxes-label").hidden = !film?.boxes.length;
    this.showMap(null);
    this.reset();
  }

  // `map` has `values` from 0 to 1 over its `extent`, a `title`, and words for the scale's `ends`.
  showMap(map) {
    this.map = map;
    byId("legend").hidden = !map;
    if (map) {
      byId("map-title").textContent = map.title;
      [byId("low").textContent, byId("high").textContent] = map.ends;
      this.heat = this.colour(map.values);
    }
    this.draw();
  }

  reset() {
    for (const id of ["zoom", "window", "level"]) byId(id).value = byId(id).defaultValue;
    this.centre = [0.5, 0.5];
    this.applyWindow();
    this.draw();
  }

  applyWindow() {
    if (!this.film) return;
    const { width, height } = this.film.picture;
    this.grey = make("canvas", { width, height });
    const context = this.grey.getContext("2d");
    context.drawImage(this.film.picture, 0, 0);
    const image = context.getImageData(0, 0, width, height);
    const [data, level, gain] = [image.data, value("level"), 255 / value("window")];
    for (let at = 0; at < data.length; at += 4) {
      data[at] = data[at + 1] = data[at + 2] = (data[at] - level) * gain + 127.5;
    }
    context.putImageData(image, 0, 0);
  }

  // The values are enlarged first and coloured then, so that every colour is on the bar.
  colour(values) {
    const [side, count] = [256, values.length];
    const small = make("canvas", { width: count, height: count });
    const greys = values.flat().flatMap((x) => [255 * x, 0, 0, 255]);
    small.getContext("2d").putImageData(new ImageData(new Uint8ClampedArray(greys), count), 0, 0);
    const large = make("canvas", { width: side, height: side });
    const context = large.getContext("2d");
    context.drawImage(small, 0, 0, side, side);
    const image = context.getImageData(0, 0, side, side);
    for (let at = 0; at < image.data.length; at += 4) {
      const level = image.data[at];
      image.data.set([...this.colours[level], Math.min(255, 2 * level)], at);
    }
    context.putImageData(image, 0, 0);
    return large;
  }

  // Where the film lies on a canvas of this size.
  frame(width, height) {
    const { picture } = this.film;
    const scale = value("zoom") * Math.min(width / picture.width, height / picture.height);
    const [across, down] = [scale * picture.width, scale * picture.height];
    return [width / 2 - this.centre[0] * across, height / 2 - this.centre[1] * down, across, down];
  }

  wheel(event) {
    if (!this.film) return;
    event.preventDefault();
    const { clientWidth: width, clientHeight: height } = this.canvas;
    const [before, offsets] = [this.frame(width, height), [event.offsetX - width / 2, event.offsetY - height / 2]];
    byId("zoom").value = value("zoom") * Math.exp(-event.deltaY / 600);
    const after = this.frame(width, height);
    this.move(offsets.map((offset, axis) => offset / before[2 + axis] - offset / after[2 + axis]));
  }

  drag(event) {
    if (!this.film || !event.buttons) return;
    if (event.buttons & 2) {
      byId("window").value = value("window") + event.movementX;
      byId("level").value = value("level") + event.movementY;
      this.applyWindow();
      return this.draw();
    }
    const [, , across, down] = this.frame(this.canvas.clientWidth, this.canvas.clientHeight);
    this.move([-event.movementX / across, -event.movementY / down]);
  }

  move(shift) {
    this.centre = this.centre.map((at, axis) => Math.min(1, Math.max(0, at + shift[axis])));
    this.draw();
  }

  draw() {
    const [canvas, density] = [this.canvas, window.devicePixelRatio];
    [canvas.width, canvas.height] = [canvas.clientWidth * density, canvas.clientHeight * density];
    if (this.film && this.grey) this.paint(canvas.getContext("2d"), canvas.width, canvas.height);
  }

  paint(context, width, height) {
    const [left, top, across, down] = this.frame(width, height);
    const place = ([x0, y0, x1, y1]) => [left + x0 * across, top + y0 * down, (x1 - x0) * across, (y1 - y0) * down];
    const unit = Math.max(1, Math.min(width, height) / 600);
    const label = (text, x, y) => {
      context.save();
      context.fillStyle = "#000b";
      context.fillRect(x - 4 * unit, y - 14 * unit, context.measureText(text).width + 8 * unit, 19 * unit);
      context.restore();
      context.fillText(text, x, y);
    };
    Object.assign(context, { imageSmoothingQuality: "high", lineWidth: 2 * unit, font: `${14 * unit}px system-ui` });
    context.drawImage(this.grey, left, top, across, down);
    if (this.map) {
      context.globalAlpha = value("opacity");
      context.drawImage(this.heat, ...place(this.map.extent));
      context.globalAlpha = 1;
    }
    if (byId("outlines").checked) context.drawImage(this.film.outlines, left, top, across, down);
    Object.assign(context, { shadowColor: "#000", shadowBlur: 3 * unit }); // for lines over bone
    if (byId("ratio").checked && this.film.ratio) {
      const { heart, left_lung: one, right_lung: other } = this.film.regions;
      const [level, floor] = [(heart[1] + heart[3]) / 2, Math.max(heart[3], Math.min(one[3], other[3]))];
      const chest = [Math.min(one[0], other[0]), floor, Math.max(one[2], other[2]), floor];
      context.strokeStyle = context.fillStyle = "#fff";
      for (const [x, y, length] of [place([heart[0], level, heart[2], level]), place(chest)]) {
        context.stroke(new Path2D(`M${x} ${y - 7 * unit}v${14 * unit}M${x} ${y}h${length}m0 ${-7 * unit}v${14 * unit}`));
      }
      const [x, y] = place(chest);
      label(`Cardiothoracic ratio ${this.film.ratio.toFixed(2)}`, x + 6 * unit, y + 22 * unit);
    }
    context.strokeStyle = context.fillStyle = BOX;
    for (const { label: name, x0, y0, x1, y1 } of byId("boxes").checked ? this.film.boxes : []) {
      const box = place([x0, y0, x1, y1]);
      context.strokeRect(...box);
      label(name, box[0] + 3 * unit, box[1] - 7 * unit);
    }
    context.shadowBlur = 0;
  }
}
