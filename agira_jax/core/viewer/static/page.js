// What every part of the page uses. Text only ever becomes text nodes, never markup.

export const byId = (id) => document.getElementById(id);

export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter((child) => child || child === 0));
  return element;
}

export function tell(message) {
  byId("message").textContent = message;
  byId("message").hidden = !message;
}

let running = 0;

// Runs a reader's action. The page shows that it is at work, and what goes wrong.
export const guarded = (action) => async (...given) => {
  byId("working").hidden = !++running;
  try {
    await action(...given);
  } catch (error) {
    tell(error.message);
  } finally {
    byId("working").hidden = !--running;
  }
};

export async function ask(verb, content) {
  const isFile = content instanceof Blob;
  const request = content && {
    method: "POST",
    body: isFile ? content : JSON.stringify(content),
    headers: { "Content-Type": isFile ? "application/octet-stream" : "application/json" },
  };
  const response = await fetch(`/api/${verb}`, request).catch(() => {
    throw new Error("The server does not answer. Has its command stopped?");
  });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

export async function upload(file, largest) {
  if (file.size > largest) throw new Error(`${file.name} is larger than ${largest / 2 ** 20} MB.`);
  const refuse = (error) => Promise.reject(new Error(`${file.name}: ${error.message}`));
  return (await ask("upload", file).catch(refuse)).film;
}

// Each call gives a test of whether it is still the latest, so that a late answer is dropped.
export function turns() {
  let latest = 0;
  return () => {
    const mine = ++latest;
    return () => mine === latest;
  };
}

export function meter(value, threshold) {
  const [fill, mark] = [make("i"), make("b")];
  fill.style.width = `${100 * value}%`;
  mark.style.left = `${100 * threshold}%`;
  const title = threshold === null ? "No threshold" : `Threshold ${threshold.toFixed(2)}`;
  return make("span", { className: "meter", title }, fill, threshold !== null && mark);
}

export function press(buttons, chosen) {
  for (const button of buttons) button.setAttribute("aria-pressed", button === chosen);
}

export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export const scoring = ({ done, total }) =>
  done < total ? `Scored ${done.toLocaleString("en")} of ${total.toLocaleString("en")} so far` : "";
