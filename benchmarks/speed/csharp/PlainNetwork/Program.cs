// The baseline: a 784-128-10 ReLU network in plain C#, on random data in batches of 128.
// Arguments: the steps and, to record them, a folder. It prints their seconds and their losses.
using System.Diagnostics;
using PlainNetwork;
using TfMirror.Recording;

const int Inputs = 784, Hidden = 128, Classes = 10, Rows = 128;

var random = new Random(0);
var batches = Enumerable.Range(0, 20).Select(_ => RandomBatch(random)).ToArray();
Dense first = new(Inputs, Hidden, random), second = new(Hidden, Classes, random);
float[] hidden = new float[Rows * Hidden], dHidden = new float[Rows * Hidden];
float[] logits = new float[Rows * Classes], dLogits = new float[Rows * Classes];
var losses = new float[int.Parse(args[0])];

var clock = Stopwatch.StartNew();
NamedArrays weights = Named(it => it.Values), gradients = Named(it => it.Gradient);
using var recorder = args.Length > 1 ? new Recorder(args[1], maxSteps: null) : null;
for (int step = 0; step < losses.Length; step++)
{
    var (x, y) = batches[step % batches.Length];
    first.Forward(x, hidden);
    Relu(hidden);
    second.Forward(hidden, logits);
    losses[step] = CrossEntropy(logits, y, dLogits);
    second.Backward(hidden, dLogits);
    second.BackThroughRelu(hidden, dLogits, dHidden);
    first.Backward(x, dHidden);
    recorder?.Step(new ShapedArray(x, Rows, Inputs), new ShapedArray(y, Rows, Classes), weights, losses[step], gradients);
    first.Update(step + 1);
    second.Update(step + 1);
}
recorder?.Finish(weights);
Console.WriteLine($"{clock.Elapsed.TotalSeconds} {string.Join(' ', losses)}");

NamedArrays Named(Func<Parameter, float[]> part) => new()
{
    ["hidden/kernel"] = new ShapedArray(part(first.Kernel), Inputs, Hidden),
    ["hidden/bias"] = part(first.Bias),
    ["output/kernel"] = new ShapedArray(part(second.Kernel), Hidden, Classes),
    ["output/bias"] = part(second.Bias),
};

static (float[] X, float[] Y) RandomBatch(Random random)
{
    var y = new float[Rows * Classes];
    for (int row = 0; row < Rows; row++)
    {
        y[row * Classes + random.Next(Classes)] = 1;
    }
    return (Enumerable.Range(0, Rows * Inputs).Select(_ => random.NextSingle() - 0.5f).ToArray(), y);
}

static void Relu(float[] values)
{
    for (int i = 0; i < values.Length; i++)
    {
        values[i] = MathF.Max(values[i], 0);
    }
}

static float CrossEntropy(float[] logits, float[] y, float[] gradient)
{
    float loss = 0;
    for (int start = 0; start < logits.Length; start += Classes)
    {
        float[] row = logits[start..(start + Classes)];
        float largest = row.Max();
        float logSum = largest + MathF.Log(row.Sum(z => MathF.Exp(z - largest)));
        for (int i = start; i < start + Classes; i++)
        {
            loss += y[i] * (logSum - logits[i]);
            gradient[i] = (MathF.Exp(logits[i] - logSum) - y[i]) / Rows;
        }
    }
    return loss / Rows;
}
