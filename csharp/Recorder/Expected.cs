#nullable enable

namespace TfMirror.Recording;

using System;
using System.Collections.Generic;
using System.Globalization;
using System.IO;
using System.Linq;

/// <summary>
/// The reference's outputs for some inputs, with a bound for each element, as <c>tfmirror check --save-expected</c>
/// saved them. With these, a test of the port needs no Python.
/// </summary>
/// <example><code>Expected.Load("expected.safetensors").Assert(inputs => model.Forward(inputs.ToInts()));</code></example>
public sealed class Expected
{
    private const string VersionKey = "tfmirror.expected";
    private const string Version = "1";

    private readonly string _path;
    private readonly List<(string Number, ShapedArray Inputs, NamedArrays Outputs, NamedArrays Bounds)> _batches = new();

    private Expected(string path, SafetensorsReader file)
    {
        _path = path;
        string version = file.Metadata(VersionKey) ?? throw new FormatException("`tfmirror check --save-expected` did not save it");
        if (version != Version)
        {
            throw new FormatException($"it has version {version}, and this recorder reads {Version}; run `tfmirror init-recorder` again");
        }
        foreach (var batch in file.Tensors().GroupBy(tensor => tensor.Key.Split('/')[0]))
        {
            NamedArrays inputs = Group(batch, "inputs"), outputs = Group(batch, "outputs"), bounds = Group(batch, "bounds");
            bool HasBounds(KeyValuePair<string, ShapedArray> output) => bounds.Has(output.Key) && bounds[output.Key].View().Has(output.Value.Shape);
            if (inputs.Count == 0 || outputs.Count == 0 || bounds.Count != outputs.Count || !outputs.All(HasBounds))
            {
                throw new FormatException($"batch {batch.Key} needs inputs, outputs, and bounds in the shapes of those");
            }
            _batches.Add((batch.Key, inputs.Has("") ? inputs[""] : (ShapedArray)inputs, outputs, bounds));
        }
        if (_batches.Count == 0)
        {
            throw new FormatException("it holds no batch");
        }
    }

    /// <summary>Reads a file that <c>tfmirror check --save-expected</c> saved.</summary>
    public static Expected Load(string path)
    {
        using FileStream stream = File.OpenRead(path);
        try
        {
            return new Expected(path, new SafetensorsReader(stream));
        }
        catch (FormatException error)
        {
            throw new InvalidDataException($"{path} cannot be read as expected outputs: {error.Message}");
        }
    }

    /// <summary>Runs the port on each batch, and holds every element of its outputs to its bound.</summary>
    /// <param name="port">
    /// Takes the inputs and returns the outputs, with the names and shapes that it gave to <see cref="Recorder.Predict"/>.
    /// One of several inputs is <c>inputs["name"]</c>.
    /// </param>
    /// <exception cref="OutputDiffersException">An output is out of bounds, not a number, missing or misshapen.</exception>
    public void Assert(Func<ShapedArray, ShapedArray?> port)
    {
        foreach (var (number, inputs, outputs, bounds) in _batches)
        {
            ShapedArray? returned = port(inputs);
            var parts = returned?.Parts() ?? new() { ("", returned) };
            foreach (var (name, expected) in outputs)
            {
                ShapedArray? actual = parts.Find(part => part.Name == name).Array;
                if ((actual is null ? Missing(parts) : Difference(actual, expected, bounds[name])) is string problem)
                {
                    throw new OutputDiffersException($"{_path}, batch {number}, {(name == "" ? "the output" : $"output '{name}'")}: {problem}");
                }
            }
        }
    }

    // A lone array gets the name "".
    private static NamedArrays Group(IEnumerable<KeyValuePair<string, ShapedArray>> batch, string group)
    {
        var arrays = new NamedArrays();
        foreach (var (key, values) in batch)
        {
            string[] parts = key.Split(new[] { '/' }, 3);
            if (parts.Length > 1 && parts[1] == group)
            {
                arrays[parts.Length > 2 ? parts[2] : ""] = values;
            }
        }
        return arrays;
    }

    private static string Missing(List<(string Name, ShapedArray? Array)> parts)
    {
        var names = parts.Where(part => part.Array is not null).Select(part => part.Name == "" ? "one array" : $"'{part.Name}'");
        return $"it is missing; the port gave {string.Join(", ", names.DefaultIfEmpty("nothing"))}";
    }

    /// <summary>Names the element that is farthest out of bounds. Null if there is none.</summary>
    private static string? Difference(ShapedArray actual, ShapedArray expected, ShapedArray bounds)
    {
        int[] shape = expected.Shape;
        if (!actual.View().Has(shape))
        {
            return $"it has shape {actual.View()}, and should have {ArrayView.Text(shape)}";
        }
        double[] found = actual.ToDoubles(), wanted = expected.ToDoubles(), limits = bounds.ToDoubles();
        int outside = 0, worst = 0;
        double worstShare = 0;
        for (int i = 0; i < found.Length; i++)
        {
            double error = Math.Abs(found[i] - wanted[i]);
            // Equal infinities agree. With a NaN, both tests are false.
            if (found[i] == wanted[i] || error <= limits[i])
            {
                continue;
            }
            outside++;
            double share = double.IsNaN(error) ? double.PositiveInfinity : error / limits[i];
            if (outside == 1 || share > worstShare)
            {
                (worst, worstShare) = (i, share);
            }
        }
        return outside == 0 ? null : string.Format(
            CultureInfo.InvariantCulture,
            "at [{0}] the port has {1:G9} and the reference {2:G9}, which differ by {3:G3}; the limit is {4:G3}. {5} of {6} values are out of bounds",
            string.Join(", ", Index(worst, shape)), found[worst], wanted[worst], Math.Abs(found[worst] - wanted[worst]), limits[worst], outside, found.Length);
    }

    private static int[] Index(int place, int[] shape)
    {
        var index = new int[shape.Length];
        for (int axis = shape.Length - 1; axis >= 0; axis--)
        {
            place = Math.DivRem(place, shape[axis], out index[axis]);
        }
        return index;
    }
}

/// <summary>A port's output is not what <see cref="Expected"/> holds.</summary>
public sealed class OutputDiffersException : Exception
{
    internal OutputDiffersException(string message)
        : base(message)
    {
    }
}
