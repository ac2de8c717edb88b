// Records calls that continue, and reads the hub's types, as part of Plain.cs.
using System;
using System.Collections.Generic;
using System.Linq;
using TfMirror.Recording;

internal static class Decoding
{
    private static readonly int[,] Prompt = { { 1, 2 } };

    public static void Record()
    {
        using var recorder = new Recorder("decoding.run", maxSteps: 2);
        for (int sequence = 0; sequence < 3; sequence++)
        {
            recorder.Predict(Prompt, new[] { 0.5f });
            recorder.Predict(new[,] { { sequence } }, new[] { 1f }, continues: true);
            recorder.Predict((IReadOnlyList<int>)new List<int> { 4 }, continues: true);
        }
    }

    public static Dictionary<string, Action<Recorder>> Misuses() => new()
    {
        ["continues-nothing"] = it => it.Predict(Prompt, continues: true),
        ["continues-a-failure"] = it =>
        {
            try
            {
                it.Predict(Prompt, new NamedArrays());
            }
            catch (ArgumentException)
            {
                it.Predict(Prompt, continues: true);
            }
        },
    };

    /// <summary>As bits, so that NaN and the sign of zero count, and exactly where they are integers.</summary>
    public static object Types(string path) => Recorder.LoadWeights(path).ToDictionary(it => it.Key, it => new
    {
        shape = it.Value.Shape,
        bits = it.Value.ToFloats().Select(BitConverter.SingleToInt32Bits),
        integers = it.Key.StartsWith("int", StringComparison.Ordinal) ? it.Value.ToLongs() : null,
    });

    /// <summary>The attachment to TorchSharp fills flat arrays of these types through their bytes.</summary>
    public static IEnumerable<int> ByteCounts() => new Array[]
    {
        new float[3], new double[3], new sbyte[3], new short[3], new int[3], new long[3], new byte[3], new bool[3],
    }.Select(values => ArrayView.Bytes(values).Length);
}
