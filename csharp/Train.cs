using TfMirror.Engines;

namespace TfMirror;

/// <summary>Some rows of inputs, and their targets.</summary>
public readonly record struct Batch(ReadOnlyMemory<float> Inputs, ReadOnlyMemory<float> Targets, int Rows);

/// <summary>One training step, built once and then run on batch after batch.</summary>
public sealed class Train
{
    private readonly IEngine tf;
    private readonly Node x, y, loss, update;
    private readonly Node[] gradients;
    private readonly float[] lossValue = new float[1];

    public Train(IEngine tf, Weight[] start, string[] activations, string loss, Optimizer optimizer)
    {
        this.tf = tf;
        Model = new Model(tf, start, activations);
        x = tf.Placeholder(Model.Inputs);
        y = tf.Placeholder(Model.Outputs);
        this.loss = Loss.Named(loss)(tf, Model.Forward(x), y);
        gradients = tf.Gradients(this.loss, Model.Variables);
        update = optimizer.ApplyGradients(tf, gradients, Model.Variables);
        tf.Initialize();
    }

    public Model Model { get; }

    /// <summary>Does one step, and returns its loss from before the update.</summary>
    public float Step(Batch batch) => Run(batch, [new(loss, lossValue)]);

    /// <summary>The same, and copies out the gradient of each variable.</summary>
    public float Step(Batch batch, IEnumerable<Memory<float>> gradientsInto) =>
        Run(batch, [new(loss, lossValue), .. Fetches(gradients, gradientsInto)]);

    /// <summary>Copies out each variable as it is now.</summary>
    public void ReadWeights(IEnumerable<Memory<float>> into) => tf.Run([], [.. Fetches(Model.Variables, into)]);

    private static IEnumerable<Fetch> Fetches(Node[] tensors, IEnumerable<Memory<float>> into) =>
        tensors.Zip(into, (tensor, memory) => new Fetch(tensor, memory));

    private float Run(Batch batch, ReadOnlySpan<Fetch> fetches)
    {
        tf.Run([new(x, batch.Inputs, batch.Rows), new(y, batch.Targets, batch.Rows)], fetches, update);
        return lossValue[0];
    }
}
