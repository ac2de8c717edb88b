// Records a port's training for `tfmirror check`. It needs C# 10, .NET 6 and no packages.
// `tfmirror init-recorder` writes this file; docs/recorder.md in tfmirror is its manual.
#nullable enable

namespace TfMirror.Recording;

// Inside the namespace these outrank a project's global usings, which may have their own `Buffer`.
using System;
using System.Buffers.Binary;
using System.Collections;
using System.Collections.Generic;
using System.IO;
using System.Linq;
using System.Runtime.InteropServices;
using System.Text.Json;
using System.Text.RegularExpressions;

/// <summary>
/// Writes each training step to a run folder. Leaving a <c>using</c> block closes the run, except
/// by an exception: the steps so far stay readable, and the run shows that it was cut short.
/// </summary>
public sealed class Recorder : IDisposable
{
    private readonly RunFolder _folder;
    private readonly int? _maxSteps;
    private readonly IntPtr? _exceptionAtStart = ExceptionInFlight();
    private List<(string Name, int[] Shape)> _tensors = new();
    private long _recorded;
    private long _trained;
    private bool _closed;

    /// <summary>Starts a run in the folder <paramref name="path"/>.</summary>
    /// <param name="path">A new or empty folder.</param>
    /// <param name="maxSteps">How many steps to keep, from the first; null keeps them all.</param>
    /// <param name="overwrite">Whether to replace a run that the folder already holds.</param>
    public Recorder(string path, int? maxSteps = 200, bool overwrite = false)
    {
        if (maxSteps < 1)
        {
            throw new ArgumentOutOfRangeException(
                nameof(maxSteps), $"maxSteps is {maxSteps}; it must be at least 1, or null for all");
        }
        _maxSteps = maxSteps;
        _folder = new RunFolder(path, overwrite);
        _folder.WriteManifest(_tensors);
    }

    internal bool KeepsNextStep => _maxSteps is null || _trained < _maxSteps;

    /// <summary>Reads a file that <c>tfmirror weights</c> saved, in the model's order.</summary>
    public static NamedArrays LoadWeights(string path) => SafetensorsFile.Read(path);

    /// <summary>Records one step. It is on disk on return, so the arrays are free to change.</summary>
    /// <param name="inputs">The batch, with one row for each example.</param>
    /// <param name="targets">Its targets or labels.</param>
    /// <param name="weights">The weights from before this step's update.</param>
    /// <param name="loss">The loss of those weights on this batch.</param>
    /// <param name="gradients">Its gradients, under the names of their weights.</param>
    public void Step(
        ShapedArray inputs, ShapedArray targets, NamedArrays weights,
        double? loss = null, NamedArrays? gradients = null) =>
        Record(inputs, targets, weights, loss is double value ? new[] { value } : null, gradients);

    /// <summary>Records one step whose loss was computed in single precision.</summary>
    public void Step(
        ShapedArray inputs, ShapedArray targets, NamedArrays weights,
        float loss, NamedArrays? gradients = null) =>
        Record(inputs, targets, weights, new[] { loss }, gradients);

    /// <summary>Stores the final weights, so that the last update is checked too, and closes.</summary>
    public void Finish(NamedArrays weights)
    {
        RequireOpen();
        _folder.WriteFinal(Weights(weights).Select(it => ("weights/" + it.Name, it.Values)));
        Close();
    }

    /// <summary>Marks the run as whole. Closing twice does no harm.</summary>
    public void Close()
    {
        if (!_closed)
        {
            _folder.WriteManifest(_tensors, (_recorded, _trained));
            _closed = true;
        }
    }

    /// <summary>Closes the run, unless an exception is leaving the <c>using</c> block.</summary>
    public void Dispose()
    {
        if (ExceptionInFlight() is IntPtr now && (now == IntPtr.Zero || now == _exceptionAtStart))
        {
            Close();
        }
    }

    /// <summary>Counts a step that is past the limit.</summary>
    internal void Skip()
    {
        RequireOpen();
        if (_trained++ == _maxSteps)
        {
            Console.Error.WriteLine(
                $"tfmirror: {Path.GetFileName(_folder.Location)} keeps the first {_maxSteps} steps; "
                + "set maxSteps to keep more");
        }
    }

    // Zero if there is none. Mono and native AOT cannot tell: there only Finish and Close close.
    private static IntPtr? ExceptionInFlight()
    {
        try
        {
            return Marshal.GetExceptionPointers();
        }
        catch (NotSupportedException)
        {
            return null;
        }
    }

    private void Record(
        ShapedArray inputs, ShapedArray targets, NamedArrays weights, Array? loss, NamedArrays? gradients)
    {
        RequireOpen();
        if (!KeepsNextStep)
        {
            Skip();
            return;
        }
        ArrayView x = View("inputs", inputs), y = View("targets", targets);
        if (x.Shape.Length == 0 || y.Shape.Length == 0 || x.Shape[0] != y.Shape[0])
        {
            throw Error($"inputs have shape {x} and targets {y}; both need one row for each example in the batch");
        }
        var file = new List<(string, ArrayView)>
        {
            ("rows", ArrayView.Of(new long[] { x.Shape[0] })), ("inputs", x), ("targets", y),
        };
        if (loss is not null)
        {
            file.Add(("loss", ArrayView.Of(loss)));
        }
        var tensors = Weights(weights);
        file.AddRange(tensors.Select(it => ("weights/" + it.Name, it.Values.AsOneStep())));
        file.AddRange(Gradients(gradients, tensors).Select(it => ("gradients/" + it.Name, it.Values.AsOneStep())));
        if (_recorded == 0)
        {
            _tensors = tensors.ConvertAll(it => (it.Name, it.Values.Shape));
            _folder.WriteManifest(_tensors);
        }
        _folder.WriteStep(_recorded, file);
        _recorded++;
        _trained++;
    }

    private List<(string Name, ArrayView Values)> Weights(NamedArrays? weights)
    {
        if (weights is null || weights.Count == 0)
        {
            throw Error("weights must be given by name, such as new() { [\"hidden/kernel\"] = w }");
        }
        var tensors = weights.Select(it => (Name: it.Key, Values: Floats($"'{it.Key}'", it.Value))).ToList();
        if (_recorded > 0 && !(tensors.Count == _tensors.Count && tensors.All(
            it => _tensors.Any(known => known.Name == it.Name && it.Values.Has(known.Shape)))))
        {
            throw Error(
                $"the weights are {string.Join(", ", tensors.Select(it => $"{it.Name} {it.Values}"))}, and at step 0 "
                + $"they were {string.Join(", ", _tensors.Select(it => $"{it.Name} {ArrayView.Text(it.Shape)}"))}");
        }
        return tensors;
    }

    private IEnumerable<(string Name, ArrayView Values)> Gradients(
        NamedArrays? gradients, List<(string Name, ArrayView Values)> weights)
    {
        foreach (var (name, array) in (gradients ?? new()).Where(it => it.Value is not null))
        {
            ArrayView gradient = Floats($"the gradient of '{name}'", array);
            ArrayView tensor = weights.Find(it => it.Name == name).Values
                ?? throw Error($"there is a gradient for '{name}', but no such weights");
            yield return gradient.Has(tensor.Shape)
                ? (name, gradient)
                : throw Error($"the gradient of '{name}' has shape {gradient}, and its weights {tensor}");
        }
    }

    private ArrayView Floats(string what, ShapedArray? array)
    {
        ArrayView view = View(what, array);
        return view.Element == typeof(float) || view.Element == typeof(double)
            ? view
            : throw Error($"{what} holds {view.Element.Name}; only float and double can be checked");
    }

    private ArrayView View(string what, ShapedArray? array)
    {
        try
        {
            return array?.View() ?? throw new ArgumentException("it is null");
        }
        catch (ArgumentException error)
        {
            throw Error($"{what} cannot be read as an array: {error.Message}");
        }
    }

    private void RequireOpen()
    {
        if (_closed)
        {
            throw new InvalidOperationException($"{_folder.Location}, step {_trained}: the run is already closed");
        }
    }

    private ArgumentException Error(string problem) => new($"{_folder.Location}, step {_trained}: {problem}");
}

/// <summary>
/// An array of numbers and its shape. Any rectangular or jagged array converts to it. It refers to
/// the array and does not copy it, so one made before the training loop sees every update in place.
/// </summary>
public sealed class ShapedArray
{
    private readonly Array _values;
    private readonly int[]? _shape;

    /// <summary>Gives a shape to values that lie in row-major order. No sizes make a scalar.</summary>
    public ShapedArray(Array values, params int[] shape) => (_values, _shape) = (values, (int[])shape.Clone());

    /// <summary>The same, for libraries whose shapes are <c>long[]</c>.</summary>
    public ShapedArray(Array values, long[] shape)
        : this(values, Array.ConvertAll(shape, size => checked((int)size)))
    {
    }

    private ShapedArray(Array values) => _values = values;

    /// <summary>The size of each axis.</summary>
    public int[] Shape => (int[])View().Shape.Clone();

    /// <summary>Takes the array with the shape that it has.</summary>
    [return: System.Diagnostics.CodeAnalysis.NotNullIfNotNull("values")]
    public static implicit operator ShapedArray?(Array? values) => values is null ? null : new(values);

    /// <summary>A flat copy in row-major order.</summary>
    public float[] ToFloats() => Flat<float>();

    /// <summary>A flat copy in row-major order.</summary>
    public double[] ToDoubles() => Flat<double>();

    /// <summary>Fills an array of the same shape, converting between float and double.</summary>
    public void CopyTo(ShapedArray destination)
    {
        ArrayView from = View(), to = destination.View();
        if (!to.Has(from.Shape))
        {
            bool outputsFirst = from.Shape.Length > 1 && to.Has(
                from.Shape[^2..].AsEnumerable().Reverse().Concat(from.Shape[..^2]).ToArray());
            throw new ArgumentException(
                $"values of shape {from} do not fit an array of shape {to}"
                + (outputsFirst ? "; see `tfmirror weights --outputs-first`" : ""));
        }
        from.CopyTo(to);
    }

    internal ArrayView View() => ArrayView.Of(_values, _shape);

    private T[] Flat<T>()
    {
        ArrayView view = View();
        var flat = new T[view.Count];
        view.CopyTo(ArrayView.Of(flat));
        return flat;
    }
}

/// <summary>Arrays by tensor name, in the order in which they were first set.</summary>
public sealed class NamedArrays : IReadOnlyCollection<KeyValuePair<string, ShapedArray>>
{
    private readonly List<string> _names = new();
    private readonly Dictionary<string, ShapedArray> _arrays = new();

    /// <summary>How many tensors there are.</summary>
    public int Count => _names.Count;

    /// <summary>The tensor of that name. A gradient set to null counts as not recorded.</summary>
    [System.Diagnostics.CodeAnalysis.AllowNull]
    public ShapedArray this[string name]
    {
        get => _arrays.TryGetValue(name, out var array)
            ? array
            : throw new KeyNotFoundException($"there is no tensor '{name}' among {string.Join(", ", _names)}");
        set
        {
            if (!_arrays.ContainsKey(name))
            {
                _names.Add(name);
            }
            _arrays[name] = value!;
        }
    }

    /// <summary>Fills every array of the destination: by name, and failing that by order.</summary>
    public void CopyTo(NamedArrays destination)
    {
        bool byName = destination._names.All(_arrays.ContainsKey);
        if (!byName && destination.Count != Count)
        {
            throw new ArgumentException(
                $"the tensors {string.Join(", ", _names)} match "
                + $"{string.Join(", ", destination._names)} neither by name nor by order");
        }
        foreach (var (from, to) in (byName ? destination._names : _names).Zip(destination._names))
        {
            try
            {
                this[from].CopyTo(destination[to] ?? throw new ArgumentException("the array is null"));
            }
            catch (ArgumentException error)
            {
                throw new ArgumentException($"'{from}' cannot be copied to '{to}': {error.Message}");
            }
        }
    }

    /// <inheritdoc/>
    public IEnumerator<KeyValuePair<string, ShapedArray>> GetEnumerator() =>
        _names.Select(name => KeyValuePair.Create(name, _arrays[name])).GetEnumerator();

    IEnumerator IEnumerable.GetEnumerator() => GetEnumerator();
}

/// <summary>An array's memory where it lies: one block if rectangular, one a row if jagged.</summary>
internal sealed record ArrayView(Type Element, int[] Shape, List<Array> Blocks)
{
    private static readonly Dictionary<Type, (string Name, int Size)> Types = new()
    {
        [typeof(float)] = ("F32", 4),
        [typeof(double)] = ("F64", 8),
        [typeof(sbyte)] = ("I8", 1),
        [typeof(short)] = ("I16", 2),
        [typeof(int)] = ("I32", 4),
        [typeof(long)] = ("I64", 8),
        [typeof(byte)] = ("U8", 1),
        [typeof(ushort)] = ("U16", 2),
        [typeof(uint)] = ("U32", 4),
        [typeof(ulong)] = ("U64", 8),
        [typeof(bool)] = ("BOOL", 1),
    };

    public long Count => (long)Blocks.Count * Blocks[0].Length;

    public string TypeName => Types[Element].Name;

    public int ElementSize => Types[Element].Size;

    public static ArrayView Of(Array values, int[]? shape = null)
    {
        var own = new List<int>();
        var blocks = new List<Array> { values };
        while (true)
        {
            Array first = blocks[0] ?? throw new ArgumentException("it, or a row of it, is null");
            if (blocks.Any(block => block is null || !SameSize(block, first)))
            {
                throw new ArgumentException("its rows differ in length");
            }
            if (first.Length == 0)
            {
                throw new ArgumentException("it is empty");
            }
            own.AddRange(Enumerable.Range(0, first.Rank).Select(first.GetLength));
            Type element = first.GetType().GetElementType()!;
            if (!element.IsArray)
            {
                return Types.ContainsKey(element)
                    ? new ArrayView(element, own.ToArray(), blocks).Reshaped(shape)
                    : throw new ArgumentException($"it holds {element.Name}, not float, double, integers or bool");
            }
            blocks = blocks.SelectMany(block => block.Cast<Array>()).ToList();
        }
    }

    public static Span<byte> Bytes(Array block) =>
        MemoryMarshal.CreateSpan(ref MemoryMarshal.GetArrayDataReference(block), Buffer.ByteLength(block));

    // As a double, the product cannot wrap round to a size that fits.
    public static bool Fits(int[] shape, long count) =>
        shape.All(size => size > 0) && shape.Aggregate(1.0, (product, size) => product * size) == count;

    public static string Text(int[] shape) => $"({string.Join(", ", shape)})";

    public bool Has(int[] shape) => Shape.SequenceEqual(shape);

    public ArrayView AsOneStep() => this with { Shape = Shape.Prepend(1).ToArray() };

    public void CopyTo(ArrayView destination)
    {
        if (new[] { Element, destination.Element }.Any(type => type != typeof(float) && type != typeof(double)))
        {
            throw new ArgumentException("only arrays of float and double can be copied");
        }
        int fromLength = Blocks[0].Length, toLength = destination.Blocks[0].Length;
        for (long done = 0; done < Count;)
        {
            int from = (int)(done % fromLength), to = (int)(done % toLength);
            int count = Math.Min(fromLength - from, toLength - to);
            CopyNumbers(
                Bytes(Blocks[(int)(done / fromLength)]).Slice(from * ElementSize, count * ElementSize),
                Bytes(destination.Blocks[(int)(done / toLength)])
                    .Slice(to * destination.ElementSize, count * destination.ElementSize));
            done += count;
        }
    }

    public override string ToString() => Text(Shape);

    // Both hold the same count of numbers, so the longer one holds the doubles.
    private static void CopyNumbers(Span<byte> from, Span<byte> to)
    {
        if (from.Length == to.Length)
        {
            from.CopyTo(to);
            return;
        }
        bool widen = from.Length < to.Length;
        Span<float> floats = MemoryMarshal.Cast<byte, float>(widen ? from : to);
        Span<double> doubles = MemoryMarshal.Cast<byte, double>(widen ? to : from);
        for (int i = 0; i < floats.Length; i++)
        {
            if (widen)
            {
                doubles[i] = floats[i];
            }
            else
            {
                floats[i] = (float)doubles[i];
            }
        }
    }

    private static bool SameSize(Array a, Array b) =>
        a.Length == b.Length && (a.Rank == 1 || Enumerable.Range(0, a.Rank).All(i => a.GetLength(i) == b.GetLength(i)));

    private ArrayView Reshaped(int[]? shape) =>
        shape is null ? this
        : Fits(shape, Count) ? this with { Shape = shape }
        : throw new ArgumentException($"its {Count} values do not make the shape {Text(shape)}");
}

/// <summary>The files of a run. Each appears whole or not at all.</summary>
internal sealed class RunFolder
{
    private const string Format = "tfmirror-run";
    private const int Version = 1;
    private const string Manifest = "manifest.json";
    private const string TensorFiles = @"^(steps-[0-9]{8,18}|final|curve|experiment)\.safetensors(\.partial)?\z";

    /// <summary>Leaves the folder ready for a new run. Only a run's own files are ever deleted.</summary>
    public RunFolder(string path, bool overwrite)
    {
        Location = Path.TrimEndingDirectorySeparator(Path.GetFullPath(path));
        if (File.Exists(Location))
        {
            throw new IOException($"{Location} is a file, and a run is a folder; choose another name");
        }
        FileSystemInfo[] entries = Directory.CreateDirectory(Location).GetFileSystemInfos();
        if (entries.Length == 0)
        {
            return;
        }
        string manifest = Path.Combine(Location, Manifest);
        if (!File.Exists(manifest) || !File.ReadAllText(manifest).Contains(Format, StringComparison.Ordinal))
        {
            throw new IOException($"{Location} holds files that are not a run; choose another name");
        }
        if (!overwrite)
        {
            throw new IOException($"{Location} already holds a run; choose another name, or set overwrite");
        }
        foreach (FileSystemInfo entry in entries.Where(it => Regex.IsMatch(it.Name, TensorFiles)))
        {
            entry.Delete();
        }
    }

    public string Location { get; }

    /// <summary>The run is closed once it has its counts of steps.</summary>
    public void WriteManifest(List<(string Name, int[] Shape)> tensors, (long Recorded, long Trained)? steps = null) =>
        Write(Manifest, stream =>
        {
            using var json = new Utf8JsonWriter(stream, new JsonWriterOptions { Indented = true });
            json.WriteStartObject();
            json.WriteString("format", Format);
            json.WriteNumber("version", Version);
            json.WriteString("engine", "port");
            json.WriteStartArray("tensors");
            foreach (var (name, shape) in tensors)
            {
                json.WriteStartObject();
                json.WriteString("name", name);
                SafetensorsFile.WriteNumbers(json, "shape", shape.Select(size => (long)size));
                json.WriteEndObject();
            }
            json.WriteEndArray();
            json.WriteBoolean("closed", steps is not null);
            if (steps is var (recorded, trained))
            {
                json.WriteNumber("steps", recorded);
                json.WriteNumber("trained_steps", trained);
            }
            json.WriteEndObject();
        });

    public void WriteStep(long step, IEnumerable<(string, ArrayView)> tensors) =>
        Write(FormattableString.Invariant($"steps-{step:D8}.safetensors"), stream => SafetensorsFile.Write(stream, tensors));

    public void WriteFinal(IEnumerable<(string, ArrayView)> tensors) =>
        Write("final.safetensors", stream => SafetensorsFile.Write(stream, tensors));

    private void Write(string name, Action<Stream> write)
    {
        string whole = Path.Combine(Location, name), partial = whole + ".partial";
        // FileMode.Create would truncate the file, and ext4 flushes a truncated file as it closes.
        File.Delete(partial);
        // The buffer gathers small tensors and jagged rows. Larger blocks go straight to the file.
        using (var stream = new FileStream(partial, FileMode.CreateNew, FileAccess.Write, FileShare.Read, 1 << 16))
        {
            write(stream);
        }
        File.Move(partial, whole, overwrite: true);
    }
}

/// <summary>The safetensors form: a header's length, that header in JSON, then raw little-endian numbers.</summary>
internal static class SafetensorsFile
{
    public static void Write(Stream stream, IEnumerable<(string Name, ArrayView Values)> tensors)
    {
        RequireLittleEndian();
        // The widest types go first, so that every tensor is aligned for its own.
        var ordered = tensors.OrderByDescending(it => it.Values.ElementSize).ToList();
        using var header = new MemoryStream();
        using (var json = new Utf8JsonWriter(header))
        {
            long end = 0;
            json.WriteStartObject();
            foreach (var (name, values) in ordered)
            {
                long start = end;
                end += values.Count * values.ElementSize;
                json.WriteStartObject(name);
                json.WriteString("dtype", values.TypeName);
                WriteNumbers(json, "shape", values.Shape.Select(size => (long)size));
                WriteNumbers(json, "data_offsets", new[] { start, end });
                json.WriteEndObject();
            }
            json.WriteEndObject();
        }
        while (header.Length % sizeof(long) != 0)
        {
            header.WriteByte((byte)' ');
        }
        stream.Write(BitConverter.GetBytes(header.Length));
        header.WriteTo(stream);
        foreach (Array block in ordered.SelectMany(it => it.Values.Blocks))
        {
            stream.Write(ArrayView.Bytes(block));
        }
    }

    public static void WriteNumbers(Utf8JsonWriter json, string name, IEnumerable<long> numbers)
    {
        json.WriteStartArray(name);
        foreach (long number in numbers)
        {
            json.WriteNumberValue(number);
        }
        json.WriteEndArray();
    }

    public static NamedArrays Read(string path)
    {
        RequireLittleEndian();
        byte[] file = File.ReadAllBytes(path);
        try
        {
            long length = file.Length < sizeof(long) ? -1 : BinaryPrimitives.ReadInt64LittleEndian(file);
            if (length < 0 || length > file.Length - sizeof(long))
            {
                throw new FormatException("it does not start with a safetensors header that fits the file");
            }
            using var header = JsonDocument.Parse(file.AsMemory(sizeof(long), (int)length));
            var weights = new NamedArrays();
            foreach (string name in Names(header.RootElement))
            {
                weights[name] = ReadArray(name, header.RootElement.GetProperty(name), file.AsSpan(sizeof(long) + (int)length));
            }
            return weights;
        }
        catch (Exception error) when (
            error is FormatException or JsonException or InvalidOperationException or KeyNotFoundException)
        {
            throw new InvalidDataException(
                $"{path} cannot be read as weights, such as `tfmirror weights` saves: {error.Message}");
        }
    }

    // The form keeps no order of its own, so `tfmirror weights` lists the names in the metadata.
    private static List<string> Names(JsonElement header)
    {
        var names = header.EnumerateObject().Select(it => it.Name).Where(name => name != "__metadata__").ToList();
        if (!header.TryGetProperty("__metadata__", out JsonElement metadata)
            || metadata.ValueKind != JsonValueKind.Object
            || !metadata.TryGetProperty("tfmirror.order", out JsonElement text))
        {
            return names;
        }
        using var listed = JsonDocument.Parse(text.GetString() ?? "[]");
        var order = listed.RootElement.EnumerateArray().Select(it => it.GetString()).ToList();
        return names.OrderBy(order.IndexOf).ToList();
    }

    private static ShapedArray ReadArray(string name, JsonElement entry, ReadOnlySpan<byte> data)
    {
        string? type = entry.GetProperty("dtype").GetString();
        int size = type switch
        {
            "F32" => sizeof(float),
            "F64" => sizeof(double),
            _ => throw new FormatException($"'{name}' is {type}, and must be F32 or F64"),
        };
        int[] shape = Integers(entry.GetProperty("shape")), span = Integers(entry.GetProperty("data_offsets"));
        if (span.Length != 2 || span[0] < 0 || span[1] < span[0] || span[1] > data.Length)
        {
            throw new FormatException($"'{name}' lies outside the file, which may have been cut short");
        }
        data = data[span[0]..span[1]];
        if (data.Length % size != 0 || !ArrayView.Fits(shape, data.Length / size))
        {
            throw new FormatException($"'{name}' has {data.Length} bytes for the shape {ArrayView.Text(shape)}");
        }
        Array values = size == sizeof(float) ? new float[data.Length / size] : new double[data.Length / size];
        data.CopyTo(ArrayView.Bytes(values));
        return new ShapedArray(values, shape);
    }

    private static int[] Integers(JsonElement list) => list.EnumerateArray().Select(it => it.GetInt32()).ToArray();

    private static void RequireLittleEndian()
    {
        if (!BitConverter.IsLittleEndian)
        {
            throw new PlatformNotSupportedException("the recorder needs a little-endian machine");
        }
    }
}
