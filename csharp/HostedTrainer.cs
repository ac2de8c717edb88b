using TfMirror.Engines;

namespace TfMirror;

/// <summary>A stretch of steps. Each array holds one step's values after another's.</summary>
public sealed record Steps(int[] Rows, float[] Inputs, float[] Targets, float[][] Weights, float[] Loss, float[][] Gradients);

/// <summary>
/// What Python calls. It holds all the rows, and does many steps a call, so that the two languages
/// trade a few large arrays. <c>spans</c> gives each step's first row and then its number of rows.
/// </summary>
public sealed class HostedTrainer(Train train, Weight[] start, float[] inputs, float[] targets)
{
    private readonly int[] sizes = [.. start.Select(weight => weight.Values.Length)];

    /// <summary>Does the steps, and returns each one's loss.</summary>
    public float[] Train(int[] spans) => [.. Batches(spans).Select(batch => train.Step(batch))];

    /// <summary>Does the steps, and returns each one's batch as it was fed, weights, loss and gradients.</summary>
    public Steps Record(int[] spans)
    {
        // The last stretch's arrays, and whatever TensorFlow.NET left to finalizers, have grown too
        // old for the frequent collections. Left alone, tens of megabytes of them pile up.
        GC.Collect();
        var batches = Batches(spans);
        var steps = new Steps(
            Rows: [.. batches.Select(batch => batch.Rows)],
            Inputs: Join([.. batches.Select(batch => batch.Inputs)]),
            Targets: Join([.. batches.Select(batch => batch.Targets)]),
            Weights: Allocate(batches.Length),
            Loss: new float[batches.Length],
            Gradients: Allocate(batches.Length));
        for (var step = 0; step < batches.Length; step++)
        {
            train.ReadWeights(Slots(steps.Weights, step));
            steps.Loss[step] = train.Step(batches[step], Slots(steps.Gradients, step));
        }

        return steps;
    }

    /// <summary>The weights as they are now.</summary>
    public float[][] Weights()
    {
        var weights = Allocate(steps: 1);
        train.ReadWeights(Slots(weights, step: 0));
        return weights;
    }

    private static float[] Join(ReadOnlyMemory<float>[] parts)
    {
        var whole = new float[parts.Sum(part => part.Length)];
        var free = whole.AsMemory();
        foreach (var part in parts)
        {
            part.CopyTo(free);
            free = free[part.Length..];
        }

        return whole;
    }

    private Batch[] Batches(int[] spans) => [.. spans.Chunk(2).Select(span => Rows(first: span[0], count: span[1]))];

    private Batch Rows(int first, int count)
    {
        var (features, outputs) = (train.Model.Inputs, train.Model.Outputs);
        return new Batch(
            inputs.AsMemory(first * features, count * features),
            targets.AsMemory(first * outputs, count * outputs),
            count);
    }

    private float[][] Allocate(int steps) => [.. sizes.Select(size => new float[checked(steps * size)])];

    private IEnumerable<Memory<float>> Slots(float[][] tensors, int step) =>
        tensors.Zip(sizes, (values, size) => values.AsMemory(step * size, size));
}
