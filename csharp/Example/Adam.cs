namespace Example;

/// <summary>Adam as Keras computes it.</summary>
internal sealed class Adam
{
    private const float LearningRate = 0.05f;
    private const float Beta1 = 0.9f;
    private const float Beta2 = 0.999f;
    private const float Epsilon = 1e-7f;

    private readonly float[][] _m = new Parameters().Rows();
    private readonly float[][] _v = new Parameters().Rows();
    private int _step;

    public void Update(Parameters weights, Parameters gradients)
    {
        _step++;
        float rate = LearningRate * MathF.Sqrt(1 - MathF.Pow(Beta2, _step)) / (1 - MathF.Pow(Beta1, _step));
        float[][] w = weights.Rows(), g = gradients.Rows();
        for (int i = 0; i < w.Length; i++)
        {
            for (int j = 0; j < w[i].Length; j++)
            {
                _m[i][j] += (g[i][j] - _m[i][j]) * (1 - Beta1);
                _v[i][j] += (g[i][j] * g[i][j] - _v[i][j]) * (1 - Beta2);
                w[i][j] -= rate * _m[i][j] / (MathF.Sqrt(_v[i][j]) + Epsilon);
            }
        }
    }
}
