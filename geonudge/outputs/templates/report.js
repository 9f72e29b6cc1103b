const content = JSON.parse(document.getElementById("content").textContent);
await Promise.all(content.plots.map((plot) => Bokeh.embed.embed_item(plot)));
const models = Bokeh.documents.flatMap((page) => [...page.all_models]);
const named = (name) => models.filter((model) => model.name === name);
const [map] = named("map");

function element(tag, text, ...children) {
  const node = document.createElement(tag);
  node.append(text, ...children);
  return node;
}

function connectSwitches() {
  const form = document.getElementById("switches");
  const apply = () => {
    for (const input of form.querySelectorAll("input")) {
      for (const renderer of named(input.value)) renderer.visible = input.checked;
    }
    for (const legend of form.querySelectorAll(".legend")) {
      legend.hidden = !named(legend.dataset.layer)[0].visible;
    }
  };
  form.addEventListener("change", apply);
  apply();
}

// Returns a function that centres the map on a box, at the same scale on both axes.
function connectZoom() {
  const frame = document.getElementById("map");
  const { x_range: xs, y_range: ys } = map;
  const view = () => [(xs.start + xs.end) / 2, (ys.start + ys.end) / 2, xs.end - xs.start, ys.end - ys.start];
  const look = (x, y, width, height) => {
    const metres = Math.max(width / frame.clientWidth, height / frame.clientHeight) / 2;
    xs.setv({ start: x - metres * frame.clientWidth, end: x + metres * frame.clientWidth });
    ys.setv({ start: y - metres * frame.clientHeight, end: y + metres * frame.clientHeight });
  };
  const zoom = (factor) => {
    const [x, y, width, height] = view();
    look(x, y, width * factor, height * factor);
  };
  const home = view();
  document.getElementById("home").onclick = () => look(...home);
  document.getElementById("closer").onclick = () => zoom(1 / 2);
  document.getElementById("further").onclick = () => zoom(2);
  look(...home);
  new ResizeObserver(() => look(...view().slice(0, 3), 0)).observe(frame);
  return (x, y, reach) => {
    const side = Math.max(2.5 * reach, Math.max(home[2], home[3]) / 100);
    look(x, y, side, side);
  };
}

function connectRanks(approach) {
  const [source] = named("ranked");
  const details = document.getElementById("details");
  const rows = [...document.querySelectorAll("#ranked tbody tr")];
  source.selected.properties.indices.change.connect(() => {
    const [index] = source.selected.indices;
    rows.forEach((row, position) => row.classList.toggle("chosen", position === index));
    details.hidden = index === undefined;
    if (details.hidden) return;
    const [rank, ...cells] = content.rows[index];
    const lines = content.heads.slice(1).map(([title, units], column) =>
      element("p", units ? `${title} (${units})` : title, element("b", cells[column])));
    details.replaceChildren(element("h3", `Rank ${rank}`), ...lines);
  });
  rows.forEach((row, index) => {
    row.tabIndex = 0;
    row.onclick = () => {
      source.selected.indices = [index];
      approach(source.data.x[index], source.data.y[index], source.data.reach[index]);
      document.getElementById("map").scrollIntoView({ block: "nearest" });
    };
    row.onkeydown = (event) => event.key === "Enter" && row.click();
  });
}

if (map) {
  connectSwitches();
  connectRanks(connectZoom());
}
document.body.classList.add("ready");
