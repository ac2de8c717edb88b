"use strict";
// `tfmirror export` verifies the page through the two members of this object.
const tfmirror = (() => {
  const data = JSON.parse(document.getElementById("data").textContent);
  const { mean, scale } = data;
  const boxes = [...document.querySelectorAll("fieldset")];
  const problem = document.getElementById("problem");
  const NUMBER = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i;
  const ARRAYS = { float32: Float32Array, float64: Float64Array, int32: Int32Array, int64: BigInt64Array, int16: Int16Array, uint16: Uint16Array, int8: Int8Array, uint8: Uint8Array, bool: Uint8Array };
  const PIXELS = {
    unit: (p) => p / 255,
    byte: (p) => p,
    signed: (p) => p / 127.5 - 1,
    imagenet: (p, c) => (p / 255 - [0.485, 0.456, 0.406, 0][c]) / [0.229, 0.224, 0.225, 1][c],
  };
  const product = (shape) => shape.reduce((a, b) => a * b, 1);
  const largest = (values) => values.reduce((a, b) => Math.max(a, b));

  // Base64 of gzip, to an ArrayBuffer.
  function unpack(text) {
    const binary = atob(text);
    const bytes = new Uint8Array(binary.length);
    for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
    return new Response(stream).arrayBuffer();
  }
  const numbers = async (text) => new Float64Array(await unpack(text));

  // A page opened from a file can fetch nothing and start no worker, so hand the runtime its parts.
  async function load() {
    const module = new Blob([await unpack(data.runtime.module)], { type: "text/javascript" });
    ort.env.wasm.wasmPaths = { mjs: URL.createObjectURL(module) };
    ort.env.wasm.wasmBinary = await unpack(data.runtime.wasm);
    ort.env.wasm.numThreads = 1;
    const packed = data.model ?? window.tfmirrorModel;
    if (!packed) throw new Error(`${data.beside} is missing or cut short; keep it beside this page`);
    return unpack(packed);
  }

  const model = load();
  const session = model.then((bytes) => ort.InferenceSession.create(new Uint8Array(bytes)));
  const examples = Promise.all(data.check.inputs.map(numbers));
  let lastRun = Promise.resolve();

  // Takes each input's numbers. A session takes one run at a time, and typing can be faster.
  function predict(arrays, runner = session) {
    const feeds = data.inputs.map(({ name, type, shape }, i) => {
      const values = ARRAYS[type].from(arrays[i], type === "int64" ? BigInt : Number);
      return [name, new ort.Tensor(type, values, [values.length / product(shape), ...shape])];
    });
    const run = lastRun.then(async () => (await runner).run(Object.fromEntries(feeds)));
    lastRun = run.catch(() => {});
    return run;
  }
  const valuesOf = (results) => data.outputs.map(({ name }) => Array.from(results[name].data, Number));

  async function selfCheck() {
    const got = valuesOf(await predict(await examples)).flat();
    const [expected, limits] = await Promise.all([data.check.expected, data.check.limits].map(numbers));
    const gaps = expected.map((value, i) => Math.abs(got[i] - value));
    const wrong = gaps.filter((gap, i) => !(Number.isFinite(gap) && gap <= limits[i])).length;
    const most = largest(gaps).toExponential(1);
    const message = wrong
      ? `${wrong} of ${gaps.length} outputs differ from Python's, by up to ${most}.`
      : `on ${data.check.rows} input${data.check.rows > 1 ? "s" : ""}, this browser is within ${most} of Python.`;
    return { passed: !wrong, message };
  }

  // The typed values as the model takes them, or an Error that says what to mend.
  function typedRow({ name, type, shape, form, labels }, box) {
    const fields = [...box.elements];
    const texts = form === "text"
      ? fields[0].value.split(/[\s,;[\]]+/).filter(Boolean)
      : fields.map((field) => field.value.trim());
    // In a field of its own, 0,5 is a half. 1,500 could be either of two numbers, and is refused.
    const decimal = (text) => (/^[-+]?[1-9]\d{0,2},\d{3}$/.test(text) ? text : text.replace(",", "."));
    const row = texts.map(decimal).map((text, i) => {
      const raw = NUMBER.test(text) ? Number(text) : NaN;
      return mean && i < mean.length ? (raw - mean[i]) / scale[i] : raw;
    });
    const whole = !type.startsWith("float");
    const fits = (it) => (whole ? Number.isSafeInteger(it) && (type === "int64" || ARRAYS[type].of(it)[0] === it) : Number.isFinite(Math.fround(it)));
    const bad = row.findIndex((it) => !fits(it));
    const miscounted = row.length !== product(shape);
    fields.forEach((field, i) => field.setAttribute("aria-invalid", form === "text" ? miscounted || bad >= 0 : !fits(row[i])));
    if (miscounted) throw new Error(`${data.inputs.length > 1 ? name : "The model"} takes ${product(shape)} numbers, and these are ${row.length}.`);
    if (bad >= 0) throw new Error(`${labels[bad] ?? `${name}[${bad}]`} needs a number that ${type} can hold, such as ${whole ? 1 : 0.25}.`);
    return row;
  }

  // A picture's canvas has the model's own size, and holds what was dropped, stretched to fit.
  function pictureRow({ type, planar, sizes: [height, width, channels] }, box) {
    const { data: rgba } = box.querySelector("canvas").getContext("2d").getImageData(0, 0, width, height);
    const level = PIXELS[type.startsWith("float") ? box.querySelector("select").value : "byte"];
    const area = height * width;
    return Array.from({ length: area * channels }, (_, i) => {
      const [at, c] = planar ? [4 * (i % area), Math.floor(i / area)] : [4 * Math.floor(i / channels), i % channels];
      return level(channels === 1 ? 0.299 * rgba[at] + 0.587 * rgba[at + 1] + 0.114 * rgba[at + 2] : rgba[at + c], c);
    });
  }

  async function draw(box, picture) {
    const canvas = box.querySelector("canvas");
    try {
      const bitmap = await createImageBitmap(picture, { resizeWidth: canvas.width, resizeHeight: canvas.height, resizeQuality: "high" });
      canvas.getContext("2d").reset();
      canvas.getContext("2d").drawImage(bitmap, 0, 0);
      await update();
    } catch {
      problem.textContent = `${picture?.name ?? "That"} is not a picture that this browser can read.`;
    }
  }

  function probabilities(values) {
    if (data.link === "sigmoid") return values.map((z) => 1 / (1 + Math.exp(-z)));
    if (data.link !== "softmax") return values;
    const top = largest(values);
    const sum = values.reduce((a, z) => a + Math.exp(z - top), 0);
    return values.map((z) => Math.exp(z - top) / sum);
  }

  function show({ kind, size, shown, shape, labels }, table, values) {
    const chances = values && probabilities(values);
    const order = [...Array(size).keys()];
    if (values && size > shown) order.sort((a, b) => values[b] - values[a]);
    const place = (i) => shape.map((n, axis) => Math.floor(i / product(shape.slice(axis + 1))) % n);
    [...table.tBodies[0].rows].forEach((row, n) => {
      const i = order[n];
      const digits = (it) => (kind === "probabilities" ? it.toFixed(7) : it.toPrecision(7));
      row.cells[0].textContent = labels[i] ?? `[${place(i).join(", ")}]`;
      row.cells[1].textContent = values ? digits(values[i]) : "–";
      if (data.link) row.cells[2].textContent = values ? chances[i].toFixed(4) : "–";
      if (kind !== "values") row.querySelector(".bar div div").style.width = `${(values && 100 * chances[i]) || 0}%`;
    });
  }

  let updates = 0;
  async function update() {
    const mine = ++updates;
    let [values, message] = [[], ""];
    try {
      const rows = data.inputs.map((it, i) => (it.form === "picture" ? pictureRow : typedRow)(it, boxes[i]));
      values = valuesOf(await predict(rows));
    } catch (error) {
      message = error.message;
    }
    if (mine !== updates) return;
    problem.textContent = message;
    document.querySelectorAll("table").forEach((table, i) => show(data.outputs[i], table, values[i]));
  }

  let shownExamples = 0;
  async function nextExample() {
    const [all, row] = [await examples, shownExamples++ % data.check.rows];
    for (const [n, { form, shape, sizes, type }] of data.inputs.entries()) {
      if (form === "picture") {
        const noise = Uint8ClampedArray.from({ length: 4 * sizes[0] * sizes[1] }, (_, i) => (i % 4 === 3 ? 255 : 256 * Math.random()));
        boxes[n].querySelector("canvas").getContext("2d").putImageData(new ImageData(noise, sizes[1]), 0, 0);
        continue;
      }
      const texts = Array.from(all[n].subarray(row * product(shape), (row + 1) * product(shape)), (value, i) => {
        if (!mean) return String(type.startsWith("float") ? Number(value.toPrecision(3)) : value);
        // Three digits of the feature's spread.
        const decimals = Math.min(Math.max(2 - Math.floor(Math.log10(scale[i])), 0), 100);
        return String(Number((value * scale[i] + mean[i]).toFixed(decimals)));
      });
      [...boxes[n].elements].forEach((field, i) => (field.value = form === "text" ? texts.join(", ") : texts[i]));
    }
    await update();
  }

  async function start() {
    const status = document.getElementById("self-check");
    const button = document.getElementById("example");
    data.inputs.forEach(({ form, sizes }, n) => {
      const box = boxes[n];
      box.oninput = ({ target }) => (target.files ? draw(box, target.files[0]) : update());
      if (form !== "picture") return;
      Object.assign(box.querySelector("canvas"), { height: sizes[0], width: sizes[1] });
      // A picture that misses its box goes to the first, and does not replace the page.
      for (const zone of [box, ...(document.ondrop ? [] : [document])]) {
        zone.ondragover = () => false;
        zone.ondrop = (event) => (event.stopPropagation(), draw(box, event.dataTransfer.files[0]), false);
      }
    });
    button.onclick = nextExample;
    let result;
    try {
      result = await selfCheck();
      await nextExample();
      for (const control of [...boxes, button]) control.disabled = false;
    } catch (error) {
      result = { passed: false, message: `the model did not run: ${error.message ?? error}` };
    }
    status.className = result.passed ? "good" : "bad";
    status.textContent = `Self-check ${result.passed ? "passed" : "failed"}: ${result.message}`;
    return result;
  }

  // Runs the page's model on these inputs. Bytes added to an ONNX file can give it more outputs.
  async function probe(inputs, added) {
    const bytes = added && new Uint8Array(await new Blob([await model, await unpack(added)]).arrayBuffer());
    const runner = added ? ort.InferenceSession.create(bytes, { graphOptimizationLevel: "disabled" }) : session;
    const results = await predict(await Promise.all(inputs.map(numbers)), runner);
    const href = URL.createObjectURL(new Blob(Object.values(results).map((it) => it.data)));
    Object.assign(document.createElement("a"), { href, download: "values" }).click();
    return Object.entries(results).map(([name, it]) => [name, it.type, it.dims]);
  }

  return { selfCheck: start(), probe };
})();
