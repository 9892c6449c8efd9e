// A case as one picture: the film as it is shown, beside the words about it.

import { byId, make } from "./page.js";

const [WIDTH, HEIGHT, MARGIN] = [1920, 1080, 40];

function wrapped(context, text, width) {
  const lines = [""];
  for (const word of text.split(/\s+/)) {
    const longer = `${lines.at(-1)} ${word}`.trim();
    if (context.measureText(longer).width > width && lines.at(-1)) lines.push(word);
    else lines[lines.length - 1] = longer;
  }
  return lines;
}

// `passages` are pairs of a heading and its paragraphs. The file's name is left off the picture.
export function saveSlide(stage, passages) {
  const canvas = make("canvas", { width: WIDTH, height: HEIGHT });
  const context = canvas.getContext("2d");
  context.fillRect(0, 0, WIDTH, HEIGHT);
  stage.paint(context, HEIGHT, HEIGHT);
  context.fillStyle = "#14181e";
  context.fillRect(HEIGHT, 0, WIDTH - HEIGHT, HEIGHT);
  const [left, width, floor] = [HEIGHT + MARGIN, WIDTH - HEIGHT - 2 * MARGIN, HEIGHT - 190];
  const shown = passages.filter(([, paragraphs]) => paragraphs.some(Boolean));
  let lines, size = 30;
  do {
    context.font = `${(size -= 2)}px system-ui`;
    lines = shown.flatMap(([heading, paragraphs]) => [
      [heading.toUpperCase(), "#9aa6b5"],
      ...paragraphs.filter(Boolean).flatMap((text) => wrapped(context, text, width)).map((line) => [line, "#e6ebf1"]),
      ["", "#000"],
    ]);
  } while (size > 10 && 1.4 * size * lines.length > floor);
  const put = (text, colour, y, x = left) => {
    context.fillStyle = colour;
    context.fillText(text, x, y, width);
  };
  lines.forEach(([text, colour], row) => put(text, colour, MARGIN + 1.4 * size * (row + 1)));
  context.font = "24px system-ui";
  if (stage.map) {
    put(stage.map.title, "#e6ebf1", HEIGHT - 130);
    put(stage.map.ends[0], "#9aa6b5", HEIGHT - 92);
    const bar = left + context.measureText(stage.map.ends[0]).width + 15;
    context.drawImage(byId("bar"), bar, HEIGHT - 110, 300, 20);
    put(stage.map.ends[1], "#9aa6b5", HEIGHT - 92, bar + 315);
  }
  put(`${byId("system").textContent}. Research software. Not for diagnosis.`, "#ffc861", HEIGHT - MARGIN);
  make("a", { href: canvas.toDataURL("image/png"), download: "case.png" }).click();
}
