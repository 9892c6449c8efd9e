// Going through a split, and the reader's verdicts.

import { ask, byId, capital, guarded, make, press, scoring, tell, turns } from "./page.js";

const buttons = [...document.querySelectorAll("[data-verdict]")];

export class Cases {
  // `open` shows a row's film, or nothing. `focus` shows the chosen finding's map.
  constructor({ splits, findings, filters }, open, focus) {
    Object.assign(this, { open, position: 0, row: undefined, turn: turns(), saving: Promise.resolve() });
    const option = (value, text) => make("option", { value }, text);
    byId("split").append(...Object.entries(splits).map(([name, count]) => option(name, `${name} (${count.toLocaleString("en")})`)));
    byId("split").value = ["test", "val", "train", "all"].find((name) => name in splits);
    byId("finding").append(option("", "any"), ...findings.map((name) => option(name, name)));
    byId("filter").append(...filters.map((name) => option(name, name)));
    byId("filter").disabled = true;
    byId("cases").hidden = false;
    const choose = guarded(async ({ target }) => {
      target.blur();
      byId("filter").disabled = !this.finding;
      if (!this.finding) byId("filter").value = "all";
      const keeps = target.id === "finding" && byId("filter").value === "all";
      await this.go(keeps ? this.position : 0);
      this.showVerdict();
      await focus(this.finding);
    });
    for (const id of ["split", "finding", "filter"]) byId(id).onchange = choose;
    const step = (by) => guarded(() => this.go(this.position + by));
    [byId("previous").onclick, byId("next").onclick] = [step(-1), step(1)];
    byId("position").onchange = guarded(({ target }) => this.go(Math.round(target.value) - 1));
    for (const button of buttons) button.onclick = guarded(() => this.judge(button.dataset.verdict));
    // A note alone is kept too, as "unsure".
    byId("note").onchange = guarded(() => this.judge(this.reference.verdict || "unsure", true));
    document.addEventListener("keydown", (event) => this.key(event));
  }

  get finding() {
    return byId("finding").value;
  }

  key(event) {
    if (event.target.id === "note" && ["Enter", "Escape"].includes(event.key)) return event.target.blur();
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.target.matches("input:not([type=checkbox]), select")) return;
    const moves = { arrowleft: byId("previous"), arrowright: byId("next") };
    const verdicts = this.reference ? { r: buttons[0], w: buttons[1], u: buttons[2], n: byId("note") } : {};
    const target = { ...moves, ...verdicts }[event.key.toLowerCase()];
    if (!target) return;
    event.preventDefault();
    if (target.id === "note") target.focus();
    else target.click();
  }

  async go(position) {
    const isLatest = this.turn();
    this.position = Math.max(0, position);
    const choice = { split: byId("split").value, finding: this.finding, filter: byId("filter").value };
    const found = await ask("case", { ...choice, position: this.position });
    if (!isLatest()) return;
    this.position = found.position;
    byId("position").value = found.count ? found.position + 1 : "";
    byId("count").textContent = `of ${found.count.toLocaleString("en")}`;
    const progress = (byId("progress").textContent = found.progress ? scoring(found.progress) : "");
    if (progress) setTimeout(guarded(() => isLatest() && this.follow(choice, isLatest)), 700);
    if (found.row !== this.row || found.row === null) await this.open(found.row, progress);
  }

  stop() {
    this.turn();
    byId("progress").textContent = "";
  }

  // While scoring goes on, the counts move, but the film that is being read stays.
  async follow(choice, isLatest) {
    const found = await ask("case", { ...choice, position: this.position });
    if (!isLatest()) return;
    if (this.row === null) return this.go(0);
    const progress = scoring(found.progress);
    byId("count").textContent = `of ${found.count.toLocaleString("en")}`;
    byId("progress").textContent = progress || (found.row === this.row ? "" : "All scored, so the order has changed");
    if (progress) setTimeout(guarded(() => isLatest() && this.follow(choice, isLatest)), 700);
  }

  // `row` is null where no case is shown, and undefined for an upload.
  show(row, reference) {
    Object.assign(this, { row, reference });
    byId("reference").hidden = byId("verdict").hidden = !reference;
    if (!reference) return;
    byId("reference-report").textContent = reference.report || "This case has no report.";
    byId("reference-labels").textContent = reference.labelled ? `Labels: ${reference.present.join(", ") || "none present"}` : "";
    byId("note").value = reference.note;
    this.showVerdict();
  }

  showVerdict() {
    if (!this.reference) return;
    const { verdict, judged } = this.reference;
    byId("question").textContent = this.finding ? `On ${this.finding}, the model is` : "The model is";
    press(buttons, judged === this.finding && buttons.find((button) => button.dataset.verdict === verdict));
    byId("saved").textContent = verdict && `Saved: ${verdict}${judged && ` on ${judged}`}`;
  }

  async judge(verdict, onlyNote = false) {
    const [row, earlier] = [this.row, this.reference];
    const finding = onlyNote && earlier.verdict ? earlier.judged : this.finding;
    const asked = { film: row, verdict, finding, note: byId("note").value };
    Object.assign(earlier, { verdict, judged: finding });
    byId("saved").textContent = "Saving";
    // One after another, so that the last thing said is the one that stays.
    const saved = this.saving.then(() => ask("verdict", asked));
    this.saving = saved.catch(() => {});
    const { reference } = await saved.catch((error) => {
      byId("saved").textContent = "Not saved";
      throw new Error(`The verdict was not saved. ${capital(error.message)}`);
    });
    if (row !== this.row) return;
    this.reference = reference;
    this.showVerdict();
    tell("");
  }
}
