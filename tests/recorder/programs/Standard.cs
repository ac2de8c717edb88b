// The manual's calls, in C# 9 for .NET Standard 2.1. It runs in a folder that holds start.safetensors.
using System;
using System.Collections.Generic;
using System.IO;
using TfMirror.Recording;

internal static class Standard
{
    private static void Main()
    {
        float[,] w = new float[2, 3], x = { { 1, 2 } };
        float[] b = new float[3];
        var weights = new NamedArrays { ["hidden/kernel"] = w, ["hidden/bias"] = b };
        NamedArrays start = Recorder.LoadWeights("start.safetensors");
        start.CopyTo(weights);
        using var recorder = new Recorder("port.run", maxSteps: 200, overwrite: false, precision: "float32");
        recorder.Step(x, new[] { true }, weights, 0.5f, new() { ["hidden/kernel"] = w, ["hidden/bias"] = b });

        ReadOnlySpan<float> span = start["hidden/kernel"].ToFloats();
        var layers = new NamedArrays
        {
            ["copy"] = ShapedArray.Copy(x),
            ["list"] = ShapedArray.FromList(new List<long> { 1, 2 }),
            ["flat"] = new ShapedArray(start["hidden/kernel"].ToDoubles(), -1, 2),
            ["span"] = ShapedArray.Copy(span, start["hidden/kernel"].Shape),
            ["bits"] = ShapedArray.FromBFloat16(new ushort[] { 0x3F80 }, 1, 1),
        };
        recorder.Predict(new ShapedArray[] { x, b }, b, layers: layers, weights: weights);
        IReadOnlyList<int> ids = new List<int> { 1, 2 };
        recorder.Predict(ids, sources: new[] { "text" });
        recorder.Predict(x, b, sources: new[] { new FileInfo("start.safetensors") }, answers: new { label = "tabby", best = (1, 0.5f) });
        recorder.Predict(new[] { 3 }, b, continues: true);
        recorder.Finish(weights);
    }
}
