// Uses the recorder in the ways that test_csharp_recorder.py reads back. It runs in an empty folder.
using System;
using System.Collections.Generic;
using System.Globalization;
using System.IO;
using System.Linq;
using System.Runtime.InteropServices;
using System.Text.Json;
using System.Threading.Tasks;
using TfMirror.Recording;

internal static class Plain
{
    private static readonly float[,] X = { { 1, 2 }, { 3, 4 } };
    private static readonly int[] Y = { 0, 1 };

    private static NamedArrays W => new() { ["w"] = new float[2, 3] };

    private static void Main(string[] args)
    {
        var culture = (CultureInfo)CultureInfo.InvariantCulture.Clone();
        culture.NumberFormat.NumberDecimalSeparator = ",";
        CultureInfo.CurrentCulture = culture;
        switch (args[0])
        {
            case "runs":
                Forms();
                Several();
                Late();
                Predictions();
                Spellings();
                Limits();
                Endings();
                Whole.Record();
                Decoding.Record();
                break;
            case "misuse":
                Print(Misuses().Concat(Whole.Misuses()).Concat(Decoding.Misuses()).ToDictionary(it => it.Key, it => Outcome(() => Misuse(it.Key, it.Value))));
                break;
            case "claim":
                Print(Outcome(() => new Recorder(args[1], overwrite: args.Length > 2).Close()));
                break;
            case "load":
                Print(args[1..].ToDictionary(path => path, Load));
                break;
            case "types":
                Print(Decoding.Types(args[1]));
                break;
            case "bytes":
                Print(Decoding.ByteCounts());
                break;
            case "expect":
                Print(args[1..].ToDictionary(
                    path => path, path => Asserting.Ports().ToDictionary(it => it.Key, it => Outcome(() => Expected.Load(path).Assert(it.Value)))));
                break;
            case "copy":
                Copy(args[1]);
                break;
            case "endless":
                Endless();
                break;
        }
    }

    private static void Forms()
    {
        using var recorder = new Recorder("forms.run");
        var kernel = new float[,] { { 0, 1, 2 }, { 3, 4, 5 } };
        var jagged = new[] { new double[] { 0.1, 0.2 }, new double[] { 0.3, 0.4 } };
        var weights = new NamedArrays
        {
            ["z/kernel"] = kernel,
            ["jagged"] = jagged,
            ["flat"] = new ShapedArray(new float[] { 1, 2, 3, 4, 5, 6 }, 3, 1, 2),
            ["mixed"] = new[] { new float[,] { { 1, 2 } }, new float[,] { { 3, 4 } } },
            ["scalar \"é\""] = new ShapedArray(new[] { float.NaN }),
        };
        recorder.Step(X, Y, weights, 0.1f, new() { ["z/kernel"] = kernel, ["jagged"] = null });
        kernel[1, 2] = float.NegativeInfinity;
        jagged[0] = new double[] { 7, 8 };
        recorder.Step(new[] { new byte[] { 1, 2, 255 } }, new[] { true }, weights, 0.1, new() { ["jagged"] = jagged });
        recorder.Step(new ShapedArray(new double[] { 1, 2, 3 }, new long[] { 3, 1 }), new long[] { -1, 1L << 40, 0 }, weights);
        kernel[0, 0] = 9;
        recorder.Finish(weights);
    }

    private static void Several()
    {
        using var recorder = new Recorder("several.run");
        var weights = new NamedArrays { ["w"] = new float[2, 3], ["count"] = new ShapedArray(new[] { 7L }) };
        var inputs = new NamedArrays { ["tokens"] = Y, ["age"] = X, ["unused"] = null };
        recorder.Step(
            inputs, new ShapedArray[] { Y, null, X }, weights, 0.1f,
            sampleWeights: new Array[] { null, null, new[] { 0.5, 2 } },
            layers: new() { ["z"] = new float[3, 2, 1], ["x"] = new[] { true }, ["skipped"] = null });
        recorder.Step(
            inputs, new Array[] { Y, null, X }, weights, 0.1, sampleWeights: Y,
            layers: new() { ["y"] = new ShapedArray(new[] { 1f }), ["x"] = X, ["w"] = X });
        recorder.Step(inputs, new NamedArrays { ["2"] = X, ["0"] = Y }, weights);
        recorder.Finish(weights);
    }

    private static void Late()
    {
        using var late = new Recorder("late.run");
        late.Step(X, Y, W);
        late.Step(X, Y, W, layers: new() { ["dropout"] = X });
        late.Finish(W);
        using var untargeted = new Recorder("untargeted.run");
        untargeted.Step(new ShapedArray[] { X, X }, null, W);
        untargeted.Finish(W);
    }

    private static void Predictions()
    {
        using var recorder = new Recorder("predictions.run", maxSteps: 3, precision: "tf32");
        float[][] buffer = { new float[] { 1, 2 }, new float[] { 3, 4 } };
        Span<float> flat = stackalloc float[] { 1, 2, 3, 4 };
        var layers = new NamedArrays
        {
            ["z"] = ShapedArray.Copy(new float[] { 1, 3, 2, 4 }, new[] { 2, 2 }),
            ["a \"é\"/b"] = ShapedArray.Copy(flat, new long[] { -1, 4 }),
            ["before"] = ShapedArray.Copy(buffer),
            ["skipped"] = null,
        };
        buffer[0][0] = -1;
        recorder.Predict(X, Y, layers, new() { ["w"] = new float[2, 3], ["count"] = new ShapedArray(new[] { 7 }) });
        recorder.Step(X, Y, W);
        ReadOnlySpan<long> tokens = new long[] { 0, 1 };
        recorder.Predict(
            new NamedArrays { ["tokens"] = ShapedArray.Copy(tokens, new long[] { 2 }), ["age"] = X },
            new ShapedArray[] { X, null, new(flat.ToArray(), -1, 1) });
        ushort[] bits = Enumerable.Range(0, 0xFC01).Select(it => (ushort)it).ToArray();
        recorder.Predict(
            bits.Select(BitConverter.UInt16BitsToHalf).Where(it => !Half.IsNaN(it)).ToArray(),
            MemoryMarshal.Cast<ushort, BFloat16>(bits).ToArray(),
            layers: new() { ["bits"] = ShapedArray.FromBFloat16(bits, bits.Length) },
            weights: new() { ["w"] = new[,] { { (Half)1f, (Half)2f }, { (Half)3f, (Half)4f } } });
        recorder.Predict(X, X);
        using var alone = new Recorder("inference.run");
        alone.Predict(X, X);
    }

    private struct BFloat16
    {
        public ushort Bits { get; set; }
    }

    // Ways to spell one input and one target that another overload of Step would make ambiguous.
    private static void Spellings()
    {
        using var recorder = new Recorder("spellings.run");
        recorder.Step(new(new float[] { 1, 2, 3, 4 }, 2, 2), new(Y, new long[] { 2 }), new() { ["w"] = new float[2, 3] }, null, null);
        recorder.Step(new[] { new float[] { 1, 2 }, new float[] { 3, 4 } }, Y, W, 1, new());
        recorder.Step(targets: (Array)Y, inputs: new Matrix(), weights: W, gradients: default, loss: default(float?));
    }

    private sealed class Matrix
    {
        public static implicit operator ShapedArray(Matrix _) => X;
    }

    private static void Limits()
    {
        foreach (var recorder in new[] { new Recorder("default.run"), new Recorder("all.run", null), new Recorder("two.run/", 2) })
        {
            for (int step = 0; step < 203; step++)
            {
                recorder.Step(X, Y, W);
            }
            recorder.Close();
            recorder.Close();
        }
    }

    private static void Endings()
    {
        static void Record(string name, Action end)
        {
            using var recorder = new Recorder(name);
            recorder.Step(X, Y, W);
            end();
        }

        static async Task RecordAsync()
        {
            using var recorder = new Recorder("thrown-async.run");
            recorder.Step(X, Y, W);
            await Task.Run(Throw);
        }

        static void Throw() => throw new ArithmeticException();

        Record("left.run", () => { });
        Record("caught-inside.run", () => Outcome(Throw));
        Outcome(() => Record("thrown.run", Throw));
        Outcome(() => RecordAsync().Wait());
        try
        {
            Throw();
        }
        catch (ArithmeticException)
        {
            Record("in-handler.run", () => { });
            Outcome(() => Record("thrown-in-handler.run", Throw));
        }
    }

    private static Dictionary<string, Action<Recorder>> Misuses() => new()
    {
        ["rows"] = it => it.Step(X, new int[3], W),
        ["ragged"] = it => it.Step(new[] { new float[2], new float[1] }, Y, W),
        ["ragged-blocks"] = it => it.Step(new[] { new float[2, 3], new float[3, 2] }, Y, W),
        ["null-row"] = it => it.Step(new float[2][], Y, W),
        ["null"] = it => it.Step(null, Y, W),
        ["empty"] = it => it.Step(new float[0, 2], new int[0], W),
        ["text"] = it => it.Step(X, new[] { "a", "b" }, W),
        ["wrong-shape"] = it => it.Step(new ShapedArray(new float[5], 2, 2), Y, W),
        ["negative-shape"] = it => it.Step(new ShapedArray(new float[4], -2, -2), Y, W),
        ["no-weights"] = it => it.Step(X, Y, new()),
        ["several-as-weight"] = it => it.Step(X, Y, new() { ["w"] = W }),
        ["many-changes"] = it => it.Step(X, Y, new() { ["a"] = X, ["b"] = X, ["c"] = X }),
        ["jagged-as-list"] = it => it.Step(new[] { X, X, X }, Y, W),
        ["gap-in-inputs"] = it => it.Step(new ShapedArray[] { X, null }, Y, W),
        ["other-inputs"] = it => it.Step(new ShapedArray[] { X, X }, Y, W),
        ["no-targets"] = it => it.Step(X, null, W),
        ["weight-rows"] = it => it.Step(X, Y, W, sampleWeights: new NamedArrays { ["a"] = new float[3] }),
        ["text-layer"] = it => it.Step(X, Y, W, layers: new() { ["a"] = new[] { "a" } }),
        ["unnamed-layer"] = it => it.Step(X, Y, W, layers: new() { [""] = X }),
        ["reshaped"] = it => it.Step(X, Y, new() { ["w"] = new float[3, 2] }),
        ["renamed-at-finish"] = it => it.Finish(new() { ["v"] = new float[2, 3] }),
        ["stray-gradient"] = it => it.Step(X, Y, W, gradients: new() { ["v"] = new float[2, 3] }),
        ["gradient-shape"] = it => it.Step(X, Y, W, gradients: new() { ["w"] = new float[6] }),
        ["closed"] = it =>
        {
            it.Close();
            it.Step(X, Y, W);
        },
        ["no-outputs"] = it => it.Predict(X, new NamedArrays()),
        ["two-unknown-sizes"] = it => it.Predict(new ShapedArray(X, -1, -1), Y),
        ["many-layers"] = it =>
        {
            var layers = new NamedArrays();
            Enumerable.Range(0, 10_001).ToList().ForEach(i => layers[$"{i}"] = X);
            it.Predict(X, Y, layers);
        },
        ["many-bytes"] = it => it.Predict(X, Y, new() { ["a"] = Enumerable.Repeat(new float[1 << 20], 513).ToArray() }),
        ["precision"] = _ => new Recorder("never.run", precision: "half").Close(),
        ["into-halves"] = _ => ((ShapedArray)X).CopyTo(new Half[2, 2]),
        ["no-steps"] = _ => new Recorder("never.run", 0).Close(),
    };

    private static void Misuse(string name, Action<Recorder> misuse)
    {
        var recorder = new Recorder(name);
        recorder.Step(X, Y, W);
        misuse(recorder);
    }

    private static object Load(string path)
    {
        try
        {
            return Recorder.LoadWeights(path).Select(it => new object[] { it.Key, it.Value.Shape, it.Value.ToDoubles() });
        }
        catch (InvalidDataException error)
        {
            return error.Message;
        }
    }

    // The file holds b of shape (2, 3), and then a of shape (2).
    private static void Copy(string path)
    {
        NamedArrays start = Recorder.LoadWeights(path);
        double[][] named = { new double[3], new double[3] };
        float[] ordered = new float[6], bias = new float[2];
        start.CopyTo(new() { ["a"] = bias, ["b"] = named });
        start.CopyTo(new() { ["a"] = new ShapedArray(ordered, 2, 3), ["c"] = new float[2] });
        Print(new
        {
            named,
            ordered,
            bias,
            transposed = Outcome(() => start.CopyTo(new() { ["b"] = new float[3, 2] })),
            unknown = Outcome(() => start.CopyTo(new() { ["c"] = new float[2, 3] })),
            crossed = Outcome(() => start.CopyTo(new() { ["c"] = new float[2], ["d"] = new float[2, 3] })),
            missing = Outcome(() => start["c"].ToFloats()),
        });
    }

    // Steps of 1 MB, so that a kill is likely to land in the middle of a write.
    private static void Endless()
    {
        using var recorder = new Recorder("endless.run", maxSteps: 500);
        var w = new float[1 << 18];
        for (int step = 0; ; step++)
        {
            Array.Fill(w, step);
            recorder.Step(X, Y, new() { ["w"] = w }, step);
            Console.WriteLine(step);
        }
    }

    private static string Outcome(Action action)
    {
        try
        {
            action();
            return "no error";
        }
        catch (Exception error)
        {
            return $"{error.GetType().Name}: {error.Message}";
        }
    }

    private static void Print(object value) => Console.WriteLine(JsonSerializer.Serialize(value));
}
