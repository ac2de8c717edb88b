"use strict";
// `tfmirror export` verifies the page through the two members of this object.
const tfmirror = (() => {
  const data = JSON.parse(document.getElementById("data").textContent);
  const { names, mean, scale } = data.inputs;
  const fields = [...document.querySelectorAll("#inputs input, #inputs textarea")];
  const pasted = fields[0].tagName === "TEXTAREA";
  const problem = document.getElementById("problem");
  const NUMBER = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i;

  // Base64 of gzip, to an ArrayBuffer.
  function unpack(text) {
    const binary = atob(text);
    const bytes = new Uint8Array(binary.length);
    for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
    return new Response(stream).arrayBuffer();
  }

  // A page opened from a file can fetch nothing and start no worker, so hand the runtime its parts.
  async function load() {
    const module = new Blob([await unpack(data.runtime.module)], { type: "text/javascript" });
    ort.env.wasm.wasmPaths = { mjs: URL.createObjectURL(module) };
    ort.env.wasm.wasmBinary = await unpack(data.runtime.wasm);
    ort.env.wasm.numThreads = 1;
    return ort.InferenceSession.create(new Uint8Array(await unpack(data.model)));
  }

  const session = load();
  const examples = unpack(data.check.inputs).then((buffer) => new Float32Array(buffer));
  let lastRun = Promise.resolve();

  // A session takes one run at a time, and typing can be faster than that.
  function predict(rows) {
    const input = new ort.Tensor("float32", rows, [rows.length / names.length, names.length]);
    const run = lastRun.then(async () => {
      const outputs = await (await session).run({ [data.tensors.input]: input });
      return outputs[data.tensors.output].data;
    });
    lastRun = run.catch(() => {});
    return run;
  }

  async function selfCheck() {
    const got = await predict(await examples);
    const expected = new Float64Array(await unpack(data.check.expected));
    const limits = new Float64Array(await unpack(data.check.limits));
    const gaps = expected.map((value, i) => Math.abs(got[i] - value));
    const wrong = gaps.filter((gap, i) => !(Number.isFinite(gap) && gap <= limits[i])).length;
    const largest = gaps.reduce((a, b) => Math.max(a, b)).toExponential(1);
    const rows = expected.length / data.outputs.names.length;
    const message = wrong
      ? `${wrong} of ${gaps.length} outputs differ from Python's, by up to ${largest}.`
      : `on ${rows} inputs, this browser is within ${largest} of Python.`;
    return { passed: !wrong, message };
  }

  // The typed values as the model takes them, or an Error that says what to mend.
  function typedRow() {
    const texts = pasted
      ? fields[0].value.split(/[\s,;[\]]+/).filter(Boolean)
      : fields.map((field) => field.value.trim());
    // In a field of its own, 0,5 is a half. 1,500 could be either of two numbers, and is refused.
    const decimal = (text) => (/^[-+]?[1-9]\d{0,2},\d{3}$/.test(text) ? text : text.replace(",", "."));
    const row = Float32Array.from(texts.map(decimal), (text, i) => {
      const raw = NUMBER.test(text) ? Number(text) : NaN;
      return mean && i < names.length ? (raw - mean[i]) / scale[i] : raw;
    });
    const bad = row.findIndex((value) => !Number.isFinite(value));
    const miscounted = row.length !== names.length;
    fields.forEach((field, i) => {
      const invalid = pasted ? miscounted || bad >= 0 : !Number.isFinite(row[i]);
      field.setAttribute("aria-invalid", invalid);
    });
    if (miscounted) throw new Error(`The model takes ${names.length} numbers, and these are ${row.length}.`);
    if (bad >= 0) throw new Error(`${names[bad]} needs a number that float32 can hold, such as 0.25.`);
    return row;
  }

  function probabilities(values) {
    if (data.outputs.link === "sigmoid") return values.map((z) => 1 / (1 + Math.exp(-z)));
    if (data.outputs.link !== "softmax") return values;
    const largest = values.reduce((a, b) => Math.max(a, b));
    const powers = values.map((z) => Math.exp(z - largest));
    const sum = powers.reduce((a, b) => a + b);
    return powers.map((power) => power / sum);
  }

  function show(values) {
    const chances = values && probabilities(values);
    document.querySelectorAll("#outputs tbody tr").forEach((row, i) => {
      const digits = (it) => (data.outputs.kind === "probabilities" ? it.toFixed(7) : it.toPrecision(7));
      row.querySelector(".value").textContent = values ? digits(values[i]) : "–";
      const probability = row.querySelector(".probability");
      if (probability) probability.textContent = values ? chances[i].toFixed(4) : "–";
      const bar = row.querySelector(".bar div div");
      if (bar) bar.style.width = `${(values && 100 * chances[i]) || 0}%`;
    });
  }

  let updates = 0;
  async function update() {
    const mine = ++updates;
    let values = null;
    let message = "";
    try {
      values = Array.from(await predict(typedRow()));
    } catch (error) {
      message = error.message;
    }
    if (mine !== updates) return;
    problem.textContent = message;
    show(values);
  }

  let shownExamples = 0;
  async function nextExample() {
    const all = await examples;
    const start = (shownExamples++ * names.length) % all.length;
    const texts = Array.from(all.subarray(start, start + names.length), (value, i) => {
      const raw = mean ? value * scale[i] + mean[i] : value;
      // Three digits of the feature's spread, where that is known, or else of the value.
      const decimals = mean ? Math.min(Math.max(2 - Math.floor(Math.log10(scale[i])), 0), 100) : 0;
      return String(Number(mean ? raw.toFixed(decimals) : raw.toPrecision(3)));
    });
    if (pasted) fields[0].value = texts.join(", ");
    else fields.forEach((field, i) => (field.value = texts[i]));
    await update();
  }

  async function start() {
    const status = document.getElementById("self-check");
    const button = document.getElementById("example");
    let result;
    try {
      result = await selfCheck();
      await nextExample();
      for (const control of [...fields, button]) control.disabled = false;
    } catch (error) {
      result = { passed: false, message: `the model did not run: ${error.message ?? error}` };
    }
    document.getElementById("inputs").addEventListener("input", update);
    button.addEventListener("click", nextExample);
    status.className = result.passed ? "good" : "bad";
    status.textContent = `Self-check ${result.passed ? "passed" : "failed"}: ${result.message}`;
    return result;
  }

  return {
    selfCheck: start(),
    predictPacked: async (text) => predict(new Float32Array(await unpack(text))),
  };
})();
