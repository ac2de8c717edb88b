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
    private readonly RunManifest _manifest = new();
    private (string Inputs, string Targets) _batchNames;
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
        _folder.WriteManifest(_manifest);
    }

    internal bool KeepsNextStep => _maxSteps is null || _trained < _maxSteps;

    /// <summary>Reads a file that <c>tfmirror weights</c> saved, in the model's order.</summary>
    public static NamedArrays LoadWeights(string path) => SafetensorsFile.Read(path);

    /// <summary>Records one step. It is on disk on return, so the arrays are free to change.</summary>
    /// <param name="inputs">
    /// The batch, with one row for each example: an array, a <c>ShapedArray[]</c> in the model's
    /// order, or a <see cref="NamedArrays"/>.
    /// </param>
    /// <param name="targets">Its targets or labels, in the same forms; null if the loss needs none.</param>
    /// <param name="weights">The weights from before this step's update, and any state that is not trained.</param>
    /// <param name="loss">The loss of those weights on this batch.</param>
    /// <param name="gradients">Its gradients, under the names of their weights.</param>
    /// <param name="sampleWeights">The weight of each example in the loss, in the same forms as the targets.</param>
    /// <param name="layers">The outputs of any of the layers, such as a dropout's, in the order computed.</param>
    public void Step(
        ShapedArray inputs, ShapedArray? targets, NamedArrays weights, double? loss = null,
        NamedArrays? gradients = null, ShapedArray? sampleWeights = null, NamedArrays? layers = null) =>
        Record(inputs, targets, weights, loss is double value ? new[] { value } : null, gradients, sampleWeights, layers);

    /// <summary>Records one step whose loss was computed in single precision.</summary>
    public void Step(
        ShapedArray inputs, ShapedArray? targets, NamedArrays weights, float loss,
        NamedArrays? gradients = null, ShapedArray? sampleWeights = null, NamedArrays? layers = null) =>
        Record(inputs, targets, weights, new[] { loss }, gradients, sampleWeights, layers);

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
            _folder.WriteManifest(_manifest, (_recorded, _trained));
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
        ShapedArray? inputs, ShapedArray? targets, NamedArrays weights, Array? loss,
        NamedArrays? gradients, ShapedArray? sampleWeights, NamedArrays? layers)
    {
        RequireOpen();
        if (!KeepsNextStep)
        {
            Skip();
            return;
        }
        var batch = Batch(inputs, targets, sampleWeights);
        var batchNames = (Names(batch, "inputs"), Names(batch, "targets"));
        if (_recorded > 0)
        {
            RequireSame("inputs", batchNames.Item1, _batchNames.Inputs);
            RequireSame("targets", batchNames.Item2, _batchNames.Targets);
        }
        var tensors = Weights(weights);
        var members = batch.Concat(Members("layers", layers).Select(it => it with { Values = it.Values.AsOneStep() })).ToList();
        var file = new List<(string, ArrayView)> { ("rows", ArrayView.Of(new long[] { batch[0].Values.Shape[0] })) };
        if (loss is not null)
        {
            file.Add(("loss", ArrayView.Of(loss)));
        }
        file.AddRange(members.Select(it => (it.Key, it.Values)));
        file.AddRange(tensors.Select(it => ("weights/" + it.Name, it.Values.AsOneStep())));
        file.AddRange(Gradients(gradients, tensors).Select(it => ("gradients/" + it.Name, it.Values.AsOneStep())));
        if (_manifest.Announce(tensors, members))
        {
            _folder.WriteManifest(_manifest);
        }
        _folder.WriteStep(_recorded, file);
        _batchNames = batchNames;
        _recorded++;
        _trained++;
    }

    private List<GroupMember> Batch(ShapedArray? inputs, ShapedArray? targets, ShapedArray? sampleWeights)
    {
        var batch = Members("inputs", inputs).ToList();
        if (batch.Count == 0)
        {
            throw Error("inputs must hold at least one array");
        }
        if (inputs!.IsList && batch.Count < inputs.Parts()!.Count)
        {
            throw Error("a list of inputs cannot hold null");
        }
        batch.AddRange(Members("targets", targets).Concat(Members("sample_weights", sampleWeights)));
        if (batch.Any(it => it.Values.Shape.Length == 0 || it.Values.Shape[0] != batch[0].Values.Shape[0]))
        {
            throw Error(
                $"{string.Join(", ", batch)}; each needs one row for each example in the batch"
                + (batch.Any(it => it.Name == "" && it.Values.Blocks.Count > 1)
                    ? ". A jagged array is one array: give several as new ShapedArray[] { a, b }" : ""));
        }
        return batch;
    }

    private IEnumerable<GroupMember> Members(string group, ShapedArray? arrays)
    {
        if (arrays?.Parts() is not { } parts)
        {
            return arrays is null ? Array.Empty<GroupMember>() : new[] { new GroupMember(group, "", View(group, arrays)) };
        }
        return parts.Where(it => it.Array is not null).Select(it => it.Name == ""
            ? throw Error($"{group} need names that are not empty")
            : new GroupMember(group, it.Name, View($"{group}['{it.Name}']", it.Array)));
    }

    private static string Names(List<GroupMember> batch, string group) =>
        string.Join(", ", batch.Where(it => it.Group == group)
            .Select(it => it.Name == "" ? "one array" : $"'{it.Name}'")
            .OrderBy(name => name, StringComparer.Ordinal).DefaultIfEmpty("left out"));

    private void RequireSame(string group, string names, string before)
    {
        if (names != before)
        {
            throw Error($"the {group} are {names}, and at step 0 they were {before}");
        }
    }

    private List<(string Name, ArrayView Values)> Weights(NamedArrays? weights)
    {
        if (weights is null || weights.Count == 0)
        {
            throw Error("weights must be given by name, such as new() { [\"hidden/kernel\"] = w }");
        }
        var tensors = weights.Select(it => (Name: it.Key, Values: View($"'{it.Key}'", it.Value).AsFloats())).ToList();
        var changes = _manifest.Changes(tensors).ToList();
        if (changes.Count > 0)
        {
            throw Error(
                $"the weights differ from step 0's: {string.Join("; ", changes.Take(3))}"
                + (changes.Count > 3 ? $"; and {changes.Count - 3} more" : ""));
        }
        return tensors;
    }

    private IEnumerable<(string Name, ArrayView Values)> Gradients(
        NamedArrays? gradients, List<(string Name, ArrayView Values)> weights)
    {
        foreach (var (name, array) in (gradients ?? new()).Where(it => it.Value is not null))
        {
            ArrayView gradient = View($"the gradient of '{name}'", array).AsFloats();
            ArrayView tensor = weights.Find(it => it.Name == name).Values
                ?? throw Error($"there is a gradient for '{name}', but no such weights");
            yield return gradient.Has(tensor.Shape)
                ? (name, gradient)
                : throw Error($"the gradient of '{name}' has shape {gradient}, and its weights {tensor}");
        }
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
/// As a step's inputs, targets or sample weights it may stand for several arrays: a
/// <c>ShapedArray[]</c> and a <see cref="NamedArrays"/> convert to it too.
/// </summary>
public sealed class ShapedArray
{
    private readonly object _values;
    private readonly int[]? _shape;

    /// <summary>Gives a shape to values that lie in row-major order. No sizes make a scalar.</summary>
    public ShapedArray(Array values, params int[] shape) => (_values, _shape) = (values, (int[])shape.Clone());

    /// <summary>The same, for libraries whose shapes are <c>long[]</c>.</summary>
    public ShapedArray(Array values, long[] shape)
        : this(values, Array.ConvertAll(shape, size => checked((int)size)))
    {
    }

    private ShapedArray(object values) => _values = values;

    /// <summary>The size of each axis.</summary>
    public int[] Shape => (int[])View().Shape.Clone();

    // A jagged array's type gives the rank of its rows, so it is none of these.
    internal bool IsList => _values is ShapedArray[] || _values.GetType() == typeof(Array[]);

    /// <summary>Takes the array with the shape that it has.</summary>
    [return: System.Diagnostics.CodeAnalysis.NotNullIfNotNull("values")]
    public static implicit operator ShapedArray?(Array? values) => values is null ? null : new((object)values);

    /// <summary>Takes several inputs, targets or sample weights by name.</summary>
    [return: System.Diagnostics.CodeAnalysis.NotNullIfNotNull("arrays")]
    public static implicit operator ShapedArray?(NamedArrays? arrays) => arrays is null ? null : new(arrays);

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

    internal ArrayView View() => _values is Array values && !IsList
        ? ArrayView.Of(values, _shape)
        : throw new ArgumentException("it holds several arrays, where one is needed");

    /// <summary>The arrays that it stands for, or null if it is one. A list's names are "0", "1", ...</summary>
    internal List<(string Name, ShapedArray? Array)>? Parts() => _values switch
    {
        NamedArrays named => named.Select(it => (it.Key, (ShapedArray?)it.Value)).ToList(),
        object?[] list when IsList =>
            list.Select((it, i) => (FormattableString.Invariant($"{i}"), it as ShapedArray ?? it as Array)).ToList(),
        _ => null,
    };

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

    /// <summary>The tensor of that name. A gradient or layer set to null counts as not recorded.</summary>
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

    private bool HoldsFloats => Element == typeof(float) || Element == typeof(double);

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

    // Counters and flags are stored as doubles.
    public ArrayView AsFloats() => HoldsFloats
        ? this
        : Of(Blocks.SelectMany(block => block.Cast<IConvertible>()).Select(it => it.ToDouble(null)).ToArray(), Shape);

    public void CopyTo(ArrayView destination)
    {
        if (!HoldsFloats || !destination.HoldsFloats)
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

/// <summary>One of a step's inputs, targets, sample weights or layers. A lone array has the name "".</summary>
internal sealed record GroupMember(string Group, string Name, ArrayView Values)
{
    public string Key => Name == "" ? Group : $"{Group}/{Name}";

    public override string ToString() => Name == "" ? $"{Group} have shape {Values}" : $"{Group}['{Name}'] has shape {Values}";
}

/// <summary>What a run holds. It says the oldest version that can hold it, so that older readers open it.</summary>
internal sealed class RunManifest
{
    public const string Format = "tfmirror-run";

    private readonly Dictionary<string, List<string>> _names = new();
    private List<(string Name, int[] Shape)> _tensors = new();
    private int _version = 1;

    /// <summary>How the weights differ from those of step 0.</summary>
    public IEnumerable<string> Changes(List<(string Name, ArrayView Values)> weights)
    {
        var known = _tensors.ToDictionary(it => it.Name, it => it.Shape);
        foreach (string name in _tensors.Select(it => it.Name).Except(weights.Select(it => it.Name)))
        {
            yield return $"'{name}' is missing";
        }
        foreach (var (name, values) in weights.Where(_ => known.Count > 0))
        {
            if (!known.TryGetValue(name, out int[]? shape))
            {
                yield return $"'{name}' is new";
            }
            else if (!values.Has(shape))
            {
                yield return $"'{name}' has shape {values}, and had {ArrayView.Text(shape)}";
            }
        }
    }

    /// <summary>Takes in what a step holds, and returns whether any of it is new.</summary>
    public bool Announce(List<(string Name, ArrayView Values)> weights, List<GroupMember> members)
    {
        (int, int, int) State() => (_version, _tensors.Count, _names.Values.Sum(names => names.Count));

        var before = State();
        if (_tensors.Count == 0)
        {
            _tensors = weights.ConvertAll(it => (it.Name, it.Values.Shape));
        }
        if (!members.Select(it => it.Key).SequenceEqual(new[] { "inputs", "targets" }))
        {
            _version = 2;
        }
        foreach (var group in members.Where(it => it.Name != "").GroupBy(it => it.Group, it => it.Name))
        {
            _names.TryAdd(group.Key, new());
            Merge(_names[group.Key], group);
        }
        return State() != before;
    }

    /// <summary>The run is closed once it has its counts of steps.</summary>
    public void WriteTo(Stream stream, (long Recorded, long Trained)? steps)
    {
        using var json = new Utf8JsonWriter(stream, new JsonWriterOptions { Indented = true });
        json.WriteStartObject();
        json.WriteString("format", Format);
        json.WriteNumber("version", _version);
        json.WriteString("engine", "port");
        json.WriteStartArray("tensors");
        foreach (var (name, shape) in _tensors)
        {
            json.WriteStartObject();
            json.WriteString("name", name);
            SafetensorsFile.WriteNumbers(json, "shape", shape.Select(size => (long)size));
            json.WriteEndObject();
        }
        json.WriteEndArray();
        foreach (var (group, names) in _names)
        {
            json.WriteStartArray(group);
            names.ForEach(name => json.WriteStringValue(name));
            json.WriteEndArray();
        }
        json.WriteBoolean("closed", steps is not null);
        if (steps is var (recorded, trained))
        {
            json.WriteNumber("steps", recorded);
            json.WriteNumber("trained_steps", trained);
        }
        json.WriteEndObject();
    }

    // Each new name goes just ahead of the next known name, or else at the end.
    private static void Merge(List<string> known, IEnumerable<string> names)
    {
        int place = known.Count;
        foreach (string name in names.Reverse())
        {
            if (known.IndexOf(name) is int index and >= 0)
            {
                place = index;
            }
            else
            {
                known.Insert(place, name);
            }
        }
    }
}

/// <summary>The files of a run. Each appears whole or not at all.</summary>
internal sealed class RunFolder
{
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
        if (!File.Exists(manifest) || !File.ReadAllText(manifest).Contains(RunManifest.Format, StringComparison.Ordinal))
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

    public void WriteManifest(RunManifest manifest, (long Recorded, long Trained)? steps = null) =>
        Write(Manifest, stream => manifest.WriteTo(stream, steps));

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
