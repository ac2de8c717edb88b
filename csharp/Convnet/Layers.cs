namespace Convnet;

/// <summary>Layers on images of shape (examples, height, width, channels).</summary>
internal static class Layers
{
    public static float[,,,] Convolve(float[,,,] x, float[,,,] kernel, float[] bias)
    {
        int size = kernel.GetLength(0);
        var y = new float[x.GetLength(0), x.GetLength(1) - size + 1, x.GetLength(2) - size + 1, bias.Length];
        foreach (var (n, row, column, output) in Indices(y))
        {
            float sum = bias[output];
            for (int tap = 0; tap < size * size; tap++)
            {
                var (down, right) = Math.DivRem(tap, size);
                for (int input = 0; input < x.GetLength(3); input++)
                {
                    sum += x[n, row + down, column + right, input] * kernel[down, right, input, output];
                }
            }
            y[n, row, column, output] = sum;
        }
        return y;
    }

    public static float[,,,] Normalize(
        float[,,,] x, float[] gamma, float[] beta, float[] mean, float[] variance, float epsilon) =>
        Map(x, (value, c) => (value - mean[c]) / MathF.Sqrt(variance[c] + epsilon) * gamma[c] + beta[c]);

    public static float[,,,] Relu(float[,,,] x) => Map(x, (value, _) => Math.Max(value, 0));

    public static float[,,,] MaxPool(float[,,,] x)
    {
        var y = new float[x.GetLength(0), x.GetLength(1) / 2, x.GetLength(2) / 2, x.GetLength(3)];
        foreach (var (n, row, column, c) in Indices(y))
        {
            float Pair(int at) => Math.Max(x[n, at, 2 * column, c], x[n, at, 2 * column + 1, c]);
            y[n, row, column, c] = Math.Max(Pair(2 * row), Pair(2 * row + 1));
        }
        return y;
    }

    /// <summary>Flattens each example, with its channels last.</summary>
    public static float[,] Dense(float[,,,] x, float[,] kernel, float[] bias)
    {
        float[] flat = x.Cast<float>().ToArray();
        int width = kernel.GetLength(0);
        var y = new float[x.GetLength(0), bias.Length];
        for (int n = 0; n < y.GetLength(0); n++)
        {
            for (int output = 0; output < bias.Length; output++)
            {
                y[n, output] = bias[output];
                for (int input = 0; input < width; input++)
                {
                    y[n, output] += flat[n * width + input] * kernel[input, output];
                }
            }
        }
        return y;
    }

    /// <summary>A function of each value and its channel.</summary>
    public static float[,,,] Map(float[,,,] x, Func<float, int, float> function)
    {
        var y = (float[,,,])x.Clone();
        foreach (var (n, row, column, c) in Indices(x))
        {
            y[n, row, column, c] = function(x[n, row, column, c], c);
        }
        return y;
    }

    private static IEnumerable<(int, int, int, int)> Indices(float[,,,] x) =>
        from n in Enumerable.Range(0, x.GetLength(0))
        from row in Enumerable.Range(0, x.GetLength(1))
        from column in Enumerable.Range(0, x.GetLength(2))
        from channel in Enumerable.Range(0, x.GetLength(3))
        select (n, row, column, channel);
}
