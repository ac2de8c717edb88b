using System.Numerics;

namespace PlainNetwork;

/// <summary>
/// A dense layer with Adam, on flat row-major arrays. Its inner loop uses SIMD, because a slower
/// network would make the recorder look cheaper than it is.
/// </summary>
internal sealed class Dense
{
    private readonly int inputs;
    private readonly int units;
    private readonly Parameter[] parameters;

    public Dense(int inputs, int units, Random random)
    {
        (this.inputs, this.units) = (inputs, units);
        (Kernel, Bias) = (new Parameter(inputs * units), new Parameter(units));
        parameters = [Kernel, Bias];
        float limit = MathF.Sqrt(6f / (inputs + units));
        for (int i = 0; i < Kernel.Values.Length; i++)
        {
            Kernel.Values[i] = limit * (2 * random.NextSingle() - 1);
        }
    }

    public Parameter Kernel { get; }

    public Parameter Bias { get; }

    public void Forward(float[] x, float[] z)
    {
        for (int row = 0; row < x.Length / inputs; row++)
        {
            var output = z.AsSpan(row * units, units);
            Bias.Values.CopyTo(output);
            for (int i = 0; i < inputs; i++)
            {
                AddScaled(output, x[row * inputs + i], Kernel.Values.AsSpan(i * units, units));
            }
        }
    }

    /// <summary>Sets the gradients of the kernel and the bias.</summary>
    public void Backward(float[] x, float[] dz)
    {
        Array.Clear(Kernel.Gradient);
        Array.Clear(Bias.Gradient);
        for (int row = 0; row < x.Length / inputs; row++)
        {
            var delta = dz.AsSpan(row * units, units);
            AddScaled(Bias.Gradient, 1, delta);
            for (int i = 0; i < inputs; i++)
            {
                AddScaled(Kernel.Gradient.AsSpan(i * units, units), x[row * inputs + i], delta);
            }
        }
    }

    /// <summary>The gradient before the ReLU that gave <paramref name="x"/>.</summary>
    public void BackThroughRelu(float[] x, float[] dz, float[] dx)
    {
        for (int cell = 0; cell < x.Length; cell++)
        {
            var (row, i) = Math.DivRem(cell, inputs);
            float sum = 0;
            for (int j = 0; j < units; j++)
            {
                sum += Kernel.Values[i * units + j] * dz[row * units + j];
            }
            dx[cell] = x[cell] > 0 ? sum : 0;
        }
    }

    public void Update(int step)
    {
        foreach (var parameter in parameters)
        {
            parameter.Adam(step);
        }
    }

    private static void AddScaled(Span<float> sum, float scale, ReadOnlySpan<float> values)
    {
        int i = 0;
        for (; i <= sum.Length - Vector<float>.Count; i += Vector<float>.Count)
        {
            (new Vector<float>(sum[i..]) + scale * new Vector<float>(values[i..])).CopyTo(sum[i..]);
        }
        for (; i < sum.Length; i++)
        {
            sum[i] += scale * values[i];
        }
    }
}

internal sealed class Parameter(int size)
{
    private readonly float[] m = new float[size];
    private readonly float[] v = new float[size];

    public float[] Values { get; } = new float[size];

    public float[] Gradient { get; } = new float[size];

    /// <summary><paramref name="step"/> counts from 1.</summary>
    public void Adam(int step)
    {
        float rate = 0.001f * MathF.Sqrt(1 - MathF.Pow(0.999f, step)) / (1 - MathF.Pow(0.9f, step));
        for (int i = 0; i < Values.Length; i++)
        {
            m[i] += 0.1f * (Gradient[i] - m[i]);
            v[i] += 0.001f * (Gradient[i] * Gradient[i] - v[i]);
            Values[i] -= rate * m[i] / (MathF.Sqrt(v[i]) + 1e-7f);
        }
    }
}
