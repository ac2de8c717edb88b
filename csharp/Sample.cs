namespace TfMirror;

/// <summary>The sample: one input, three ReLU units and one logit learn to tell small x from large.</summary>
internal static class Sample
{
    public const string Loss = "sample_cross_entropy";
    public const int Iterations = 100;

    public static readonly float[] Inputs = [0.1f, 0.2f, 0.8f, 0.9f];
    public static readonly float[] Targets = [1, 1, 0, 0];
    public static readonly string[] Activations = ["relu", "linear"];

    public static Weight[] RandomWeights(int seed)
    {
        var random = new Random(seed);
        return
        [
            new("hidden/kernel", [1, 3], TruncatedNormal(random, 3)),
            new("hidden/bias", [3], new float[3]),
            new("output/kernel", [3, 1], TruncatedNormal(random, 3)),
            new("output/bias", [1], new float[1]),
        ];
    }

    /// <summary>Normal with σ = 0.01, by Box and Muller's method. A value beyond 2σ is drawn again.</summary>
    private static float[] TruncatedNormal(Random random, int count)
    {
        var values = new List<float>();
        while (values.Count < count)
        {
            var sigmas = Math.Sqrt(-2 * Math.Log(1 - random.NextDouble())) * Math.Cos(Math.Tau * random.NextDouble());
            if (Math.Abs(sigmas) <= 2)
            {
                values.Add((float)(0.01 * sigmas));
            }
        }

        return [.. values];
    }
}
