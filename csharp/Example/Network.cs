namespace Example;

/// <summary>One number for each weight. Kernels are indexed [input][output].</summary>
internal sealed class Parameters
{
    public const int Inputs = 2;
    public const int Hidden = 8;

    public float[][] W1 { get; } = Zeros(Inputs, Hidden);
    public float[] B1 { get; } = new float[Hidden];
    public float[][] W2 { get; } = Zeros(Hidden, 1);
    public float[] B2 { get; } = new float[1];

    public float[][] Rows() => W1.Append(B1).Concat(W2).Append(B2).ToArray();

    private static float[][] Zeros(int rows, int columns) =>
        Enumerable.Range(0, rows).Select(_ => new float[columns]).ToArray();
}

/// <summary>Two inputs, eight tanh units and one logit, with the mean sigmoid cross-entropy.</summary>
internal sealed class Network
{
    public Parameters Weights { get; } = new();

    public (float Loss, Parameters Gradients) LossAndGradients(float[][] x, float[][] y)
    {
        var gradients = new Parameters();
        float sum = 0;
        for (int row = 0; row < x.Length; row++)
        {
            var (hidden, logit) = Forward(x[row]);
            float label = y[row][0];
            sum += MathF.Max(logit, 0) - logit * label + MathF.Log(1 + MathF.Exp(-MathF.Abs(logit)));
            float dLogit = (1 / (1 + MathF.Exp(-logit)) - label) / x.Length;
            Backward(x[row], hidden, dLogit, gradients);
        }
        return (sum / x.Length, gradients);
    }

    private (float[] Hidden, float Logit) Forward(float[] x)
    {
        var hidden = new float[Parameters.Hidden];
        float logit = Weights.B2[0];
        for (int j = 0; j < hidden.Length; j++)
        {
            float z = Weights.B1[j];
            for (int i = 0; i < x.Length; i++)
            {
                z += x[i] * Weights.W1[i][j];
            }
            hidden[j] = MathF.Tanh(z);
            logit += hidden[j] * Weights.W2[j][0];
        }
        return (hidden, logit);
    }

    private void Backward(float[] x, float[] hidden, float dLogit, Parameters gradients)
    {
        gradients.B2[0] += dLogit;
        for (int j = 0; j < hidden.Length; j++)
        {
            gradients.W2[j][0] += hidden[j] * dLogit;
            float dZ = Weights.W2[j][0] * dLogit * (1 - hidden[j] * hidden[j]);
            gradients.B1[j] += dZ;
            for (int i = 0; i < x.Length; i++)
            {
                gradients.W1[i][j] += x[i] * dZ;
            }
        }
    }
}
