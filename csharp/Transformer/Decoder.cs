// A port of the decoder in model.py. A sequence is one float[] for each position.
using TfMirror.Recording;

namespace Transformer;

/// <summary>Which two channels of a head RoPE turns together.</summary>
internal enum Pairing { Halves, Neighbours }

/// <summary>It caches every position's keys and values, so each call goes on where the last one ended.</summary>
internal sealed class Decoder(NamedArrays saved, Pairing pairing = Pairing.Halves)
{
    private const int Width = 32, HeadSize = 8, Blocks = 2;

    private readonly Dictionary<string, float[]> _weights = saved.ToDictionary(it => it.Key, it => it.Value.ToFloats());
    private readonly List<float[]>[] _keys = NewCache(), _values = NewCache();

    /// <summary>What the last call computed, in order.</summary>
    public NamedArrays Layers { get; private set; } = new();

    public float[][] Forward(int[] tokens)
    {
        float[][] x = Embed(tokens);
        for (int block = 0; block < Blocks; block++)
        {
            x = Block(block, x);
        }
        return Linear("head", Normalize("norm", x));
    }

    public float[][] Embed(int[] tokens)
    {
        Layers = new();
        return Keep("embed", Array.ConvertAll(tokens, token => _weights["embed.weight"][(token * Width)..((token + 1) * Width)]));
    }

    public float[][] Block(int block, float[][] x)
    {
        string name = $"blocks.{block}";
        x = Combine(x, Attention(block, Normalize($"{name}.attention_norm", x)), (a, b) => a + b);
        float[][] normed = Normalize($"{name}.mlp_norm", x);
        float[][] gated = Combine(Linear($"{name}.gate", normed), Linear($"{name}.up", normed), (gate, up) => gate / (1 + MathF.Exp(-gate)) * up);
        return Keep(name, Combine(x, Linear($"{name}.down", gated), (a, b) => a + b));
    }

    private float[][] Attention(int block, float[][] x)
    {
        string name = $"blocks.{block}.attention";
        int start = _keys[block].Count;
        float[][] queries = Rotate(Linear($"{name}.query", x), start);
        _keys[block].AddRange(Rotate(Linear($"{name}.key", x), start));
        _values[block].AddRange(Linear($"{name}.value", x));
        return Linear($"{name}.out", queries.Select((query, i) => Attend(block, query, visible: start + i + 1)).ToArray());
    }

    private float[] Attend(int block, float[] query, int visible)
    {
        var merged = new float[Width];
        for (int head = 0; head < Width; head += HeadSize)
        {
            float[] scores = _keys[block].Take(visible)
                .Select(key => Dot(query.AsSpan(head, HeadSize), key.AsSpan(head, HeadSize)) / MathF.Sqrt(HeadSize)).ToArray();
            float top = scores.Max(), total = scores.Sum(score => MathF.Exp(score - top));
            for (int position = 0; position < visible; position++)
            {
                float probability = MathF.Exp(scores[position] - top) / total;
                for (int channel = head; channel < head + HeadSize; channel++)
                {
                    merged[channel] += probability * _values[block][position][channel];
                }
            }
        }
        return merged;
    }

    private float[][] Rotate(float[][] x, int start) => x.Select((row, offset) =>
    {
        var turned = new float[Width];
        for (int head = 0; head < Width; head += HeadSize)
        {
            for (int i = 0; i < HeadSize / 2; i++)
            {
                var (a, b) = pairing == Pairing.Halves ? (head + i, head + i + HeadSize / 2) : (head + 2 * i, head + 2 * i + 1);
                var (sin, cos) = MathF.SinCos((start + offset) * MathF.Pow(10_000, -2f * i / HeadSize));
                (turned[a], turned[b]) = (row[a] * cos - row[b] * sin, row[b] * cos + row[a] * sin);
            }
        }
        return turned;
    }).ToArray();

    private float[][] Normalize(string name, float[][] x) => Keep(name, Array.ConvertAll(x, row =>
    {
        float scale = 1 / MathF.Sqrt(Dot(row, row) / Width + 1e-5f);
        return row.Zip(_weights[$"{name}.weight"], (value, weight) => value * scale * weight).ToArray();
    }));

    // A weight is (outputs, inputs), as in PyTorch.
    private float[][] Linear(string name, float[][] x) =>
        Keep(name, Array.ConvertAll(x, row => _weights[$"{name}.weight"].Chunk(row.Length).Select(weights => Dot(row, weights)).ToArray()));

    // The model's tensors are (batch, position, channel).
    private float[][] Keep(string name, float[][] x)
    {
        Layers[name] = new[] { x };
        return x;
    }

    private static float[][] Combine(float[][] x, float[][] y, Func<float, float, float> operation) =>
        x.Zip(y, (a, b) => a.Zip(b, operation).ToArray()).ToArray();

    private static float Dot(ReadOnlySpan<float> a, ReadOnlySpan<float> b)
    {
        float sum = 0;
        for (int i = 0; i < a.Length; i++)
        {
            sum += a[i] * b[i];
        }
        return sum;
    }

    private static List<float[]>[] NewCache() => Enumerable.Range(0, Blocks).Select(_ => new List<float[]>()).ToArray();
}
