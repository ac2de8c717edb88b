// A port of the Keras model in model.py. The lines marked "recorder" are all that a check adds.
using Example;
using TfMirror.Recording; // recorder

var network = new Network();
var adam = new Adam();

var weights = Named(network.Weights); // recorder
Recorder.LoadWeights("start.safetensors").CopyTo(weights); // recorder
using var recorder = new Recorder("port.run", overwrite: true); // recorder

for (int step = 0; step < 100; step++)
{
    var (x, y) = Data.Batch(step);
    var (loss, gradients) = network.LossAndGradients(x, y);
    recorder.Step(x, y, weights, loss, Named(gradients)); // recorder
    adam.Update(network.Weights, gradients);
    if (step % 33 == 0)
    {
        Console.WriteLine($"step {step,2}: loss {loss:F4}");
    }
}
recorder.Finish(weights); // recorder

static NamedArrays Named(Parameters p) => new() // recorder
{ ["hidden/kernel"] = p.W1, ["hidden/bias"] = p.B1, ["output/kernel"] = p.W2, ["output/bias"] = p.B2 }; // recorder
