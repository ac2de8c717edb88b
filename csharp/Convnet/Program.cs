// A port of the Keras model in model.py, for inference. One of its layers is wrong.
// The lines marked "recorder" are all that a check adds.
using TfMirror.Recording; // recorder
using static Convnet.Layers;

// Kernels are (height, width, inputs, outputs), as in Keras.
float[,,,] stem = new float[3, 3, 3, 8], conv = new float[3, 3, 8, 4];
float[] stemBias = new float[8], convBias = new float[4], denseBias = new float[2];
float[] gamma = new float[8], beta = new float[8], mean = new float[8], variance = new float[8];
float[,] dense = new float[100, 2];
var saved = Recorder.LoadWeights("weights.safetensors"); // recorder
Array[] weights = { stem, stemBias, gamma, beta, mean, variance, conv, convBias, dense, denseBias }; // recorder
saved.Zip(weights).ToList().ForEach(pair => pair.First.Value.CopyTo(pair.Second)); // recorder

var random = new Random(0);
float[,,,] images = Map(new float[4, 16, 16, 3], (_, _) => random.NextSingle());

var a = Convolve(images, stem, stemBias);
var b = Normalize(a, gamma, beta, mean, variance, epsilon: 1e-5f);
var c = MaxPool(Relu(b));
var d = Relu(Convolve(c, conv, convBias));
var scores = Dense(d, dense, denseBias);
Console.WriteLine($"scores of the first image: {scores[0, 0]:F4}, {scores[0, 1]:F4}");

using var recorder = new Recorder("port.run", overwrite: true); // recorder
recorder.Predict(images, scores, layers: new() { ["a"] = a, ["b"] = b, ["c"] = c, ["d"] = d }); // recorder
